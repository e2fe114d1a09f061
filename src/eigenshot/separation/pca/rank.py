"""How many eigenvalues of a covariance matrix stand above its noise."""

from typing import Any, NamedTuple

import numpy as np

from eigenshot.arrays import Array

ROUNDING = 1e-13  # eigenvalues this far below the largest are zero but for rounding
MOST_CHANNELS = 64  # of a recording whose noise is taken to be white. Fewer eigenvalues may not show an edge
DEEPEST = 40  # eigenvalues below a candidate, from which the noise's edge is extrapolated
TRACY_WIDOM = 2.02  # the 99% point of that law
# For the error of the extrapolation from m eigenvalues, a + b / m is added to it. Set on white and blurred
# noise of 8 to 2,000 samples, so that under 1% of runs show a false source.
ALLOWANCE = 0.8, 22.0


class Count(NamedTuple):
    """The number of sources, and the largest variance that noise alone would give."""

    sources: int
    floor: float


def numerical_rank(variances: Array, rounding: float = ROUNDING) -> int:
    return int(np.sum(variances > rounding * variances.max()))


def count_sources(variances: Array, samples: int, features: int, *, complex_data: bool = False) -> Count:
    """Count the sources in a spectrum, or in the top of one, of `features` that vary."""
    short, long = sorted((samples - 1, features))
    variances = variances[:short]
    rank = numerical_rank(variances)
    # Blur makes a spectrum fall smoothly down to the rounding, and the lack of any noise in one step.
    if rank <= len(variances) / 2 and (not rank or variances[rank - 1] > ROUNDING**0.75 * variances[0]):
        return Count(rank, 0.0)  # free of noise
    if samples > features <= MOST_CHANNELS:
        count = count_above_flat_floor(variances[:rank], samples, complex_data=complex_data)
        if count < rank or rank < DEEPEST / 2:
            return Count(count, float(variances[count]) if count < rank else 0.0)
    return _count_above_edge(variances[:rank], short, long)


def _count_above_edge(variances: Array, short: int, long: int) -> Count:
    """Find the last eigenvalue that stands above the edge of those below it (after Onatski, 2010).

    Whatever the noise's covariance, its j-th eigenvalue lies about (3πj/2)^⅔ units below that edge, and the
    first passes it by the Tracy-Widom law in those units. So the edge and the unit are read off the spectrum.
    """
    logs, candidates = np.log(variances), np.arange(max(1, min(len(variances) - 2, short * 7 // 8)))
    if len(logs) < 3:
        return Count(int(logs[0] - logs[-1] > np.log(3)), float(variances[-1]))
    depth = np.clip((len(logs) - 1 - candidates) * 2 // 3, 2, DEEPEST)
    near = (depth + 1) // 3
    near_place, deep_place = ((1.5 * np.pi * (j + 0.3)) ** (2 / 3) for j in (near, depth))
    white = (
        np.log(white_edge(short - candidates, long) / white_edge(short - candidates, long, 0)) / TRACY_WIDOM
    )
    unit = np.maximum((logs[candidates + near] - logs[candidates + depth]) / (deep_place - near_place), white)
    edges = logs[candidates + near] + unit * (near_place + TRACY_WIDOM + ALLOWANCE[0] + ALLOWANCE[1] / depth)
    count = int(np.max(np.flatnonzero(logs[candidates] > edges), initial=-1)) + 1
    if not count:
        return Count(0, float(np.exp(edges[0])))
    return Count(count, float(np.exp(edges[count - 1 : count + 1].min())))


def count_above_flat_floor(variances: Array, samples: int, *, complex_data: bool) -> int:
    """The count by minimum description length, for white noise and many samples.

    After Wax and Kailath (1985). One eigenvalue is no evidence of a floor, so
    unless two or more are equal within their scatter, all are sources.
    """
    size = len(variances)
    counts, rest = np.arange(size), np.arange(size, 0, -1)
    arithmetic = np.cumsum(variances[::-1])[::-1] / rest
    log_geometric = np.cumsum(np.log(variances[::-1]))[::-1] / rest
    misfit = samples * rest * (np.log(arithmetic) - log_geometric)
    parameters = counts * (2 * size - counts + (not complex_data)) / 2
    count = int(np.argmin(misfit + parameters * np.log(samples)))
    if count == size - 1:
        return size
    # MDL accepts a sloping floor when samples are few, so the floor must also be flat.
    scatter = (np.sqrt(rest[count]) + 2) / np.sqrt(samples)
    return count if variances[count] < arithmetic[count] * (1 + scatter) ** 2 else size


def white_edge(short: Any, long: float, units: float = TRACY_WIDOM) -> Any:
    """The largest eigenvalue that white noise gives in 99 of 100 runs, over the mean eigenvalue."""
    root = np.sqrt(short) + np.sqrt(long)
    return (root**2 + units * root * (short**-0.5 + long**-0.5) ** (1 / 3)) / long


def count_sensor_sources(spectrum: Array, samples: int, *, complex_data: bool) -> int:
    """Count the sources of a recording: as many as its rank, unless a noise floor lies clearly below them."""
    count = count_above_flat_floor(spectrum, samples, complex_data=complex_data)
    # Equal eigenvalues may be sources of equal power, and two may be equal by chance.
    gap = 10 if count == len(spectrum) - 2 else 2
    return (
        count if 0 < count < len(spectrum) and spectrum[count - 1] > gap * spectrum[count] else len(spectrum)
    )
