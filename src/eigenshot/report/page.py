"""A report as plain data. The HTML page and the Matplotlib figure are both drawn from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.binning import binned

# Okabe and Ito's colours, which colour-blind readers can tell apart, and then some of Tol's.
COLOURS = (
    *("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#999999"),
    *("#882255", "#999933", "#7A5FD0", "#44AA99", "#A6761D", "#EE3377", "#66A61E"),
)


@dataclass(frozen=True)
class Outline:
    """The edge of an area of a picture, with a label above it. A mask's edge is `dashed`."""

    area: Array
    label: str = ""
    colour: str = "#ffffff"
    dashed: bool = False

    def lines(self, step: int = 1) -> Array:
        """Rows and columns along the edge, with NaN between its pieces."""
        from contourpy import contour_generator

        smooth = ndimage.uniform_filter(np.pad(binned(self.area, step), 1), 3, mode="constant")
        pieces: Any = contour_generator(z=smooth).lines(0.4)
        points = np.concatenate([np.empty((0, 2)), *(np.vstack([piece, [np.nan] * 2]) for piece in pieces)])
        return np.asarray((points[:, ::-1] - 0.5) * step - 0.5)


@dataclass(frozen=True)
class Picture:
    """An image. A signed one is drawn on a diverging scale that is centred on zero.

    Attributes:
        box: The rows and columns that the page shows, and `pixel` a pixel's side in µm.
        key: Its name for `plot`, where the title is not.
    """

    title: str
    values: Array
    signed: bool = False
    marks: Sequence[tuple[float, float, str]] = ()  # row, column, text
    limits: tuple[float, float] | None = None
    outlines: Sequence[Outline] = ()
    box: tuple[slice, slice] = field(default_factory=lambda: (slice(0, None), slice(0, None)))
    pixel: float | None = None
    unit: str = ""
    key: str = ""

    def scale(self) -> tuple[float, float]:
        """The colour limits, which a few wild pixels don't set."""
        if self.limits:
            return self.limits
        some = self.values.flat[:: self.values.size // 50_000 | 1]
        finite = np.sort(some[np.isfinite(some)])
        low, high = finite[(np.array([0.0005, 0.9998]) * len(finite)).astype(int)] if len(finite) else (0, 0)
        if self.signed:
            low, high = -max(-low, high), max(-low, high)
        return float(low), float(high if high > low else low + 1)


@dataclass(frozen=True)
class Series:
    """Points, a line, bars, or a band of `y` ± `error`. `shots` has the index of the shot that each point stands for."""

    kind: Literal["points", "line", "bars", "band"]
    x: Array
    y: Array
    name: str = ""
    error: Array | None = None
    shots: Array | None = None


@dataclass(frozen=True)
class Chart:
    """`marks` are labelled places along x, and `rows` the names of the heights 0, −1, −2, … of stacked traces."""

    title: str
    x_label: str
    y_label: str
    series: Sequence[Series]
    log: bool = False
    log_x: bool = False
    marks: Sequence[tuple[float, str]] = ()
    rows: Sequence[str] = ()
    key: str = ""


@dataclass(frozen=True)
class Panel:
    """One card of the page.

    Attributes:
        doubt: Why it should not be taken at face value.
        more: Figures that are folded away.
        key: Its name for `plot`, where the title is not.
        tick: With a value, the card has a box to drop its source, which is ticked or not.
    """

    title: str = ""
    text: str = ""
    figures: Sequence[Picture | Chart] = ()
    table: pd.DataFrame | None = None
    doubt: str = ""
    anchor: str = ""
    more: Sequence[Picture | Chart] = ()
    key: str = ""
    tick: bool | None = None


@dataclass(frozen=True)
class Section:
    """`plotted` sections also go into the Matplotlib figure. `folded` ones show only their title at first."""

    title: str
    text: str = ""
    panels: Sequence[Panel] = ()
    anchor: str = ""
    plotted: bool = False
    folded: bool = False


@dataclass(frozen=True)
class Value:
    """A number that a reader acts on. `error` is NaN where `what` is itself an error or a count."""

    what: str
    value: float
    error: float = np.nan
    unit: str = ""
    doubted: bool = False

    @property
    def digits(self) -> str:
        if self.error > 0:
            return with_error(self.value, self.error)
        return "none" if np.isnan(self.value) else f"{self.value:.{2 if self.value < 10 else 6}g}"


@dataclass(frozen=True)
class Finding:
    """One statement, which the page, the terminal and summary.json all share.

    Attributes:
        anchor: That of its evidence.
        severity: A "doubt" voids numbers and a "caution" may bend them. Both have an `action`. A "note" is housekeeping.
        doubted: A doubt or a caution bears on it.
    """

    text: str
    anchor: str = ""
    severity: Literal["doubt", "caution", "finding", "note"] = "finding"
    action: str = ""
    values: Sequence[Value] = ()
    doubted: bool = False

    @classmethod
    def doubting(cls, consequence: str, doubt: str, anchor: str = "") -> "Finding":
        """From a result's doubt, which has what to do after its colon."""
        cause, _, action = doubt.rpartition(": ") if ": " in doubt else (doubt, "", "")
        return cls(
            f"{consequence}: {cause}.", anchor, "doubt", action and f"{action[0].upper()}{action[1:]}."
        )

    def __str__(self) -> str:
        return " ".join(filter(None, ["(In doubt)" * self.doubted, self.text, self.action]))


@dataclass(frozen=True)
class Origin:
    """Which run a page is about."""

    name: str = ""
    facts: Sequence[str] = ()
    command: str = ""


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
    headlines: Sequence[Value] = ()
    overview: Picture | None = None
    origin: Origin = Origin()

    def of_severity(self, *severities: str) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity in severities]

    def figures(self) -> list[Picture | Chart]:
        """All of them, in the page's order."""
        panels = [
            panel
            for section in sorted(self.sections, key=lambda each: each.folded)
            for panel in section.panels
        ]
        return [
            *filter(None, [self.overview]),
            *(each for panel in panels for each in (*panel.figures, *panel.more)),
        ]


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
    bins, low, high = (
        int(np.clip(1.5 * np.sqrt(len(finite)), 5, 80)),
        *np.quantile(finite if len(finite) else 0, [0, 1]),
    )
    margin = 1e-12 * max(
        abs(low), abs(high)
    )  # so that values which differ only by rounding have room for the bins
    counts, edges = np.histogram(finite.astype(float), bins, (low - margin, high + margin))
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
        power = int(np.floor(np.log10(max(abs(value), error))))
        shown = min(places + power, 15)
        return f"({value / 10.0**power:.{shown}f} ± {error / 10.0**power:.{shown}f})e{power}"
    return " ± ".join(f"{round(each, places):.{max(0, places)}f}" for each in (value, error))


def trace(values: Array, rate: float = 1, points: int = 3000) -> Series:
    """A line against time. A long one becomes a band from each stretch's lowest to its highest value, so that spikes show."""
    if len(values) <= points:
        return Series("line", np.arange(len(values)) / rate, values)
    starts = np.linspace(0, len(values), points // 2, endpoint=False).astype(int)
    low, high = np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)
    return Series("band", starts / rate, (low + high) / 2, error=(high - low) / 2)


def readable(table: pd.DataFrame, **headings: str) -> pd.DataFrame:
    """Round each column that has an `…error` beside it to that, and word the headings."""
    table = table.copy()
    for error in [name for name in table.columns if name.endswith("error")]:
        for name in {error.removesuffix("_error"), "value"} & set(table.columns) - {error}:
            table[name] = list(map(with_error, table[name], table.pop(error)))
    return table.rename(columns=lambda name: headings.get(name, name.replace("_", " ").capitalize()))
