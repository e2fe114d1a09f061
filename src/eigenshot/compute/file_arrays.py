"""Arrays that take memory only when they are read: maps, and those of h5py, Zarr and Dask."""

from __future__ import annotations

import mmap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any, TypeAlias

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.devices import is_foreign, on_host
from eigenshot.compute.shared_files import mapped, open_hdf5

Rows: TypeAlias = slice | Array  # an array of indices rises

READ_SIZE = 2**24  # bytes that a library is asked for at once
WHOLE = slice(None)


@dataclass(frozen=True, eq=False)
class FileArray:
    """An array in a file that is open only while part of it is read, so that it is never locked and can be sent.

    `read(rows, band)` gives those samples, cut to a band of their first axis.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Any, slice], Array]
    chunks: tuple[int, ...] | None = None

    @classmethod
    def mapped(cls, array: np.memmap[Any, Any]) -> FileArray:
        """Wrap the bytes of the file behind a memory map."""
        order = "F" if np.isfortran(array) else "C"
        opened = partial(mapped, array.filename, array.dtype, array.offset, array.shape, order)
        return cls(array.shape, array.dtype, lambda rows, band: part_of(opened(), rows, band))

    @classmethod
    def in_hdf5(cls, dataset: Any, path: Any) -> FileArray:
        return cls(
            dataset.shape,
            dataset.dtype,
            partial(_from_hdf5, path, dataset.name),
            dataset.chunks,
        )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def frame(self, index: int) -> FileArray:
        """Select `[:, index]` without reading it."""
        one, chunks = slice(index, index + 1), self.chunks and (self.chunks[0], *self.chunks[2:])
        shape = len(self), *self.shape[2:]
        return FileArray(shape, self.dtype, lambda rows, band: self.read(rows, one)[:, 0, band], chunks)

    def changed(self, change: Callable[[Array], Array]) -> FileArray:
        """Apply `change` to each value as it is read."""
        dtype = change(np.zeros(1, self.dtype)).dtype
        return FileArray(self.shape, dtype, lambda rows, band: change(self.read(rows, band)), self.chunks)

    def __getitem__(self, index: int | Rows | tuple[Rows, slice]) -> Array:
        if isinstance(index, int):
            return np.asarray(self.read(slice(index, index + 1), WHOLE)[0])
        return self.read(*index) if isinstance(index, tuple) else self.read(index, WHOLE)


def as_rows(indices: Array) -> Rows:
    """Turn rising indices into a slice if they have no gap: that reads faster, and without a copy."""
    first, last = int(indices[0]), int(indices[-1])
    return slice(first, last + 1) if last - first < len(indices) else indices


def is_dask(array: object) -> bool:
    return hasattr(type(array), "to_delayed")


def is_lazy(array: object) -> bool:
    """Whether reading this array takes memory: it is a memory map, or belongs to h5py, Zarr or Dask."""
    return _mapping(array) is not None if isinstance(array, np.ndarray) else hasattr(type(array), "chunks")


def chunk_shape(array: Any) -> tuple[int, ...]:
    """The shape of the pieces in which an array is stored and read."""
    return getattr(array, "chunksize", None) or getattr(array, "chunks", None) or (1,) * len(array.shape)


def part_of(array: Any, rows: Rows, band: slice = WHOLE) -> Array:
    """Read some samples of any array into memory."""
    if is_foreign(array):
        return on_host(array)[rows, band]
    mapping = _mapping(array)
    if not is_lazy(array):
        return np.asarray(array[rows, band])
    # A little at a time: a library may unpack all the chunks that it is asked for at once.
    numbers = np.arange(array.shape[0])[rows]
    part = np.empty((len(numbers), len(range(array.shape[1])[band]), *array.shape[2:]), array.dtype)
    pieces = [(some, as_rows(numbers[some]), WHOLE) for some in chunk_runs(array, numbers)]
    if mapping is not None and array.ndim > 2 and np.isfortran(array):  # each sample is all over the file
        step = max(1, READ_SIZE * array.shape[-1] // array.nbytes)
        pieces = [(WHOLE, rows, slice(start, start + step)) for start in range(0, array.shape[-1], step)]
    for target, source, last in pieces:
        rest = () if last is WHOLE else (..., last)
        part[target, :, *rest] = array[source, band, *rest]
        if mapping is not None and hasattr(mapping, "madvise"):  # Windows takes the pages back by itself
            mapping.madvise(mmap.MADV_DONTNEED)  # until then they count as our memory
    return part


def chunk_runs(array: Any, numbers: Array) -> list[slice]:
    """Cut rising indices into runs that each lie within a few of the array's chunks."""
    chunk = chunk_shape(array)[0]
    size = chunk * max(1, READ_SIZE // (chunk * prod(array.shape[1:]) * array.dtype.itemsize))
    edges = [0, *(np.flatnonzero(np.diff(numbers // size)) + 1).tolist(), len(numbers)]
    return [slice(*ends) for ends in pairwise(edges)]


def _mapping(array: object) -> mmap.mmap | None:
    """The file mapping behind an array. Not one that is copied on writing, whose pages may hold changes."""
    owner = None
    while isinstance(array, np.ndarray):
        owner, array = array, array.base
    return array if isinstance(array, mmap.mmap) and getattr(owner, "mode", "c") != "c" else None


def portable(array: Any) -> Any:
    """A stored array in a form that another process can read by itself, or None if there is none."""
    if not is_lazy(array):
        return None
    if not isinstance(array, np.ndarray) and not hasattr(type(array), "file"):
        return array
    with suppress(OSError, KeyError, ValueError):
        if isinstance(array, np.memmap) and not isinstance(
            array.base, np.ndarray
        ):  # a view has the whole's offset
            stored = FileArray.mapped(array)
        elif isinstance(array, np.ndarray):
            return None
        else:
            array.file.flush()
            stored = FileArray.in_hdf5(array, array.file.filename)
        # The file of that name may by now be another.
        if all(np.array_equal(stored[end], array[end], equal_nan=True) for end in (0, len(array) - 1)):
            return stored
    return None


def _from_hdf5(path: str, name: str, rows: Rows, band: slice) -> Array:
    with open_hdf5(path) as file:
        return np.asarray(file[name][rows, band])
