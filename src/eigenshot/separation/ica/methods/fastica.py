"""FastICA: the fixed-point iteration of Hyvärinen and Oja (2000), and of Novey and Adali (2008) for complex data."""

from collections.abc import Callable
from functools import partial

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.devices import Tensor, conjugate, namespace
from eigenshot.compute.products import sum_of_squares
from eigenshot.errors import unknown
from eigenshot.separation.ica.signals import Signals, Unmixing, orthonormal, random_rows

START_SAMPLES = 250  # for each source: enough to bring the full passes close to the answer
PATIENCE = 25  # steps after which the iteration is taken to be circling, and is damped


def _negentropy(sources: Tensor, block: Tensor) -> Tensor:
    """Σ g(y) zᵀ and Σ g′(y), for g = tanh."""
    xp = namespace(block)
    score = xp.tanh(sources)
    return xp.concat([score @ block.T, block.shape[1] - sum_of_squares(score, 1)[:, None]], axis=1)


def _kurtosis(sources: Tensor, block: Tensor) -> Tensor:
    xp, squares = namespace(block), sources * sources
    return xp.concat([(squares * sources) @ block.T, 3 * xp.sum(squares, axis=1, keepdims=True)], axis=1)


def _complex(sources: Tensor, block: Tensor, *, kurtosis: bool) -> Tensor:
    """Σ ψ zᴴ, Σ ∂ψ/∂y and Σ ∂ψ/∂y*, for ψ = y g(|y|²)."""
    xp, squares = namespace(block), abs(sources) ** 2
    g = squares if kurtosis else 1 / xp.sqrt(0.1 + squares)
    slope = 1 if kurtosis else -(g**3) / 2
    sums = [xp.sum(terms, axis=1, keepdims=True) for terms in (g + slope * squares, slope * sources**2)]
    return xp.concat([(g * sources) @ conjugate(block).T, *sums], axis=1)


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
    statistic: Callable[[Tensor, Tensor], Tensor],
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
