"""The passes over the data that PCA and whitening need."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.separation.blocks import BLOCK_SIZE, Blocks, spans
from eigenshot.separation.threads import each, total

SMALL_PRODUCT = 990_000  # multiplications: up to a million, OpenBLAS on AVX-512 does not copy its operands
NARROWEST_BLOCK = 256  # columns: below it, the calls cost more than that saves


def power(values: Array, axis: int) -> Array:
    """Σ |value|² along one axis of a matrix, without a temporary."""
    squares: Array = np.einsum("ij,ij->" + "ji"[axis], values, values.conj()).real
    return squares


@dataclass(frozen=True, eq=False)
class Centred:
    """The data minus its mean, as a matrix M that is turned to have its short side first.

    M·Mᴴ is then the Gram matrix of wide data and the covariance sum of tall data, so one set of
    kernels serves both and the large one of the two is never formed.
    """

    blocks: Blocks
    dtype: np.dtype
    mean: Array
    variance: Array  # of each feature
    pieces: list[slice]  # of the long side
    gram: Array | None  # M·Mᴴ

    @classmethod
    def of(cls, blocks: Blocks, *, gram: bool, double: bool = False) -> Centred:
        """Take each feature's mean and variance, and M·Mᴴ if asked, in one pass."""
        dtype = np.result_type(blocks.precision, np.float64 if double else np.float32)
        short, long = sorted((blocks.samples, blocks.features))
        origin = _typical_sample(blocks).astype(dtype)
        with np.errstate(over="ignore", invalid="ignore"):
            (sums, squares), product = _moments(blocks, origin, gram)
            shift = sums / blocks.samples
            variance = (squares.real - (sums * shift.conj()).real).clip(0) / (blocks.samples - 1)
        if not double and not 1e-20 < variance.max() < 1e20:
            return cls.of(blocks, gram=gram, double=True)  # products would leave float32's range
        check_variation(blocks, variance)
        if gram and blocks.wide:
            product -= product.mean(axis=0)
            product -= product.mean(axis=1, keepdims=True)
        elif gram:
            product -= np.outer(sums, shift.conj())
        mean = (origin + shift).astype(dtype, copy=False)
        return cls(blocks, dtype, mean, variance, spans(long, short), product if gram else None)

    @property
    def short(self) -> int:
        return min(self.blocks.samples, self.blocks.features)

    @property
    def long(self) -> int:
        return max(self.blocks.samples, self.blocks.features)

    @property
    def small_offset(self) -> bool:
        """Whether products of the uncentred data still resolve its variation."""
        return bool(abs(self.mean).max() < 100 * np.sqrt(self.variance.mean()))

    def block(self, piece: slice) -> Array:
        """Those columns of M."""
        return _turned(self.blocks, piece, self.mean)

    def thinned(self, step: int) -> Centred:
        """Every `step`-th block only: a cheap likeness of M."""
        return replace(self, pieces=self.pieces[::step])

    def project(self, vectors: Array) -> Array:
        """Vᴴ·M, for columns V of the short side's length."""
        filters = np.ascontiguousarray(vectors.conj().T, self.dtype)
        projection = np.empty((len(filters), self.long), self.dtype)
        pieces = self.pieces
        if self.blocks.wide and self.small_offset:
            # Filters that sum to 0 remove so small a mean by themselves, which saves a copy.
            filters = filters - filters.mean(axis=1, keepdims=True)
            read = partial(self.blocks.read, slice(None))
            if filters.size * NARROWEST_BLOCK <= SMALL_PRODUCT:
                pieces = max(pieces, spans(self.long, filters.size, SMALL_PRODUCT), key=len)
        else:
            read = partial(self.block)
        each(lambda piece: np.matmul(filters, read(piece), out=projection[:, piece]), pieces)
        return projection

    def there_and_back(self, vectors: Array) -> tuple[Array, Array]:
        """Vᴴ·M and M·Mᴴ·V, with each block read once."""
        columns = np.ascontiguousarray(vectors, self.dtype)
        projection = np.empty((self.long, vectors.shape[1]), self.dtype)

        def kernel(piece: slice) -> Array:
            block = self.block(piece)
            return np.asarray(block @ np.matmul(block.conj().T, columns, out=projection[piece]))

        product = total(kernel, self.pieces)
        return projection.conj().T, product


def _turned(blocks: Blocks, piece: slice, origin: Array) -> Array:
    if blocks.wide:
        return np.asarray(blocks.read(features=piece) - origin[piece])
    # NumPy's loops are slow along a short last axis, so few channels are turned while they are copied.
    return np.subtract(blocks.read(samples=piece).T, origin[:, None], order="C" if len(origin) <= 16 else "F")


def _typical_sample(blocks: Blocks) -> Array:
    """Sums about it stay precise under a large offset, and are exactly 0 for a constant feature."""
    few = blocks.read(slice(1) if blocks.wide else slice(None, None, max(1, blocks.samples // 15)))
    return np.asarray(few[0] if len(few) == 1 else np.sort(few, axis=0)[len(few) // 2])


def _moments(blocks: Blocks, origin: Array, gram: bool) -> tuple[Array, Array]:
    """Each feature's sum and sum of squares, and the short side's products, all about `origin`."""
    short, long = sorted((blocks.samples, blocks.features))
    wide_sums = np.empty((2, long if blocks.wide else 0), origin.dtype)

    def kernel(piece: slice) -> Array:
        block = _turned(blocks, piece, origin)
        samples = block if blocks.wide else block.T
        product = block @ block.conj().T if gram else np.empty((0, short))
        squares = product.diagonal() if gram and not blocks.wide else power(samples, 0)
        sums = [np.ones(len(samples), block.dtype) @ samples, squares]
        if not blocks.wide:
            return np.vstack([*sums, product])
        wide_sums[:, piece] = sums
        return product

    # A block narrower than the short side would spend its time adding up the products.
    summed = total(kernel, spans(long, short, max(BLOCK_SIZE, gram * 2 * short**2)))
    return (wide_sums, summed) if blocks.wide else (summed[:2], summed[2:])


def check_variation(blocks: Blocks, variance: Array) -> None:
    if not np.isfinite(variance).all():
        feature = int(np.argmin(np.isfinite(variance)))
        sample = np.argmin(np.isfinite(blocks.read(features=slice(feature, feature + 1))))
        raise EigenshotError(f"data holds NaN or infinity in sample {sample}: drop or fill those values")
    if not variance.any():
        raise EigenshotError(f"data is constant: all {blocks.samples} samples are equal, so nothing varied")
