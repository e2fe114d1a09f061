"""MATLAB files, old and 7.3, through pymatreader."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from pymatreader import read_mat

from eigenshot.reading.formats.contents import Contents


def read(path: Path) -> Contents:
    return Contents.of(_variables(read_mat(path)))


def _variables(fields: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for name, value in fields.items():
        if isinstance(value, Mapping):
            yield from _variables(value, f"{prefix}{name}.")
        elif isinstance(value, np.ndarray) and value.ndim == 3 and value.shape[0] > min(value.shape[1:]) / 3:
            yield (
                prefix + name,
                np.moveaxis(value, 2, 0),
            )  # MATLAB stacks along the last axis, unless Python wrote the file
        elif not name.startswith("__"):
            yield prefix + name, value
