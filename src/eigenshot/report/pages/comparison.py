"""The report on what changed between two runs."""

import numpy as np
import pandas as pd

from eigenshot.physics.comparison import Comparison
from eigenshot.report.page import Finding, Page, Panel, Picture, Section, listed, readable, with_error


def page(result: Comparison) -> Page:
    findings = [
        Finding(text, "changes")
        for text in sentences(result.changes) or ["No measure of the atoms has changed."]
    ]
    if result.new_modes:
        findings.append(Finding(f"Only the later run varies in: {listed(result.new_modes)}."))
    if result.lost_modes:
        findings.append(Finding(f"Only the earlier run varies in: {listed(result.lost_modes)}."))
    findings += [
        Finding(f"In the light, not the atoms: {text[0].lower()}{text[1:]}", "light")
        for text in sentences(result.light)
    ]
    limits = Picture("", np.maximum(result.before, result.after)).scale()
    images = [
        Picture("Before", result.before, limits=limits),
        Picture("After", result.after, limits=limits),
        Picture("After − before", result.difference, signed=True),
    ]
    text = "Errors are those of the differences, with the part that the probe's own structure adds. The chance of any false change is 1%."
    sections = [
        Section("Mean images", panels=[Panel(figures=images)], plotted=True),
        Section("Atoms", text, [Panel(table=_table(result.tested))], "changes"),
        Section(
            "Light",
            "" if len(result.light) else "Nothing has changed.",
            [Panel(table=_table(result.light))] * bool(len(result.light)),
            "light",
        ),
    ]
    numbers = {name: getattr(result, name) for name in ("changes", "light", "new_modes", "lost_modes")}
    return Page("What changed", findings, sections, result.tested, numbers)


def _table(changes: pd.DataFrame) -> pd.DataFrame:
    shown = changes.assign(
        after=changes["after"] - changes["before"], p_value=changes["p_value"].map("{:.1g}".format)
    )
    return readable(shown.rename(columns={"after": "value"}), value="Change", p_value="Chance of a fluke")


def sentences(changes: pd.DataFrame) -> list[str]:
    """Word each row of a table of changes."""
    return [
        f"The {row['statistic']} of {row['quantity']} {'rose' if row['after'] > row['before'] else 'fell'} from "
        f"{row['before']:.4g} by {with_error(abs(row['after'] - row['before']), row['error'])} {row['unit']}"
        + (
            f", or {abs(row['after'] / row['before'] - 1):.1%}."
            if row["statistic"] == "mean"
            and row["unit"] not in ("rad", "OD")
            and "centre" not in row["quantity"]
            and row["before"] > 0
            else "."
        )
        for row in changes.to_dict("records")
    ]
