"""Fit offset + amplitude × cos(2π (x − origin) / period + phase) to a scan, however uneven or shuffled."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.physics.causes.periodogram import resolved_cycles
from eigenshot.physics.interference.circle import harmonics, wrapped

MOST_FREQUENCIES = 4000
CANDIDATES = 5  # of the best trial periods, that are refined
ALIAS = 12  # in χ², within which a second period can't be ruled out
OVERSAMPLING = 6  # frequencies that are tried for each cycle over the scan


@dataclass(frozen=True, eq=False)
class Fringe:
    """fraction = offset + amplitude × cos(2π × (scan − origin) / period + phase). Errors come from the scatter about it.

    Attributes:
        scatter: The rms of the residuals.
        significant: False if noise would give as good a fit in more than 1 scan of 100.
        origin: The scan's middle.
    """

    offset: float
    amplitude: float
    period: float
    phase: float
    offset_error: float
    amplitude_error: float
    period_error: float
    phase_error: float
    scatter: float
    significant: bool
    origin: float = 0.0

    def angle(self, scan: Array) -> Array:
        """The fringe's phase at these values of the scan."""
        return np.asarray(2 * np.pi * (scan - self.origin) / self.period + self.phase)

    def __call__(self, scan: Array) -> Array:
        return np.asarray(self.offset + self.amplitude * np.cos(self.angle(scan)))

    def residuals(self, scan: Array, phase: Array, *, folded: bool) -> Array:
        """Each phase's distance from the fringe. If `folded` each shot has its own sign, and else the run has one."""
        plus, minus = (wrapped(sign * phase - self.angle(scan)) for sign in (1, -1))
        nearer = abs(plus) <= abs(minus) if folded else np.nansum(plus**2) <= np.nansum(minus**2)
        return np.where(nearer, plus, minus)


def fewest_values(period: float | None) -> int:
    return 3 if period else 5


def fit_fringe(scan: Array, fraction: Array, period: float | None = None) -> Fringe:
    """Fit by least squares, from the best of all trial periods. With `period` given, it is held fixed."""
    if len(values := np.unique(scan)) < fewest_values(period):
        raise EigenshotError(
            f"scan has only {len(values)} different values: a fringe takes 5, or 3 if its period is given"
        )
    origin, span = (values[0] + values[-1]) / 2, values[-1] - values[0]
    turns = 2 * np.pi * (scan - origin) / span

    def linear_fit(cycles: float) -> tuple[Array, float]:
        design = harmonics(cycles * turns)
        amounts = np.linalg.solve(design.T @ design + 1e-12 * np.eye(3), design.T @ fraction)
        return amounts, float(np.sum((fraction - design @ amounts) ** 2))

    trials = np.array([span / period]) if period else _trial_cycles(values)
    (cycles, least), *aliases = (
        [(trials[0], 0.0)] if period else _minima(lambda cycles: linear_fit(cycles)[1], trials)
    )
    (offset, cosine, sine), misfit = linear_fit(cycles)
    amplitude, phase = np.hypot(cosine, sine) + 1e-300, np.arctan2(-sine, cosine)
    slopes = harmonics(cycles * turns + phase) * [1, 1, -amplitude]
    slopes = slopes if period else np.column_stack([slopes, slopes[:, 2] * turns])
    freedom = max(1, len(fraction) - slopes.shape[1])
    scatter = np.sqrt(misfit / freedom)
    errors = np.r_[scatter * np.linalg.norm(np.linalg.pinv(slopes, rtol=1e-12), axis=1), 0]
    # Gaps in a scan leave aliases. One that fits about as well is as likely to be the true period.
    errors[3] = max(
        [errors[3], *(abs(other - cycles) for other, cost in aliases if cost < least + ALIAS * scatter**2)]
    )
    unexplained = misfit / max(np.sum((fraction - fraction.mean()) ** 2), 1e-300)
    return Fringe(
        offset=float(offset),
        amplitude=float(amplitude),
        period=float(span / cycles),
        phase=float(phase),
        offset_error=float(errors[0]),
        amplitude_error=float(errors[1]),
        period_error=float(errors[3] * span / cycles**2),
        phase_error=float(errors[2]),
        scatter=float(scatter),
        significant=bool(len(trials) * min(unexplained, 1) ** (freedom / 2) < 0.01),
        origin=float(origin),
    )


def _minima(misfit: Callable[[float], float], trials: Array) -> list[tuple[float, float]]:
    """The cycles at which the misfit is least nearby, each with that misfit, from the best on."""
    from scipy.optimize import minimize_scalar  # slow to import, and most runs have no scan

    costs, step = np.array(list(map(misfit, trials))), trials[1] - trials[0]
    dips = np.flatnonzero(costs == ndimage.minimum_filter1d(costs, 3))
    found = (
        minimize_scalar(misfit, bounds=(max(0.05, cycles - step), cycles + step), options={"xatol": 1e-10})
        for cycles in trials[dips[np.argsort(costs[dips])[:CANDIDATES]]]
    )
    return sorted(((float(each.x), float(each.fun)) for each in found), key=lambda each: each[1])


def _trial_cycles(values: Array) -> Array:
    """From a quarter of a cycle over the scan to just under the limit that its finer steps set."""
    highest = resolved_cycles(values)
    return np.linspace(
        0.25, max(highest - 0.25, 0.3), np.clip(int(OVERSAMPLING * highest), 2, MOST_FREQUENCIES)
    )
