"""Products of the data with a few vectors, block by block. They run on any array-API library."""

from __future__ import annotations

from dataclasses import dataclass, field
from threading import local
from typing import Literal, NamedTuple

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import BLOCK_SIZE, Blocks, InMemory, even_slices
from eigenshot.compute.devices import (
    Tensor,
    block_size,
    cast,
    conjugate,
    dtype_of,
    empty_on_device_of,
    namespace,
    on_host,
    to_device_of,
)
from eigenshot.compute.threads import each, total

LARGE_BLOCK = 4 * BLOCK_SIZE  # for products that are summed, whose every block costs an addition
UNBUFFERED_ROW = 4700  # numbers: NumPy copies rows of under 4,096 before it subtracts them


class GramProduct(NamedTuple):
    """V·M as a list of its blocks of columns, and V·M·Mᴴ, for some row vectors V."""

    projections: list[Tensor]
    product: Tensor


@dataclass(frozen=True, eq=False)
class BlockMatrix:
    """A batch less `origin`, as a matrix T in blocks of columns. Its rows are samples if `wide`, else features."""

    batch: InMemory
    wide: bool
    origin: Tensor | None
    dtype: np.dtype
    _buffers: local = field(default_factory=local)

    @classmethod
    def of(
        cls, batch: InMemory, origin: Array | None, dtype: np.dtype, wide: bool | None = None
    ) -> BlockMatrix:
        """Wrap a batch, by default with its short side first."""
        moved = None if origin is None else to_device_of(origin, batch.matrix)
        return cls(batch, batch.wide if wide is None else wide, moved, dtype)

    @property
    def shape(self) -> tuple[int, int]:
        shape = self.batch.samples, self.batch.features
        return shape if self.wide else shape[::-1]

    def pieces(self, size: int = BLOCK_SIZE) -> list[slice]:
        """Cut the columns into blocks of about so many numbers."""
        if self.origin is not None and self.wide:
            size = max(size, min(UNBUFFERED_ROW * self.shape[0], 2 * LARGE_BLOCK))
        return even_slices(self.shape[1], self.shape[0], block_size(self.batch.matrix, size))

    def block(self, piece: slice) -> Tensor:
        """Read some columns of T. They last until this thread asks for the next."""
        block = self.batch.read(features=piece) if self.wide else self.batch.read(piece).T
        if self.origin is None:
            return cast(block, self.dtype)
        origin = self.origin[piece] if self.wide else self.origin[:, None]
        if not self.batch.on_host:
            return block - origin
        # One buffer a thread, since fresh memory costs more to map than to fill.
        buffer = getattr(self._buffers, "own", None)
        if buffer is None or len(buffer) < block.size:
            buffer = self._buffers.own = np.empty(block.size + len(block), self.dtype)
        # NumPy's loops are slow along a short last axis, so few channels are transposed while they are copied.
        order: Literal["C", "F"] = "C" if self.wide or len(block) <= 16 else "F"
        out = buffer[: block.size].reshape(block.shape, order=order)
        return np.subtract(block, origin, out=out, order=order)

    def operand(self, values: Tensor) -> Tensor:
        """Bring values to T's type and device."""
        contiguous = np.ascontiguousarray(values, self.dtype) if isinstance(values, np.ndarray) else values
        return to_device_of(contiguous, self.batch.matrix)

    def empty(self, *shape: int) -> Tensor:
        return empty_on_device_of(self.batch.matrix, shape, self.dtype)

    def contract(self, vectors: Tensor, *, samples: bool) -> Tensor:
        """Multiply row vectors by the batch, summing over its samples or else over its features."""
        vectors = self.operand(vectors)
        if samples != self.wide:
            summed = total(
                lambda piece: self.block(piece) @ vectors[:, piece].T, self.pieces(LARGE_BLOCK), on=vectors
            )
            return cast(summed, self.dtype).T
        out = self.empty(vectors.shape[0], self.shape[1])
        pieces = self.pieces(BLOCK_SIZE if self.shape[0] < 256 else LARGE_BLOCK)
        each(lambda piece: _multiply(vectors, self.block(piece), out, piece), pieces, on=out)
        return out

    def apply_gram(self, vectors: Tensor, offsets: Tensor, *, samples: bool, step: int = 1) -> GramProduct:
        """Contract the vectors with the batch, subtract `offsets`, and contract the result with its conjugate.

        Where the blocks allow it, each is read once, and `step` takes only every so many of them.
        """
        vectors, offsets = self.operand(vectors), self.operand(offsets)
        if samples != self.wide:
            projection = self.contract(vectors, samples=samples) - offsets
            return GramProduct(
                [projection], conjugate(self.contract(conjugate(projection), samples=not samples))
            )
        out = self.empty(vectors.shape[0], self.shape[1])
        if step > 1:
            out[...] = 0

        def kernel(piece: slice) -> Tensor:
            _multiply(vectors, block := self.block(piece), out, piece)
            out[:, piece] -= offsets
            return conjugate(block) @ out[:, piece].T

        pieces = self.pieces(LARGE_BLOCK) if step == 1 else self.pieces()[::step]
        return GramProduct([out], cast(total(kernel, pieces, on=out), self.dtype).T)


def _multiply(vectors: Tensor, block: Tensor, out: Tensor, piece: slice) -> None:
    if isinstance(out, np.ndarray):
        np.matmul(vectors, block, out=out[:, piece])
    else:
        out[:, piece] = vectors @ block


def combine_samples(blocks: Blocks, weights: Array, origin: Array | None = None) -> Tensor:
    """Compute weights·(data − origin) in one pass, `(k, features)`. It stays on the data's device."""
    dtype = np.result_type(blocks.precision, weights, weights if origin is None else origin)
    return blocks.sweep(
        lambda batch, rows: BlockMatrix.of(batch, origin, dtype).contract(weights[:, rows], samples=True)
    )


def project_samples(blocks: Blocks, filters: Array, origin: Array) -> Array:
    """Compute filters·(data − origin)ᵀ in one pass, `(k, samples)`."""
    dtype = np.result_type(blocks.precision, filters, origin)
    parts = blocks.sweep(
        lambda batch, _: [BlockMatrix.of(batch, origin, dtype).contract(filters, samples=False)]
    )
    return on_host(side_by_side(parts))


def side_by_side(parts: list[Tensor]) -> Tensor:
    return parts[0] if len(parts) == 1 else namespace(parts[0]).concat(parts, axis=1)


def inner(first: Tensor, second: Tensor) -> Array:
    """Compute first·secondᴴ for a few long rows, in double precision."""
    double = np.result_type(dtype_of(first), float)

    def kernel(piece: slice) -> Tensor:
        return cast(first[:, piece], double) @ conjugate(cast(second[:, piece], double)).T

    pieces = even_slices(first.shape[1], first.shape[0], block_size(first, BLOCK_SIZE))
    return on_host(total(kernel, pieces, on=first))


def combine_rows(coefficients: Array, rows: Tensor) -> Tensor:
    """Compute coefficients·rows for a few long rows."""
    if isinstance(rows, np.ndarray) and rows.size <= BLOCK_SIZE:
        return coefficients.astype(rows.dtype) @ rows
    matrix = BlockMatrix.of(InMemory(rows, sample_shape=(rows.shape[1],)), None, dtype_of(rows), wide=True)
    return matrix.contract(coefficients, samples=True)


def sum_of_squares(values: Tensor, axis: int) -> Tensor:
    """Σ |value|² along one axis of a matrix, without a temporary."""
    if isinstance(values, np.ndarray):
        if axis == 1 and values.flags.c_contiguous:
            return np.vecdot(values, values).real
        return np.einsum("ij,ij->" + "ji"[axis], values, values.conj()).real
    return namespace(values).linalg.vector_norm(values, axis=axis) ** 2
