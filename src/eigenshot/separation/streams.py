"""Samples that stay where they are stored, and are read a slab at a time."""

from __future__ import annotations

import mmap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import prod
from operator import iadd
from typing import Any, Generic, TypeAlias, TypeVar

import numpy as np

from eigenshot.arrays import Array
from eigenshot.progress import announce, silence
from eigenshot.separation.devices import is_foreign, on_host
from eigenshot.separation.resources import Resources

Slab = TypeVar("Slab")
Made = TypeVar("Made")
Rows: TypeAlias = slice | Array  # an array of indices rises
# What a kernel gives for one slab. Over the slabs its entries are added up: arrays sum, and lists join.
Tally: TypeAlias = tuple[Any, ...]

LARGEST_SLAB = 2**28  # bytes: a larger one is no faster
BATCH = 2**24  # bytes that a library is asked for at once
SLABS_A_CLUSTER = 8  # at least, so that a small job is shared out too
WHOLE = slice(None)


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
        return self.resources.scheduler is not None or any(map(is_dask, self.arrays))

    def then(self, step: Callable[[Slab, Any], Made]) -> Stream[Made]:
        """With each slab put through `step(slab, rows)`."""
        make = self.make
        return replace(self, make=lambda rows, *parts: step(make(rows, *parts), rows))  # type: ignore[arg-type, return-value]

    def with_room_for(self, size: int) -> Stream[Slab]:
        """With smaller slabs, for a step that takes so many more bytes a sample."""
        return replace(self, footprint=self.footprint + size)

    def using(self, resources: Resources) -> Stream[Slab]:
        return replace(self, resources=resources)

    def slabs(self, most: int | None = None, share: float = 1 / 4) -> list[slice]:
        """Slabs of at most so many samples and this share of the memory, cut between the stored chunks."""
        size = most or max(1, LARGEST_SLAB // self.footprint)
        if self.distributed:
            size, share = min(size, -(-self.length // SLABS_A_CLUSTER)), share / 2
        size = max(1, self.resources.how_many(min(size, self.length), self.footprint, share))
        chunk = max([self.chunk, *(chunk_shape(array)[0] for array in self.arrays)])
        if any(map(is_dask, self.arrays)) and chunk * self.footprint >= BATCH:
            size = chunk  # to join chunks would copy them
        elif chunk <= size or any(map(is_dask, self.arrays)):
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


def as_rows(indices: Array) -> Rows:
    """Rising indices, as a slice if they have no gap: that reads faster, and without a copy."""
    first, last = int(indices[0]), int(indices[-1])
    return slice(first, last + 1) if last - first < len(indices) else indices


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


def _as_read(_: Rows, part: Array) -> Array:
    return part


def is_dask(array: object) -> bool:
    return hasattr(type(array), "to_delayed")


def is_stored(array: object) -> bool:
    """Whether reading this array takes memory: it is a memory map, or belongs to h5py, Zarr or Dask."""
    return _mapping(array) is not None if isinstance(array, np.ndarray) else hasattr(type(array), "chunks")


def chunk_shape(array: Any) -> tuple[int, ...]:
    """That of the pieces that are read whole."""
    return getattr(array, "chunksize", None) or getattr(array, "chunks", None) or (1,) * len(array.shape)


def part_of(array: Any, rows: Rows, band: slice = WHOLE) -> Array:
    """Those samples, in memory."""
    if is_foreign(array):
        return on_host(array)[rows, band]
    mapping = _mapping(array)
    if is_dask(array) or not is_stored(array):
        return np.asarray(array[rows, band])
    # A little at a time: a library may unpack all the chunks that it is asked for at once.
    numbers = np.arange(array.shape[0])[rows]
    part = np.empty((len(numbers), len(range(array.shape[1])[band]), *array.shape[2:]), array.dtype)
    for some in batches(array, numbers):
        part[some] = array[as_rows(numbers[some]), band]
        if mapping is not None and hasattr(mapping, "madvise"):  # Windows takes the pages back by itself
            mapping.madvise(mmap.MADV_DONTNEED)  # until then they count as our memory
    return part


def batches(array: Any, numbers: Array) -> list[slice]:
    """Cut rising indices into runs that each lie within a few of the array's chunks."""
    chunk = chunk_shape(array)[0]
    size = chunk * max(1, BATCH // (chunk * prod(array.shape[1:]) * array.dtype.itemsize))
    edges = [0, *(np.flatnonzero(np.diff(numbers // size)) + 1).tolist(), len(numbers)]
    return [slice(*ends) for ends in pairwise(edges)]


def _mapping(array: object) -> mmap.mmap | None:
    """The file mapping behind an array. Not one that is copied on writing, whose pages may hold changes."""
    owner = None
    while isinstance(array, np.ndarray):
        owner, array = array, array.base
    return array if isinstance(array, mmap.mmap) and getattr(owner, "mode", "c") != "c" else None
