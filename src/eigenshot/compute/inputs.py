"""From a user's array, of whatever library, to blocks."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream
from eigenshot.compute.blocks import Blocks, InMemory
from eigenshot.compute.devices import (
    cast,
    dtype_of,
    is_foreign,
    namespace,
    on_host,
)
from eigenshot.compute.file_arrays import is_dask, is_lazy
from eigenshot.compute.out_of_core import OutOfCore
from eigenshot.compute.resources import Resources
from eigenshot.errors import EigenshotError

NUMBERS = "?bBhHiIlLqQefdFD"  # the type codes that need no conversion: LAPACK has no long double


def blocks_of(data: Any, used: Array | None = None, resources: Resources | None = None) -> Blocks:
    """Wrap an array whose samples lie along axis 0. A stored one is read now only if it fits in memory."""
    array, resources = as_array(data, "data"), resources or Resources()
    if array.ndim < 2 or 0 in array.shape:
        raise EigenshotError(
            f"data has shape {tuple(array.shape)}: give (shots, rows, columns) or (samples, channels)"
        )
    shape = tuple(array.shape[1:])
    if is_foreign(array):
        array = array.detach() if hasattr(array, "detach") else array
        array = cast(array, np.result_type(dtype_of(array), np.float32))
    elif is_lazy(array) or resources.scheduler:
        stream = Stream.of(array, resources)
        if stream.distributed or not resources.fits(stream.length * stream.footprint):
            return OutOfCore(
                stream, np.dtype(array.dtype), sample_shape=shape, used=used, resources=resources
            )
        array = np.asarray(array[...])
    matrix = namespace(array).reshape(array, (array.shape[0], prod(shape)))
    return InMemory(matrix, sample_shape=shape, used=used, resources=resources)


def with_resources(blocks: Blocks, resources: Resources) -> Blocks:
    """Give the same samples those of these resources that are set."""
    given = {name: value for name, value in vars(resources).items() if value is not None}
    if not given:
        return blocks
    resources = replace(blocks.resources, **given)
    if isinstance(blocks, OutOfCore):
        return replace(blocks, stream=blocks.stream.using(resources), resources=resources)
    return (
        blocks_of(blocks.gather(), blocks.used, resources)
        if resources.scheduler
        else replace(blocks, resources=resources)
    )


def device_of(blocks: Blocks) -> Any:
    """The device that was asked for, or else the one that the data is on."""
    there = isinstance(blocks, InMemory) and not blocks.on_host and blocks.resources.device is None
    return blocks.matrix.device if there else blocks.resources.device  # type: ignore[attr-defined]


def as_array(data: Any, name: str) -> Any:
    """Check that data is an array of numbers. One that is in a file or on a device stays there."""
    if type(data) is np.ndarray and data.dtype.char in NUMBERS:
        return data
    if is_dask(data) and np.isnan(data.shape).any():
        raise EigenshotError(f"{name} has chunks of unknown size: call its compute_chunk_sizes() first")
    if is_dask(data) and np.ma.isMaskedArray(data._meta):
        return data.map_blocks(as_numbers, name, meta=np.empty((0,) * data.ndim))
    _check_readable(data, name)
    if is_foreign(data) or (is_lazy(data) and np.dtype(getattr(data, "dtype", object)).char in NUMBERS):
        return data
    return as_numbers(data, name)


def as_numbers(data: Any, name: str) -> Array:
    """Read data into a NumPy array of at most double precision, with NaN where it is masked."""
    _check_readable(data, name)
    try:
        data = on_host(cast(data, dtype_of(data))) if is_foreign(data) else data
        masked = np.ma.isMaskedArray(data) or (
            isinstance(data, list | tuple) and any(map(np.ma.isMaskedArray, data))
        )
        array = np.ma.array(data) if masked else np.asarray(data)
    except ValueError as error:
        raise EigenshotError(f"{name} holds samples of different shapes: crop them to one shape") from error
    if array.dtype.kind not in "biufc":
        given = type(data).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
        raise EigenshotError(f"{name} must be an array of numbers, not {given}: es.load reads files")
    if masked:
        array = np.ma.filled(array.astype(np.result_type(array.dtype, np.float32)), np.nan)
    return array.astype({"g": float, "G": complex}.get(array.dtype.char, array.dtype), copy=False)


def _check_readable(data: Any, name: str) -> None:
    if hasattr(type(data), "toarray") or "sparse" in str(getattr(data, "layout", "")):
        raise EigenshotError(f"{name} is sparse: make it dense first")
    if hasattr(type(data), "file") and not data:
        raise EigenshotError(f"{name} is a dataset of a closed file: keep the file open, or give its path")
