"""What every result can do: describe itself, draw itself and be saved."""

from __future__ import annotations

from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, overload

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class Kind(NamedTuple):
    """Where a class that may be saved lives, and for a result the module of its page in `report/pages`."""

    module: str
    page: str = ""


# The only classes that a file may ask for.
KINDS = {
    "Analysis": Kind("physics.analysis", "analysis"),
    "Calibration": Kind("physics.interference.calibration", "calibration"),
    "ConvolutiveSeparation": Kind("separation.convolutive.iva", "convolutive"),
    "Decomposition": Kind("separation.decomposition", "decomposition"),
    "DifferentialPhase": Kind("physics.interference.differential", "differential"),
    "Measurement": Kind("physics.measurement", "measurement"),
    "PeakFit": Kind("physics.interference.peaks", "peaks"),
    "Phase": Kind("physics.interference.phase", "phase"),
    "Run": Kind("imaging.shots", "run"),
    "SeparatedRecording": Kind("physics.recording", "recording"),
    "Stability": Kind("separation.stability", "stability"),
    "Axes": Kind("axes"),
    "Clouds": Kind("physics.clouds.measures"),
    "Shape": Kind("physics.clouds.pooling"),
    "NoiseModel": Kind("imaging.noise"),
    "Comparison": Kind("physics.comparison", "comparison"),
    "Canvas": Kind("physics.clouds.canvas"),
    "Quantity": Kind("physics.causes.quantities"),
    "UsualClouds": Kind("physics.causes.usual"),
    "Crosstalk": Kind("physics.causes.light"),
    "ShotModel": Kind("physics.causes.model"),
    "Fringe": Kind("physics.interference.fringe"),
    "Counter": Kind("physics.interference.counter"),
    "FringePattern": Kind("physics.interference.spatial.pattern"),
    "Optics": Kind("imaging.optics"),
    "ProbeLibrary": Kind("imaging.fringes"),
    "Reduction": Kind("imaging.reduction"),
}


def along(dims: str, **settings: Any) -> Any:
    """Declare a field that is an array with these axes. "shot" is the data's first axis, and "*" its others."""
    return field(metadata={"dims": dims.split()}, **settings)


class Labelled:
    def to_xarray(self) -> Any:
        """The arrays as a labelled `xarray.Dataset`, with the parameters as coordinates."""
        from eigenshot.workflow.saving.datasets import to_dataset

        return to_dataset(self)


@dataclass(frozen=True, eq=False, repr=False)
class Brief:
    """A dataclass whose repr gives the shapes of its arrays, and not their contents."""

    def __repr__(self) -> str:
        lines = (f"    {each.name}={_brief(getattr(self, each.name))},\n" for each in fields(self))
        return f"{type(self).__name__}(\n{''.join(lines)})"


@dataclass(frozen=True, eq=False, repr=False)
class Result(Brief, Labelled):
    """Base of all results. Each method imports the layer that does its work when called."""

    def save(self, folder: str | PathLike[str]) -> Path:
        """Write the report and the data files into `folder`. `eigenshot.open` reads them back."""
        from eigenshot.workflow.saving.files import save

        return save(self, folder)

    @overload
    def plot(self, panel: None = None, ax: None = None) -> Figure: ...

    @overload
    def plot(self, panel: str, ax: Axes | None = None) -> Axes: ...

    def plot(self, panel: str | None = None, ax: Axes | None = None) -> Figure | Axes:
        """The report's main figures as one Matplotlib figure, or the axes of one panel.

        Args:
            panel: One of `panel_names()`, to draw with no title and in the current Matplotlib style.
            ax: Where to draw that panel. A new figure by default.
        """
        from eigenshot.report.figures import draw, draw_panel

        return draw(self) if panel is None and ax is None else draw_panel(self, panel, ax)

    def panel_names(self) -> list[str]:
        """What `plot` can draw, in the report's order. A row's heading comes first, as in "Mode 1/Weights"."""
        from eigenshot.report.figures import panel_names

        return panel_names(self)

    def __str__(self) -> str:
        from eigenshot.report.pages import page_of

        return "\n".join(map(str, page_of(self).findings))

    def _repr_html_(self) -> str:
        from eigenshot.report.html import notebook_view

        return notebook_view(self)


def _brief(value: object) -> str:
    if isinstance(value, float):
        return f"{value:.6g}"
    if shape := getattr(value, "shape", ()):
        return f"<{' × '.join(map(str, shape))} {getattr(value, 'dtype', 'table')}>"
    return f"<{type(value).__name__}>" if hasattr(value, "__dataclass_fields__") else repr(value)
