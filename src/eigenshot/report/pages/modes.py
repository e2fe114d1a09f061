"""The parts of a report that are about named modes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.physics.analysis import InModes
from eigenshot.physics.causes.modes import SHAKY
from eigenshot.physics.causes.parameters import ORDER
from eigenshot.physics.measurement import Measurement
from eigenshot.report.page import (
    Chart,
    Panel,
    Picture,
    Section,
    Series,
    by_shot,
    counted,
    histogram,
    percent,
    plottable,
    readable,
)
from eigenshot.report.pages.run import doubted_labels, picture

MOST_PANELS = 12


def columns(result: InModes) -> dict[str, Array]:
    return dict(zip(result.names, result.modes.weights.T, strict=True))


def amount(value: float, unit: str, error: float = np.nan) -> str:
    """Write a spread, and its error to the same place if it has one."""
    places = max(0, 1 - int(np.floor(np.log10(value)))) if value > 0 else 0
    number = f"{value:.{places}f}" + f" ± {max(error, 10.0**-places):.{places}f}" * bool(error > 0)
    return f"{number}%" if unit == "%" else f"{number} {unit}"


def detail(row: dict[Any, Any]) -> str:
    """A mode's detail, with a mix of its family's templates put in words."""
    words = {"shift": "diagonally", "width": "along the axis that changes most"}
    return str(words.get(row["label"], "mixed") if row["detail"] == "mixed" else row["detail"])


def _rms(result: InModes) -> Array:
    """Of these shots' weights, about the basis's mean."""
    weights = result.modes.weights[result.modes.used]
    return np.asarray(np.sqrt(np.sum(weights**2, axis=0) / (len(weights) or np.nan)))


def promoted(result: InModes) -> list[int]:
    """The modes that come back when the shots are resampled, and so get a card."""
    table = result.mode_table
    return list(map(int, np.flatnonzero(~(table["stability"] < SHAKY) & ~table["secondary"])[:MOST_PANELS]))


def sections(
    result: InModes,
    drivers: pd.DataFrame | None = None,
    curves: pd.DataFrame | None = None,
    sentences: Mapping[int, str] | None = None,
) -> list[Section]:
    """A card for each promoted mode, and the others folded away."""
    rows, shown = result.mode_table.to_dict("records"), promoted(result)

    def card(index: int) -> Panel:
        return _card(
            result,
            index,
            rows[index],
            _charts(result, index, drivers, curves),
            (sentences or {}).get(index, ""),
        )

    minor = [index for index in range(len(rows)) if index not in shown]
    table = result.mode_table.assign(mode=result.names, detail=list(map(detail, rows)))
    if isinstance(result, Measurement):
        table = table.assign(rms=_rms(result), rms_error=np.nan)
    table = readable(
        table.loc[minor, ["mode", "detail", "rms", "rms_error", "unit", "stability"]], rms="Varies by, rms"
    )
    others = [
        Panel(table=table),
        *(card(index) for index in minor if index < MOST_PANELS and not rows[index]["secondary"]),
    ]
    text = "Each picture is what one unit of the quantity adds to the mean image: red is more atoms, and blue fewer."
    weak = "These are weak, or don't come back when the shots are resampled. Don't interpret them."
    return [
        Section("Evidence", text, list(map(card, shown)), "modes", plotted=True),
        Section(
            f"{counted(len(minor), 'weak or unstable mode')}", weak, others * bool(minor), "weak", folded=True
        ),
    ]


def _charts(
    result: InModes, index: int, drivers: pd.DataFrame | None, curves: pd.DataFrame | None
) -> list[Chart]:
    """The mode against its driver, with each law and what that leaves."""
    run, name, weights = result.run, result.names[index], result.modes.weights[:, index]
    names = (
        []
        if drivers is None
        else [each for each in drivers["parameter"][drivers["mode"] == index] if each != ORDER]
    )
    against = names[0] if names and names[0] in run.table else ORDER
    along = f"{against} in {unit}" if (unit := run.units.get(against)) else against
    x = plottable(run.table[against]) if against != ORDER else np.arange(len(weights))
    label = f"{name} in {result.mode_table['unit'][index]}"
    own: Iterable[tuple[Any, pd.DataFrame]] = []
    if curves is not None and x.dtype.kind in "iuf":
        own = curves[(curves["mode"] == index) & (curves["parameter"] == against)].groupby("of", sort=False)
    charts = []
    for of, curve in own:
        title, values, y_label, key = name, weights, label, "Weights"
        if str(of).endswith(("width_row", "width_column")):
            scale = run.reduction.optics.pixel if run.pixel and run.reduction else None
            title = key = str(of)
            values, y_label = (
                run.table[of].to_numpy() * (scale or 1),
                f"{of} in {'µm' if scale else 'pixels'}",
            )
        law = Series("line", curve["x"].to_numpy(), curve["y"].to_numpy(), "law")
        left = by_shot(values - np.interp(x, law.x, law.y), x=x)
        charts += [
            Chart(
                f"{title} against {against}", along, y_label, [by_shot(values, "shots", x=x), law], key=key
            ),
            Chart(
                "What the law leaves",
                along,
                y_label,
                [left],
                key=f"Residuals of {key}".removesuffix(" of Weights"),
            ),
        ]
    if charts:
        return charts
    series = [by_shot(weights, "shots", x=x)]
    if names and x.dtype.kind in "iuf":
        groups = (
            x if len(np.unique(x)) <= len(x) / 2 else pd.qcut(x, max(2, len(x) // 5), duplicates="drop").codes
        )
        means = pd.DataFrame({"x": x, "y": weights}).groupby(groups).mean()
        series.append(Series("line", means["x"].to_numpy(), means["y"].to_numpy(), "means"))
    return [Chart(f"{name} against {against}", along, label, series, key="Weights")]


def _extremes(result: InModes, index: int, push: float) -> list[Picture]:
    mean, image = result.modes.mean, result.modes.components[index]
    low, high = mean - np.float32(push) * image, mean + np.float32(push) * image
    if (model := result.model) and model.aligned:  # where the mode's image is only a tangent
        reach = min(push, 0.9 * np.nanmax(abs(result.modes.weights[:, index])))
        change = np.outer([-1, 1], np.eye(len(result.labels))[index]) * reach
        start = np.zeros((2, len(model.quantities[0].filter))), np.zeros((2, len(model.filters)))
        low, high = model.render(*model.changed(*start, change))
    limits = Picture("", np.maximum(low, high)).scale()
    return [
        picture(result.run, mean, f"Mean {sign} 2σ", each, limits=limits, unit="OD")
        for sign, each in (("−", low), ("+", high))
    ]


def _card(result: InModes, index: int, row: dict[Any, Any], charts: list[Chart], sentence: str) -> Panel:
    name, unit, key = result.names[index], row["unit"], f"Mode {index}"
    title, pattern = f"Change in OD for 1 {unit}".replace("pixels", "pixel"), result.modes.components[index]
    image = picture(result.run, result.modes.mean, title, pattern, signed=True, key=key)
    if row["label"] in ("fringe", "offset", "halo", "unknown"):  # these need not lie on the atoms
        image = Picture(title, pattern, signed=True, pixel=result.run.pixel, key=key)
    charts = [
        *charts,
        Chart("Histogram", f"{name} in {unit}", "shots", [histogram(result.modes.weights[:, index])]),
    ]
    text = sentence or f"It varies by {amount(row['rms'], unit)} rms."
    if isinstance(result, Measurement):
        text = f"These shots: {amount(_rms(result)[index], unit)} rms about the saved mean. The saved run: {amount(row['rms'], unit)}."
    text += f" It holds {percent(result.modes.variances[index] / result.modes.total_variance)} of the images' variance."
    text += f" One shot measures it to {amount(row['noise'], unit)}." if row["noise"] > 0 else ""
    text += (
        f" It and {result.names[row['partner']]} are the sine and cosine of one motion."
        if row["partner"] >= 0
        else ""
    )
    doubt = (
        "unstable"
        if row["stability"] < SHAKY
        else "see the caution" * (row["label"] in doubted_labels(result.run))
    )
    more: list[Picture | Chart] = [*_extremes(result, index, 2 * row["rms"]), *charts[2:]]
    return Panel(name, text, [image, *charts[:2]], doubt=doubt, anchor=f"mode{index}", more=more, key=key)
