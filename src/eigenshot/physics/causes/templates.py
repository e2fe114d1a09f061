"""What each named cause would do to the mean image, and a filter that measures it. No cloud shape is assumed."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.physics.causes.scene import Scene
from eigenshot.physics.clouds.view import blur
from eigenshot.physics.lowrank import flat

ROUND = 1.15  # a cloud with a smaller aspect ratio has no orientation to speak of


@dataclass(frozen=True)
class Family:
    """Causes of one name.

    Attributes:
        members: What each template does, in words.
        readings: `(components, members)`: how much of each template each principal component holds.
        patterns: The parts of the components in which such causes show: their clouds or their backgrounds.
        area: Where a pattern is compared with the templates.
        atoms: The sum of the mean image's part.
    """

    name: str
    members: tuple[str, ...]
    templates: Array
    readings: Array
    patterns: Array
    area: Array
    atoms: float


def families_of(scene: Scene) -> list[Family]:
    inside, outside = (scene.regions > 0) & scene.lit, (scene.regions == 0) & scene.lit
    families, cloud, background = [], scene.clouds[0] * inside, scene.backgrounds[0] * scene.lit
    if cloud.sum() > 0:
        found = [
            ("number", ("atom number",), [cloud], [inside]),
            *(_motions(cloud, scene.regions - 1) if min(cloud.shape) > 2 else []),
        ]
        ports = [(scene.regions == name) & inside for name in range(2, scene.regions.max() + 1)]
        if ports := [port for port in ports if cloud[port].sum() > 0]:
            moves = [cloud * port * (cloud.sum() / cloud[port].sum()) - cloud for port in ports]
            found.append(("population", ("",) * len(ports), moves, ports))
        families += _measured(found, scene.clouds, inside)
    if outside.sum() > 0.05 * scene.lit.sum():
        halo = (background - np.quantile(background[outside], 0.3)) * scene.lit
        found = [("offset", ("offset",), [scene.lit], [scene.lit])]
        if inside.any() and halo[inside].mean() > max(3 * scene.error, 2 * halo[outside].mean(), 0):
            found.append(("halo", ("halo",), [halo], [halo]))
        families += _measured(found, scene.backgrounds, scene.lit)
    return families


def _measured(
    found: list[tuple[str, tuple[str, ...], list[Array], list[Array]]], images: Array, area: Array
) -> list[Family]:
    """From names, members, templates and rough filters. Each filter is made to give 1 on its own template and 0 on the others."""
    atoms, patterns = float(images[0][area].sum()), images[1:]
    templates = flat(np.array([image for family in found for image in family[2]], float))
    seeds = flat(np.array([image for family in found for image in family[3]], float))
    seeds /= np.linalg.norm(seeds, axis=1, keepdims=True) + 1e-300
    lengths = np.linalg.norm(templates, axis=1, keepdims=True) + 1e-300
    readings = (
        np.linalg.pinv(seeds @ (templates / lengths).T, rtol=1e-4) @ (seeds @ flat(patterns).T) / lengths
    )
    ends = np.cumsum([len(family[1]) for family in found])[:-1]
    parts = zip(
        found,
        np.split(softened(templates.reshape(-1, *area.shape)), ends),
        np.split(readings, ends),
        strict=True,
    )
    soft = softened(patterns)
    return [
        Family(name, members, own, read.T, soft, area.ravel(), atoms)
        for (name, members, _, _), own, read in parts
    ]


def softened(images: Array) -> Array:
    """As rows, with a slight blur that keeps pixel noise out of comparisons."""
    return flat(blur(images, 0.6))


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
    return [
        shift,
        (
            "width",
            ("breathing", "quadrupole", "diagonal quadrupole"),
            [*widths, diagonal],
            [*moments, across * along],
        ),
    ]
