"""The page of a running watch, to be read from across a lab."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.physics.analysis import Analysis
from eigenshot.physics.causes.parameters import ORDER
from eigenshot.physics.interference.calibration import Calibration
from eigenshot.physics.interference.phase import Phase
from eigenshot.report.page import (
    Chart,
    Finding,
    Origin,
    Page,
    Panel,
    Picture,
    Section,
    Series,
    Value,
    counted,
)
from eigenshot.report.pages import analysis as on_analysis
from eigenshot.report.pages import calibration as on_calibration
from eigenshot.report.pages import modes
from eigenshot.report.pages import phase as on_phase

SHOWN = {"atom_number": "", "summed_density": "OD × pixels", "phase": "rad", "fraction": "", "contrast": ""}


def page(
    name: str,
    recent: pd.DataFrame,
    image: Array | None,
    alerts: Sequence[Mapping[str, Any]],
    first: int,
    analysis: Analysis | None,
    phase: Phase | None,
    calibration: Calibration | None,
) -> Page:
    """`recent` has the newest rows by their shots' indices, and `first` is that of the results' first shot."""
    count = recent.index[-1] + 1 if len(recent) else 0
    last = f" The last is {recent['file'].iloc[-1]}." if len(recent) else ""
    findings = [
        Finding(alert["text"], "alerts", "doubt", f"Since {alert['time'][11:19]}.")
        for alert in alerts
        if not alert["ended"]
    ]
    findings.append(Finding(f"{counted(count, 'shot')} so far.{last}"))
    columns = [each for each in SHOWN if each in recent and recent[each].notna().any()]
    columns = [each for each in columns if each != "summed_density" or "atom_number" not in columns][:3]
    values = recent.reindex(columns=[*columns, *(f"{each}_error" for each in columns)]).astype(float)
    headlines = [
        Value(
            each.replace("_", " "),
            values[each].iloc[-1],
            values[f"{each}_error"].iloc[-1],
            SHOWN[each],
            each == "phase" and not (phase and phase.trusted),
        )
        for each in columns
    ]
    charts = [
        Chart(
            value.what.capitalize(),
            "shot",
            value.what,
            [Series("points", recent.index.to_numpy(), values[each].to_numpy())],
        )
        for each, value in zip(columns, headlines, strict=True)
    ]
    sections = [Section("Recent shots", panels=[Panel(figures=charts)] * bool(charts), anchor="last")]
    if calibration:
        findings += on_calibration.findings(calibration)
        sections.append(on_calibration.section(calibration))
    if phase and phase.detected:
        findings += [replace(finding, anchor="last") for finding in on_phase.findings(phase)[:-1]]
    if analysis:
        findings += on_analysis.findings(analysis)
        sections.append(_counted_from(modes.sections(analysis, analysis.drivers, analysis.curves)[0], first))
    log = [
        (alert["time"], max(0, alert["shots"] - 1), alert["text"], alert["ended"] or "")
        for alert in alerts[::-1]
    ]
    table = pd.DataFrame(log, columns=["Began", "At shot", "Alert", "Ended"])
    sections.append(Section("Alerts", panels=[Panel(table=table)] * bool(log), anchor="alerts"))
    newest = None if image is None else Picture("Newest image", image, unit="OD")
    return Page(
        "Live", findings, sections, pd.DataFrame(), headlines=headlines, overview=newest, origin=Origin(name)
    )


def _counted_from(section: Section, first: int) -> Section:
    """Number the shots as the whole run does, and not as the window."""

    def moved(figure: Picture | Chart) -> Picture | Chart:
        if isinstance(figure, Picture) or not figure.x_label.startswith(ORDER):
            return figure
        return replace(
            figure,
            x_label="shot",
            series=[replace(each, x=each.x + first, shots=None) for each in figure.series],
        )

    return replace(
        section,
        panels=[replace(panel, figures=list(map(moved, panel.figures)), more=()) for panel in section.panels],
    )


def numbers(
    mode_table: Any, phase: Phase | None, calibration: Calibration | None, last: Any
) -> dict[str, Any]:
    """What a control system may want to feed back. `last` is the newest row."""
    found: dict[str, Any] = {"modes": mode_table, "phase": None, "calibration": None}
    if phase and last and len(phase.port_centres):
        found["phase"] = {name: getattr(phase, name) for name in ("trusted", "full_circle", "visibility")}
        found["phase"] |= {
            name: last.get(name, np.nan) for name in ("fraction", "phase", "phase_error", "file")
        }
    if calibration:
        found["calibration"] = {
            name: getattr(calibration, name)
            for name in ("detected", "trusted", "inside", "best", "best_error")
        }
    return found
