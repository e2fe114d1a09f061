"""A page, or one panel of it, as a Matplotlib figure."""

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import ScalarFormatter

from eigenshot.errors import EigenshotError, unknown
from eigenshot.report.page import COLOURS, Chart, Picture
from eigenshot.report.pages import page_of
from eigenshot.result import Result

MOST_ROWS = 4  # of one section
LEGEND_COLUMNS = 3


def draw(result: Result) -> Figure:
    """Through pyplot, which is how notebooks and lyse find figures to show."""
    sections = page_of(result).sections
    plotted = [section for section in sections if section.plotted] or sections
    rows = [panel for section in plotted for panel in section.panels[:MOST_ROWS] if panel.figures]
    width = max(len(panel.figures) for panel in rows)
    with plt.rc_context({"font.size": 8, "text.parse_math": False}):
        figure, axes = plt.subplots(
            len(rows),
            width,
            figsize=(min(3.1 * width, 13), 2.1 * len(rows)),
            squeeze=False,
            layout="constrained",
        )
        for row, panel in zip(axes, rows, strict=True):
            for place, part in zip(row, panel.figures, strict=False):
                _part(place, part)
                doubt = f" ({panel.doubt})" if panel.doubt and place is row[0] else ""
                entries = len(legend.get_texts()) if (legend := place.get_legend()) else 0
                name = f"{panel.title}: " * bool(panel.key and place is row[0])
                place.set_title(name + part.title + doubt, pad=6 + 11 * np.ceil(entries / LEGEND_COLUMNS))
            for place in row[len(panel.figures) :]:
                place.remove()
    return figure


def panel_names(result: Result) -> list[str]:
    """What `draw_panel` can draw of this result, in the report's order."""
    return list(_parts(result))


def draw_panel(result: Result, name: str | None, ax: Axes | None = None) -> Axes:
    """One chart or image of the report, with no title and in the current Matplotlib style."""
    parts = _parts(result)
    if name is None:
        raise EigenshotError(f"ax holds one panel: give its name too, one of {', '.join(parts)}")
    if name not in parts:
        raise unknown("panel", name, list(parts))
    if ax is None:
        _, ax = plt.subplots(layout="constrained")
    _part(ax, parts[name])
    return ax


def _parts(result: Result) -> dict[str, Picture | Chart]:
    parts: dict[str, Picture | Chart] = {}
    for section in page_of(result).sections:
        for panel in section.panels:
            for part in (*panel.figures, *panel.more):
                # What follows a colon depends on the data, and a script's name for a panel must not.
                heads = dict.fromkeys(
                    title.partition(":")[0]
                    for title in (panel.key or panel.title, part.key or part.title)
                    if title
                )
                parts["/".join(heads)] = part
    return parts


def _part(axes: Axes, part: Picture | Chart) -> None:
    _picture(axes, part) if isinstance(part, Picture) else _chart(axes, part)


def _picture(axes: Axes, picture: Picture) -> None:
    low, high = picture.scale()
    image = axes.imshow(picture.values, cmap="RdBu_r" if picture.signed else "viridis", vmin=low, vmax=high)
    axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
    for row, column, text in picture.marks:
        axes.annotate(
            text,
            (column, row),
            ha="center",
            va="center",
            bbox={"boxstyle": "round,pad=0.15", "fc": "w", "lw": 0, "alpha": 0.8},
        )
    for outline in picture.outlines:
        if len(points := outline.lines()):
            axes.plot(
                *points.T[::-1],
                "--" if outline.dashed else "-",
                color=outline.colour,
                linewidth=0.8,
                scalex=False,
                scaley=False,
            )
            axes.annotate(
                outline.label,
                tuple(points[np.nanargmin(points[:, 0]), ::-1]),
                color="w",
                ha="center",
                va="bottom",
            )
    axes.set(xlabel="column", ylabel="row")


def _chart(axes: Axes, chart: Chart) -> None:
    for index, series in enumerate(chart.series):
        colour = COLOURS[index % len(COLOURS)]
        if series.kind == "bars":
            width = (
                0.9 * np.diff(series.x).min() if len(series.x) > 1 and series.x.dtype.kind in "if" else 0.8
            )
            axes.bar(series.x, series.y, width, color=colour, label=series.name)
        elif series.kind == "band":
            axes.fill_between(
                series.x, series.y - series.error, series.y + series.error, color=colour, linewidth=0.3
            )
        elif series.kind == "line":
            axes.plot(series.x, series.y, color=colour, linewidth=1, label=series.name)
        else:
            axes.errorbar(
                series.x,
                series.y,
                series.error,
                fmt="o",
                markersize=2.5,
                linewidth=0.7,
                color=colour,
                label=series.name,
            )
    axes.set(xlabel=chart.x_label, ylabel=chart.y_label)
    if isinstance(formatter := axes.xaxis.get_major_formatter(), ScalarFormatter):
        formatter.set_powerlimits((-3, 5))  # written out, times in seconds run into each other
    for place, _ in chart.marks:
        axes.axvline(place, color="grey", linestyle=":")
    if chart.rows:
        axes.set_yticks(-np.arange(len(chart.rows)), chart.rows)
    if chart.log_x:
        axes.set_xscale("log")
        axes.xaxis.set_major_formatter("{x:g}")
    if chart.log:
        axes.set_yscale("log")
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(
            lambda value, _: f"{value:g}" if np.ptp(np.log10(axes.get_ylim())) < 0.8 else ""
        )
    axes.spines[["top", "right"]].set_visible(False)
    if 1 < len(chart.series) <= len(COLOURS) and any(series.name for series in chart.series):
        # Above the axes: among scattered points, a legend's markers pass for data.
        axes.legend(
            loc="lower center",
            bbox_to_anchor=(0.5, 1),
            ncols=LEGEND_COLUMNS,
            frameon=False,
            borderaxespad=0,
            columnspacing=0.8,
            handlelength=1,
            handletextpad=0.4,
            labelspacing=0.2,
        )
