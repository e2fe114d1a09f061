"""Samples that stay where they are stored, and are read a slab at a time."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from operator import iadd
from typing import Any, Generic, TypeAlias, TypeVar

from eigenshot.arrays import Array
from eigenshot.progress import announce, silence
from eigenshot.separation.resources import Resources
from eigenshot.separation.stored import (
    BATCH,
    Rows,
    Stored,
    as_rows,
    chunk_shape,
    is_dask,
    part_of,
    portable,
)

Slab = TypeVar("Slab")
Made = TypeVar("Made")
# What a kernel gives for one slab. Over the slabs its entries are added up: arrays sum, and lists join.
Tally: TypeAlias = tuple[Any, ...]

LARGEST_SLAB = 2**28  # bytes: a larger one is no faster
SLABS_A_CLUSTER = 8  # at least, so that a small job is shared out too


@dataclass(frozen=True, eq=False)
class Stream(Generic[Slab]):
    """`make(rows, *[array[rows] for array in arrays])` gives a slab.

    On a cluster, `make` is sent to the workers: it must not hold on to the arrays.

    Attributes:
        footprint: The bytes that one sample takes while its slab is made.
        chunk: How many samples are stored together in the files that `make` reads.
    """

    length: int
    footprint: int
    arrays: tuple[Any, ...]
    make: Callable[..., Slab]
    resources: Resources
    chunk: int = 1

    @staticmethod
    def of(array: Any, resources: Resources) -> Stream[Array]:
        """The samples of a memory map, or of an array of h5py, Zarr or Dask."""
        return Stream(
            array.shape[0], prod(array.shape[1:]) * array.dtype.itemsize, (array,), _as_read, resources
        )

    @property
    def distributed(self) -> bool:
        """A Dask array with no client is read like any stored array: Dask's own threads heed no limit on memory."""
        return self.resources.scheduler is not None or (any(map(is_dask, self.arrays)) and _has_client())

    def then(self, step: Callable[[Slab, Any], Made]) -> Stream[Made]:
        """With each slab put through `step(slab, rows)`."""
        make = self.make
        return replace(self, make=lambda rows, *parts: step(make(rows, *parts), rows))  # type: ignore[arg-type, return-value]

    def with_room_for(self, size: int) -> Stream[Slab]:
        """With smaller slabs, for a step that takes so many more bytes a sample."""
        return replace(self, footprint=self.footprint + size)

    def using(self, resources: Resources) -> Stream[Slab]:
        return replace(self, resources=resources)

    def only(self, chosen: Array) -> Stream[Slab]:
        """The samples with these rising indices. Nothing is read."""

        def some_of(array: Any) -> Any:
            if is_dask(array):
                return array[chosen]
            if self.distributed and (stored := portable(array)) is not None:
                array = stored
            shape = len(chosen), *array.shape[1:]
            return Stored(shape, array.dtype, lambda rows, band: part_of(array, chosen[rows], band))

        make, arrays = self.make, tuple(map(some_of, self.arrays))
        return replace(
            self, length=len(chosen), arrays=arrays, make=lambda rows, *parts: make(chosen[rows], *parts)
        )

    def slabs(self, most: int | None = None, share: float = 1 / 4) -> list[slice]:
        """Slabs of at most so many samples and this share of the memory, cut between the stored chunks."""
        size = most or max(1, LARGEST_SLAB // self.footprint)
        if self.distributed:
            size, share = min(size, -(-self.length // SLABS_A_CLUSTER)), share / 2
        size = max(1, self.resources.how_many(min(size, self.length), self.footprint, share))
        chunk = max([self.chunk, *(chunk_shape(array)[0] for array in self.arrays)])
        on_workers = self.distributed and any(map(is_dask, self.arrays))
        if on_workers and chunk * self.footprint >= BATCH:
            size = chunk  # to join chunks would copy them
        elif chunk <= size or on_workers:
            size = max(1, size // chunk) * chunk
        else:
            size = -(-self.length // -(-self.length // size))  # even, with no sliver at the end
        return [slice(start, min(start + size, self.length)) for start in range(0, self.length, size)]

    def slabs_with(self, chosen: Array) -> list[Rows]:
        """Slabs that hold just the samples with these rising indices."""
        size = self.slabs()[0].stop
        return [as_rows(chosen[start : start + size]) for start in range(0, len(chosen), size)]

    def read(self, rows: Rows) -> Slab:
        return self.make(rows, *(part_of(array, rows) for array in self.arrays))

    def band(self, rows: slice, band: slice) -> Any:
        """Part of each sample's first axis. Only that part is read where the samples are stored as they are."""
        if self.make is _as_read:
            return part_of(self.arrays[0], rows, band)
        return self.read(rows)[:, band]  # type: ignore[index]

    def reads_bands(self, height: int) -> bool:
        """Whether a band of this height costs little more to read than its share of the whole."""
        return self.make is _as_read and chunk_shape(self.arrays[0])[1] <= 2 * height

    def sweep(self, kernel: Callable[[Slab, Any], Tally], slabs: Sequence[Rows] | None = None) -> Tally:
        """One pass: the sum of `kernel(slab, rows)`, here or on the cluster."""
        slabs = self.slabs() if slabs is None else slabs
        if self.distributed:
            from eigenshot.separation.cluster import sweep

            return sweep(self.then(kernel), slabs)
        return added_up(self.then(kernel).read, slabs)


def added_up(kernel: Callable[[Any], Tally], parts: Sequence[Any]) -> Tally:
    """One part after the other, so that only one is in memory."""
    if len(parts) == 1:
        return kernel(parts[0])
    running: Tally = ()
    for done, part in enumerate(parts):
        announce("", done, len(parts))
        with silence():
            running = joined(running, kernel(part)) if running else kernel(part)
    return running


def joined(first: Tally, second: Tally) -> Tally:
    """`first` is overwritten."""
    return tuple(map(iadd, first, second))


def _has_client() -> bool:
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client() is not None
    return False


def _as_read(_: Rows, part: Array) -> Array:
    return part
