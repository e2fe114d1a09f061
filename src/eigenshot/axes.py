"""The labels of an array's axes, kept so that a result can be labelled like its data."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False)
class Axes:
    """The first axis is that of the samples.

    Attributes:
        positions: The coordinates along each of the other axes that has some.
        samples: A row a sample, with a column for each of their coordinates.
    """

    names: tuple[str, ...]
    positions: dict[str, list[Any]] = field(default_factory=dict)
    samples: pd.DataFrame | None = None
