"""The centred data as an operator: the passes that PCA and whitening need."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.separation.blocks import Blocks, Held
from eigenshot.separation.devices import Tensor, beside, conjugate, namespace, on_host
from eigenshot.separation.moments import moments_of
from eigenshot.separation.products import Turned, mix, mixed, weigh, weighed
from eigenshot.separation.streams import Tally


@dataclass(frozen=True, eq=False)
class Centred:
    """The data minus its mean, as a matrix M whose rows are the samples if `wide`, and else the features.

    With the short side first, M·Mᴴ is the Gram matrix of wide data and the covariance sum of tall data, so one
    set of kernels serves both. Without that matrix, streamed data has the features first, as its samples come in
    slabs, and data on a device has the samples first, which saves a copy.

    Attributes:
        variance: Of each feature.
        gram: M·Mᴴ.
        sketch: M·Mᴴ applied to some random rows, where the first pass has done so.
    """

    blocks: Blocks
    wide: bool
    mean: Array
    variance: Array
    gram: Array | None = None
    sketch: Array | None = None

    @classmethod
    def of(cls, blocks: Blocks, *, gram: bool, double: bool = False, sketches: int = 0) -> Centred:
        """Take each feature's mean and variance, and M·Mᴴ or a sketch if asked, in one pass."""
        dtype = np.result_type(blocks.precision, np.float64 if double else np.float32)
        probes = random_block(sketches, blocks.features, dtype) if sketches else np.empty(0)
        also = (lambda tile: _through(Turned.of(tile, None, dtype), probes, None)[1]) if sketches else None
        found, sketch = moments_of(blocks, dtype, gram=gram, also=also)
        variance = found.squares / (blocks.samples - 1)
        if not double and not 1e-20 < variance.max() < 1e20:  # products would leave float32's range
            return cls.of(blocks, gram=gram, double=True, sketches=sketches)
        check_variation(blocks, variance)
        wide = blocks.wide if gram else isinstance(blocks, Held) and (blocks.wide or not blocks.on_host)
        mean = found.mean.astype(dtype, copy=False)
        if sketch is not None:
            sketch = _without_mean(on_host(sketch), blocks.samples * (probes @ mean), mean)
        return cls(blocks, wide, mean, variance, found.products, sketch)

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
        """Vᴴ·M, for columns V as long as M's."""
        filters = vectors.conj().T.astype(self.dtype)
        if not self.wide:
            return weighed(self.blocks, filters, self.mean)
        # Filters that sum to 0 remove a small mean by themselves.
        filters -= filters.mean(axis=1, keepdims=True)
        return mixed(self.blocks, filters, None if self.small_offset else self.mean)

    def there_and_back(self, filters: Tensor, step: int = 1) -> tuple[Tensor, Tensor]:
        """filters·M and filters·M·Mᴴ, in one pass. With `step`, of every so many blocks of data that is held."""
        blocks, mean, dtype = self.blocks, self.mean, self.dtype
        if isinstance(blocks, Held):
            xp, plain = namespace(filters), self.wide and self.small_offset
            turned = Turned.of(blocks, None if plain else mean, dtype, self.wide)
            there, back = turned.there_and_back(
                filters - xp.mean(filters, axis=1, keepdims=True) if plain else filters, step
            )
            back = beside(back, filters)
            return there, back - xp.mean(back, axis=1, keepdims=True) if plain else back

        filters, origin = on_host(filters), None if self.small_offset else mean
        offsets = filters @ mean if origin is None else None

        def kernel(tile: Held, _: slice) -> Tally:
            there, back = _through(Turned.of(tile, origin, dtype), filters, offsets)
            return [on_host(there)], back

        parts, back = blocks.sweep(kernel)
        there, back = np.hstack(parts), on_host(back)
        sums = there.sum(axis=1, dtype=np.result_type(dtype, float))
        return there, _without_mean(back, sums, mean) if origin is None else back


def _through(slab: Turned, filters: Array, offsets: Array | None) -> tuple[Tensor, Tensor]:
    """The slab's weights on filters of the features, less `offsets`, and the sums of its samples by those weights."""
    there = weigh(slab, filters)
    if offsets is not None:
        there = there - slab.operand(offsets[:, None])
    return there, conjugate(mix(slab, conjugate(there)))


def _without_mean(sums: Array, amounts: Array, mean: Array) -> Array:
    """Take out of these conjugated sums of samples so much of the mean each."""
    sums = np.require(sums, requirements=["C", "W"])
    for row, amount in zip(sums, amounts.astype(sums.dtype), strict=True):
        row -= amount * mean.conj()
    return sums


def random_block(rows: int, length: int, dtype: np.dtype) -> Array:
    """Always the same one."""
    values = np.random.default_rng(0).integers(-128, 128, (rows, length), np.int8).astype(dtype)
    values += 0.5
    values /= 128 * length**0.5
    return values


def check_variation(blocks: Blocks, variance: Array) -> None:
    if not np.isfinite(variance).all():
        feature = int(np.argmin(np.isfinite(variance)))
        sample = np.argmin(blocks.mapped(lambda some: np.isfinite(some.reshape(len(some), -1)[:, feature])))
        raise EigenshotError(f"data holds NaN or infinity in sample {sample}: drop or fill those values")
    if not variance.any():
        raise EigenshotError(f"data is constant: all {blocks.samples} samples are equal, so nothing varied")
