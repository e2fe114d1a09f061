"""Pick shots by index, name or parameter."""

from collections.abc import Container, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError, unknown


def column_name(table: pd.DataFrame, name: str) -> str:
    """The column of that name, in any letter case."""
    alike = [str(title) for title in table.columns if title.casefold() == name.strip().casefold()]
    if name not in table.columns and len(alike) != 1:
        raise unknown("parameter", name, table.columns)
    return name if name in table.columns else alike[0]


def matching(parameters: pd.DataFrame, where: Mapping[str, Any]) -> Array:
    """The shots whose parameters have the given value, or one of a list of values."""
    chosen = np.ones(len(parameters), bool)
    for name, wanted in where.items():
        values = parameters[column_name(parameters, name)]
        choices = np.ravel(wanted)
        if values.dtype.kind in "iuf" and choices.dtype.kind in "iuf":
            # As close as single precision, in which many control systems log.
            chosen &= np.isclose(
                values.to_numpy(float)[:, None], choices, rtol=2e-7 * (values.dtype.kind == "f"), atol=0
            ).any(axis=1)
        else:
            chosen &= (
                values.astype(str)
                .str.casefold()
                .isin([str(choice).casefold() for choice in choices])
                .to_numpy()
            )
        if not chosen.any():
            seen = ", ".join(map(str, values.dropna().unique()[:10]))
            raise EigenshotError(
                f"where: no shot is left with {name} = {wanted!r}: it takes the values {seen}"
            )
    return chosen


def picks(choice: int | str, index: int, name: str) -> bool:
    """Whether an index, file name or glob stands for the shot of this index and name."""
    if isinstance(choice, str):
        return name == choice or fnmatchcase(name.casefold(), choice.casefold())
    return bool(choice == index)


def named(names: Array, shots: Iterable[int | str] | None, option: str) -> Array:
    """The shots given by index, file name or glob."""
    chosen = np.zeros(len(names), bool)
    for shot in [] if shots is None else shots:
        hits = np.array([picks(shot, index, name) for index, name in enumerate(names)])
        if not hits.any():
            raise EigenshotError(
                f"{option}: there is no shot {shot!r}: give an index below {len(names)} or a name such as {names[0]!r}"
            )
        chosen |= hits
    return chosen


def logged_as(parameter: str, taken: Container[str]) -> str:
    """Rename a parameter that is named like one of our own columns."""
    return f"{parameter}_logged" if parameter in taken else parameter
