"""The part of every report that tells which shots were used, and how."""

from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.imaging.shots import Run
from eigenshot.reading.tables.selection import logged_as
from eigenshot.report.page import Chart, Finding, Page, Panel, Picture, Section, by_shot, counted, listed

MOST_NAMED = 3


def page(run: Run) -> Page:
    return Page("Shots", [*cautions(run), finding(run)], [section(run)], run.table, numbers(run))


def finding(run: Run) -> Finding:
    aside = int((~run.used).sum())
    rows, columns = run.mask.shape
    verdict = f"{aside} {'was' if aside == 1 else 'were'} set aside" if aside else "none was set aside"
    return Finding(f"Of {counted(len(run.table), 'shot')} of {rows} × {columns} pixels, {verdict}.", "shots")


def cautions(run: Run) -> list[Finding]:
    """Word what may make the results wrong. It comes first on every page."""
    return [Finding(f"Caution: {caution}", "shots") for caution in run.cautions]


def named(run: Run, chosen: Array) -> str:
    """How many shots the mask picks, and the first of their files."""
    files = list(run.table["file"][chosen])
    more = [f"{len(files) - MOST_NAMED} more"] * (len(files) > MOST_NAMED)
    return f"{counted(len(files), 'shot')}: {listed(files[:MOST_NAMED] + more)}"


def section(run: Run) -> Section:
    amount = "atom_number" if "atom_number" in run.table else "summed_density"
    label = amount.replace("_", " ")
    figures: list[Picture | Chart] = [
        Picture(f"Lit pixels: {run.mask.mean():.0%}", run.mask.astype(float), limits=(0, 1)),
        Picture(f"Pixels with atoms: {run.atom_mask.mean():.0%}", run.atom_mask.astype(float), limits=(0, 1)),
        Chart(
            label.capitalize(),
            "shot",
            label,
            [
                by_shot(
                    run.table[amount].to_numpy(float),
                    error=np.asarray(run.table[f"{amount}_error"]) if run.units else None,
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
        panels.append(Panel("Shots set aside", table=aside.reset_index(names="shot")))
    return Section("Shots and masks", " ".join(run.notes), panels, "shots")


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
