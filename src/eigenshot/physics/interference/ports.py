"""Find the ports: compact clouds in the mean image whose variation is their own."""

from typing import TypeAlias

import numpy as np
from scipy import linalg, ndimage

from eigenshot.arrays import Array
from eigenshot.compute.robust import robust_std
from eigenshot.errors import EigenshotError
from eigenshot.physics.clouds.view import blur, curvatures
from eigenshot.physics.lowrank import LowRank, Noise, flat
from eigenshot.separation.linalg import eigh_descending

Reference: TypeAlias = int | tuple[float, float]

MOST_PORTS = 64
FAINTEST = 0.04  # of the strongest port
LOBE, MOST_LOBES = 0.3, 3  # of the highest: a Michelson's three ports have 0.45 at the sides
WING = 0.01  # of a port's peak, where its region may end


def find_centres(mean: Array, error: Array, size: float) -> Array:
    """Rows and columns of the blobs that stand by themselves, by falling strength."""
    blobs, (noise, _) = curvatures(mean, size)[0], curvatures(error, size)
    least = max(FAINTEST * blobs.max(), 6 * robust_std(noise), 0)
    peaks = np.argwhere((blobs == ndimage.maximum_filter(blobs, 3)) & (blobs > least))
    taken, centres = np.zeros(mean.shape, bool), []
    for peak in sorted(map(tuple, peaks), key=lambda peak: -blobs[peak])[:MOST_PORTS]:
        islands = ndimage.label(blobs > 0.4 * blobs[peak], np.ones((3, 3)))[0]
        core = islands == islands[peak]
        # The dim rim of a beam leaves faint bumps at the frame's edge.
        cut_off = core.sum() > core[2:-2, 2:-2].sum() and blobs[peak] < blobs.max() / 4
        if not taken[core].any() and not cut_off:
            taken |= core
            centres.append(np.average(np.argwhere(core), axis=0, weights=blobs[core] - 0.4 * blobs[peak]))
    return np.reshape(centres, (-1, 2))


def split_mixes(patterns: Array, totals: Array, outside: Array, noise: Noise) -> tuple[Array, Array]:
    """Orthonormal mixes of the patterns, as columns: those that vanish in `outside`, and the others.

    The exchange of atoms between the ports counts as vanishing even if it has wings.
    """
    leaks, mixes = _exchanges(patterns, totals, outside, noise)
    best = mixes[:, :1][:, leaks[:1] < 0.03]
    others = linalg.null_space(best.T)
    far = others.T @ patterns[:, outside]
    energies, mixes = eigh_descending(far @ far.T)
    mixes, spread = others @ mixes, energies > 1.5 * noise.edge(len(patterns), outside.sum())
    return np.hstack([best, mixes[:, ~spread]]), mixes[:, spread]


def cloud_totals(patterns: Array, centres: Array, size: float) -> Array:
    """How much cloud each pattern holds, judged by its curvature at the ports, to which a halo adds little."""
    offsets = np.indices(patterns.shape[1:]) - centres[:, :, None, None]
    squares = np.sum(offsets**2, axis=1) / (2 * size**2)
    return np.asarray(flat(patterns) @ np.sum((1 - squares) * np.exp(-squares), axis=0).ravel())


def _exchanges(patterns: Array, totals: Array, outside: Array, noise: Noise) -> tuple[Array, Array]:
    """The mixes that conserve atoms, by the rising share of their energy that lies in `outside`."""
    conserving = linalg.null_space(totals[None])
    far, whole = (
        part @ part.T for part in (conserving.T @ patterns[:, outside], conserving.T @ flat(patterns))
    )
    # Noise lies outside too. Its mean is taken off, and its scatter kept to rank faint mixes last.
    energies, axes = eigh_descending(far)
    usual = noise.variance * outside.sum()
    energies = (energies - usual).clip(0) + noise.edge(len(patterns), outside.sum()) - usual
    leaks, mixes = linalg.eigh(axes * energies @ axes.T, whole)
    return leaks, conserving @ (mixes / np.linalg.norm(mixes, axis=0))


def grow_regions(
    centres: Array, mean: Array, patterns: Array, noise: Noise, size: float
) -> tuple[Array, Array]:
    """Numbers from 1 on an ellipse about each port, and the centres of the blobs that have no variation of their own."""
    relief = _relief(mean, size)
    centres = merged(centres, np.eye(2) * size**2, relief, 0.8)
    totals = cloud_totals(patterns, centres, size)
    centres, shape, reach, _ = _ellipses(centres, patterns, totals, noise, size, merge=True)
    _, distance, nearest = nearest_centres(centres, shape, mean.shape)
    outside = distance >= min(reach, np.quantile(distance, 0.9))
    activity, names = (
        _activity(split_mixes(patterns, totals, outside, noise)[0], patterns, size),
        np.arange(len(centres)),
    )
    inner = np.where(distance < 2, nearest, -1)
    floor = np.median(activity[outside])
    swings = ndimage.maximum(activity, inner, names) - floor
    ratios = swings / ndimage.maximum(relief, inner, names).clip(1e-30)
    idle = (swings.max() > 4 * floor) & ((swings <= floor) | (ratios <= 0.2 * ratios[swings.argmax()]))
    ports = centres[~idle]
    _, distance, nearest = nearest_centres(ports[reading_order(ports)], shape, mean.shape)
    return (nearest + 1) * (distance <= reach), centres[idle]


def trim_regions(drawn: Array, mean: Array, patterns: Array, noise: Noise, size: float) -> Array:
    """The part of each drawn region that the exchange of atoms reaches. The rest shows the background."""
    relief, names = _relief(mean, size), np.arange(1, drawn.max() + 1)
    peaks = np.r_[0, ndimage.maximum(relief, drawn, names)][drawn]
    centres = np.array(ndimage.center_of_mass((relief - peaks / 2).clip(0) + 1e-30, drawn, names))
    totals = cloud_totals(patterns, centres, size)
    _, shape, reach, active = _ellipses(centres, patterns, totals, noise, size, merge=False)
    return np.asarray(
        drawn * ((nearest_centres(centres, shape, mean.shape)[1] <= reach) | ndimage.binary_dilation(active))
    )


def lobe_regions(low: LowRank, mean: Array, noise: Noise, size: float) -> Array:
    """Numbers from 1 on the lobes of the strongest pattern after the mean, if they lie on the atoms."""
    if len(low.patterns) < 2:
        return np.zeros(mean.shape, int)
    pattern = blur(low.patterns[1], size / 3) * (_relief(mean, size) > 0)
    sizes = abs(pattern)
    centres = np.argwhere((sizes == ndimage.maximum_filter(sizes, 3)) & (sizes > LOBE * sizes.max()))
    if not 2 <= len(centres) <= MOST_LOBES:
        return np.zeros(mean.shape, int)
    cells = nearest_centres(centres[reading_order(centres)], np.eye(2), mean.shape)[2] + 1
    return trim_regions(cells, blur(sizes, size / 3), low.patterns, noise, size)


def _relief(mean: Array, size: float) -> Array:
    return np.asarray(blur(mean, size / 5) - blur(mean, 3 * size))


def _activity(mixes: Array, patterns: Array, size: float) -> Array:
    return np.asarray(np.linalg.norm(blur(np.tensordot(mixes.T, patterns, 1), size / 4), axis=0))


def _ellipses(
    centres: Array, patterns: Array, totals: Array, noise: Noise, size: float, *, merge: bool
) -> tuple[Array, Array, float, Array]:
    """The centres, the clouds' covariance, how many widths the exchange of atoms reaches, and where it is strong.

    All ports are images of one cloud, so they share the ellipse's shape. Growing from within keeps the halo out.
    """
    shape, reach, frame = np.eye(2) * size**2, 2.2, patterns.shape[1:]
    active = np.zeros(frame, bool)
    for _ in range(3 if len(patterns) > 1 else 0):
        _, distance, nearest = nearest_centres(centres, shape, frame)
        outside = distance > min(reach, np.quantile(distance, 0.9))
        leaks, mixes = _exchanges(patterns, totals, outside, noise)
        activity = _activity(mixes[:, leaks <= min(2 * leaks[0], leaks[0] + 0.02)], patterns, size)
        level = max(WING * activity.max(), 1.5 * np.quantile(activity[outside], 0.8))
        if activity[distance < 2].max() < 2 * level:
            break
        centres = merged(centres, shape, activity * (activity > level), 0.55) if merge else centres
        active = activity > max(2 * level, 0.1 * activity.max())
        offsets, distance, nearest = nearest_centres(centres, shape, frame)
        weight = (activity - max(level, 0.1 * activity.max())).clip(0) * (distance < 2 * reach)
        shape = (offsets * weight[..., None]).reshape(-1, 2).T @ offsets.reshape(
            -1, 2
        ) / weight.sum() + np.eye(2) / 4
        _, distance, nearest = nearest_centres(centres, shape, frame)
        reach = _reach(activity, np.where(nearest == nearest.flat[weight.argmax()], distance, -1), level)
    return centres, shape, reach, active


def merged(centres: Array, shape: Array, image: Array, dip: float) -> Array:
    """Blobs are parts of one cloud, such as a ring, unless the image falls to `dip` of their height between them."""
    _, distance, nearest = nearest_centres(centres, shape, image.shape)
    groups, inner = np.arange(len(centres)), np.where(distance < 1, nearest, -1)
    for blob, peak in enumerate(ndimage.maximum(image, inner, groups)):
        islands = ndimage.label(image > dip * max(peak, 0), np.ones((3, 3)))[0]
        touched = inner[np.isin(islands, islands[inner == blob]) & (islands > 0) & (inner >= 0)]
        groups[np.isin(groups, groups[touched])] = groups[blob]
    return np.array([centres[groups == group].mean(axis=0) for group in np.unique(groups)])


def _reach(activity: Array, distance: Array, level: float) -> float:
    """The distance at which the activity has fallen to `level` nearly all round."""
    for reach in np.arange(2.2, 5, 0.2):
        ring = abs(distance - reach) < 0.25
        if ring.any() and np.quantile(activity[ring], 0.85) < level:
            break
    return float(reach) + 0.2  # too wide a region costs a little noise, too narrow a one much more


def reading_order(centres: Array) -> Array:
    """Along the axis of the frame on which they lie furthest apart."""
    return np.asarray(centres[:, np.ptp(centres, axis=0).argmax()].argsort())


def chosen_port(given: Reference | None, strengths: Array, centres: Array) -> int:
    """The user's choice, or the first of the strongest ports."""
    if given is None:
        return int(np.argmax(strengths > 0.9 * strengths.max()))
    if np.shape(given) == (2,) and np.asarray(given).dtype.kind in "iuf":
        return int(np.linalg.norm(centres - given, axis=1).argmin())
    if not isinstance(given, int | np.integer) or not 0 <= given < len(centres):
        raise EigenshotError(
            f"reference is {given!r}: give a port from 0 to {len(centres) - 1}, or a row and a column"
        )
    return int(given)


def rim_of(regions: Array, port: int) -> Array:
    """The pixels just outside the region of the port with this index."""
    return np.asarray(ndimage.binary_dilation(regions == port + 1, iterations=3) & (regions == 0))


def nearest_centres(centres: Array, shape: Array, frame: tuple[int, ...]) -> tuple[Array, Array, Array]:
    """Each pixel's offset from its nearest centre, that distance in widths of the cloud, and the centre's index."""
    pixels = np.moveaxis(np.indices(frame, float), 0, -1)
    metric = np.linalg.cholesky(np.linalg.inv(shape))
    scaled, places = pixels @ metric, centres @ metric
    nearest = np.argmin(np.sum(places**2, axis=1) - 2 * scaled @ places.T, axis=-1)
    return pixels - centres[nearest], np.linalg.norm(scaled - places[nearest], axis=-1), nearest
