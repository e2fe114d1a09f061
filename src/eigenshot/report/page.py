"""A report as plain data. The HTML page and the Matplotlib figure are both drawn from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd

from eigenshot.arrays import Array

# Okabe and Ito's colours, which colour-blind readers can tell apart.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999")


@dataclass(frozen=True)
class Picture:
    """An image. A signed one is drawn on a diverging scale that is centred on zero."""

    title: str
    values: Array
    signed: bool = False
    marks: Sequence[tuple[float, float, str]] = ()  # row, column, text
    limits: tuple[float, float] | None = None

    def scale(self) -> tuple[float, float]:
        """The colour limits, which a few wild pixels don't set."""
        if self.limits:
            return self.limits
        finite = self.values[np.isfinite(self.values)]
        low, high = (
            np.quantile(finite[:: finite.size // 50_000 + 1], [0.0005, 0.9998]) if finite.size else (0, 0)
        )
        if self.signed:
            low, high = -max(-low, high), max(-low, high)
        return float(low), float(high if high > low else low + 1)


@dataclass(frozen=True)
class Series:
    """Points, a line or bars. `shots` has the index of the shot that each point stands for."""

    kind: Literal["points", "line", "bars"]
    x: Array
    y: Array
    name: str = ""
    error: Array | None = None
    shots: Array | None = None


@dataclass(frozen=True)
class Chart:
    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log: bool = False


@dataclass(frozen=True)
class Panel:
    """One row of the page. `doubt` says why it should not be taken at face value."""

    title: str = ""
    text: str = ""
    figures: Sequence[Picture | Chart] = ()
    table: pd.DataFrame | None = None
    doubt: str = ""
    anchor: str = ""


@dataclass(frozen=True)
class Section:
    """`plotted` sections also go into the Matplotlib figure."""

    title: str
    text: str = ""
    panels: Sequence[Panel] = ()
    anchor: str = ""
    plotted: bool = False


@dataclass(frozen=True)
class Finding:
    """A plain sentence, and the anchor of its evidence."""

    text: str
    anchor: str = ""


@dataclass(frozen=True)
class Explorer:
    """Columns that the reader can plot against each other, and each shot's image in parts, binned by `step`."""

    columns: dict[str, Array]
    step: int = 1
    mean: Array | None = None
    components: Array | None = None
    weights: Array | None = None
    residuals: Array | None = None


@dataclass(frozen=True)
class Page:
    """All that is written about a result: `table` becomes shots.csv and `numbers` summary.json."""

    title: str
    findings: Sequence[Finding]
    sections: Sequence[Section]
    table: pd.DataFrame
    numbers: dict[str, Any] = field(default_factory=dict)
    explorer: Explorer | None = None


def by_shot(values: Array, name: str = "", *, x: Array | None = None, error: Array | None = None) -> Series:
    """One point a shot, against the shot's index or `x`."""
    shots = np.arange(len(values))
    return Series("points", shots if x is None else x, values, name, error, shots)


def plottable(column: "pd.Series[Any]") -> Array:
    """Numbers, times or text."""
    if pd.api.types.is_numeric_dtype(column):
        return column.to_numpy(float, na_value=np.nan)
    return (
        column.to_numpy("datetime64[ms]")
        if column.dtype.kind == "M"
        else column.astype(object).fillna("").to_numpy(str)
    )


def histogram(values: Array, name: str = "") -> Series:
    finite = values[np.isfinite(values)]
    counts, edges = np.histogram(finite, int(np.clip(1.5 * np.sqrt(len(finite)), 5, 80)))
    return Series("bars", (edges[1:] + edges[:-1]) / 2, counts, name)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(items: Sequence[object]) -> str:
    words = [str(item) for item in items]
    return " and ".join(filter(None, [", ".join(words[:-1]), *words[-1:]]))


def percent(share: float) -> str:
    return f"{share:.0%}" if 0.095 <= share < 0.995 else f"{100 * share:.{2 if share < 0.1 else 3}g}%"


def with_error(value: float, error: float) -> str:
    """The value to as many places as two digits of its error."""
    if not 0 < error < np.inf:
        return f"{value:.4g}"
    places = 1 - int(np.floor(np.log10(error)))
    if not -4 < places < 8:
        return f"{value:.{int(np.clip(np.log10(abs(value) / error + 1) + 2, 2, 15))}g} ± {error:.2g}"
    return f"{value:.{max(0, places)}f} ± {error:.{max(0, places)}f}"


def trace(values: Array, rate: float = 1, points: int = 3000) -> Series:
    """A line against time. A long one keeps each stretch's lowest and highest value, so that spikes show."""
    index = np.arange(len(values))
    if len(values) > points:
        starts = np.linspace(0, len(values), points // 2, endpoint=False).astype(int)
        values = np.column_stack([np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]).ravel()
        index = starts.repeat(2)
    return Series("line", index / rate, values)
