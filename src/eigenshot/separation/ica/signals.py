"""White signals as the ICA methods see them, and the kernel that passes over them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import even_slices
from eigenshot.compute.devices import Tensor, block_size, on_host, to_device_of
from eigenshot.compute.products import combine_rows
from eigenshot.compute.threads import total

PASS_BLOCK = 2**17  # numbers: a pass holds several arrays of this size in the cache


@dataclass(frozen=True)
class Signals:
    """White signals: `values` is `(k, samples)` in single precision, of covariance I + `noise`.

    Passes run over `on_device`, where there is such a copy.
    """

    values: Array
    noise: Array
    on_device: Tensor | None = None

    @classmethod
    def of(cls, weights: Array, noise: Array | None = None) -> Signals:
        """Wrap white weights, `(samples, k)`, and the variance that noise adds to each."""
        values = np.ascontiguousarray(weights.T, np.complex64 if weights.dtype.kind == "c" else np.float32)
        return cls(values, np.diag(np.zeros(len(values)) if noise is None else noise))

    def to_device_of(self, example: Tensor) -> Signals:
        """Let the passes run on this array's device."""
        return (
            self
            if isinstance(example, np.ndarray)
            else replace(self, on_device=to_device_of(self.values, example))
        )

    @property
    def count(self) -> int:
        return len(self.values)

    @property
    def samples(self) -> int:
        return int(self.values.shape[1])

    @property
    def is_complex(self) -> bool:
        return self.values.dtype.kind == "c"

    @cached_property
    def covariance(self) -> Array:
        return np.asarray(np.eye(self.count) + self.noise)

    def thinned(self, samples: int) -> Signals:
        """Keep between so many samples and twice as many, evenly spaced."""
        step = self.samples // samples
        if step < 2:
            return self
        # An irrational stride, because a whole one would see a periodic source at the same few phases.
        chosen = np.arange(0, self.samples - 1, step * 0.618**0.1).astype(int)
        return Signals(self.values.take(chosen, axis=1), self.noise)

    def sources(self, unmixing: Array) -> Array:
        return on_host(combine_rows(unmixing, self.values if self.on_device is None else self.on_device))

    def normalised(self, unmixing: Array) -> Array:
        """Scale an unmixing matrix so that each source has variance 1."""
        return normalised(unmixing, self.covariance)

    def average(self, unmixing: Array, statistic: Callable[[Tensor, Tensor], Tensor]) -> Array:
        """Average a statistic in one pass. It sums over a block, given its sources, which it may overwrite, and signals."""
        values = self.values if self.on_device is None else self.on_device
        matrix = to_device_of(unmixing.astype(self.values.dtype), values)

        def kernel(piece: slice) -> Tensor:
            block = values[:, piece]
            return statistic(matrix @ block, block)

        pieces = even_slices(self.samples, self.count, block_size(values, PASS_BLOCK))
        return (
            on_host(kernel(pieces[0]) if len(pieces) == 1 else total(kernel, pieces, on=values))
            / self.samples
        )


@dataclass(frozen=True)
class Unmixing:
    """What a method found: sources = `matrix` @ signals.

    Attributes:
        unresolved: The sources that the method itself knows it could not part.
        leak_variance: `[i, j]` is the variance of how much of source j is left in source i.
    """

    matrix: Array
    converged: bool
    unresolved: Array | None = None
    leak_variance: Array | None = None


def normalised(unmixing: Array, covariance: Array) -> Array:
    """Scale an unmixing matrix so that, from signals of this covariance, each source has variance 1."""
    return np.asarray(unmixing / np.sqrt(np.vecdot(unmixing, unmixing @ covariance).real)[:, None])


def orthonormal(matrix: Array) -> Array:
    """The nearest matrix with orthonormal rows."""
    energies, axes = np.linalg.eigh(matrix @ matrix.conj().T)
    if energies[0] > 1e-8 * energies[-1]:  # else squaring has cost too many digits
        return np.asarray(axes / np.sqrt(energies) @ (axes.conj().T @ matrix))
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return np.asarray(left @ right)


def complement(rows: Array) -> Array:
    """Orthonormal rows that are orthogonal to these."""
    return np.asarray(np.linalg.svd(rows)[2][len(rows) :]) if len(rows) else np.eye(rows.shape[1])


def random_rows(rng: np.random.Generator, count: int, signals: Signals) -> Array:
    rows = rng.standard_normal((count, signals.count))
    return rows + 1j * rng.standard_normal(rows.shape) if signals.is_complex else rows
