"""What each named cause would do to the mean image, and a filter that measures it. No cloud shape is assumed."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.physics.interference.lowrank import flat
from eigenshot.physics.interference.ports import find_centres, merged
from eigenshot.physics.interference.view import blur
from eigenshot.reading.counts import robust_spread

ROUND = 1.15  # a cloud with a smaller aspect ratio has no orientation to speak of


@dataclass(frozen=True)
class Family:
    """Causes of one name. A filter gives 1 on its own template and 0 on all others.

    Attributes:
        members: What each template does, in words.
        area: Where a pattern is compared with the templates.
        atoms: The clouds' summed density.
    """

    name: str
    members: tuple[str, ...]
    templates: Array
    filters: Array
    area: Array
    atoms: float


def families_of(mean: Array, error: Array, lit: Array, size: float) -> tuple[list[Family], Array]:
    """The families, and the index of the cloud at each pixel or −1. `error` is a sample of the mean's error."""
    clouds = _clouds(mean, error, size)
    inside, outside = (clouds >= 0) & lit, (clouds < 0) & lit
    floor = np.quantile(mean[outside], 0.2) if outside.sum() > 0.2 * lit.sum() else 0.0
    found: list[tuple[str, tuple[str, ...], list[Array], list[Array], Array]] = []
    atoms = 0.0
    if inside.any():
        halo = _filled_in((mean - floor) * lit, outside, size)
        cloud = (mean - floor - halo) * inside
        atoms = float(cloud.sum())
        found.append(("number", ("atom number",), [(mean - floor) * lit], [inside], inside))
        found += [(*family, inside) for family in _motions(cloud, clouds)]
        if (count := clouds.max() + 1) > 1:
            parts = [cloud * (clouds == port) for port in range(count)]
            moves = [part * (cloud.sum() / part.sum()) - cloud for part in parts[1:]]
            names = tuple(f"port {port}" for port in range(1, count))
            found.append(("population", names, moves, [clouds == port for port in range(1, count)], inside))
        if np.quantile(halo[inside], 0.9) > max(0.01 * cloud.max(), 3 * robust_spread(blur(error, size)[lit])):
            found.append(("halo", ("halo",), [halo * lit], [halo * outside], lit))
    if outside.sum() > 0.05 * lit.sum():
        found.append(("offset", ("offset",), [lit], [outside], lit))
    if not found:
        return [], clouds

    templates, seeds = (flat(np.array([image for family in found for image in family[part]], float)) for part in (2, 3))  # type: ignore[union-attr]
    seeds /= np.linalg.norm(seeds, axis=1, keepdims=True)
    lengths = np.linalg.norm(templates, axis=1, keepdims=True)
    filters = np.linalg.pinv(seeds @ (templates / lengths).T, rtol=1e-4) @ seeds / lengths
    ends = np.cumsum([len(family[1]) for family in found])[:-1]
    return [
        Family(name, members, own, dual, area.ravel(), atoms)
        for (name, members, _, _, area), own, dual in zip(found, np.split(templates, ends), np.split(filters, ends), strict=True)
    ], clouds


def _clouds(mean: Array, error: Array, size: float) -> Array:
    relief = blur(mean, size / 4) - blur(mean, 3 * size)
    centres = find_centres(mean, error, size)
    if not len(centres):  # a cloud may be all ridge
        if relief.max() < 8 * robust_spread(blur(error, size / 4)):
            return np.full(mean.shape, -1)
        centres = np.argwhere(relief == relief.max())[:1].astype(float)
    pieces = np.zeros(mean.shape, int)
    centres = merged(centres, np.eye(2) * size**2, relief, 0.5)
    centres = centres[centres[:, np.ptp(centres, axis=0).argmax()].argsort()]
    for number, centre in enumerate(centres, 1):
        # The nearest high ground, since a ring's centre is empty.
        distance = np.hypot(*(np.indices(mean.shape) - centre[:, None, None]))
        near = distance <= max(size, distance[relief > 0.03 * relief.max()].min() + size)
        peak = np.unravel_index(np.where(near, relief, -np.inf).argmax(), mean.shape)
        islands = ndimage.label(relief >= min(0.4 * relief[peak], relief[peak]), np.ones((3, 3)))[0]
        pieces[(islands == islands[peak]) & (pieces == 0)] = number
    pieces = np.unique(np.r_[0, pieces.ravel()], return_inverse=True)[1][1:].reshape(mean.shape)
    distance, nearest = ndimage.distance_transform_edt(pieces == 0, return_indices=True)
    return np.asarray(np.where(distance <= 2.2 * size, pieces[tuple(nearest)] - 1, -1))


def _filled_in(image: Array, known: Array, size: float) -> Array:
    """The smooth part of the image where it is known, continued across the rest."""
    if known.mean() < 0.2:
        return np.zeros_like(image)
    filled = image * known
    for width in (2 * size, size, size, size / 2):
        filled = np.where(known, image, blur(filled, width))
    return blur(filled, size / 2)


def _motions(cloud: Array, clouds: Array) -> list[tuple[str, tuple[str, ...], list[Array], list[Array]]]:
    """Templates and moments of each way to move all clouds about their own centres, with atoms conserved."""
    grid, weight = np.indices(cloud.shape), cloud.clip(0) + 1e-30
    centres = np.reshape(ndimage.center_of_mass(weight, clouds, range(clouds.max() + 1)), (-1, 2))
    offsets = (grid - np.moveaxis(centres[clouds], -1, 0)) * (clouds >= 0)
    variances, axes = np.linalg.eigh((flat(offsets) * weight.ravel()) @ flat(offsets).T)
    oriented = variances[1] > ROUND**2 * variances[0]
    if not oriented:
        axes = np.eye(2)
    elif np.linalg.det(axes) < 0:
        axes[:, 0] *= -1
    across, along = np.tensordot(axes.T, offsets, 1)
    short, long = axes.T[:, :, None, None]

    def flow(velocity: Array) -> Array:
        return np.asarray(-sum(np.gradient(cloud * velocity[axis], axis=axis) for axis in (0, 1)))

    shifts = [flow(direction[:, None, None]) for direction in np.eye(2)]
    widths = [flow(offsets), flow(long * along - short * across)]
    moments = [across**2 + along**2, along**2 - across**2]
    shift = ("shift", ("vertically", "horizontally"), shifts, list(offsets))
    if oriented:
        rotation = ("rotation", ("rotation",), [flow(short * along - long * across)], [across * along])
        return [shift, ("width", ("breathing", "quadrupole"), widths, moments), rotation]
    diagonal = flow(short * along + long * across)
    return [shift, ("width", ("breathing", "quadrupole", "diagonal quadrupole"), [*widths, diagonal], [*moments, across * along])]
