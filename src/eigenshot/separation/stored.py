"""An array in a file that is open only while part of it is read, so that it is never locked and can be sent."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.streams import WHOLE, Rows, Slab, Stream, is_dask, is_stored, part_of


@dataclass(frozen=True, eq=False)
class Stored:
    """`read(rows, band)` gives those samples, cut to a band of their first axis."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read: Callable[[Any, slice], Array]
    chunks: tuple[int, ...] | None = None

    @classmethod
    def mapped(cls, array: np.memmap[Any, Any]) -> Stored:
        """The same bytes of the same file."""
        order = "F" if np.isfortran(array) else "C"
        opened = partial(np.memmap, array.filename, array.dtype, "r", array.offset, array.shape, order)
        return cls(array.shape, array.dtype, lambda rows, band: part_of(opened(), rows, band))

    @classmethod
    def in_hdf5(cls, dataset: Any) -> Stored:
        return cls(
            dataset.shape,
            dataset.dtype,
            partial(_from_hdf5, dataset.file.filename, dataset.name),
            dataset.chunks,
        )

    @property
    def ndim(self) -> int:
        return len(self.shape)

    def __len__(self) -> int:
        return self.shape[0]

    def frame(self, index: int) -> Stored:
        """`[:, index]`, unread."""
        one, chunks = slice(index, index + 1), self.chunks and (self.chunks[0], *self.chunks[2:])
        shape = len(self), *self.shape[2:]
        return Stored(shape, self.dtype, lambda rows, band: self.read(rows, one)[:, 0, band], chunks)

    def __getitem__(self, index: int | Rows | tuple[Rows, slice]) -> Array:
        if isinstance(index, int):
            return np.asarray(self.read(slice(index, index + 1), WHOLE)[0])
        return self.read(*index) if isinstance(index, tuple) else self.read(index, WHOLE)


def portable(array: Any) -> Any:
    """A stored array in a form that another process can read by itself, or None if there is none."""
    if isinstance(array, np.ndarray):  # a view of a map still has the offset of the whole
        whole = isinstance(array, np.memmap) and array.filename and not isinstance(array.base, np.ndarray)
        return Stored.mapped(array) if whole else None  # type: ignore[arg-type]
    return Stored.in_hdf5(array) if hasattr(array, "file") else array


def chosen_from(stream: Stream[Slab], chosen: Array) -> Stream[Slab]:
    """Only the samples with these rising indices. Nothing is read."""

    def some_of(array: Any) -> Any:
        if is_dask(array):
            return array[chosen]
        shape = len(chosen), *array.shape[1:]
        if stream.distributed and is_stored(array) and (stored := portable(array)) is not None:
            array = stored
        return Stored(shape, array.dtype, lambda rows, band: part_of(array, chosen[rows], band))

    make = stream.make
    return replace(
        stream,
        length=len(chosen),
        arrays=tuple(map(some_of, stream.arrays)),
        make=lambda rows, *parts: make(chosen[rows], *parts),
    )


def _from_hdf5(path: str, name: str, rows: Rows, band: slice) -> Array:
    import h5py

    # HDF5's own lock, even for reading, would make the experiment's next write to this file fail.
    with h5py.File(path, "r", locking=False) as file:
        return np.asarray(file[name][rows, band])
