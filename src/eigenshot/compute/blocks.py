"""Data as a samples × features matrix that kernels pass over, and its simplest case: an array in memory."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import ClassVar, TypeAlias

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.batches import Sum
from eigenshot.compute.devices import (
    Tensor,
    dtype_of,
    example_on,
    on_host,
    to_device_of,
)
from eigenshot.compute.file_arrays import WHOLE
from eigenshot.compute.resources import Resources
from eigenshot.compute.threads import each

BLOCK_SIZE = 2**18  # numbers in a block: 1 MB of float32, which stays in a core's cache

Kernel: TypeAlias = Callable[["InMemory", slice], Sum]


def even_slices(length: int, breadth: int, size: int = BLOCK_SIZE) -> list[slice]:
    """Cut `length` lines of `breadth` numbers into even slices of about `size` numbers."""
    count = min(length, -(-length * breadth // size)) or 1
    return [slice(length * i // count, length * (i + 1) // count) for i in range(count)]


@dataclass(frozen=True, eq=False, kw_only=True)
class Blocks(ABC):
    """Samples of any shape, seen as a matrix. Only the samples marked in `used` take part."""

    sample_shape: tuple[int, ...]
    used: Array | None = None
    resources: Resources = field(default=Resources())
    resident: ClassVar[bool] = False  # then any block costs only its own size to read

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
    def sweep(self, kernel: Kernel[Sum]) -> Sum:
        """Sum `kernel(batch, samples)` over batches of whole samples, in one pass."""

    @abstractmethod
    def sweep_across(self, kernel: Kernel[Sum]) -> Sum:
        """Sum `kernel(band, features)` over bands that have some features of all samples."""

    @property
    def passes_across(self) -> int:
        """How often `sweep_across` reads the data."""
        return 1

    @abstractmethod
    def accelerated(self) -> Blocks:
        """Move the work to the device that the resources name."""

    @abstractmethod
    def gather(self) -> Array:
        """Read all samples, used or not, into one array."""

    @abstractmethod
    def mapped(self, function: Callable[..., Array], *alongside: Array) -> Array:
        """Apply `function` to a few used samples at a time, and to their rows in `alongside`. It gives a row for each."""

    def reduced(self, function: Callable[[Array], Array]) -> Blocks:
        """Make each used sample smaller by `function`. The result is kept in memory if it fits."""
        samples = self.mapped(function)
        return InMemory(
            samples.reshape(len(samples), -1), sample_shape=samples.shape[1:], resources=self.resources
        )

    @abstractmethod
    def subsample(self, step: int, stride: int = 1) -> InMemory:
        """Read every `step`-th of the used samples, with every `stride`-th feature."""

    def examples(self, step: int, function: Callable[[Array], Array]) -> Array:
        """Apply `function` to every `step`-th of the used samples."""
        return self.subsample(step).mapped(function)

    def with_nan_rows(self, values: Array) -> Array:
        """Extend values of the used samples to all samples, with rows of NaN for the others."""
        return values if self.used is None else with_nan_rows(values, self.used)


@dataclass(frozen=True, eq=False)
class InMemory(Blocks):
    """A matrix in the memory of the host or of a device.

    `order` has each sample's row of the matrix, where that is a ring buffer.
    """

    matrix: Tensor
    order: Array | None = None
    resident: ClassVar[bool] = True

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
        """Give a block, which may be a view of the user's array: never write to it."""
        return self.matrix[samples if self._rows is None else self._rows[samples], features]

    def sweep(self, kernel: Kernel[Sum]) -> Sum:
        return kernel(self, slice(0, self.samples))

    def sweep_across(self, kernel: Kernel[Sum]) -> Sum:
        return kernel(self, slice(0, self.features))

    def subsample(self, step: int, stride: int = 1) -> InMemory:
        some = self.read(slice(None, None, step), slice(None, None, stride))
        return InMemory(some, sample_shape=self.sample_shape if stride == 1 else (some.shape[1],))

    def mapped(self, function: Callable[..., Array], *alongside: Array) -> Array:
        def kernel(piece: slice) -> Array:
            samples = on_host(self.read(piece)).reshape(-1, *self.sample_shape)
            return function(samples, *(values[piece] for values in alongside))

        example = kernel(slice(1))
        out = np.empty((self.samples, *example.shape[1:]), example.dtype)
        each(lambda piece: np.copyto(out[piece], kernel(piece)), even_slices(self.samples, self.features))
        return out

    def accelerated(self) -> InMemory:
        if self.resources.device is None:
            return self
        example = example_on(self.resources.device)
        matrix = to_device_of(on_host(self.read()).astype(self.precision, copy=False), example)
        return InMemory(
            matrix, sample_shape=self.sample_shape, resources=replace(self.resources, device=None)
        )

    def gather(self) -> Array:
        matrix = on_host(self.matrix)
        return (matrix if self.order is None else matrix[self.order]).reshape(-1, *self.sample_shape)


def with_nan_rows(values: Array, used: Array) -> Array:
    """Make a row for each entry of `used`: the next of `values` where it is True, NaN elsewhere."""
    full = np.full((len(used), *values.shape[1:]), np.nan, np.result_type(values, np.float32))
    full[used] = values
    return full
