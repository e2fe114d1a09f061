"""The laws that a scan usually follows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import special

from eigenshot.arrays import Array


class Value(NamedTuple):
    """A fitted quantity. Its unit is that of y to the power `of_y`, times that of x to the power `of_x`."""

    quantity: str
    value: float
    of_y: int
    of_x: int


@dataclass(frozen=True)
class Law:
    """y = basis(t, shape) · amounts, where t runs from 0 to 1 over the scan.

    Attributes:
        starts: The shapes that are tried first.
        values: Gives the quantities from the shape, the amounts, and the scan's start and span.
        shown: Whether the scan shows a curve of this shape well enough to name it.
    """

    name: str
    basis: Callable[[Array, Array], list[Array]]
    starts: Sequence[Sequence[float]]
    values: Callable[[Array, Array, float, float], list[Value]]
    shown: Callable[[Array, Array], bool] = lambda shape, t: True


def _peak(profile: Callable[[Array], Array]) -> Law:
    """Make the law of a peak or dip whose profile is ½ at ±1."""
    return Law(
        "peak",
        lambda t, s: [t**0, profile((t - s[0]) / np.exp(s[1]))],
        list(product(np.linspace(0, 1, 31), np.log([0.015, 0.04, 0.1, 0.25]))),
        lambda s, a, start, span: [
            Value("centre", start + span * s[0], 0, 1),
            Value("full_width", 2 * span * np.exp(s[1]), 0, 1),
            Value("height", a[1], 1, 0),
        ],
        lambda s, t: (
            np.exp(s[1]) < min(s[0], 1 - s[0]) and np.sum(abs(np.unique(t) - s[0]) < 1.3 * np.exp(s[1])) >= 3
        ),
    )


def exponential(*, offset: bool) -> Law:
    return Law(
        "exponential",
        lambda t, s: [np.exp(-np.clip(s[0], -50, 500) * t), t**0][: 1 + offset],
        [[rate] for rate in (-6, -2, -0.5, 0.5, 2, 6, 20)],
        lambda s, a, start, span: [
            Value("lifetime", span / s[0], 0, 1),
            *(Value("limit", limit, 1, 0) for limit in a[1:]),
        ],
        lambda s, t: 0.2 < abs(s[0]) < 3 / np.unique(t)[2],
    )


def _with_two_body_loss(t: Array, shape: Array) -> list[Array]:
    """The solution of dN/dt = −aN − bN², from N = 1."""
    one_body, two_body = np.clip(shape, -1, 500)
    return [np.exp(-one_body * t) / (1 + two_body * t * special.exprel(-one_body * t))]


LOSS = Law(
    "loss",
    _with_two_body_loss,
    list(product((0, 1), (0.5, 2, 8, 30))),
    lambda s, a, start, span: [
        Value("one_body_rate", s[0] / span, 0, -1),
        Value("two_body_rate", s[1] / span, 0, -1),
    ],
    lambda s, t: s[0] > -0.5 and 0 < s[1] < 3 / np.unique(t)[2],
)


def ballistic(release: float) -> Law:
    """Make the law σ = √(σ₀² + v²x²), where x = 0 lies at t = `release`."""
    return Law(
        "ballistic",
        lambda t, s: [np.sqrt(np.exp(2 * s[0]) + (t - release) ** 2)],
        [[value] for value in np.linspace(-3, 2, 8)],
        lambda s, a, start, span: [
            Value("speed", a[0] / span, 1, -1),
            Value("initial_width", a[0] * np.exp(s[0]), 1, 0),
        ],
    )


def sines(starts: Sequence[Sequence[float]]) -> Law:
    """Make the law of a sum of sines. The shape has each one's cycles over the scan, and its damping."""

    def basis(t: Array, shape: Array) -> list[Array]:
        turning = [
            np.exp((2j * np.pi * cycles - np.clip(decay, -30, 100)) * t)
            for cycles, decay in shape.reshape(-1, 2)
        ]
        return [t**0, *(part for wave in turning for part in (wave.real, wave.imag))]

    def values(shape: Array, amounts: Array, start: float, span: float) -> list[Value]:
        return [
            value
            for (cycles, decay), (cosine, sine) in zip(
                shape.reshape(-1, 2), amounts[1:].reshape(-1, 2), strict=True
            )
            for value in (
                Value("frequency", cycles / span, 0, -1),
                Value("damping", decay / span, 0, -1),
                Value("amplitude", np.hypot(cosine, sine), 1, 0),
                Value("phase", np.arctan2(-sine, cosine), 0, 0),
                Value("offset", amounts[0], 1, 0),
            )
        ]

    def shown(shape: Array, t: Array) -> bool:
        cycles, decay = shape.reshape(-1, 2).T
        ratios = cycles / cycles.min()
        # Harmonics of one period are another waveform, such as a saw-tooth, and no further oscillations.
        harmonic = np.sum(abs(ratios - ratios.round()) * cycles.min() < 0.15) > 1
        # Waves within each other's line widths are one, with another envelope.
        apart = abs(cycles - cycles[:, None]) >= (abs(decay) + abs(decay[:, None])) / (2 * np.pi) * (
            1 - np.eye(len(cycles))
        )
        return bool(np.all(cycles > np.maximum(1, abs(decay) / 2.5)) and apart.all()) and not harmonic

    return Law("oscillation", basis, starts, values, shown)


def dephasing(cycles: float, decay: float) -> Law:
    """Make the law of one sine under exp(−(t/τ)ᵖ). The shape has its cycles, 1/τ, and p."""
    plain = sines([])

    def basis(t: Array, shape: Array) -> list[Array]:
        envelope = np.exp(-(abs(shape[1] * t) ** np.clip(shape[2], 0.5, 4)))
        one, cosine, sine = plain.basis(t, np.array([shape[0], 0]))
        return [one, envelope * cosine, envelope * sine]

    return Law(
        "oscillation",
        basis,
        [[cycles, max(decay, 0.5), power] for power in (0.7, 2)],
        lambda s, a, start, span: plain.values(abs(s[:2]), a, start, span),
        lambda s, t: plain.shown(s[:2], t),
    )


POLYNOMIALS = [
    Law("line", lambda t, s: [t**0, t], [[]], lambda s, a, start, span: [Value("slope", a[1] / span, 1, -1)]),
    Law(
        "parabola",
        lambda t, s: [t**0, t, t**2],
        [[]],
        lambda s, a, start, span: [
            Value("acceleration", 2 * a[2] / span**2, 1, -2),
            Value("vertex", start - span * a[1] / (2 * a[2]), 0, 1),
        ],
    ),
]
LAWS = [
    *POLYNOMIALS,
    exponential(offset=True),
    _peak(lambda u: 1 / (1 + u**2)),
    _peak(lambda u: 0.5 ** np.minimum(u**2, 100)),
    _peak(lambda u: np.sinc(0.4429 * u) ** 2),  # the line of a square pulse
    Law(
        "step",
        lambda t, s: [t**0, np.tanh((t - s[0]) / np.exp(s[1]))],
        list(product(np.linspace(0.05, 0.95, 25), np.log([0.01, 0.04, 0.15]))),
        lambda s, a, start, span: [
            Value("threshold", start + span * s[0], 0, 1),
            Value("height", 2 * a[1], 1, 0),
        ],
        lambda s, t: 1.5 * np.exp(s[1]) < min(s[0], 1 - s[0]),
    ),
]
