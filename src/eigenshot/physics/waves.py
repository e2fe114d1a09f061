"""Fit a sine wave, damped or not, to points at uneven places and in any order."""

from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array

MOST_FREQUENCIES = 4000


@dataclass(frozen=True)
class Wave:
    """The wave offset + amplitude × exp(−damping × t) × cos(2π × frequency × t + phase), with t = x − origin.

    Attributes:
        errors: One standard deviation of each of those, from the scatter of the residuals.
        chance: How often noise would fit as well at one of the frequencies that were tried.
    """

    offset: float
    amplitude: float
    frequency: float
    phase: float
    damping: float
    origin: float
    errors: dict[str, float]
    scatter: float
    chance: float

    def __call__(self, x: Array) -> Array:
        t = x - self.origin
        swing = self.amplitude * np.exp(-self.damping * t)
        return np.asarray(self.offset + swing * np.cos(2 * np.pi * self.frequency * t + self.phase))


def trial_frequencies(x: Array, oversampling: int = 6) -> Array:
    """List frequencies from a quarter of a cycle over the scan to just under the limit that its usual step sets."""
    span = np.ptp(x)
    highest = 0.5 * span / np.median(np.diff(np.unique(x)))  # in cycles over the scan
    count = min(MOST_FREQUENCIES, max(2, int(oversampling * highest)))
    return np.asarray(np.linspace(0.25, max(highest - 0.25, 0.3), count) / span)


def fit_wave(x: Array, y: Array, *, frequency: float | None = None, damped: bool, origin: float) -> Wave:
    """Fit a wave by least squares, started from the best of all trial frequencies unless `frequency` fixes it."""
    from scipy.optimize import least_squares  # slow to import, and most runs have no wave

    centre, span = x.mean(), np.ptp(x)
    t = (x - centre) / span
    trials = span * (np.array([frequency]) if frequency else trial_frequencies(x))
    starts = [np.array([cycles, decay]) for decay in ((0.0, 3.0) if damped else (0.0,)) for cycles in trials]
    nonlinear = min(starts, key=lambda start: _linear_fit(t, y, *start)[1])
    free = np.array([True, True, True, not frequency, damped])

    def residuals(values: Array) -> Array:
        nonlinear[free[3:]] = values
        linear, _, design = _linear_fit(t, y, *nonlinear)
        return np.asarray((y - design @ linear) / (y.std() + 1e-300))

    if free[3:].any():  # the amplitudes are linear, so only frequency and damping are searched
        bounds = np.array([[0.05, -50], [np.inf, 50]])[:, free[3:]]
        residuals(least_squares(residuals, nonlinear[free[3:]], bounds=tuple(bounds), gtol=1e-12).x)
    linear, misfit, design = _linear_fit(t, y, *nonlinear)

    freedom = max(1, len(y) - int(free.sum()))
    slopes = _slopes(t, linear, design)[:, free]
    cycles, decay = nonlinear
    back = (origin - centre) / span
    size = np.hypot(*linear[1:]) + 1e-300
    amplitude = size * np.exp(-decay * back)
    cosine, sine = linear[1:] / size
    # Rows: how each reported value depends on the fitted ones.
    chain = {
        "offset": [1, 0, 0, 0, 0],
        "amplitude": amplitude * np.array([0, cosine / size, sine / size, 0, -back]),
        "frequency": [0, 0, 0, 1 / span, 0],
        "phase": [0, sine / size, -cosine / size, 2 * np.pi * back, 0],
        "damping": [0, 0, 0, 0, 1 / span],
    }
    spread = np.linalg.pinv(slopes, rtol=1e-12) * np.sqrt(misfit / freedom)
    unexplained = misfit / max(np.sum((y - y.mean()) ** 2), 1e-300)
    return Wave(
        offset=float(linear[0]),
        amplitude=float(amplitude),
        frequency=float(cycles / span),
        phase=float(np.angle((cosine - 1j * sine) * np.exp(2j * np.pi * cycles * back))),
        damping=float(decay / span),
        origin=float(origin),
        errors={name: float(np.linalg.norm(np.array(row)[free] @ spread)) for name, row in chain.items()},
        scatter=float(np.sqrt(misfit / freedom)),
        chance=float(min(1, len(starts) * unexplained ** (freedom / 2))),
    )


def _linear_fit(t: Array, y: Array, cycles: float, decay: float) -> tuple[Array, float, Array]:
    """The offset and the cosine's and sine's amplitudes, the sum of squares left, and the design matrix."""
    wave = np.exp((2j * np.pi * cycles - decay) * t)
    design = np.column_stack([np.ones_like(t), wave.real, wave.imag])
    linear = np.linalg.solve(design.T @ design + 1e-12 * np.eye(3), design.T @ y)
    return linear, float(np.sum((y - design @ linear) ** 2)), design


def _slopes(t: Array, linear: Array, design: Array) -> Array:
    _, cosine, sine = linear
    return np.column_stack(
        [design, 2 * np.pi * t * (design[:, 1:] @ [sine, -cosine]), -t * (design[:, 1:] @ [cosine, sine])]
    )
