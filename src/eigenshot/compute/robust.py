"""Statistics that outliers do not move."""

import numpy as np

from eigenshot.arrays import Array


def robust_std(values: Array) -> float:
    """The standard deviation, judged by the middle half so that outliers don't count."""
    low, high = np.quantile(values, [0.25, 0.75])
    return float(high - low) / 1.349
