"""Blocks that don't fit in memory, or lie on a cluster: they are read anew in each pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream, Sum, sum_in_turn
from eigenshot.compute.blocks import Blocks, InMemory, Kernel, even_slices
from eigenshot.compute.resources import Resources


@dataclass(frozen=True, eq=False)
class OutOfCore(Blocks):
    """A matrix on disk or on a cluster, whose stream gives batches of `dtype`."""

    stream: Stream[Array]
    dtype: np.dtype
    device: Any = None  # where the batches go

    @property
    def samples(self) -> int:
        return self.stream.length if self.used is None else int(self.used.sum())

    @property
    def precision(self) -> np.dtype:
        return np.result_type(self.dtype, np.float32)

    def sweep(self, kernel: Kernel[Sum]) -> Sum:
        used, places, wrap = self.used, self._places(), partial(_in_memory, device=self.device)

        def on_batch(batch: Array, rows: slice) -> Sum:
            return kernel(wrap(batch, None if used is None else used[rows]), places[rows.start])

        return self.stream.sweep(on_batch, [rows for rows in self._batches if rows.start in places])

    def sweep_across(self, kernel: Kernel[Sum]) -> Sum:
        used, line, wrap = self.used, prod(self.sample_shape[1:]), partial(_in_memory, device=self.device)

        def on_band(part: Array, band: slice) -> Sum:
            return kernel(wrap(part, used), slice(band.start * line, band.stop * line))

        if self.stream.distributed:
            from eigenshot.compute.cluster import sweep_across

            return sweep_across(self.stream, on_band, self._batches, self._bands)  # type: ignore[no-any-return]
        return sum_in_turn(lambda band: on_band(self._band(band), band), self._bands)

    @property
    def passes_across(self) -> int:
        height = self._bands[0].stop
        return 1 if self.stream.distributed or self.stream.reads_bands(height) else len(self._bands)

    def accelerated(self) -> OutOfCore:
        return replace(self, device=self.resources.device)

    def mapped(self, function: Callable[..., Array], *alongside: Array) -> Array:
        def kernel(batch: InMemory, rows: slice) -> Array:
            return batch.mapped(function, *(values[rows] for values in alongside))

        if self.stream.distributed:  # a worker can't write to our memory
            return np.concatenate(self.sweep(lambda batch, rows: [kernel(batch, rows)]))
        blank = np.zeros((1, *self.sample_shape), self.precision)
        example = function(blank, *(values[:1] for values in alongside))
        out = np.empty((self.samples, *example.shape[1:]), example.dtype)
        self.sweep(lambda batch, rows: np.copyto(out[rows], kernel(batch, rows)))
        return out

    def reduced(self, function: Callable[[Array], Array]) -> Blocks:
        example = function(np.zeros((1, *self.sample_shape), self.dtype))[0]
        if self.resources.fits(size := self.samples * example.nbytes, 1 / 4):
            return replace(super().reduced(function), resources=self.resources.less(size))
        stream = self.stream.then(lambda batch, _: function(batch))
        return replace(self, stream=stream, dtype=example.dtype, sample_shape=example.shape)

    def subsample(self, step: int, stride: int = 1) -> InMemory:
        some = self.examples(step, lambda batch: batch.reshape(len(batch), -1)[:, ::stride].copy())
        return InMemory(some, sample_shape=self.sample_shape if stride == 1 else (some.shape[1],))

    def examples(self, step: int, function: Callable[[Array], Array]) -> Array:
        rows = np.arange(self.stream.length) if self.used is None else np.flatnonzero(self.used)
        return np.concatenate(self.stream.collect(function, self.stream.batches_with(rows[::step])))

    def gather(self) -> Array:
        return self._band(slice(0, self.sample_shape[0]))

    @cached_property
    def _batches(self) -> list[slice]:
        return self.stream.batches()

    @cached_property
    def _bands(self) -> list[slice]:
        lines = self.sample_shape[0]
        size = self.stream.length * self.features // lines * self.dtype.itemsize
        if self.stream.distributed:
            return even_slices(lines, len(self._batches), lines)
        left = self.resources.less(24 * self.samples**2)  # the sums of products that bands are read for
        return even_slices(lines, 1, max(1, left.how_many(lines, size, 1 / 2)))

    def _band(self, band: slice) -> Array:
        part = np.empty((self.stream.length, band.stop - band.start, *self.sample_shape[1:]), self.dtype)
        for rows in self.stream.batches(share=1 / 8):
            part[rows] = self.stream.band(rows, band)
        return part

    def _places(self) -> dict[int, slice]:
        """Where each batch that has used samples lies among them all, by its first row."""
        if self.used is None:
            return {rows.start: rows for rows in self._batches}
        before = np.r_[0, np.cumsum(self.used)].tolist()
        return {
            rows.start: slice(before[rows.start], before[rows.stop])
            for rows in self._batches
            if self.used[rows].any()
        }


def _in_memory(part: Array, used: Array | None, device: Any) -> InMemory:
    matrix, resources = part.reshape(len(part), -1), Resources(device=device)
    return InMemory(matrix, sample_shape=part.shape[1:], used=used, resources=resources).accelerated()
