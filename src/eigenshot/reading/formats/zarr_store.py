"""A Zarr store: one array, or a group of them."""

from pathlib import Path
from typing import Any

import zarr

from eigenshot.compute.file_arrays import FileArray
from eigenshot.reading.formats.contents import Contents, check_shape, is_large_stack


def read(path: Path) -> Contents:
    root = zarr.open(path, mode="r")
    nodes = [("", root)] if isinstance(root, zarr.Array) else sorted(root.members(max_depth=None))
    arrays = [(name, _values(node)) for name, node in nodes if isinstance(node, zarr.Array)]
    return Contents.of([*root.attrs.items(), *arrays])


def _values(array: Any) -> Any:
    if is_large_stack(array.shape, array.dtype):
        return FileArray(array.shape, array.dtype, lambda rows, band: array[rows, band], array.chunks)
    check_shape(array.shape)
    return array[...]
