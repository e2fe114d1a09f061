"""White signals as the ICA methods see them, and the kernel that passes over them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.blocks import BLOCK_SIZE, spans
from eigenshot.separation.threads import total


@dataclass(frozen=True)
class Signals:
    """`values` is `(k, samples)` in single precision, of covariance I + `noise`."""

    values: Array
    noise: Array

    @classmethod
    def of(cls, weights: Array, noise: Array | None = None) -> Signals:
        values = np.ascontiguousarray(weights.T, np.complex64 if weights.dtype.kind == "c" else np.float32)
        return cls(values, np.diag(np.zeros(len(values)) if noise is None else noise))

    @property
    def count(self) -> int:
        return len(self.values)

    @property
    def samples(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_complex(self) -> bool:
        return self.values.dtype.kind == "c"

    def thinned(self, samples: int) -> Signals:
        """About so many samples, spread evenly."""
        return replace(self, values=np.ascontiguousarray(self.values[:, :: max(1, self.samples // samples)]))

    def average(self, unmixing: Array, statistic: Callable[[Array, Array], Array]) -> Array:
        """One pass: `statistic` sums over a block, given its sources and its signals."""
        matrix = unmixing.astype(self.values.dtype)

        def kernel(piece: slice) -> Array:
            block = self.values[:, piece]
            return statistic(matrix @ block, block)

        return total(kernel, spans(self.samples, self.count, BLOCK_SIZE // 2)) / self.samples


@dataclass(frozen=True)
class Unmixing:
    """What a method found: sources = `matrix` @ signals."""

    matrix: Array
    converged: bool


def orthonormal(matrix: Array) -> Array:
    """The nearest matrix with orthonormal rows."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(left @ right)
