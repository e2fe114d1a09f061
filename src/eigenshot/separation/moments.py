"""The first pass over the data: each feature's mean and variance, and the products of the short side."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.blocks import BLOCK_SIZE, Blocks, Held
from eigenshot.separation.devices import Tensor, conjugate, namespace, on_host
from eigenshot.separation.products import Turned, power
from eigenshot.separation.streams import Tally
from eigenshot.separation.threads import total


@dataclass(frozen=True)
class Moments:
    """Of so many samples. Those of two slabs add up to those of both (Chan, Golub and LeVeque, 1979).

    Attributes:
        squares: Each feature's sum of squares about its mean.
        products: The sums of products about the mean, between features or between samples.
    """

    samples: int
    mean: Array
    squares: Array
    products: Array | None

    def __add__(self, other: Moments) -> Moments:
        samples = self.samples + other.samples
        apart = np.subtract(other.mean, self.mean, dtype=np.result_type(self.mean, float))
        weight, products = self.samples * other.samples / samples, None
        if self.products is not None and other.products is not None:
            products = self.products + other.products + np.outer(weight * apart, apart.conj())
        squares = weight * abs(apart) ** 2 + self.squares + other.squares
        return Moments(samples, self.mean + apart * (other.samples / samples), squares, products)


def moments_of(
    blocks: Blocks, dtype: np.dtype, *, gram: bool, also: Callable[[Held], Tensor] | None = None
) -> tuple[Moments, Tensor | None]:
    """With `gram` the short side's products too. Else the same pass may sum `also` over the slabs."""

    def on_band(tile: Held, _: slice) -> Tally:
        found = _of_tile(tile, dtype, wide=True, gram=True)
        return [found.mean], [found.squares], found.products

    wide = False if gram else None

    def on_slab(tile: Held, _: slice) -> Tally:
        found = _of_tile(tile, dtype, wide=wide, gram=gram)
        return (found,) if also is None else (found, also(tile))

    with np.errstate(over="ignore", invalid="ignore"):
        if gram and blocks.wide:
            means, squares, products = blocks.sweep_across(on_band)
            return Moments(blocks.samples, np.concatenate(means), np.concatenate(squares), products), None
        found, *mixes = blocks.sweep(on_slab)
    return found, mixes[0] if mixes else None


def _of_tile(tile: Held, dtype: np.dtype, *, wide: bool | None, gram: bool) -> Moments:
    if not gram and not tile.on_host and dtype == tile.precision and dtype.kind == "f":
        xp = namespace(tile.matrix)  # a device's own reductions are stable, and need no centred copy
        mean, variance = (on_host(reduction(tile.matrix, axis=0)) for reduction in (xp.mean, xp.var))
        return Moments(tile.samples, mean, variance * tile.samples, None)
    origin = _typical_sample(tile).astype(dtype)
    turned = Turned.of(tile, origin, dtype, wide)
    xp, (short, long) = namespace(tile.matrix), turned.shape
    by_feature = turned.empty(2, long if turned.wide else 0)
    # A block narrower than the short side would spend its time adding up the products.
    pieces = turned.pieces(max(BLOCK_SIZE, gram * 2 * short**2))
    ones = turned.operand(np.ones(short if turned.wide else pieces[0].stop + 1))

    def kernel(piece: slice) -> Tensor:
        block = turned.block(piece)
        product = block @ conjugate(block).T if gram else turned.empty(0, short)
        if turned.wide:
            by_feature[0, piece], by_feature[1, piece] = ones @ block, power(block, 0)
            return product
        squares = xp.linalg.diagonal(product) if gram else xp.astype(power(block, 1), block.dtype)
        return xp.concat([xp.stack([block @ ones[: block.shape[1]], squares]), product])

    summed = on_host(total(kernel, pieces, on=tile.matrix))
    (sums, squares), products = (on_host(by_feature), summed) if turned.wide else (summed[:2], summed[2:])
    shift = sums / tile.samples
    if gram and turned.wide:
        products -= products.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
    elif gram:
        products -= np.outer(sums, shift.conj())
    squares = (squares.real - (sums * shift.conj()).real).clip(0)
    return Moments(tile.samples, origin + shift, squares, products if gram else None)


def _typical_sample(tile: Held) -> Array:
    """Sums about it stay precise under a large offset, and are exactly 0 for a constant feature."""
    few = on_host(tile.read(slice(1) if tile.wide else slice(None, None, max(1, tile.samples // 15))))
    return np.asarray(few[0] if len(few) == 1 else np.sort(few, axis=0)[len(few) // 2])
