"""FastICA: the fixed-point iteration of Hyvärinen and Oja (2000), and of Novey and Adali (2008) for complex data."""

from collections.abc import Callable
from functools import partial

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import unknown
from eigenshot.separation.signals import Signals, Unmixing, orthonormal, random_rows

START_SAMPLES = 250  # for each source: enough to bring the full passes close to the answer
PATIENCE = 25  # steps after which the iteration is taken to be circling, and is damped


def _negentropy(sources: Array, block: Array) -> Array:
    """Σ g(y) zᵀ and Σ g′(y), for g = tanh."""
    score = np.tanh(sources, out=sources)
    return np.concatenate([score @ block.T, block.shape[1] - np.vecdot(score, score)[:, None]], axis=1)


def _kurtosis(sources: Array, block: Array) -> Array:
    squares = sources * sources
    return np.column_stack([(squares * sources) @ block.T, 3 * squares.sum(axis=1)])


def _complex(sources: Array, block: Array, *, kurtosis: bool) -> Array:
    """Σ ψ zᴴ, Σ ∂ψ/∂y and Σ ∂ψ/∂y*, for ψ = y g(|y|²)."""
    power = abs(sources) ** 2
    g = power if kurtosis else 1 / np.sqrt(0.1 + power)
    slope = 1 if kurtosis else -(g**3) / 2
    return np.column_stack(
        [
            (g * sources) @ block.conj().T,
            np.sum(g + slope * power, axis=1),
            np.sum(slope * sources**2, axis=1),
        ]
    )


CONTRASTS = {"negentropy": _negentropy, "kurtosis": _kurtosis}


def fastica(
    signals: Signals,
    rng: np.random.Generator,
    *,
    contrast: str = "negentropy",
    symmetric: bool = True,
    max_steps: int = 200,
    tolerance: float | None = None,
) -> Unmixing:
    """Choose this for speed, or to match other programs. It forces the sources to be exactly uncorrelated.

    Args:
        contrast: "negentropy" (log cosh), which resists outliers, or "kurtosis".
        symmetric: All sources at once. Otherwise one at a time, each orthogonal to those before.
        tolerance: On 1 − |cos| of the angle by which a step turns a source. By default the size
            of the statistical error, sources / 2 samples, but at most 5e-4.
    """
    if contrast not in CONTRASTS:
        raise unknown("contrast", contrast, CONTRASTS)
    statistic = (
        partial(_complex, kurtosis=contrast == "kurtosis") if signals.is_complex else CONTRASTS[contrast]
    )
    enough = tolerance or min(5e-4, signals.count / (2 * signals.samples))
    few = signals.thinned(max(START_SAMPLES * signals.count, 2000))

    def solve(start: Array, constrain: Callable[[Array], Array]) -> Unmixing:
        start = constrain(start)
        if few is not signals:
            start = _iterate(few, start, statistic, constrain, min(max_steps, PATIENCE), 0.05).matrix
        return _iterate(signals, start, statistic, constrain, max_steps, enough)

    starts = random_rows(rng, signals.count, signals)
    if symmetric:
        return solve(starts, orthonormal)
    rows, converged = starts[:0], True
    for start in starts:
        found = solve(start[None], partial(_beside, rows))
        rows, converged = np.vstack([rows, found.matrix]), converged and found.converged
    return Unmixing(rows, converged)


def _beside(found: Array, row: Array) -> Array:
    return orthonormal(row - row @ found.conj().T @ found)


def _iterate(
    signals: Signals,
    matrix: Array,
    statistic: Callable[[Array, Array], Array],
    constrain: Callable[[Array], Array],
    steps: int,
    tolerance: float,
) -> Unmixing:
    count = signals.count
    covariance = signals.covariance
    pseudo = signals.average(np.eye(count), lambda y, _: y @ y.T).conj() if signals.is_complex else None
    for step in range(steps):
        means = signals.average(matrix, statistic)
        moved = means[:, :count] - means[:, count : count + 1] * (matrix @ covariance)
        if pseudo is not None:
            moved -= means[:, -1:] * (matrix.conj() @ pseudo)
        moved = constrain(moved)
        overlaps = np.vecdot(moved, matrix)
        if 1 - abs(overlaps).min() < tolerance:
            return Unmixing(moved, True)
        matrix = (
            moved
            if step < PATIENCE
            else constrain(matrix + moved * np.sign(overlaps)[:, None] * PATIENCE / step)
        )
    return Unmixing(matrix, False)
