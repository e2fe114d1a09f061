"""Values in the plain types that JSON and TOML have."""

from collections.abc import Callable, Mapping
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd


def _scalar_or_text(value: Any) -> Any:
    return value if isinstance(value, str | int | float | None) else str(value)


def plain(value: Any, leaf: Callable[[Any], Any] = _scalar_or_text) -> Any:
    """Convert a value to dicts, lists and Python's own numbers. `leaf` converts all but the containers."""
    if isinstance(value, Mapping):
        return {str(key): plain(entry, leaf) for key, entry in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(entry, leaf) for entry in value]
    return leaf(value.item() if isinstance(value, np.number | np.bool_) else value)


def json_ready(value: Any) -> Any:
    """Convert a value for JSON, with a table as its rows and null for NaN."""

    def leaf(value: Any) -> Any:
        if isinstance(value, pd.DataFrame):
            return json_ready(value.to_dict("records"))
        if isinstance(value, np.ndarray):
            return json_ready(value.tolist())
        return None if isinstance(value, float) and not np.isfinite(value) else _scalar_or_text(value)

    return plain(value, leaf)


def toml_ready(value: Any) -> Any:
    """Convert a value for TOML, or raise TypeError if it would not come back, as an image or a function."""

    def leaf(value: Any) -> Any:
        if np.ndim(value) == 1:
            return toml_ready(list(value))
        if not isinstance(value, str | int | float | PathLike | np.datetime64):
            raise TypeError(type(value))
        return value.item() if isinstance(value, np.generic) else _scalar_or_text(value)

    return plain(value, leaf)
