"""The parts of a report that are about named modes."""

from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.physics.analysis import InModes
from eigenshot.physics.causes.oscillations import wave_of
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
SHAKY = 0.7


def columns(result: InModes) -> dict[str, Array]:
    return dict(zip(result.names, result.modes.weights.T, strict=True))


def amount(value: float, unit: str) -> str:
    number = f"{value:#.2g}" if value < 9.95 else f"{value:.0f}"
    return f"{number}%" if unit == "%" else f"{number} {unit}"


def detail(row: dict[Any, Any]) -> str:
    """A mode's detail, with a mix of its family's templates put in words."""
    words = {"shift": "diagonally", "width": "along one axis"}
    return str(words.get(row["label"], "mixed") if row["detail"] == "mixed" else row["detail"])


def _rms(result: InModes) -> Array:
    """Of these shots' weights, about the basis's mean."""
    weights = result.modes.weights[result.run.used]
    return np.asarray(np.sqrt(np.sum(weights**2, axis=0) / (len(weights) or np.nan)))


def section(
    result: InModes, drivers: pd.DataFrame | None = None, oscillations: pd.DataFrame | None = None
) -> Section:
    rows = result.mode_table.to_dict("records")
    panels = [
        _panel(result, index, row, drivers, oscillations)
        for index, row in enumerate(rows[:MOST_PANELS])
        if not row["secondary"]
    ]
    if minor := [index for index, row in enumerate(rows) if row["secondary"] or index >= MOST_PANELS]:
        table = result.mode_table[["label", "detail", "rms", "unit"]].assign(detail=list(map(detail, rows)))
        if isinstance(result, Measurement):
            table.insert(3, "saved rms", table["rms"])
            table["rms"] = _rms(result)
        table = table.loc[minor].reset_index(names="mode")
        panels.append(
            Panel(
                "Further modes", "One whose detail is a product is a side effect of those modes.", table=table
            )
        )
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
    oscillations: pd.DataFrame | None,
) -> Panel:
    mean, image, weights = result.modes.mean, result.modes.components[index], result.modes.weights[:, index]
    label = f"weight in {row['unit']}"
    names = (
        []
        if drivers is None
        else [name for name in drivers["parameter"][drivers["mode"] == index] if name != ORDER]
    )
    against = names[0] if names else ORDER
    series = [by_shot(weights, "shots", x=plottable(result.run.table[against]) if names else None)]
    fits = (
        []
        if oscillations is None
        else oscillations[(oscillations["mode"] == index) & (oscillations["parameter"] == against)].to_dict(
            "records"
        )
    )
    if fits and series[0].x.dtype.kind in "iuf":
        grid = np.linspace(np.nanmin(series[0].x), np.nanmax(series[0].x), 400)
        series.append(Series("line", grid, wave_of(fits[0])(grid), "fit"))  # type: ignore[arg-type]
    push = np.float32(2 * row["rms"])
    limits = Picture("", np.maximum(mean + push * image, mean - push * image)).scale()
    figures: list[Picture | Chart] = [
        Picture(f"Mode {index}: {row['label']}", image, signed=True),
        Picture("Mean − 2σ", mean - push * image, limits=limits),
        Picture("Mean + 2σ", mean + push * image, limits=limits),
        Chart("Weights", against, label, series),
        Chart("Histogram", label, "shots", [histogram(weights)]),
    ]
    text = f"{amount(row['rms'], row['unit'])} rms, {percent(result.modes.variances[index] / result.modes.total_variance)} of the variance."
    if isinstance(result, Measurement):
        here = amount(_rms(result)[index], row["unit"])
        text = f"These shots: {here} rms about the saved mean. The saved run: {text}"
    text += f" Match with its name {row['match']:.2f}." * bool(np.isfinite(row["match"]))
    text += f" Stability {row['stability']:.2f}." * bool(np.isfinite(row["stability"]))
    text += f" It and mode {row['partner']} are the sine and cosine of one motion." * (row["partner"] >= 0)
    title = f"Mode {index}: {row['label']}" + f", {detail(row)}" * (row["label"] in ("shift", "width"))
    doubt = "unstable" if row["stability"] < SHAKY else "fits no name" if row["label"] == "unknown" else ""
    return Panel(title, text, figures, doubt=doubt, anchor=f"mode{index}")


def explorer(result: InModes, table: pd.DataFrame) -> Explorer:
    """All that varies in the table, and small images of the shots if they are at hand."""
    varying = [
        name for name in table.columns if name not in ("file", "set_aside") and table[name].nunique() > 1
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
    left = result.shots.blocks.with_nan_rows(residuals(result.shots.blocks, basis, basis.weights[used], view))
    return Explorer(values, view.step, view.of(basis.mean), view.of(basis.components), basis.weights, left)
