"""The law of middle + swing × cos φ + noise for a random φ: Fig. 9(a) of Segal et al. (2010), blurred."""

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtr

from eigenshot.arrays import Array
from eigenshot.compute.blocks import even_slices
from eigenshot.compute.threads import total

NODES = ((np.arange(14) + 0.5) / 14).astype(np.float32)
STRAY = 1e-3  # density granted everywhere, so that one wild shot does not set the swing


def density(offset: ArrayLike, swing: ArrayLike, noise: ArrayLike) -> Array:
    """At `offset` from the middle. Only the phases within 4.5 σ of explaining it are integrated over."""
    offset, swing, noise = (np.asarray(each, np.float32)[..., None] for each in (offset, swing, noise))
    swing = np.maximum(swing, 1e-12)
    first, last = (np.arccos(np.clip((offset + reach * noise) / swing, -1, 1)) for reach in (4.5, -4.5))
    misses = (offset - swing * np.cos(first + (last - first) * NODES)) / noise
    gaussian = np.exp(-np.minimum(misses**2, 100) / 2).mean(axis=-1, keepdims=True) / (
        np.sqrt(2 * np.pi) * noise
    )
    return np.asarray(gaussian * (last - first) / np.pi, float)[..., 0]


def log_likelihood(values: Array, middle: Array, swing: Array, noise: Array, stray: float) -> Array:
    """That of all values, for each row of the parameters."""
    terms = np.broadcast_arrays(values, middle, swing, noise)

    def kernel(some: slice) -> Array:
        values, middle, swing, noise = (term[:, some] for term in terms)
        return np.asarray(np.log(density(values - middle, swing, noise) + stray).sum(axis=1))

    return np.asarray(total(kernel, even_slices(len(values), len(middle) * len(NODES), 2**17)))


def fit_arcsine(values: Array, errors: Array) -> tuple[float, float, float]:
    """The middle, the half-swing and its error, as moments of the likelihood on a grid of the two edges."""
    low, high = np.quantile(values, [0.05, 0.95], method="nearest")
    spread = np.median(errors) + (high - low) * (0.02 + 8 / len(values) ** 2)
    edges, widths = np.array([low, high]), np.full(2, 1.5 * spread)
    for _ in range(3):  # each grid zooms in on the last one's peak
        lows, highs = np.meshgrid(
            *(edge + width * np.linspace(-3, 3, 13) for edge, width in zip(edges, widths, strict=True))
        )
        grid = np.stack([lows.ravel(), highs.ravel()])
        middle, swing = grid.mean(axis=0)[:, None], np.diff(grid, axis=0).T / 2
        blurred = np.maximum(errors, widths.max() / 6)  # a grid can't resolve an edge sharper than its step
        logs = log_likelihood(values, middle, swing, blurred, STRAY / max(high - low, spread))
        weights = np.exp(logs - logs.max()) * (swing[:, 0] > 0) + 1e-300
        edges = np.average(grid, axis=1, weights=weights)
        widths = np.maximum(np.sqrt(np.average((grid.T - edges) ** 2, axis=0, weights=weights)), widths / 4)
    return float(edges.mean()), float(abs(edges[1] - edges[0]) / 2), float(np.hypot(*widths) / 2)


def folded_phase(values: Array, errors: Array, middle: float, swing: float) -> tuple[Array, Array]:
    """The phase in [0, π], and an error that stays finite at the turning points."""
    low, phase, high = (
        np.arccos(np.clip((values + side * errors - middle) / swing, -1, 1)) for side in (1, 0, -1)
    )
    at_the_edge = np.sqrt(errors / swing / 2) * (abs(values - middle) > swing - errors)
    return phase, np.maximum((high - low) / 2, at_the_edge)


def evidence_of_ends(values: Array, errors: Array, middle: float, swing: float) -> tuple[float, float]:
    """The log-likelihood of a phase all round the circle, over those of a bell and of an even spread on one slope."""
    blur = np.hypot(errors, swing / len(values) ** 2)
    ours = np.log(density(values - middle, swing, blur) + STRAY / swing).sum()
    bell = -len(values) / 2 * (1 + np.log(2 * np.pi * values.var()))
    reach = np.ptp(values) / 2 - np.median(errors) * np.arange(3)[:, None]  # noise widens the range
    offsets, half = values - (values.min() + values.max()) / 2, reach.clip(swing / 2)
    even = np.log((ndtr((offsets + half) / blur) - ndtr((offsets - half) / blur) + STRAY) / (2 * half))
    return float(ours - bell), float(ours - even.sum(axis=1).max())


def follows_arcsine(values: Array, errors: Array, middle: float, swing: float) -> bool:
    """Kuiper's test against a phase that spreads evenly over the circle, which 999 runs in 1,000 pass."""
    blur = np.random.default_rng(0).standard_normal(4000) * np.median(errors)
    model = np.sort(middle + swing * np.cos(np.linspace(0, np.pi, len(blur))) + blur)
    gaps = np.searchsorted(model, np.sort(values)) / len(model) - (np.arange(len(values)) + 0.5) / len(values)
    return bool(np.ptp(gaps) < 2.25 / np.sqrt(len(values)) + 0.01)
