"""Least squares over the shots."""

import numpy as np
from scipy import special

from eigenshot.arrays import Array

CHANCE = 0.01  # that slopes are kept where there are none


def residual(values: Array, *designs: Array) -> Array:
    """Subtract the best fit of a constant and these columns."""
    design = np.column_stack([np.ones(len(values)), *designs])
    return np.asarray(values - design @ np.linalg.lstsq(design, values)[0])


def significant_slopes(design: Array, values: Array) -> Array:
    """Regress each column of `values` on the design and a constant. Slopes that fail an F test are 0."""
    (shots, terms), design, values = design.shape, design - design.mean(axis=0), values - values.mean(axis=0)
    slopes = np.linalg.lstsq(design, values)[0]
    unexplained = (np.var(values - design @ slopes, axis=0) + 1e-300) / (np.var(values, axis=0) + 1e-300)
    return np.asarray(
        slopes * (special.betainc((shots - terms - 1) / 2, terms / 2, unexplained.clip(max=1)) < CHANCE)
    )


def true_spread(values: Array, errors: Array) -> tuple[float, float, float]:
    """Estimate the rms of values without their noise, the error of that, and the usual noise."""
    known = np.isfinite(errors)
    values, noise = values[known], errors[known] ** 2
    if len(values) < 2:
        return 0.0, np.nan, np.nan
    variance = values.var() + np.median(noise) + 1e-300
    for _ in range(5):  # noisy shots count for less, as far as their noise exceeds the spread
        weights = (1 / (1 + noise / variance)) ** 2
        squares = (values - np.average(values, weights=weights)) ** 2 * len(values) / (len(values) - 1)
        variance = max(
            float(np.average(squares - noise, weights=weights)), 1e-4 * float(np.median(noise)) + 1e-300
        )
    error = np.sqrt(np.average((squares - noise - variance) ** 2, weights=weights) / len(values))
    # A few shots hide how far their squares may scatter, so a Gaussian's is the least that is assumed.
    error = max(error, (variance + np.median(noise)) * np.sqrt(2 / (len(values) - 1)) * (1 + 6 / len(values)))
    return variance**0.5, float(np.sqrt(variance + error) - variance**0.5), float(np.sqrt(np.median(noise)))


def evened(values: Array, errors: Array) -> Array:
    """Draw the noisy shots toward the mean, so that all have a like scatter, as the tests for drivers assume."""
    spread, _, usual = true_spread(values, errors)
    if not np.isfinite(usual):
        return np.zeros_like(values)
    trust = (np.hypot(spread, usual) / np.hypot(spread, errors)).clip(max=1)
    return np.asarray(trust * (values - np.average(values, weights=trust**2)))
