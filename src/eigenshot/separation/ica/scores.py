"""Score functions ψ = −p′/p of real sources: fitted to each, or from a given prior."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.devices import Tensor, looked_up, namespace, to_device_of

TABLE = 1024  # entries for each source
WIDEST = 10.0  # standard deviations, beyond which a score stays constant

PRIORS: dict[str, Callable[[Array], Array]] = {
    "laplace": lambda y: np.tanh(8 * y),  # with the kink rounded off, as Newton's method needs
    "logistic": lambda y: np.tanh(y / 2),
    "student": lambda y: 4 * y / (3 + y * y),
    "bounded": lambda y: y**5,
    "bimodal": lambda y: y - 2 * np.tanh(2 * y),
}


@dataclass(frozen=True)
class Scores:
    """The score functions of real sources as one table each, so that a pass costs the same whatever they are.

    Attributes:
        slope: E ψ′. It is the Fisher information of a fitted score: 1 for a Gaussian, and more for all else.
        power: E ψ².
    """

    table: Array
    low: Array
    step: Array
    slope: Array
    power: Array

    def __call__(self, sources: Tensor) -> Tensor:
        """ψ of each row. The sources are overwritten."""
        sources *= to_device_of(1 / self.step, sources)
        sources += to_device_of(0.5 - self.low / self.step, sources)
        sources = namespace(sources).clip(sources, 0.0, TABLE - 1.0)
        sources += to_device_of(TABLE * np.arange(len(self.step), dtype=np.float32)[:, None], sources)
        return looked_up(self.table, sources)

    @classmethod
    def tabulated(cls, grid: Array, values: Array, slope: Array, power: Array) -> Scores:
        step = (grid[:, -1:] - grid[:, :1]) / (TABLE - 1)
        return cls(
            values.astype(np.float32).ravel(),
            grid[:, :1].astype(np.float32),
            step.astype(np.float32),
            slope,
            power,
        )


def fitted_scores(sources: Array) -> Scores:
    """The best broken line through knots at quantiles, by score matching: E ψ h = E h′ for each hat function h."""
    ordered = np.sort(sources, axis=1)
    count, samples = ordered.shape
    ranks = _knot_ranks(samples)
    knots = ordered[:, ranks].astype(float)
    # Sources with few values put several knots in one place.
    knots += 1e-3 * np.linspace(-1, 1, len(ranks))
    widths, sizes = np.diff(knots), np.diff(ranks)

    # Moments of the place t, from 0 to 1, of the samples within each segment.
    places = ordered[:, :-1] - np.repeat(knots[:, :-1].astype(np.float32), sizes, axis=1)
    first = np.add.reduceat(places, ranks[:-1], axis=1) / widths
    second = np.add.reduceat(np.square(places, out=places), ranks[:-1], axis=1) / widths**2
    products, slopes = np.zeros((count, len(ranks), len(ranks))), np.zeros((count, len(ranks)))
    left, right = np.arange(len(sizes)), np.arange(1, len(ranks))
    products[:, left, left] = sizes - 2 * first + second + 1
    products[:, right, right] += second + 1
    products[:, left, right] = products[:, right, left] = first - second
    slopes[:, :-1] -= sizes / widths
    slopes[:, 1:] += sizes / widths
    heights = np.linalg.solve(products, slopes[..., None])[..., 0]

    grid = _grid(knots[:, 0], knots[:, -1])
    values = np.array([np.interp(*row) for row in zip(grid, knots, heights, strict=True)])
    information = np.vecdot(heights, slopes) / samples
    return Scores.tabulated(grid, values, information, information)


@cache
def _knot_ranks(samples: int) -> Array:
    """Place the knots, closer together in the tails, where a bounded source has its edge. A segment has 12 samples or more."""
    lower = np.array([0.0015, 0.006, 0.024, 0.09, 0.25, 0.42])
    lower = lower[lower * samples >= 12] if samples > 400 else np.array([0.12])
    return np.asarray(np.round(np.r_[0, lower, 1 - lower[::-1], 1] * (samples - 1)), int)


def prior_scores(sources: Array, score: Callable[[Array], Array]) -> Scores:
    """The prior's score, at the scale at which each source is likeliest: E ψ y = 1."""
    from scipy.optimize import brentq  # slow to import, and only a given prior needs it

    def likeliest_scale(y: Array) -> float:
        def excess(scale: float) -> float:
            return float(np.mean(score(scale * y) * scale * y)) - 1

        low, high = 0.02, 50.0
        return low if excess(low) > 0 else high if excess(high) < 0 else brentq(excess, low, high, rtol=1e-4)

    few = sources[:, :: sources.shape[1] // 4000 + 1].astype(float)
    scale = np.array([[likeliest_scale(y)] for y in few])

    def scaled(y: Array) -> Array:
        return np.asarray(scale * score(scale * y))

    grid = _grid(sources.min(axis=1) - 1, sources.max(axis=1) + 1)
    slope = np.mean(scaled(few + 0.01) - scaled(few - 0.01), axis=1) / 0.02
    return Scores.tabulated(grid, scaled(grid), slope, np.mean(scaled(few) ** 2, axis=1))


def _grid(low: Array, high: Array) -> Array:
    low, high = low.clip(-WIDEST)[:, None], high.clip(max=WIDEST)[:, None]
    return np.asarray(low + (high - low) * (np.arange(TABLE) / (TABLE - 1)))
