"""Statistics that outliers do not move."""

import numpy as np

from eigenshot.arrays import Array

GAUSSIAN_QUARTILES = 1.349  # the distance between them, in standard deviations


def robust_std(values: Array) -> float:
    """The standard deviation, judged by the middle half so that outliers don't count."""
    low, high = np.quantile(values, [0.25, 0.75])
    return float(high - low) / GAUSSIAN_QUARTILES


def clipped_variance(values: Array) -> float:
    """Estimate the variance about 0 without the outliers. Unlike a quantile, it suits whole counts too."""
    squares = np.square(values[np.isfinite(values)], dtype=float)
    if not len(squares):
        return 0.0
    variance = np.quantile(squares, 0.9) / 2.71  # the 90% point of χ²
    for _ in range(2):
        variance = squares[squares <= 3.5**2 * variance].mean() / 0.994  # of a Gaussian's, within 3.5 σ
    return float(variance)
