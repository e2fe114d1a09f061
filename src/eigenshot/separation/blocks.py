"""Where blocks come from: a samples × features matrix, read a cache-sized piece at a time."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np
from numpy.typing import ArrayLike

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError

BLOCK_SIZE = 2**18  # numbers in a block: 1 MB of float32, which stays in a core's cache


def spans(length: int, breadth: int, size: int = BLOCK_SIZE) -> list[slice]:
    """Cut `length` into even pieces of about `size / breadth`."""
    count = min(length, -(-length * breadth // size)) or 1
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


@dataclass(frozen=True, eq=False)
class Blocks:
    """Samples of any shape, seen as a matrix. Only the samples marked in `used` take part.

    `order` has each sample's row of the matrix, where that is a buffer which is written round and round.
    """

    matrix: Array
    sample_shape: tuple[int, ...]
    used: Array | None = None
    order: Array | None = None

    @classmethod
    def of(cls, data: ArrayLike, used: Array | None = None) -> Blocks:
        """Wrap an array whose samples lie along axis 0."""
        array = as_numbers(data, "data")
        if array.ndim < 2 or array.size == 0:
            raise EigenshotError(
                f"data has shape {array.shape}: give (shots, rows, columns) or (samples, channels)"
            )
        matrix = array.reshape(len(array), prod(array.shape[1:]))
        return cls(matrix, array.shape[1:], None if used is None or used.all() else used)

    @property
    def samples(self) -> int:
        return (
            len(self.matrix if self.order is None else self.order)
            if self.used is None
            else int(self.used.sum())
        )

    @property
    def features(self) -> int:
        return int(self.matrix.shape[1])

    @property
    def wide(self) -> bool:
        return self.samples <= self.features

    @property
    def precision(self) -> np.dtype:
        """The smallest floating type that holds the data exactly."""
        return np.result_type(self.matrix.dtype, np.float32)

    def read(self, samples: slice = slice(None), features: slice = slice(None)) -> Array:
        """A block, which may be a view of the user's array: never write to it."""
        rows = samples if self.used is None else np.flatnonzero(self.used)[samples]
        return self.matrix[rows if self.order is None else self.order[rows], features]

    def gather(self) -> Array:
        """All samples, used or not, as one array."""
        return (self.matrix if self.order is None else self.matrix[self.order]).reshape(
            -1, *self.sample_shape
        )

    def spread(self, values: Array) -> Array:
        """Values of the used samples, with rows of NaN put in for the others."""
        return values if self.used is None else spread(values, self.used)


def spread(values: Array, used: Array) -> Array:
    """One row for each entry of `used`: the next of `values` where it is True, NaN elsewhere."""
    full = np.full((len(used), *values.shape[1:]), np.nan, np.result_type(values, np.float32))
    full[used] = values
    return full


def as_numbers(data: ArrayLike, name: str) -> Array:
    """An array of numbers, without a copy where the input is one."""
    try:
        array = np.ma.array(data, float).filled(np.nan) if hasattr(data, "filled") else np.asarray(data)
    except ValueError as error:
        raise EigenshotError(f"{name} holds samples of different shapes: crop them to one shape") from error
    if array.dtype.kind not in "biufc":
        given = type(data).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
        raise EigenshotError(f"{name} must be an array of numbers, not {given}: es.load reads files")
    return array
