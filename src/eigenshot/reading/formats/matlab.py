"""MATLAB files, through SciPy, and from version 7.3 through pymatreader."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pymatreader import read_mat
from scipy.io import loadmat

from eigenshot.arrays import Array
from eigenshot.compute.shared_files import open_shared
from eigenshot.reading.formats.contents import MOST_FRAMES, SMALLEST_SIDE, Contents

LAG = 12  # frames: a whole number of shots of 1, 2, 3, 4 or 6
CLEARLY = 0.8  # of the change along the last axis, that the first must stay below to count the shots


def read(path: Path) -> Contents:
    with (
        warnings.catch_warnings(action="ignore"),
        open_shared(path) as file,
    ):  # about objects, which hold no image
        newer = file.read(10) == b"MATLAB 7.3"
        # MATLAB stores whole doubles in the smallest integer that fits, which differs from file to file.
        stream: Any = file  # SciPy takes a stream, though its stubs say otherwise
        variables = read_mat(path) if newer else loadmat(stream, mat_dtype=True, simplify_cells=True)
    return Contents.of(_variables(variables))


def _variables(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in fields.items():
        if isinstance(value, np.ndarray) and value.dtype == object:  # a cell array, whose cells are the shots
            frames_first = value.ndim == 2 and len(value) <= MOST_FRAMES < value.shape[1]
            value = list(value.ravel("F" if frames_first else "C"))
        if isinstance(value, list) and value and all(isinstance(entry, Mapping) for entry in value):
            value = {key: [entry.get(key) for entry in value] for key in value[0]}
        if isinstance(value, Mapping):
            yield from _variables(value, f"{prefix}{name}.")
        elif isinstance(value, list) and len(set(map(np.shape, value))) == 1:
            yield prefix + name, [_stacked_first(np.asarray(entry)) for entry in value]
        elif not name.startswith("__"):
            yield prefix + name, _stacked_first(value) if isinstance(value, np.ndarray) else value


def _stacked_first(array: Array) -> Array:
    """MATLAB stacks its images along the last axes, unless the pixels say that this file does not."""
    if array.ndim < 3 or array.dtype.kind not in "biuf":
        return array
    front, back = min(array.shape[:-2]), min(array.shape[2:])
    if min(front, back) < SMALLEST_SIDE:
        first = front < back
    else:
        first = _change(array, 0) < CLEARLY * _change(array, -1)
    return array if first else np.moveaxis(array.T, -1, -2)


def _change(array: Array, axis: int) -> float:
    """The mean square of the steps over a third of an axis. The shots are more alike than a cloud and its surroundings."""
    along = np.moveaxis(array, axis, 0)
    lag = max(LAG, len(along) // 3 // LAG * LAG) if len(along) > LAG else LAG // 2
    starts = np.unique(np.linspace(0, len(along) - lag - 1, 16).astype(int))
    return float(np.nanmean((along[starts + lag].astype(np.float32) - along[starts]) ** 2))
