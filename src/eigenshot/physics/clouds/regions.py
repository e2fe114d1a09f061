"""Divide the frame among the separate clouds."""

from itertools import combinations

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.imaging.background import Backgrounds
from eigenshot.imaging.grid import smoothed
from eigenshot.imaging.shots import Shots
from eigenshot.physics.clouds.view import View

MOST_CLOUDS = 32
SADDLE = 0.5  # of the lower peak: two clouds are separate if the density between them falls below it
FAINTEST = 0.02  # of the highest peak
SURE_PEAK = 6.0  # standard deviations of the noise
PIXELS = 128**2  # of the view in which clouds are told apart
EXAMPLES = 32  # shots


def separate_clouds(shots: Shots, found: Backgrounds) -> Array:
    """Give each pixel the index of the nearest separate cloud. A cloud that moves keeps its index.

    `found` has the backgrounds of the shots in use.
    """
    run, single = shots.run, np.zeros(shots.mask.shape, np.int8)
    if not run.atom_mask.any():
        return single
    view = View.covering(run.atom_mask, PIXELS)
    assert run.reduction
    step, grid = -(-shots.blocks.samples // EXAMPLES), run.reduction.grid
    found, (rows, columns) = (
        found.select(slice(None, None, step)),
        (run.reduction.binning * each for each in view.centres()),
    )
    inside = found.cells(grid)[:, grid.cells_of(rows, 0)][..., grid.cells_of(columns, 1)] * view.of(run.mask)
    images = shots.blocks.examples(step, view.of) - found.level[:, None, None].astype(np.float32)
    images = smoothed(images * inside, 1)
    variance = (
        view.of(run.empty_variance())
        / view.step**2
        * max(1, found.usual_excess()[1] / found.usual_excess()[0])
    )
    noise = np.sqrt(smoothed(variance, 1, 2)) + 1e-30
    # Without each pixel's highest values, a few odd shots make no clouds of their own.
    mean = np.sort(images, axis=0)[: len(images) - len(images) // 12].mean(axis=0)
    cores = _cores(mean, noise / len(images) ** 0.5, noise)
    if cores.max() < 2:
        return single
    regions = (
        cores[*ndimage.distance_transform_edt(cores == 0, return_distances=False, return_indices=True)] - 1
    )
    centres = np.array(ndimage.center_of_mass(cores > 0, cores, range(1, cores.max() + 1)))
    return view.in_frame(_identities(_present(images, noise, regions), centres)[regions].astype(np.int8))


def _cores(mean: Array, error: Array, noise: Array) -> Array:
    """Number from 1 the upper half of each peak that stands by itself."""
    sure = mean > np.maximum(SURE_PEAK * error + noise / 2, FAINTEST * mean.max())
    peaks = np.argwhere((mean == ndimage.maximum_filter(mean, 3)) & sure)
    cores, seen = np.zeros(mean.shape, int), np.zeros(mean.shape, bool)
    for peak in sorted(map(tuple, peaks), key=lambda peak: -mean[peak]):
        if seen[peak] or cores.max() == MOST_CLOUDS:
            continue
        islands = ndimage.label(
            mean > min(SADDLE * mean[peak], mean[peak] - SURE_PEAK * error[peak]), np.ones((3, 3))
        )[0]
        if not seen[island := islands == islands[peak]].any():
            cores[island] = cores.max() + 1
        seen |= island & (mean > SADDLE * mean[peak])
    return cores


def _present(images: Array, noise: Array, regions: Array) -> Array:
    """Find whether each shot has a peak of its own in each region, `(shots, regions)`."""
    border = ndimage.maximum_filter(regions, 3) != ndimage.minimum_filter(regions, 3)
    least = np.maximum(SURE_PEAK * noise, FAINTEST * images.max(axis=(1, 2), keepdims=True))
    heights = np.where(images > least, images, 0)
    return np.column_stack(
        [
            SADDLE * heights[:, regions == index].max(axis=1)
            > images[:, (regions == index) & border].max(axis=1, initial=0)
            for index in range(regions.max() + 1)
        ]
    )


def _identities(present: Array, centres: Array) -> Array:
    """Number the regions along their longer axis. Those that never hold atoms together are one cloud at other times."""
    linked, along = present.T @ present, centres[:, np.ptp(centres, axis=0).argmax()]
    for _ in range(int(np.log2(MOST_CLOUDS))):
        linked = linked @ linked
    groups = np.unique(linked[linked.any(axis=1)], axis=0)
    if len(groups) < 2:
        return np.asarray(np.unique(along[_visited_in_turn(present, centres)], return_inverse=True)[1])
    ranks = np.zeros(len(along), int)
    if len(set(groups.sum(axis=1))) == 1:  # else they can't be matched up, and are measured as a whole
        for group in groups:
            ranks[group] = along[group].argsort().argsort()
    return ranks


def _visited_in_turn(present: Array, centres: Array) -> Array:
    """Join, the nearest first, regions that are never full together, as the ends of a slosh. Gives each one's first."""
    first, pairs = np.arange(len(centres)), combinations(range(len(centres)), 2)
    for i, j in sorted(pairs, key=lambda pair: np.linalg.norm(centres[pair[0]] - centres[pair[1]])):
        one, other = (present[:, first == first[each]].any(axis=1) for each in (i, j))
        # Two faint clouds may miss each other by chance, but then don't make up the whole run.
        if (
            first[i] != first[j]
            and not np.any(one & other)
            and np.mean(one | other) > 0.5
            and one.any()
            and other.any()
        ):
            first[first == first[j]] = first[i]
    return first
