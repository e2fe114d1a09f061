"""The first pass over the data: each feature's mean and variance, and the products of the short side."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import BLOCK_SIZE, Blocks, InMemory
from eigenshot.compute.devices import Tensor, conjugate, namespace, on_host
from eigenshot.compute.products import BlockMatrix, sum_of_squares
from eigenshot.compute.threads import total


@dataclass(frozen=True)
class FeatureMoments:
    """The moments of so many samples. Those of two batches add up to those of both (Chan, Golub and LeVeque, 1979).

    Attributes:
        squares: Each feature's sum of squares about its mean.
        products: The sums of products about the mean, between features or between samples.
    """

    samples: int
    mean: Array
    squares: Array
    products: Array | None

    def __add__(self, other: FeatureMoments) -> FeatureMoments:
        samples = self.samples + other.samples
        apart = np.subtract(other.mean, self.mean, dtype=np.result_type(self.mean, float))
        weight, products = self.samples * other.samples / samples, None
        if self.products is not None and other.products is not None:
            products = self.products + other.products + np.outer(weight * apart, apart.conj())
        squares = weight * abs(apart) ** 2 + self.squares + other.squares
        return FeatureMoments(samples, self.mean + apart * (other.samples / samples), squares, products)


class Bands(NamedTuple):
    """The moments of bands of features, each of which has all samples."""

    means: list[Array]
    squares: list[Array]
    products: Array | None


def moments_of(blocks: Blocks, dtype: np.dtype, *, gram: bool) -> FeatureMoments:
    """Take the moments in one pass, and with `gram` the short side's products too."""

    def on_band(band: InMemory, _: slice) -> Bands:
        found = _of_batch(band, dtype, wide=True, gram=True)
        return Bands([found.mean], [found.squares], found.products)

    with np.errstate(over="ignore", invalid="ignore"):
        if not (gram and blocks.wide):
            return blocks.sweep(
                lambda batch, _: _of_batch(batch, dtype, wide=False if gram else None, gram=gram)
            )
        bands = blocks.sweep_across(on_band)
    return FeatureMoments(
        blocks.samples, np.concatenate(bands.means), np.concatenate(bands.squares), bands.products
    )


def _of_batch(batch: InMemory, dtype: np.dtype, *, wide: bool | None, gram: bool) -> FeatureMoments:
    origin = _typical_sample(batch).astype(dtype)
    matrix = BlockMatrix.of(batch, origin, dtype, wide)
    xp, (short, long) = namespace(batch.matrix), matrix.shape
    by_feature = matrix.empty(2, long if matrix.wide else 0)
    # A block narrower than the short side would spend its time adding up the products.
    pieces = matrix.pieces(max(BLOCK_SIZE, gram * 2 * short**2))
    ones = matrix.operand(np.ones(short if matrix.wide else pieces[0].stop + 1))

    def kernel(piece: slice) -> Tensor:
        block = matrix.block(piece)
        product = block @ conjugate(block).T if gram else matrix.empty(0, short)
        if matrix.wide:
            by_feature[0, piece], by_feature[1, piece] = ones @ block, sum_of_squares(block, 0)
            return product
        squares = xp.linalg.diagonal(product) if gram else xp.astype(sum_of_squares(block, 1), block.dtype)
        return xp.concat([xp.stack([block @ ones[: block.shape[1]], squares]), product])

    summed = on_host(total(kernel, pieces, on=batch.matrix))
    (sums, squares), products = (on_host(by_feature), summed) if matrix.wide else (summed[:2], summed[2:])
    shift = sums / batch.samples
    if gram and matrix.wide:
        products -= products.mean(axis=0)
        products -= products.mean(axis=1, keepdims=True)
    elif gram:
        products -= np.outer(sums, shift.conj())
    squares = (squares.real - (sums * shift.conj()).real).clip(0)
    return FeatureMoments(batch.samples, origin + shift, squares, products if gram else None)


def _typical_sample(batch: InMemory) -> Array:
    """Pick an origin about which sums stay precise under a large offset, and are 0 for a constant feature."""
    few = on_host(batch.read(slice(1) if batch.wide else slice(None, None, max(1, batch.samples // 15))))
    return np.asarray(few[0] if len(few) == 1 else np.sort(few, axis=0)[len(few) // 2])
