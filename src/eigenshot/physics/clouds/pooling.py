"""Join a cloud's two kinds of moments: the plain sums say what a value is, and the window how it changes.

What the sums differ from the window by is the cloud's shape. As far as the shots agree on it within their noise,
it is taken from them all (empirical Bayes). Each value is then unbiased for any shape, and nearly as quiet as a fit.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenshot.arrays import Array
from eigenshot.physics.clouds.moments import Moments

WINGS_SEEN = 2.5  # standard deviations by which a wider aperture must hold more atoms, in the run as a whole
OWN_SHAPE = 4.0  # standard deviations by which a shot must differ from the others to keep its own sums
WINGS_DOUBT = (
    0.3  # of what the outermost ring of the aperture adds: about what the next would, for a Gaussian pedestal
)
MORE_ATOMS = 0.02  # of a shot's, that a wider aperture must also add for it to be taken in that shot alone
FAINT_WINGS = 0.05  # of the atoms. Fewer, far out, would rule an rms width, so all shots get the usual ones
NOT_GAUSSIAN = 0.15  # of a variance: a condensate has −0.22, and a real thermal cloud had 0.11
SIX = np.arange(6)
FEWEST_TO_POOL = 5  # shots


@dataclass(frozen=True, eq=False)
class Shape:
    """How a cloud's plain moments differ from those under the window, in units of the latter.

    Attributes:
        apertures: `(6,)`: for the number, the estimator that holds the whole cloud, and for the rest, its body.
        mean: `(6,)`, over the shots, with the variance `mean_variance`.
        scatter: The variance from shot to shot beyond the noise.
        faint: What wings that are too faint for one shot's sums usually add to them.
        wings: The error of that, and for what may lie beyond.
    """

    apertures: Array
    mean: Array
    mean_variance: Array
    scatter: Array
    faint: Array
    wings: Array

    @property
    def gaussian(self) -> bool:
        """Whether the plain variances are about those under the window."""
        return bool(np.all(abs(self.mean[3:5]) < NOT_GAUSSIAN + 2 * np.sqrt(self.mean_variance[3:5])))


class Estimates(NamedTuple):
    """The six moments, `(shots, 6)`.

    Attributes:
        variances: Theirs from the pixels' noise, which differs from shot to shot.
        responses: Theirs to the background's level.
        doubts: The variances that all shots share, as that of the pooled shape.
    """

    values: Array
    variances: Array
    responses: Array
    doubts: Array


def shape_of(found: Moments, level_variance: Array) -> Shape | None:
    """Pool the shots in which the window found the cloud. None if they are too few."""
    seen = np.isfinite(found.values[:, 0, 0])
    if seen.sum() < FEWEST_TO_POOL:
        return None
    found, level_variance = Moments(*(each[seen] for each in vars(found).values())), level_variance[seen]
    aperture, last = 1, found.values.shape[1] - 1
    for wider in range(1, last + 1):
        # Where an aperture holds more than the one before, the wings go on into the next.
        scores = _gain(found, level_variance, wider).clip(-OWN_SHAPE, OWN_SHAPE)
        aperture = min(wider + 1, last) if scores.sum() > WINGS_SEEN * np.sqrt(len(scores)) else aperture
    # The shots with the most wings decide, as a condensate's do in a run that starts thermal.
    held = np.quantile(found.values[:, 1:, 0] / found.values[:, [aperture], 0], 0.2, axis=0)
    apertures = np.r_[aperture, [1 + np.argmax(held > 1 - FAINT_WINGS)] * 5]
    units = _units(found.values[:, 0])
    differences = (found.values[:, apertures, SIX] - found.values[:, 0]) / units
    mean, scatter = np.median(differences, axis=0), np.zeros(6)
    for _ in range(4):
        noise = _difference_variance(found, level_variance, apertures, _gains(mean)) / units**2
        scores = (differences - mean) ** 2 / (noise + scatter)
        usual = scores < OWN_SHAPE**2 * np.maximum(1, np.median(scores, axis=0) / 0.455)
        weights = usual / (noise + scatter)
        mean = np.sum(weights * differences, axis=0) / weights.sum(axis=0)
        squares = (differences - mean) ** 2 * len(scores) / (len(scores) - 1)
        scatter = np.average(squares - noise, axis=0, weights=(weights / weights.max(axis=0)) ** 2).clip(0)
    outer = (found.values[:, aperture] - found.values[:, max(aperture - 1, 1)]) / units
    faint = (found.values[:, aperture] - found.values[:, apertures, SIX]) / units
    usual, noise = (
        np.median(faint, axis=0),
        abs(found.variances[:, aperture] - found.variances[:, apertures, SIX]) / units**2,
    )
    # Wings that come and go belong to single shots, or to the background.
    steady = (1 - (faint.var(axis=0) - 2 * noise.mean(axis=0)) / (usual**2 + 1e-300)).clip(0, 1)
    wings = np.hypot(WINGS_DOUBT * np.median(outer, axis=0), 1.25 * faint.std(axis=0) / np.sqrt(len(faint)))
    return Shape(apertures, mean, 1 / weights.sum(axis=0), scatter, steady * usual, wings)


def pooled(found: Moments, level_variance: Array, shape: Shape | None) -> Estimates:
    """Give each shot's best moments. Without a `shape`, they are its own sums."""
    shots, apertures = np.arange(len(found.values))[:, None], _apertures(found, level_variance, shape)
    chosen, whole = (shots, apertures, SIX), (shots, apertures[:, :1], SIX)
    values, variances, responses = (each[chosen] for each in (found.values, found.variances, found.responses))
    values[np.isnan(found.values[:, 0, 0]), 1:] = np.nan
    units = _units(found.values[:, 0])
    faint = np.nan_to_num(shape.faint * units * (apertures == shape.apertures)) if shape else 0
    beyond = np.nan_to_num(
        (found.values[whole] - values - faint) ** 2 - abs(found.variances[whole] - variances)
    ).clip(0)
    # Wings that were seen may go on below the noise, and faint ones weigh much in a width.
    inner = found.values[shots, np.maximum(apertures[:, :1] - 1, 1), SIX]
    wings = np.nan_to_num(WINGS_DOUBT * (found.values[whole] - inner)) ** 2
    if shape is None:
        return Estimates(values, variances, responses, wings + beyond)

    gains = _gains(shape.mean)
    surplus = values - found.values[:, 0] - shape.mean * units
    unknown = (shape.scatter + shape.mean_variance) * units**2
    expected = _difference_variance(found, level_variance, shape.apertures, gains) + unknown
    own = variances - gains * found.covariances[chosen]
    surplus_responses = responses - gains * found.responses[:, 0]
    alike = (apertures == shape.apertures) & (surplus**2 < OWN_SHAPE**2 * expected)
    # The regression of the sum's noise on the surplus is how much of that surplus is noise.
    share = np.where(
        alike, (own + responses * surplus_responses * level_variance[:, None]) / expected, 0
    ).clip(0, 1)
    window = np.nan_to_num(gains * share)
    left = (
        (1 - share) ** 2 * variances
        + window**2 * found.variances[:, 0]
        + 2 * (1 - share) * window * found.covariances[chosen]
    )
    return Estimates(
        values + faint - share * np.nan_to_num(surplus),
        np.where(alike, left.clip(0) + share**2 * shape.scatter * units**2, variances),
        np.where(alike, responses - share * surplus_responses, responses),
        np.where(alike, share**2 * shape.mean_variance * units**2 + (shape.wings * units) ** 2, wings)
        + beyond,
    )


def _apertures(found: Moments, level_variance: Array, shape: Shape | None) -> Array:
    """Choose each shot's estimators, `(shots, 6)`: the usual ones, or wider ones if it has wings of its own."""
    numbers, last = found.values[..., 0], found.values.shape[1] - 1
    usual = shape.apertures if shape else np.ones(6, int)
    apertures = np.where(np.isfinite(numbers[:, :1]), usual, last)
    # To part from the others, a shot needs twice the wings, so that none near the limit jumps to and fro.
    more_atoms = [MORE_ATOMS, *[2 * FAINT_WINGS] * 5] if shape else [-1, *[FAINT_WINGS] * 5]
    least = numbers[:, usual] * (1 + np.array(more_atoms))
    for wider in range(2 if shape else 1, last + 1):
        sure = _gain(found, level_variance, wider) > (OWN_SHAPE if shape else WINGS_SEEN)
        more = sure[:, None] & (numbers[:, [wider]] > least)
        apertures = np.where(more, np.maximum(apertures, min(wider + (shape is None), last)), apertures)
    return apertures


def _units(window: Array) -> Array:
    widths = np.sqrt(abs(window[:, 3:5]) + 0.1)
    return np.column_stack([window[:, 0], widths, widths**2, widths.prod(axis=1)])


def _gains(mean: Array) -> Array:
    """Give the factors by which the window's noise enters a prediction of the plain moments."""
    return np.asarray(1 + mean * [1, 0, 0, 1, 1, 0])


def _gain(found: Moments, level_variance: Array, wider: int) -> Array:
    """Give the atoms that an estimator adds to the one before, in standard deviations."""
    gain, variance, area = (
        each[:, wider, 0] - each[:, wider - 1, 0] for each in (found.values, found.variances, found.responses)
    )
    if wider == 1:  # the window is no part of an aperture
        variance = variance + 2 * (found.variances[:, 0, 0] - found.covariances[:, 1, 0])
    return np.asarray(
        gain
        / np.sqrt(abs(variance) + area**2 * level_variance + 1e-6 * found.variances[:, wider, 0] + 1e-300)
    )


def _difference_variance(found: Moments, level_variance: Array, apertures: Array, gains: Array) -> Array:
    pixels = (
        found.variances[:, apertures, SIX]
        + gains**2 * found.variances[:, 0]
        - 2 * gains * found.covariances[:, apertures, SIX]
    )
    level = (found.responses[:, apertures, SIX] - gains * found.responses[:, 0]) ** 2 * level_variance[
        :, None
    ]
    return np.asarray(np.maximum(pixels + level, 1e-3 * found.variances[:, apertures, SIX]) + 1e-300)
