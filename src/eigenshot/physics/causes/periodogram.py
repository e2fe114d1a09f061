"""The search for a period in values against a parameter that may be unevenly spaced."""

import numpy as np
from scipy import fft

from eigenshot.arrays import Array
from eigenshot.physics.causes.parameters import Parameter

HIGHEST_FREQUENCY = 130.0  # Hz, in time stamps: twice the mains
MOST_CYCLES = 2**17  # over a run
FINE_STEPS = 0.25  # of all steps: fewer could not tell a frequency from its aliases in the coarser ones
MOST_UNEVEN = 20  # times the cycles that even steps would show, which bounds the search
BINS_A_CYCLE = 5  # at the highest frequency, which then loses 7% of its amplitude
FINENESS = 3  # trial frequencies for each cycle over the run
TRIES_A_CYCLE = 5  # what a search over frequencies amounts to, at the level that matters


def resolved_cycles(x: Array) -> float:
    """The most cycles over a scan that its finer steps can show."""
    steps = np.diff(np.unique(x))
    return float(min(steps.sum() / np.quantile(steps, FINE_STEPS), MOST_UNEVEN * len(steps)) / 2)


class Periodogram:
    """The values are summed into fine bins of the parameter, and transformed."""

    def __init__(self, parameter: Parameter) -> None:
        self.parameter, self._known = parameter, parameter.codes >= 0
        self._x = parameter.values[self._known] - np.nanmin(parameter.values)
        self._span, self._most = float(self._x.max()), resolved_cycles(self._x)
        # Uneven time stamps resolve periods far below their spacing, down to their own rounding.
        if parameter.stamps:
            tick = np.gcd.reduce(np.round(self._x * 1e3).astype(np.int64)) / 1e3
            highest = min(HIGHEST_FREQUENCY, 0.5 / max(tick, 1e-3))
            self._most = max(self._most, min(self._span * highest, MOST_CYCLES))
        self._bins = fft.next_fast_len(int(BINS_A_CYCLE * self._most) + 8, real=True)
        self._places = (self._x / self._span * (self._bins - 1)).round().astype(int)
        self.tries = TRIES_A_CYCLE * self._most

    def peak(self, values: Array) -> tuple[float, float]:
        """Find the strongest wave. Gives the evidence for it, and its frequency in the parameter's unit."""
        values = values[self._known]
        binned = np.bincount(self._places, values, self._bins).astype(np.float32)
        heights = abs(fft.rfft(binned, FINENESS * self._bins)[2 : int(FINENESS * self._most) + 1])
        evidence = 2 * heights.max() ** 2 / (values @ values + 1e-300) - 2 * np.log(self._most)
        return float(evidence), float(2 + heights.argmax()) * (1 - 1 / self._bins) / (FINENESS * self._span)

    def refined(self, frequency: float, values: Array) -> tuple[float, Array]:
        """Refine a frequency on the exact values of the parameter, and give its cosine and sine."""
        trials = frequency + np.linspace(-1, 1, 13) / (FINENESS * self._span)
        waves = np.exp(2j * np.pi * np.outer(trials, self._x))
        best, design = abs(waves @ values[self._known]).argmax(), np.zeros((len(values), 2))
        design[self._known] = np.column_stack([waves[best].real, waves[best].imag])
        return float(trials[best]), design
