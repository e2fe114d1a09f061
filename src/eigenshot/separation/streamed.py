"""Blocks that don't fit in memory, or lie on a cluster: they are read anew in each pass."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from typing import Any

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.blocks import Blocks, Held, Kernel, spans
from eigenshot.separation.resources import Resources
from eigenshot.separation.streams import Stream, Tally, added_up


@dataclass(frozen=True, eq=False)
class Streamed(Blocks):
    """On disk, or spread over a cluster. The stream's slabs are arrays of `dtype`."""

    stream: Stream[Array]
    dtype: np.dtype
    device: Any = None  # where the tiles go

    @property
    def samples(self) -> int:
        return self.stream.length if self.used is None else int(self.used.sum())

    @property
    def precision(self) -> np.dtype:
        return np.result_type(self.dtype, np.float32)

    def sweep(self, kernel: Kernel) -> Tally:
        used, places, tile = self.used, self._places(), partial(_tile, device=self.device)

        def on_slab(slab: Array, rows: slice) -> Tally:
            return kernel(tile(slab, None if used is None else used[rows]), places[rows.start])

        return self.stream.sweep(on_slab, [rows for rows in self._slabs if rows.start in places])

    def sweep_across(self, kernel: Kernel) -> Tally:
        used, line, tile = self.used, prod(self.sample_shape[1:]), partial(_tile, device=self.device)

        def on_band(part: Array, band: slice) -> Tally:
            return kernel(tile(part, used), slice(band.start * line, band.stop * line))

        if self.stream.distributed:
            from eigenshot.separation.cluster import sweep_across

            return sweep_across(self.stream, on_band, self._slabs, self._bands)
        return added_up(lambda band: on_band(self._band(band), band), self._bands)

    @property
    def passes_across(self) -> int:
        height = self._bands[0].stop
        return 1 if self.stream.distributed or self.stream.reads_bands(height) else len(self._bands)

    def accelerated(self) -> Streamed:
        return replace(self, device=self.resources.device)

    def mapped(self, function: Callable[..., Array], *alongside: Array) -> Array:
        def kernel(tile: Held, rows: slice) -> Tally:  # a worker can't write to our memory
            return ([tile.mapped(function, *(values[rows] for values in alongside))],)

        return (
            np.concatenate(self.sweep(kernel)[0])
            if self.stream.distributed
            else super().mapped(function, *alongside)
        )

    def shrunk(self, function: Callable[[Array], Array]) -> Blocks:
        example = function(np.zeros((1, *self.sample_shape), self.dtype))[0]
        if self.resources.fits(size := self.samples * example.nbytes, 1 / 4):
            return replace(super().shrunk(function), resources=self.resources.less(size))
        stream = self.stream.then(lambda slab, _: function(slab))
        return replace(self, stream=stream, dtype=example.dtype, sample_shape=example.shape)

    def every(self, step: int, stride: int = 1) -> Held:
        rows = np.arange(self.stream.length) if self.used is None else np.flatnonzero(self.used)
        (parts,) = self.stream.sweep(
            lambda slab, _: ([slab.reshape(len(slab), -1)[:, ::stride].copy()],),
            self.stream.slabs_with(rows[::step]),
        )
        some = np.concatenate(parts)
        return Held(some, sample_shape=self.sample_shape if stride == 1 else (some.shape[1],))

    def gather(self) -> Array:
        return self._band(slice(0, self.sample_shape[0]))

    @cached_property
    def _slabs(self) -> list[slice]:
        return self.stream.slabs()

    @cached_property
    def _bands(self) -> list[slice]:
        lines = self.sample_shape[0]
        size = self.stream.length * self.features // lines * self.dtype.itemsize
        if self.stream.distributed:
            return spans(lines, len(self._slabs), lines)
        left = self.resources.less(24 * self.samples**2)  # the sums of products that bands are read for
        return spans(lines, 1, max(1, left.how_many(lines, size, 1 / 2)))

    def _band(self, band: slice) -> Array:
        part = np.empty((self.stream.length, band.stop - band.start, *self.sample_shape[1:]), self.dtype)
        for rows in self.stream.slabs(share=1 / 8):
            part[rows] = self.stream.band(rows, band)
        return part

    def _places(self) -> dict[int, slice]:
        """Where each slab that has used samples lies among them all, by its first row."""
        if self.used is None:
            return {rows.start: rows for rows in self._slabs}
        before = np.r_[0, np.cumsum(self.used)].tolist()
        return {
            rows.start: slice(before[rows.start], before[rows.stop])
            for rows in self._slabs
            if self.used[rows].any()
        }


def _tile(part: Array, used: Array | None, device: Any) -> Held:
    matrix, resources = part.reshape(len(part), -1), Resources(device=device)
    return Held(matrix, sample_shape=part.shape[1:], used=used, resources=resources).accelerated()
