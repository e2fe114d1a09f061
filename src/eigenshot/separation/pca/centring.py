"""The data less its mean, as an operator that is applied without forming it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import Blocks, InMemory
from eigenshot.compute.devices import Tensor, conjugate, namespace, to_device_of
from eigenshot.compute.products import (
    BlockMatrix,
    GramProduct,
    combine_samples,
    project_samples,
    side_by_side,
)
from eigenshot.errors import EigenshotError
from eigenshot.separation.pca.moments import moments_of


@dataclass(frozen=True, eq=False)
class Centred:
    """The data minus its mean, as a matrix M whose rows are the samples if `wide`, and else the features.

    With the short side first, M·Mᴴ is the Gram matrix of wide data and the covariance sum of tall data, so one
    set of kernels serves both. Without that matrix, data that comes in batches has the features first.

    Attributes:
        variance: That of each feature.
        gram: M·Mᴴ, if it was asked for.
    """

    blocks: Blocks
    wide: bool
    mean: Array
    variance: Array
    gram: Array | None = None

    @classmethod
    def of(cls, blocks: Blocks, *, gram: bool, double: bool = False) -> Centred:
        """Take each feature's mean and variance, and M·Mᴴ if asked, in one pass."""
        dtype = np.result_type(blocks.precision, np.float64 if double else np.float32)
        found = moments_of(blocks, dtype, gram=gram)
        variance = found.squares / (blocks.samples - 1)
        if not double and not 1e-20 < variance.max() < 1e20:  # products would leave float32's range
            return cls.of(blocks, gram=gram, double=True)
        _check_finite(blocks, variance)
        wide = blocks.wide and (gram or blocks.resident)
        return cls(blocks, wide, found.mean.astype(dtype, copy=False), variance, found.products)

    @property
    def dtype(self) -> np.dtype:
        return self.mean.dtype

    @property
    def shape(self) -> tuple[int, int]:
        shape = self.blocks.samples, self.blocks.features
        return shape if self.wide else shape[::-1]

    @cached_property
    def small_offset(self) -> bool:
        """Whether products of the uncentred data still resolve its variation. That saves a copy."""
        return bool(abs(self.mean).max() < 100 * np.sqrt(self.variance.mean()))

    def project(self, vectors: Array) -> Tensor:
        """Compute Vᴴ·M, for columns V as long as M's."""
        rows = vectors.conj().T.astype(self.dtype)
        if not self.wide:
            return project_samples(self.blocks, rows, self.mean)
        # Weights that sum to 0 remove a small mean by themselves.
        rows -= rows.mean(axis=1, keepdims=True)
        return combine_samples(self.blocks, rows, None if self.small_offset else self.mean)

    def apply_gram(self, vectors: Tensor, step: int = 1) -> GramProduct:
        """Apply M·Mᴴ to row vectors, in one pass over the data or with `step` over part of it.

        A small mean is taken out of the products instead of the data, as a correction of rank one.
        """
        xp, wide, dtype = namespace(vectors), self.wide, self.dtype
        origin = None if self.small_offset else self.mean
        left_in = to_device_of(self.mean * (origin is None), vectors)
        vectors = vectors - xp.mean(vectors, axis=1, keepdims=True) if wide else vectors
        offsets = 0 * vectors[:, :1] if wide else vectors @ left_in[:, None]

        def kernel(batch: InMemory, _: slice) -> GramProduct:
            return BlockMatrix.of(batch, origin, dtype).apply_gram(vectors, offsets, samples=wide, step=step)

        parts, product = self.blocks.sweep(kernel)
        projection, product = side_by_side(parts), to_device_of(product, vectors)
        if wide:
            return GramProduct([projection], product - xp.mean(product, axis=1, keepdims=True))
        correction = -to_device_of(
            namespace(projection).sum(projection, axis=1, keepdims=True), vectors
        ) * conjugate(left_in)
        correction += product
        return GramProduct([projection], correction)


def _check_finite(blocks: Blocks, variance: Array) -> None:
    if not np.isfinite(variance).all():
        feature = int(np.argmin(np.isfinite(variance)))
        sample = np.argmin(blocks.mapped(lambda some: np.isfinite(some.reshape(len(some), -1)[:, feature])))
        raise EigenshotError(f"data holds NaN or infinity in sample {sample}: drop or fill those values")


def check_variation(centred: Centred) -> None:
    if not centred.variance.any():
        raise EigenshotError(
            f"data is constant: all {centred.blocks.samples} samples are equal, so nothing varied"
        )
