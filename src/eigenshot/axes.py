"""The labels of an array's axes, kept so that a result can be labelled like its data."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Axes:
    """The names and coordinates of an array's axes, of which the first is that of the samples.

    Attributes:
        positions: The coordinates along each of the other axes that has some.
        samples: A row a sample, with a column for each of their coordinates.
    """

    names: tuple[str, ...]
    positions: dict[str, list[Any]] = field(default_factory=dict)
    samples: pd.DataFrame | None = None

    def arranged(self, data: Any) -> Any:
        """Other data, with its axes in the order of these if it has the same names for them."""
        if isinstance(data, Mapping) and not hasattr(data, "dims"):
            return {role: self.arranged(array) for role, array in data.items()}
        alike = hasattr(type(data), "dims") and set(self.names[1:]) <= set(data.dims)
        return data.transpose(..., *self.names[1:]) if alike else data


def is_labelled(data: object) -> bool:
    """Whether this is a DataArray, without importing xarray."""
    return hasattr(type(data), "dims") and hasattr(type(data), "variable")
