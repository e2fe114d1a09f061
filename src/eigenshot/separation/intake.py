"""From a user's array, of whatever library, to blocks."""

from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.separation.blocks import Blocks, Held
from eigenshot.separation.devices import (
    cast,
    dtype_of,
    is_foreign,
    namespace,
    on_host,
)
from eigenshot.separation.resources import Resources
from eigenshot.separation.stored import is_dask, is_stored
from eigenshot.separation.streamed import Streamed
from eigenshot.separation.streams import Stream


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
    elif is_stored(array) or resources.scheduler:
        stream = Stream.of(array, resources)
        if stream.distributed or not resources.fits(stream.length * stream.footprint):
            return Streamed(stream, np.dtype(array.dtype), sample_shape=shape, used=used, resources=resources)
        array = np.asarray(array[...])
    matrix = namespace(array).reshape(array, (array.shape[0], prod(shape)))
    return Held(matrix, sample_shape=shape, used=used, resources=resources)


def moved(blocks: Blocks, resources: Resources) -> Blocks:
    """The same samples, with those of these resources that are given in place of their own."""
    given = {name: value for name, value in vars(resources).items() if value is not None}
    if not given:
        return blocks
    resources = replace(blocks.resources, **given)
    if isinstance(blocks, Streamed):
        return replace(blocks, stream=blocks.stream.using(resources), resources=resources)
    return (
        blocks_of(blocks.gather(), blocks.used, resources)
        if resources.scheduler
        else replace(blocks, resources=resources)
    )


def device_of(blocks: Blocks) -> Any:
    """The device that was asked for, or else the one that the data is on."""
    there = isinstance(blocks, Held) and not blocks.on_host and blocks.resources.device is None
    return blocks.matrix.device if there else blocks.resources.device  # type: ignore[attr-defined]


def as_array(data: Any, name: str) -> Any:
    """An array of numbers. One that is stored or on a device stays there."""
    if type(data) is np.ndarray and data.dtype.kind in "biufc":
        return data
    if is_dask(data) and np.isnan(data.shape).any():
        raise EigenshotError(f"{name} has chunks of unknown size: call its compute_chunk_sizes() first")
    if is_dask(data) and np.ma.isMaskedArray(data._meta):
        return data.map_blocks(as_numbers, name, meta=np.empty((0,) * data.ndim))
    if is_foreign(data) or (is_stored(data) and np.dtype(getattr(data, "dtype", object)).kind in "biufc"):
        return data
    return as_numbers(data, name)


def as_numbers(data: Any, name: str) -> Array:
    """A NumPy array of numbers, without a copy where the input is one."""
    try:
        data = on_host(cast(data, dtype_of(data))) if is_foreign(data) else data
        array = np.ma.array(data, float).filled(np.nan) if hasattr(data, "filled") else np.asarray(data)
    except ValueError as error:
        raise EigenshotError(f"{name} holds samples of different shapes: crop them to one shape") from error
    if array.dtype.kind not in "biufc":
        given = type(data).__name__ if array.ndim == 0 else f"an array of {array.dtype}"
        raise EigenshotError(f"{name} must be an array of numbers, not {given}: es.load reads files")
    return array
