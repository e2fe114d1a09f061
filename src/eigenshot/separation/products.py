"""The products of a tile with a few vectors, block by block. They run on any array-API library."""

from __future__ import annotations

from dataclasses import dataclass, field
from threading import local
from typing import Literal

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.blocks import BLOCK_SIZE, Blocks, Held, spans
from eigenshot.separation.devices import (
    Tensor,
    beside,
    block_size,
    cast,
    conjugate,
    dtype_of,
    empty_beside,
    namespace,
    on_host,
)
from eigenshot.separation.threads import each, total

DEEP_BLOCK = 4 * BLOCK_SIZE  # for products that are summed, whose every block costs an addition
SMALL_PRODUCT = 990_000  # multiplications: up to a million, OpenBLAS on AVX-512 does not copy its operands
UNBUFFERED_ROW = 4700  # numbers: NumPy copies rows of under 4,096 before it subtracts them
STRIP = 256  # columns of such a product


@dataclass(frozen=True, eq=False)
class Turned:
    """A tile less `origin`, as a matrix T that is cut between its columns: features if `wide`, else samples."""

    tile: Held
    wide: bool
    origin: Tensor | None
    dtype: np.dtype
    _buffers: local = field(default_factory=local)

    @classmethod
    def of(cls, tile: Held, origin: Array | None, dtype: np.dtype, wide: bool | None = None) -> Turned:
        """By default with its short side first."""
        there = None if origin is None else beside(origin, tile.matrix)
        return cls(tile, tile.wide if wide is None else wide, there, dtype)

    @property
    def shape(self) -> tuple[int, int]:
        shape = self.tile.samples, self.tile.features
        return shape if self.wide else shape[::-1]

    def pieces(self, size: int = BLOCK_SIZE) -> list[slice]:
        if self.origin is None and not self.tile.on_host and self.dtype == self.tile.precision:
            return [slice(0, self.shape[1])]  # nothing is copied
        if self.origin is not None and self.wide:
            size = max(size, min(UNBUFFERED_ROW * self.shape[0], 2 * DEEP_BLOCK))
        return spans(self.shape[1], self.shape[0], block_size(self.tile.matrix, size))

    def block(self, piece: slice) -> Tensor:
        """Those columns of T. They last until this thread asks for the next."""
        block = self.tile.read(features=piece) if self.wide else self.tile.read(piece).T
        if self.origin is None:
            return cast(block, self.dtype)
        origin = self.origin[piece] if self.wide else self.origin[:, None]
        if not self.tile.on_host:
            return block - origin
        # One buffer a thread, since fresh memory costs more to map than to fill.
        buffer = getattr(self._buffers, "own", None)
        if buffer is None or len(buffer) < block.size:
            buffer = self._buffers.own = np.empty(block.size + len(block), self.dtype)
        # NumPy's loops are slow along a short last axis, so few channels are turned while they are copied.
        order: Literal["C", "F"] = "C" if self.wide or len(block) <= 16 else "F"
        return np.subtract(
            block, origin, out=buffer[: block.size].reshape(block.shape, order=order), order=order
        )

    def operand(self, values: Tensor) -> Tensor:
        if isinstance(values, np.ndarray):
            values = np.ascontiguousarray(values, self.dtype)
        return beside(values, self.tile.matrix)

    def empty(self, *shape: int) -> Tensor:
        return empty_beside(self.tile.matrix, shape, self.dtype)

    def along(self, filters: Tensor) -> Tensor:
        """filters·T"""
        filters, short = self.operand(filters), self.shape[0]
        out = self.empty(filters.shape[0], self.shape[1])
        if not (
            self.wide
            and self.origin is None
            and self.tile.on_host
            and 0 < filters.size * STRIP <= SMALL_PRODUCT
        ):
            pieces = self.pieces(BLOCK_SIZE if short < 256 else DEEP_BLOCK)
            each(lambda piece: _multiply(filters, self.block(piece), out, piece), pieces, on=out)
            return out

        def in_strips(strips: slice) -> None:
            piece = slice(STRIP * strips.start, STRIP * strips.stop)
            block, target = (
                part.reshape(len(part), -1, STRIP).swapaxes(0, 1)
                for part in (self.block(piece), out[:, piece])
            )
            np.matmul(filters, block, out=target)

        strips, rest = divmod(self.shape[1], STRIP)
        each(in_strips, spans(strips, STRIP * short, DEEP_BLOCK) if strips else [])
        _multiply(filters, self.block(last := slice(self.shape[1] - rest, None)), out, last)
        return out

    def across(self, filters: Tensor) -> Tensor:
        """filters·Tᵀ"""
        filters = self.operand(filters)
        return cast(
            total(lambda piece: self.block(piece) @ filters[:, piece].T, self.pieces(DEEP_BLOCK), on=filters),
            self.dtype,
        ).T

    def there_and_back(self, filters: Tensor, step: int = 1) -> tuple[Tensor, Tensor]:
        """filters·T and filters·T·Tᴴ, with each block read once. With `step`, only of every so many blocks."""
        filters = self.operand(filters)
        out = self.empty(filters.shape[0], self.shape[1])

        def kernel(piece: slice) -> Tensor:
            _multiply(filters, block := self.block(piece), out, piece)
            return conjugate(block) @ out[:, piece].T

        pieces = self.pieces(DEEP_BLOCK) if step == 1 else self.pieces()[::step]
        return out, cast(total(kernel, pieces, on=out), self.dtype).T


def _multiply(filters: Tensor, block: Tensor, out: Tensor, piece: slice) -> None:
    if isinstance(out, np.ndarray):
        np.matmul(filters, block, out=out[:, piece])
    else:
        out[:, piece] = filters @ block


def mix(tile: Turned, filters: Tensor) -> Tensor:
    """Sums over the samples, `(k, features)`, with `filters` of shape `(k, samples)`."""
    return tile.along(filters) if tile.wide else tile.across(filters)


def weigh(tile: Turned, filters: Tensor) -> Tensor:
    """Sums over the features, `(k, samples)`, with `filters` of shape `(k, features)`."""
    return tile.across(filters) if tile.wide else tile.along(filters)


def mixed(blocks: Blocks, filters: Array, origin: Array | None = None) -> Tensor:
    """filters·(data − origin), in one pass. It stays on the data's device."""
    dtype = _working_type(blocks, filters, origin)
    return blocks.sweep(lambda tile, rows: (mix(Turned.of(tile, origin, dtype), filters[:, rows]),))[0]


def weighed(blocks: Blocks, filters: Array, origin: Array | None = None) -> Array:
    """filters·(data − origin)ᵀ, in one pass."""
    dtype = _working_type(blocks, filters, origin)
    (parts,) = blocks.sweep(lambda tile, _: ([on_host(weigh(Turned.of(tile, origin, dtype), filters))],))
    return parts[0] if len(parts) == 1 else np.hstack(parts)


def _working_type(blocks: Blocks, filters: Array, origin: Array | None) -> np.dtype:
    return np.result_type(blocks.precision, filters, *([] if origin is None else [origin]))


def inner(first: Tensor, second: Tensor) -> Array:
    """first·secondᴴ for a few long rows, in double precision."""
    double = np.result_type(dtype_of(first), float)
    size = block_size(first, BLOCK_SIZE)

    def kernel(piece: slice) -> Tensor:
        return cast(first[:, piece], double) @ conjugate(cast(second[:, piece], double)).T

    return on_host(total(kernel, spans(first.shape[1], first.shape[0], size), on=first))


def combined(mixes: Array, rows: Tensor) -> Tensor:
    """mixes·rows for a few long rows."""
    if isinstance(rows, np.ndarray) and rows.size <= BLOCK_SIZE:
        return mixes.astype(rows.dtype) @ rows
    return Turned.of(Held(rows, sample_shape=(rows.shape[1],)), None, dtype_of(rows), wide=True).along(mixes)


def power(values: Tensor, axis: int) -> Tensor:
    """Σ |value|² along one axis of a matrix, without a temporary."""
    if isinstance(values, np.ndarray):
        if axis == 1 and values.flags.c_contiguous:
            return np.vecdot(values, values).real
        return np.einsum("ij,ij->" + "ji"[axis], values, values.conj()).real
    return namespace(values).linalg.vector_norm(values, axis=axis) ** 2
