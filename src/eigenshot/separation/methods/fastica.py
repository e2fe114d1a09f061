"""FastICA: the fixed-point iteration of Hyvärinen and Oja (2000)."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.signals import Signals, Unmixing, orthonormal


def fastica(signals: Signals, rng: np.random.Generator, *, max_steps: int = 200) -> Unmixing:
    matrix = orthonormal(rng.standard_normal((signals.count, signals.count)))
    for _ in range(max_steps):
        statistics = signals.average(matrix, _statistics)
        moved = orthonormal(statistics[:, :-1] - statistics[:, -1:] * matrix)
        change = 1 - abs(np.sum(moved * matrix, axis=1)).min()
        matrix = moved
        if change < 1e-5:
            return Unmixing(matrix, True)
    return Unmixing(matrix, False)


def _statistics(sources: Array, block: Array) -> Array:
    score = np.tanh(sources, out=sources)
    return np.column_stack([score @ block.T, block.shape[1] - np.vecdot(score, score)])
