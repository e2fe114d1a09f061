"""Fit offset + amplitude × cos(2π x / period + phase) to a scan, however uneven or shuffled."""

from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.physics.waves import fit_wave


@dataclass(frozen=True, eq=False)
class Fringe:
    """fraction = offset + amplitude × cos(2π × scan / period + phase). Errors come from the scatter about it.

    Attributes:
        scatter: The rms of the residuals.
        significant: False if noise would give as good a fit in more than 1 scan of 100.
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

    def __call__(self, scan: Array) -> Array:
        return np.asarray(self.offset + self.amplitude * np.cos(2 * np.pi * scan / self.period + self.phase))


def fit_fringe(scan: Array, fraction: Array, period: float | None = None) -> Fringe:
    """With `period` given, it is held fixed."""
    needed = 3 if period else 5
    if (values := len(np.unique(scan))) < needed:
        raise EigenshotError(
            f"scan has only {values} different values: a fringe takes 5, or 3 if its period is given"
        )
    wave = fit_wave(scan, fraction, frequency=period and 1 / period, damped=False, origin=0)
    return Fringe(
        offset=wave.offset,
        amplitude=wave.amplitude,
        period=1 / wave.frequency,
        phase=wave.phase,
        offset_error=wave.errors["offset"],
        amplitude_error=wave.errors["amplitude"],
        period_error=wave.errors["frequency"] / wave.frequency**2,
        phase_error=wave.errors["phase"],
        scatter=wave.scatter,
        significant=wave.chance < 0.01,
    )
