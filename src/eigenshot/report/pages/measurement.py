"""The report on new shots in a saved basis."""

import numpy as np

from eigenshot.physics.measurement import Measurement
from eigenshot.report.page import Chart, Finding, Page, Panel, Section, Series, Value, by_shot, readable
from eigenshot.report.pages import comparison, modes, run, shots


def page(result: Measurement) -> Page:
    table = run.with_columns(
        result.run, modes.columns(result) | {"novelty": result.novelty, "flag": result.flags}
    )
    flagged = table.loc[result.flagged, ["file", "flag"]].reset_index(names="shot")
    verdict = (
        f"The saved basis no longer describes {run.named(result.run, result.flagged)}."
        if len(flagged)
        else f"Each shot {'by itself ' * bool(len(result.changes))}lies within the saved basis."
    )
    limit = Series("line", np.array([0, len(table) - 1]), np.ones(2), "limit")
    chart = Chart("Misfit over its limit", "shot", "novelty", [by_shot(result.novelty, "shots"), limit])
    fit = Section(
        "Fit of the basis",
        panels=[Panel(figures=[chart], table=readable(flagged) if len(flagged) else None)],
        anchor="fit",
        plotted=True,
    )
    return Page(
        "New shots in a saved basis",
        [
            *run.cautions(result.run),
            *(Finding(f"Against the saved run: {text}") for text in comparison.sentences(result.changes)),
            Finding(verdict, "fit"),
            run.finding(result.run),
        ],
        [fit, *modes.sections(result), run.section(result.run)],
        table,
        run.numbers(result.run) | {"flagged": flagged, "changes": result.changes, "modes": result.mode_table},
        shots.explorer(table, result.names, result.shots, result.modes.mean, result.modes),
        [Value("shots outside the basis", len(flagged)), Value("measures that changed", len(result.changes))],
        run.overview(result.run, result.modes.mean),
        run.origin(result.run, "apply"),
    )
