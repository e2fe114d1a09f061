"""What varied beyond the measured modes: the principal components of what those leave on the canvas."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
from scipy import linalg

from eigenshot.arrays import Array
from eigenshot.compute.inputs import blocks_of
from eigenshot.imaging.grid import smoothed
from eigenshot.separation.linalg import eigh_descending, orientation
from eigenshot.separation.pca.rank import count_sources
from eigenshot.separation.pca.svd import truncated_svd

EVERYWHERE = 0.3  # of a pattern's mean square that it must have where no atoms are, to belong to the light
LEAST_EMPTY = 0.15  # of the canvas, for that to be judged
MOST_PATTERNS = 24


class Patterns(NamedTuple):
    """Modes on the canvas, in units of its noise.

    Attributes:
        filters: `(k, pixels)`. They give weights of variance 1.
        of_the_light: Whether each reaches where there are no atoms.
    """

    filters: Array
    of_the_light: Array


def find_patterns(left: Array, leverages: Array, known: Array, empty: Array) -> Patterns:
    """Decompose residuals in units of their noise, `(shots, pixels)`.

    Args:
        leverages: The share of each shot's noise that the regression took with it.
        known: Images of the measured modes. Their noise leaves traces of these, which are no new pattern.
        empty: The pixels that have light and no atoms, if there are any atoms.
    """
    nothing = Patterns(np.empty((0, left.shape[1]), np.float32), np.empty(0, bool))
    freedom = round(len(left) - leverages.sum()) + 1
    if freedom < 3 or not left.any():
        return nothing
    basis = (
        linalg.orth(known.T, 1e-3).astype(np.float32)
        if len(known)
        else np.empty((left.shape[1], 0), np.float32)
    )
    rest = left - left @ basis @ basis.T
    # Noise differs between shots, as with the size of a cloud that is aligned. A median does not see patterns in the atoms.
    levels = np.median(abs(rest[:, np.flatnonzero(left[0])[:: left.shape[1] // 3000 + 1]]), axis=1)
    levels /= np.sqrt(1 - leverages.clip(max=0.99))
    rest /= np.maximum(levels / (np.median(levels) + 1e-30), 0.5)[:, None]
    svd = truncated_svd(blocks_of(rest), None, MOST_PATTERNS, double=len(rest) < 200)
    features = int(np.count_nonzero(left.any(axis=0))) - basis.shape[1]
    if features < 3:
        return nothing
    count = (
        svd.vectors.shape[1]
        if svd.projection is not None
        else count_sources(svd.variances, freedom, features).sources
    )
    if not (count := min(count, MOST_PATTERNS)):
        return nothing
    filters, variances = svd.factors(count)[0], svd.variances[:count]

    of_the_light = np.zeros(count, bool)
    if (share := empty.sum() / features) > LEAST_EMPTY:
        # Each component also holds noise, which lies everywhere.
        noise = np.median(svd.variances[count : max(count + 1, min(freedom, features) - 1)]) / variances
        inside = filters[:, empty] @ filters[:, empty].T - np.diag(share * noise.clip(max=0.9))
        shares, axes = linalg.eigh(inside, np.diag(1 - noise.clip(max=0.9)))
        of_the_light = shares > EVERYWHERE * share
        filters = np.vstack(
            [_uncorrelated(axes[:, group].T @ filters, rest) for group in (~of_the_light, of_the_light)]
        )
    filters = filters * orientation(filters)[:, None] / np.std(left @ filters.T, axis=0, ddof=1)[:, None]
    return Patterns(filters.astype(np.float32), of_the_light)


def _uncorrelated(filters: Array, data: Array) -> Array:
    """Turn filters within their span into the principal axes of the data."""
    basis = np.linalg.qr(filters.T)[0]
    weights = data @ basis
    return np.asarray((basis @ eigh_descending(weights.T @ weights)[1]).T)


def repeatability(left: Array, weights: Array) -> Array:
    """Correlate each pattern's image in the odd shots with that in the even shots, from 0 to 1."""
    if len(weights) < 2 * (weights.shape[1] + 2):
        return np.full(weights.shape[1], np.nan)
    odd, even = (
        smoothed(np.tensordot(np.linalg.pinv(weights[half::2]), left[half::2], 1), 1).reshape(
            weights.shape[1], left[0].size
        )
        for half in (0, 1)
    )
    halves = (np.vecdot(odd, even) / np.sqrt(np.vecdot(odd, odd) * np.vecdot(even, even) + 1e-300)).clip(0)
    return np.asarray(2 * halves / (1 + halves))  # for all shots, by the Spearman-Brown formula
