"""A Zarr store: one array, or a group of them."""

from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from eigenshot.arrays import Array
from eigenshot.compute.file_arrays import FileArray, Rows
from eigenshot.errors import EigenshotError
from eigenshot.reading.formats.contents import Contents, check_shape, is_large_stack, unpacked


def read(path: Path) -> Contents:
    root = zarr.open(path, mode="r")
    nodes = [("", root)] if isinstance(root, zarr.Array) else sorted(root.members(max_depth=None))
    arrays = [
        (name, unpacked(_values(node, path / name), {"_FillValue": node.fill_value, **node.attrs}))
        for name, node in nodes
        if isinstance(node, zarr.Array)
    ]
    return Contents.of([*root.attrs.items(), *arrays])


def _values(array: Any, folder: Path) -> Any:
    """Zarr fills in a chunk that was never written, which would pass for a frame."""
    sides = array.shards or array.chunks
    grid = [range(-(-length // side)) for length, side in zip(array.shape, sides, strict=True)]

    def read_frames(rows: Rows, band: slice) -> Array:
        for chunk in product(np.unique(np.arange(array.shape[0])[rows] // sides[0]).tolist(), *grid[1:]):
            if not (folder / array.metadata.encode_chunk_key(chunk)).exists():
                raise EigenshotError(f"its chunk {chunk} is missing")
        return np.asarray(array[rows, band])

    if is_large_stack(array.shape, array.dtype) or (
        array.ndim in (3, 4) and array.nchunks_initialized < array.nchunks
    ):
        return FileArray(array.shape, array.dtype, read_frames, array.chunks)
    check_shape(array.shape)
    return array[...]
