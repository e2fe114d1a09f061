"""The page of a running watch."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.physics.analysis import Analysis
from eigenshot.physics.interference.calibration import Calibration
from eigenshot.physics.interference.phase import Phase
from eigenshot.report.page import Chart, Finding, Page, Panel, Picture, Section, Series, counted
from eigenshot.report.pages import analysis as on_analysis
from eigenshot.report.pages import calibration as on_calibration
from eigenshot.report.pages import modes
from eigenshot.report.pages import phase as on_phase


def page(
    count: int,
    recent: pd.DataFrame,
    image: Array | None,
    alerts: list[str],
    analysis: Analysis | None,
    phase: Phase | None,
    calibration: Calibration | None,
) -> Page:
    last = f" The last is {recent['file'].iloc[-1]}." if len(recent) else ""
    findings, sections = [Finding(f"{counted(count, 'shot')} so far.{last}")], []
    if alerts:
        sections.append(
            Section(
                "Alerts",
                panels=[Panel(table=pd.DataFrame({"newest first": alerts[::-1][:6]}))],
                anchor="alerts",
            )
        )
    amount = next((name for name in ("atom_number", "summed_density") if name in recent), None)
    if image is not None and amount:
        series = Series("points", np.arange(count - len(recent), count), recent[amount].to_numpy(float))
        figures: list[Picture | Chart] = [
            Picture("Image", image),
            Chart("Recent shots", "shot", amount.replace("_", " "), [series]),
        ]
        sections.append(Section("Last shot", panels=[Panel(figures=figures)], anchor="last"))
    if calibration:
        findings += on_calibration.findings(calibration)
        sections.append(on_calibration.section(calibration))
    if phase and phase.detected:
        findings += [replace(finding, anchor="readout") for finding in on_phase.findings(phase)[:-1]]
        sections.append(on_phase.readout(phase))
    if analysis:
        findings += on_analysis.findings(analysis)
        sections.append(modes.sections(analysis)[0])
    return Page("Live", findings, sections, pd.DataFrame())


def numbers(
    analysis: Analysis | None, phase: Phase | None, calibration: Calibration | None
) -> dict[str, Any]:
    """What a control system may want to feed back."""
    found: dict[str, Any] = dict.fromkeys(("modes", "phase", "calibration"))
    if analysis:
        found["modes"] = analysis.mode_table.assign(name=analysis.names)
    if phase:
        found["phase"] = {name: getattr(phase, name) for name in ("trusted", "full_circle", "visibility")}
        found["phase"] |= {name: getattr(phase, name)[-1] for name in ("fraction", "phase", "phase_error")}
        found["phase"]["file"] = phase.run.table["file"].iloc[-1]
    if calibration:
        found["calibration"] = {
            name: getattr(calibration, name) for name in ("detected", "inside", "best", "best_error")
        }
    return found
