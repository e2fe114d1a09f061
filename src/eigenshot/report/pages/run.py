"""The part of every report that tells which shots were used, and how."""

import json
import shlex
from collections.abc import Mapping, Sequence
from datetime import date
from pathlib import PurePath
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.binning import bin_factor
from eigenshot.imaging.shots import Run
from eigenshot.physics.clouds.view import View
from eigenshot.reading.tables.selection import logged_as
from eigenshot.report.page import (
    Chart,
    Finding,
    Origin,
    Outline,
    Page,
    Panel,
    Picture,
    Section,
    by_shot,
    counted,
    listed,
    readable,
)

MOST_NAMED = 3
FAINT = 0.05  # of the mean image's peak, at which a colour scale shows no more
AMOUNTS = frozenset({"number", "population", "core", "halo", "width"})
# By a phrase of each caution: what to do, and the labels of the modes that it bears on.
CAUTIONS = {
    "atom-free area": ("Widen the roi, or draw an atom_mask.", AMOUNTS),
    "camera saturates": ("Lower the probe's power or its duration.", AMOUNTS),
    "is opaque": ("Expand the cloud for longer, or detune the probe.", AMOUNTS),
    "no dark frame": ("Add one, as in --frames \"dark={file='dark.tif'}\".", AMOUNTS),
    "past the lit frame": (
        "Widen the frame, or leave those shots out with --exclude.",
        frozenset({"number", "width"}),
    ),
}
TABLES = (
    "analyze",
    "apply",
    "phase",
    "calibrate",
    "compare",
    "separate",
)  # of a recipe, with each command's settings


def page(run: Run) -> Page:
    return Page(
        "Shots",
        [*cautions(run), finding(run)],
        [section(run, folded=False)],
        run.table,
        numbers(run),
        origin=origin(run, "inspect"),
    )


def origin(run: Run, verb: str) -> Origin:
    rows, columns = run.mask.shape
    times = [
        column.min() for _, column in run.table.items() if column.dtype.kind == "M" and column.notna().any()
    ]
    facts = [
        f"{counted(len(run.table), 'shot')} of {rows} × {columns} pixels",
        *(f"taken {time:%Y-%m-%d %H:%M}" for time in times[:1]),
    ]
    return origin_of(run.recipe, verb, facts)


def origin_of(recipe: Mapping[str, Any], verb: str, facts: Sequence[str]) -> Origin:
    """The source's name, and the command that the recipe stands for."""
    options = {name: value for name, value in recipe.items() if name not in TABLES} | recipe.get(verb, {})
    sources = np.ravel(options.pop("source", [])).tolist()
    name = PurePath(sources[0]).name + " …" * (len(sources) > 1) if sources else "shots in memory"
    words = [*([options.pop("basis", "")] * (verb == "apply")), *sources[:1], *["…"] * (len(sources) > 1)]
    for option, value in options.items():
        flag = "port" if option == "ports" else option.replace("_", "-")
        if isinstance(value, bool):
            words += [f"--{flag}"] if value else ["--no-defringe"] * (option == "defringe")
        elif value not in ([], "auto"):
            words += [
                word
                for each in (value if option == "ports" else [value])
                for word in (f"--{flag}", _typed(each))
            ]
    command = (
        f"eigenshot {verb} {shlex.join(words)}" if sources and "in_memory" not in options else f"es.{verb}(…)"
    )
    return Origin(name, [*facts, f"analysed {date.today()}"], command)


def _typed(value: Any, *, inner: bool = False) -> str:
    """An option's value as the command line takes it."""
    if isinstance(value, Mapping):
        text = ", ".join(
            f"{json.dumps(name) if not name.isidentifier() else name}={_typed(each, inner=True)}"
            for name, each in value.items()
        )
        return f"{{{text}}}" if inner else text
    if inner:
        return json.dumps(value)
    return ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)


def finding(run: Run) -> Finding:
    if run.used.all():
        return Finding("No shot was set aside.", "shots", "note")
    reasons = listed(list(dict.fromkeys(run.table["set_aside"][~run.used]))[:MOST_NAMED])
    return Finding(f"Set aside {named(run, ~run.used)} ({reasons}).", "shots")


def cautions(run: Run) -> list[Finding]:
    """Word what may make the results wrong. It comes first on every page."""
    return [
        Finding(f"Caution: {caution}", "shots", "caution", _advice(caution)[0]) for caution in run.cautions
    ]


def doubted_labels(run: Run) -> frozenset[str]:
    return frozenset().union(*(_advice(caution)[1] for caution in run.cautions))


def _advice(caution: str) -> tuple[str, frozenset[str]]:
    return next((advice for phrase, advice in CAUTIONS.items() if phrase in caution), ("", frozenset()))


def amount(run: Run) -> str:
    """The column that counts the atoms."""
    return "atom_number" if "atom_number" in run.table else "summed_density"


def picture(run: Run, mean: Array, title: str, values: Array, **style: Any) -> Picture:
    """An image of the run, cropped to where its `mean` has atoms, and in µm if the optics are known."""
    coarse = View.binned_by(mean.shape, bin_factor(mean.shape, 64**2))
    smooth = coarse.of(mean * run.atom_mask)
    seen = coarse.in_frame(smooth > FAINT * smooth.max(), False)
    box = View.covering(seen if seen.any() else run.mask, mean.size, 0.15).box
    return Picture(title, values, box=box, pixel=run.pixel, **style)


def overview(run: Run, mean: Array, outlines: Sequence[Outline] = (), **style: Any) -> Picture:
    """The whole mean image with the masks, so that a misread folder shows at once."""
    masks = [
        Outline(run.atom_mask, dashed=True),
        *[Outline(~run.mask, colour="#ff8c8c", dashed=True)] * (not run.mask.all()),
    ]
    key = "dashed: where atoms are sought" + "; red: no light" * (len(masks) > 1)
    return Picture(
        f"Mean image ({key})", mean, outlines=[*masks, *outlines], pixel=run.pixel, unit="OD", **style
    )


def named(run: Run, chosen: Array) -> str:
    """How many shots the mask picks, and the first of their files."""
    files = list(run.table["file"][chosen])
    more = [f"{len(files) - MOST_NAMED} more"] * (len(files) > MOST_NAMED)
    return f"{counted(len(files), 'shot')}: {listed(files[:MOST_NAMED] + more)}"


def section(run: Run, *, folded: bool = True) -> Section:
    column = amount(run)
    label = column.replace("_", " ")
    figures: list[Picture | Chart] = [
        Picture(f"Lit pixels: {run.mask.mean():.0%}", run.mask, limits=(0, 1)),
        Picture(f"Pixels with atoms: {run.atom_mask.mean():.0%}", run.atom_mask, limits=(0, 1)),
        Chart(
            label.capitalize(),
            "shot",
            label,
            [
                by_shot(
                    run.table[column].to_numpy(float),
                    error=np.asarray(run.table[f"{column}_error"]) if run.units else None,
                )
            ],
        ),
    ]
    text = (
        "Yellow pixels are in the mask. Unlit pixels hold 0, and sums are taken over the pixels with atoms."
    )
    panels = [Panel("Masks", text, figures)]
    if not run.used.all():
        aside = run.table.loc[~run.used, ["file", "set_aside"]].rename(columns={"set_aside": "reason"})
        panels.append(
            Panel(
                "Shots set aside",
                "Click a row to see the shot.",
                table=readable(aside.reset_index(names="shot")),
            )
        )
    return Section("Shots and masks", " ".join(run.remarks), panels, "shots", folded=folded)


def numbers(run: Run) -> dict[str, Any]:
    aside = run.table[~run.used]
    return {
        "shots": len(run.table),
        "shape": run.mask.shape,
        "set_aside": dict(zip(aside["file"], aside["set_aside"], strict=True)),
        "notes": run.notes,
        "units": run.units,
    }


def with_columns(run: Run, columns: dict[str, Any]) -> pd.DataFrame:
    """The run's table and a result's own columns. A parameter of the same name gives way."""
    table = run.table.rename(columns=lambda name: logged_as(name, columns))
    return pd.concat([table, pd.DataFrame(columns, index=table.index)], axis=1)
