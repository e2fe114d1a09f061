"""What every result can do: describe itself, draw itself and be saved."""

from __future__ import annotations

from dataclasses import dataclass, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from matplotlib.figure import Figure


class Labelled:
    def to_xarray(self) -> Any:
        """The arrays as a labelled `xarray.Dataset`, with the parameters as coordinates."""
        from eigenshot.workflow.datasets import to_dataset

        return to_dataset(self)


@dataclass(frozen=True, eq=False, repr=False)
class Brief:
    """A dataclass whose repr gives the shapes of its arrays, and not their contents."""

    def __repr__(self) -> str:
        lines = (f"    {field.name}={_brief(getattr(self, field.name))},\n" for field in fields(self))
        return f"{type(self).__name__}(\n{''.join(lines)})"


@dataclass(frozen=True, eq=False, repr=False)
class Result(Brief, Labelled):
    """Base of all results. Each method imports the layer that does its work when called."""

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the report and the data files into `folder`. `eigenshot.open` reads them back."""
        from eigenshot.workflow.output import save

        return save(self, folder)

    def plot(self) -> Figure:
        """The main figures of the report, as one Matplotlib figure."""
        from eigenshot.report.figures import draw

        return draw(self)

    def _repr_html_(self) -> str:
        from eigenshot.report.html import notebook_view

        return notebook_view(self)


def _brief(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if shape := getattr(value, "shape", ()):
        return f"<{' × '.join(map(str, shape))} {getattr(value, 'dtype', 'table')}>"
    return f"<{type(value).__name__}>" if hasattr(value, "__dataclass_fields__") else repr(value)
