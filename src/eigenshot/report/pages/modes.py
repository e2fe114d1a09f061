"""The parts of a report that are about named modes."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.physics.analysis import InModes
from eigenshot.physics.causes.modes import SHAKY
from eigenshot.physics.causes.parameters import ORDER
from eigenshot.physics.causes.residuals import binned_view, residuals
from eigenshot.physics.measurement import Measurement
from eigenshot.report.page import (
    Chart,
    Explorer,
    Panel,
    Picture,
    Section,
    Series,
    by_shot,
    histogram,
    percent,
    plottable,
)

MOST_PANELS = 12
THUMBNAIL_BYTES = 2_500_000  # for all shots together


def columns(result: InModes) -> dict[str, Array]:
    return dict(zip(result.names, result.modes.weights.T, strict=True))


def amount(value: float, unit: str, error: float = np.nan) -> str:
    """Write a spread, and its error to the same place if it has one."""
    places = max(0, 1 - int(np.floor(np.log10(value)))) if value > 0 else 0
    number = f"{value:.{places}f}" + f" ± {max(error, 10.0**-places):.{places}f}" * bool(error > 0)
    return f"{number}%" if unit == "%" else f"{number} {unit}"


def detail(row: dict[Any, Any]) -> str:
    """A mode's detail, with a mix of its family's templates put in words."""
    words = {"shift": "diagonally", "width": "along one axis"}
    return str(words.get(row["label"], "mixed") if row["detail"] == "mixed" else row["detail"])


def _rms(result: InModes) -> Array:
    """Of these shots' weights, about the basis's mean."""
    weights = result.modes.weights[result.modes.used]
    return np.asarray(np.sqrt(np.sum(weights**2, axis=0) / (len(weights) or np.nan)))


def section(
    result: InModes, drivers: pd.DataFrame | None = None, curves: pd.DataFrame | None = None
) -> Section:
    rows = result.mode_table.to_dict("records")
    panels = [
        _panel(result, index, row, drivers, curves)
        for index, row in enumerate(rows[:MOST_PANELS])
        if not row["secondary"]
    ]
    if minor := [index for index, row in enumerate(rows) if row["secondary"] or index >= MOST_PANELS]:
        table = result.mode_table[["label", "detail", "rms", "unit"]].assign(detail=list(map(detail, rows)))
        if isinstance(result, Measurement):
            table.insert(3, "saved rms", table["rms"])
            table["rms"] = _rms(result)
        table = table.loc[minor].reset_index(names="mode")
        panels.append(Panel("Further modes", "", table=table))
    return Section(
        "Modes",
        "Each is one cause. Its image is what a weight of 1 adds to the mean.",
        panels,
        "modes",
        plotted=True,
    )


def _panel(
    result: InModes,
    index: int,
    row: dict[Any, Any],
    drivers: pd.DataFrame | None,
    curves: pd.DataFrame | None,
) -> Panel:
    mean, image, weights = result.modes.mean, result.modes.components[index], result.modes.weights[:, index]
    label = f"weight in {row['unit']}"
    names = (
        []
        if drivers is None
        else [name for name in drivers["parameter"][drivers["mode"] == index] if name != ORDER]
    )
    against = names[0] if names and names[0] in result.run.table else ORDER
    along = f"{against} in {unit}" if (unit := result.run.units.get(against)) else against
    x = plottable(result.run.table[against]) if against != ORDER else np.arange(len(weights))
    series, charts = [by_shot(weights, "shots", x=x)], []
    own: Iterable[tuple[Any, pd.DataFrame]] = (
        []
        if curves is None
        else curves[(curves["mode"] == index) & (curves["parameter"] == against)].groupby("of", sort=False)
    )
    for of, curve in own if x.dtype.kind in "iuf" else []:
        line = Series("line", curve["x"].to_numpy(), curve["y"].to_numpy(), "law")
        if str(of).endswith(("width_row", "width_column")):
            unit, scale = (
                ("µm", result.run.reduction.optics.pixel)
                if result.run.pixel and result.run.reduction
                else ("pixels", 1)
            )
            charts.append(
                Chart(
                    str(of),
                    along,
                    unit,
                    [by_shot(result.run.table[of].to_numpy() * scale, "shots", x=x), line],
                )
            )
        else:
            series.append(line)
    if names and len(series) == 1 and not charts and x.dtype.kind in "iuf":
        means = pd.Series(weights).groupby(
            x if len(np.unique(x)) <= len(x) / 2 else pd.qcut(x, max(2, len(x) // 5), duplicates="drop").codes
        )
        series.append(
            Series(
                "line",
                pd.Series(x).groupby(means.ngroup()).mean().to_numpy(),
                means.mean().to_numpy(),
                "means",
            )
        )
    push = np.float32(2 * row["rms"])
    low, high = mean - push * image, mean + push * image
    if (model := result.model) and model.aligned:  # where the mode's image is only a tangent
        change = np.outer([-1, 1], np.eye(len(result.labels))[index]) * min(
            push, 0.9 * np.nanmax(abs(weights))
        )
        low, high = model.render(
            *model.changed(
                np.zeros((2, len(model.quantities[0].filter))), np.zeros((2, len(model.filters))), change
            )
        )
    limits = Picture("", np.maximum(low, high)).scale()
    figures: list[Picture | Chart] = [
        Picture(f"Mode {index}: {row['label']}", image, signed=True),
        Picture("Mean − 2σ", low, limits=limits),
        Picture("Mean + 2σ", high, limits=limits),
        *(
            charts[:2]
            or [
                Chart("Weights", along, label, series),
                Chart("Histogram", label, "shots", [histogram(weights)]),
            ]
        ),
    ]
    text = f"{amount(row['rms'], row['unit'])} rms, {percent(result.modes.variances[index] / result.modes.total_variance)} of the variance."
    if isinstance(result, Measurement):
        here = amount(_rms(result)[index], row["unit"])
        text = f"These shots: {here} rms about the saved mean. The saved run: {text}"
    text += f" One shot's noise is {amount(row['noise'], row['unit'])}." if row["noise"] > 0 else ""
    text += f" Stability {row['stability']:.2f}." * bool(np.isfinite(row["stability"]))
    text += f" It and mode {row['partner']} are the sine and cosine of one motion." * (row["partner"] >= 0)
    title = f"Mode {index}: {row['label']}" + f", {detail(row)}" * (row["label"] in ("shift", "width"))
    doubt = "unstable" if row["stability"] < SHAKY else "fits no name" if row["label"] == "unknown" else ""
    return Panel(title, text, figures, doubt=doubt, anchor=f"mode{index}")


def explorer(result: InModes, table: pd.DataFrame) -> Explorer:
    """All that varies in the table, and small images of the shots if they are at hand."""
    varying = [
        name
        for name in table.columns
        if name not in ("file", "set_aside") and not name.endswith("_error") and table[name].nunique() > 1
    ]
    first = [name for name in result.names if name in varying]
    values = {name: plottable(table[name]) for name in dict.fromkeys([*first, *varying])}
    values[ORDER] = np.arange(len(table))
    if result.shots is None:
        return Explorer(values)
    basis, used = result.modes, result.run.used
    view = binned_view(
        basis.mean.shape, min(128**2, THUMBNAIL_BYTES // (len(used) + 4 * len(basis.variances)))
    )
    left = result.shots.blocks.with_nan_rows(
        residuals(result.shots.blocks, basis, np.nan_to_num(basis.weights[used]), view)
    )
    return Explorer(
        values, view.step, view.of(basis.mean), view.of(basis.components), np.nan_to_num(basis.weights), left
    )
