"""Where blocks come from: a samples × features matrix that is held in memory, or streamed past it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import TypeAlias

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.devices import (
    Tensor,
    beside,
    dtype_of,
    example_on,
    on_host,
)
from eigenshot.separation.resources import Resources
from eigenshot.separation.stored import WHOLE
from eigenshot.separation.streams import Tally
from eigenshot.separation.threads import each

BLOCK_SIZE = 2**18  # numbers in a block: 1 MB of float32, which stays in a core's cache

Kernel: TypeAlias = Callable[["Held", slice], Tally]


def spans(length: int, breadth: int, size: int = BLOCK_SIZE) -> list[slice]:
    """Cut `length` into even pieces of about `size / breadth`."""
    count = min(length, -(-length * breadth // size)) or 1
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Blocks(ABC):
    """Samples of any shape, seen as a matrix. Only the samples marked in `used` take part."""

    sample_shape: tuple[int, ...]
    used: Array | None = None
    resources: Resources = field(default=Resources())

    def __post_init__(self) -> None:
        if self.used is not None and self.used.all():  # so that blocks can be views
            object.__setattr__(self, "used", None)

    @property
    @abstractmethod
    def samples(self) -> int: ...

    @property
    def features(self) -> int:
        return prod(self.sample_shape)

    @property
    def wide(self) -> bool:
        return self.samples <= self.features

    @property
    @abstractmethod
    def precision(self) -> np.dtype:
        """The smallest floating type that holds the data exactly."""

    @abstractmethod
    def sweep(self, kernel: Kernel) -> Tally:
        """One pass: the sum of `kernel(tile, samples)` over tiles of whole samples."""

    @abstractmethod
    def sweep_across(self, kernel: Kernel) -> Tally:
        """The sum of `kernel(tile, features)` over tiles that have some features of all samples."""

    @property
    def passes_across(self) -> int:
        """How often `sweep_across` reads the data."""
        return 1

    @abstractmethod
    def accelerated(self) -> Blocks:
        """With the tiles on the device that the resources name."""

    @abstractmethod
    def gather(self) -> Array:
        """All samples, used or not, as one array."""

    def mapped(self, function: Callable[..., Array], *alongside: Array) -> Array:
        """`function` of the used samples, a few at a time, and of their rows in `alongside`. It gives a row for each."""
        example = function(
            np.zeros((1, *self.sample_shape), self.precision), *(values[:1] for values in alongside)
        )
        out = np.empty((self.samples, *example.shape[1:]), example.dtype)
        self.sweep(
            lambda tile, rows: tile.map_into(out[rows], function, *(values[rows] for values in alongside))
        )
        return out

    def shrunk(self, function: Callable[[Array], Array]) -> Blocks:
        """The used samples, made smaller by `function`. They are held in memory if they then fit."""
        samples = self.mapped(function)
        return Held(
            samples.reshape(len(samples), -1), sample_shape=samples.shape[1:], resources=self.resources
        )

    @abstractmethod
    def every(self, step: int, stride: int = 1) -> Held:
        """Every `step`-th of the used samples, with every `stride`-th feature."""

    def spread(self, values: Array) -> Array:
        """Values of the used samples, with rows of NaN put in for the others."""
        return values if self.used is None else spread(values, self.used)


@dataclass(frozen=True, eq=False)
class Held(Blocks):
    """In memory, or on a device.

    `order` has each sample's row of the matrix, where that is a buffer which is written round and round.
    """

    matrix: Tensor
    order: Array | None = None

    @cached_property
    def _rows(self) -> Array | None:
        if self.used is None:
            return self.order
        return np.flatnonzero(self.used) if self.order is None else self.order[self.used]

    @property
    def samples(self) -> int:
        return int(self.matrix.shape[0]) if self._rows is None else len(self._rows)

    @property
    def on_host(self) -> bool:
        return isinstance(self.matrix, np.ndarray)

    @cached_property
    def precision(self) -> np.dtype:
        return np.result_type(dtype_of(self.matrix), np.float32)

    def read(self, samples: slice = WHOLE, features: slice = WHOLE) -> Tensor:
        """A block, which may be a view of the user's array: never write to it."""
        return self.matrix[samples if self._rows is None else self._rows[samples], features]

    def sweep(self, kernel: Kernel) -> Tally:
        return kernel(self, slice(0, self.samples))

    def sweep_across(self, kernel: Kernel) -> Tally:
        return kernel(self, slice(0, self.features))

    def every(self, step: int, stride: int = 1) -> Held:
        some = self.read(slice(None, None, step), slice(None, None, stride))
        return Held(some, sample_shape=self.sample_shape if stride == 1 else (some.shape[1],))

    def map_into(self, out: Array, function: Callable[..., Array], *alongside: Array) -> Tally:
        def kernel(piece: slice) -> None:
            samples = on_host(self.read(piece)).reshape(-1, *self.sample_shape)
            out[piece] = function(samples, *(values[piece] for values in alongside))

        each(kernel, spans(self.samples, self.features))
        return ()

    def accelerated(self) -> Held:
        if self.resources.device is None:
            return self
        example = example_on(self.resources.device)
        matrix = beside(on_host(self.read()).astype(self.precision, copy=False), example)
        return Held(matrix, sample_shape=self.sample_shape, resources=replace(self.resources, device=None))

    def gather(self) -> Array:
        matrix = on_host(self.matrix)
        return (matrix if self.order is None else matrix[self.order]).reshape(-1, *self.sample_shape)


def spread(values: Array, used: Array) -> Array:
    """One row for each entry of `used`: the next of `values` where it is True, NaN elsewhere."""
    full = np.full((len(used), *values.shape[1:]), np.nan, np.result_type(values, np.float32))
    full[used] = values
    return full
