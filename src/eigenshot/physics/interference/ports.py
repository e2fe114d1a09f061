"""Find the ports: compact clouds in the mean image whose variation is their own."""

import numpy as np
from scipy import linalg, ndimage

from eigenshot.arrays import Array
from eigenshot.physics.interference.lowrank import Noise
from eigenshot.physics.interference.view import blur
from eigenshot.reading.counts import robust_spread
from eigenshot.separation.eigen import descending

MOST_PORTS = 64
FAINTEST = 0.04  # of the strongest port
WING = 0.01  # of a port's peak, where its region may end


def find_cores(mean: Array, error: Array, size: float) -> Array:
    """Numbers from 1, by falling height, on the upper half of each blob that stands by itself."""
    blobs, noise = (blur(image, 0.5 * size) - blur(image, 2 * size) for image in (mean, error))
    least = max(FAINTEST * blobs.max(), 5 * robust_spread(noise), 0)
    peaks = np.argwhere((blobs == ndimage.maximum_filter(blobs, 3)) & (blobs > least))
    cores = np.zeros(mean.shape, int)
    for peak in sorted(map(tuple, peaks), key=lambda peak: -blobs[peak])[: 4 * MOST_PORTS]:
        if not cores[peak] and cores.max() < MOST_PORTS:
            islands = ndimage.label(blobs > blobs[peak] / 2, np.ones((3, 3)))[0]
            core = islands == islands[peak]
            # The dim rim of a beam leaves faint bumps at the frame's edge.
            cut_off = core.sum() > core[1:-1, 1:-1].sum() and blobs[peak] < blobs.max() / 4
            if not cores[core].any() and not cut_off:
                cores[ndimage.binary_fill_holes(core) & (cores == 0)] = cores.max() + 1
    return cores


def split_mixes(patterns: Array, outside: Array, noise: Noise) -> tuple[Array, Array]:
    """Orthonormal mixes of the patterns, as columns: those that vanish in `outside`, and the others.

    The mix that is best confined counts as vanishing even if it has wings. Where there is
    interference, it is the exchange of atoms between the ports.
    """
    far, whole = (part @ part.T for part in (patterns[:, outside], patterns.reshape(len(patterns), -1)))
    edge = noise.edge(len(patterns), outside.sum())
    ratios, mixes = linalg.eigh(far + edge * np.eye(len(far)), whole)
    best = mixes[:, : int(ratios[0] < 0.02)]
    others = linalg.null_space(best.T)
    energies, mixes = descending(others.T @ far @ others)
    mixes, spread = others @ mixes, energies > 1.2 * edge
    return np.hstack([best / np.linalg.norm(best, axis=0), mixes[:, ~spread]]), mixes[:, spread]


def grow_regions(cores: Array, mean: Array, patterns: Array, noise: Noise, size: float) -> Array:
    """Numbers from 1 on each port's region. A core without variation of its own is a bump in the background."""
    reach = 1.5 * size
    for _ in range(2):
        distance, nearest = _nearest(cores)
        confined = split_mixes(patterns, distance > reach + 0.5 * size, noise)[0]
        if not confined.size:
            break
        activity = np.linalg.norm(blur(np.tensordot(confined.T, patterns, 1), size / 4), axis=0)
        floor, ceiling = np.quantile(activity[distance >= min(reach, distance.max())], [0.5, 0.9])
        names = np.arange(1, cores.max() + 1)
        swings = ndimage.mean(activity, cores, names) - floor
        heights = ndimage.mean(mean - blur(mean, 2 * size), cores, names).clip(1e-30)
        strongest = swings.argmax()
        alive = (swings > 0.5 * floor) & (swings / heights > 0.15 * swings[strongest] / heights[strongest])
        if not alive[strongest]:
            break
        # All ports are images of one cloud, so the strongest shows how far the wings reach.
        level = max(WING * activity[cores == strongest + 1].max(), 1.5 * ceiling)
        rings = np.where(nearest == strongest + 1, np.ceil(distance), -1)
        reach = 1.0
        while reach < 4 * size and np.any(rings == reach) and np.quantile(activity[rings == reach], 0.9) > level:
            reach += 1
        reach = max(reach, size)
        cores = np.r_[0, np.cumsum(alive) * alive][cores]
    distance, nearest = _nearest(cores)
    return np.asarray(nearest * (distance <= reach))


def rim_of(regions: Array, port: int) -> Array:
    """The pixels just outside the region of the port with this index."""
    return np.asarray(ndimage.binary_dilation(regions == port + 1, iterations=3) & (regions == 0))


def _nearest(cores: Array) -> tuple[Array, Array]:
    distance, indices = ndimage.distance_transform_edt(cores == 0, return_indices=True)
    return distance, cores[tuple(indices)]
