"""Streams of samples that stay where they are stored, and are read a batch at a time."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Generic, TypeVar

from eigenshot.arrays import Array
from eigenshot.compute.file_arrays import (
    READ_SIZE,
    FileArray,
    Rows,
    as_rows,
    chunk_shape,
    is_dask,
    part_of,
    portable,
)
from eigenshot.compute.resources import Resources
from eigenshot.progress import announce, silence

Batch = TypeVar("Batch")
Output = TypeVar("Output")
Sum = TypeVar("Sum")  # a kernel's result, which `accumulate` adds up over the batches

LARGEST_BATCH = 2**28  # bytes: a larger one is no faster
BATCHES_A_CLUSTER = 8  # at least, so that a small job is shared out too


@dataclass(frozen=True, eq=False)
class Stream(Generic[Batch]):
    """A source of batches, each of which is `make(rows, *[array[rows] for array in arrays])`.

    On a cluster, `make` is sent to the workers: it must not hold on to the arrays.

    Attributes:
        footprint: The bytes that one sample takes while its batch is made.
        chunk: How many samples are stored together in the files that `make` reads.
    """

    length: int
    footprint: int
    arrays: tuple[Any, ...]
    make: Callable[..., Batch]
    resources: Resources
    chunk: int = 1

    @staticmethod
    def of(array: Any, resources: Resources) -> Stream[Array]:
        """Stream a memory map, or an array of h5py, Zarr or Dask."""
        return Stream(
            array.shape[0], prod(array.shape[1:]) * array.dtype.itemsize, (array,), _as_read, resources
        )

    @property
    def distributed(self) -> bool:
        """Whether passes run on a cluster. Without a client a Dask array is read here: Dask's threads heed no limit."""
        return self.resources.scheduler is not None or (any(map(is_dask, self.arrays)) and _has_client())

    def then(self, step: Callable[[Batch, Any], Output]) -> Stream[Output]:
        """Put each batch through `step(batch, rows)` when it is read."""
        make = self.make
        return replace(self, make=lambda rows, *parts: step(make(rows, *parts), rows))  # type: ignore[arg-type, return-value]

    def with_footprint(self, size: int) -> Stream[Batch]:
        """Make the batches smaller, for a step that takes so many more bytes a sample."""
        return replace(self, footprint=self.footprint + size)

    def using(self, resources: Resources) -> Stream[Batch]:
        return replace(self, resources=resources)

    def only(self, chosen: Array) -> Stream[Batch]:
        """Select the samples with these rising indices, without reading them."""

        def some_of(array: Any) -> Any:
            if is_dask(array):
                return array[chosen]
            if self.distributed and (stored := portable(array)) is not None:
                array = stored
            shape = len(chosen), *array.shape[1:]
            return FileArray(shape, array.dtype, lambda rows, band: part_of(array, chosen[rows], band))

        make, arrays = self.make, tuple(map(some_of, self.arrays))
        return replace(
            self, length=len(chosen), arrays=arrays, make=lambda rows, *parts: make(chosen[rows], *parts)
        )

    def batches(self, most: int | None = None, share: float = 1 / 4) -> list[slice]:
        """Cut the run between its stored chunks, into batches of at most so many samples and this share of the memory."""
        size = most or max(1, LARGEST_BATCH // self.footprint)
        if self.distributed:
            size, share = min(size, -(-self.length // BATCHES_A_CLUSTER)), share / 2
        size = max(1, self.resources.how_many(min(size, self.length), self.footprint, share))
        chunk = max([self.chunk, *(chunk_shape(array)[0] for array in self.arrays)])
        on_workers = self.distributed and any(map(is_dask, self.arrays))
        if on_workers and chunk * self.footprint >= READ_SIZE:
            size = chunk  # to join chunks would copy them
        elif chunk <= size or on_workers:
            size = max(1, size // chunk) * chunk
        else:
            size = -(-self.length // -(-self.length // size))  # even, with no sliver at the end
        return [slice(start, min(start + size, self.length)) for start in range(0, self.length, size)]

    def batches_with(self, chosen: Array) -> list[Rows]:
        """Cut the samples with these rising indices into batches."""
        size = self.batches()[0].stop
        return [as_rows(chosen[start : start + size]) for start in range(0, len(chosen), size)]

    def collect(
        self, kernel: Callable[[Batch], Output], batches: Sequence[Rows] | None = None
    ) -> list[Output]:
        """List the kernel's result for each batch, in one pass."""
        return self.sweep(lambda batch, _: [kernel(batch)], batches)

    def read(self, rows: Rows) -> Batch:
        return self.make(rows, *(part_of(array, rows) for array in self.arrays))

    def band(self, rows: slice, band: slice) -> Any:
        """Read part of each sample's first axis, and no more if the samples are stored as they are."""
        if self.make is _as_read:
            return part_of(self.arrays[0], rows, band)
        return self.read(rows)[:, band]  # type: ignore[index]

    def reads_bands(self, height: int) -> bool:
        """Whether a band of this height costs little more to read than its share of the whole."""
        return self.make is _as_read and chunk_shape(self.arrays[0])[1] <= 2 * height

    def sweep(self, kernel: Callable[[Batch, Any], Sum], batches: Sequence[Rows] | None = None) -> Sum:
        """Sum `kernel(batch, rows)` over the batches, here or on the cluster."""
        batches = self.batches() if batches is None else batches
        if self.distributed:
            from eigenshot.compute.cluster import sweep

            return sweep(self.then(kernel), batches)  # type: ignore[no-any-return]
        return sum_in_turn(self.then(kernel).read, batches)


def sum_in_turn(kernel: Callable[[Any], Sum], parts: Sequence[Any]) -> Sum:
    """Sum the kernel over one part after the other, so that only one is in memory."""
    if len(parts) == 1:
        return kernel(parts[0])

    def run(done: int) -> Sum:
        announce("", done, len(parts))
        with silence():
            return kernel(parts[done])

    total = run(0)
    for done in range(1, len(parts)):
        total = accumulate(total, run(done))
    return total


def accumulate(total: Any, more: Any) -> Any:
    """Add two results of a kernel, in place: arrays sum, lists join, and named tuples go field by field."""
    if isinstance(total, tuple):
        return type(total)(*map(accumulate, total, more))
    if total is not None:
        total += more
    return total


def _has_client() -> bool:
    with suppress(KeyError, ValueError):
        return sys.modules["distributed"].default_client() is not None
    return False


def _as_read(_: Rows, part: Array) -> Array:
    return part
