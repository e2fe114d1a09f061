"""MATLAB files, old and 7.3, through pymatreader."""

import warnings
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pymatreader import read_mat

from eigenshot.reading.formats.contents import Contents


def read(path: Path) -> Contents:
    with warnings.catch_warnings(action="ignore"):  # about objects, which hold no image
        return Contents.of(_variables(read_mat(path)))


def _variables(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _variables(value, f"{prefix}{name}.")
        elif name.startswith("__"):
            continue
        elif isinstance(value, np.ndarray) and value.ndim == 3 and value.shape[0] > min(value.shape[1:]) / 3:
            yield (
                prefix + name,
                np.moveaxis(value, 2, 0),
            )  # MATLAB stacks along the last axis, unless Python wrote the file
        else:
            yield prefix + name, value
