"""Levenberg-Marquardt for many small fits at once. SciPy's takes one at a time, and a tenth of a second to import."""

from collections.abc import Callable

import numpy as np

from eigenshot.arrays import Array

MOST_STEPS = 60


def least_squares(
    model: Callable[[Array], tuple[Array, Array]], start: Array, data: Array, tolerance: float
) -> tuple[Array, Array, Array]:
    """Give each fit's parameters, whether it converged, and its residuals.

    Args:
        model: From parameters `(fits, k)` to values `(fits, points)` and their slopes `(fits, k, points)`.
        tolerance: The relative change of the sum of squares at which a fit stops.
    """
    fitted, damping = start.copy(), np.full(len(data), 1e-2)
    values, slopes = model(fitted)
    left, active = data - values, np.arange(len(data))
    for _ in range(MOST_STEPS):
        curvature = (slopes @ slopes.transpose(0, 2, 1)).astype(float)
        diagonal = np.einsum("sii->si", curvature)
        diagonal += damping[active, None] * diagonal + 1e-30
        step = np.linalg.solve(curvature, slopes @ left[active, :, None])[..., 0]
        values, trial_slopes = model(fitted[active] + step)
        before, after = (
            np.sum(np.square(each, dtype=float), axis=1) for each in (left[active], data[active] - values)
        )
        better = after < before
        fitted[active[better]] += step[better]
        left[active[better]] = (data[active] - values)[better]
        slopes[better] = trial_slopes[better]
        damping[active] *= np.where(better, 0.1, 10)
        going = (abs(before - after) > tolerance * before) & (damping[active] < 1e6)
        active, slopes = active[going], slopes[going]
        if not len(active):
            break
    return fitted, ~np.isin(np.arange(len(data)), active), left
