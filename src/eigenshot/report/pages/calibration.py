"""The report on a timing calibration."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.physics.interference.calibration import Calibration
from eigenshot.report.page import Chart, Finding, Page, Panel, Section, Series, Value, by_shot
from eigenshot.report.pages import phase, run, shots


def page(result: Calibration) -> Page:
    names = (
        "detected",
        "trusted",
        "doubts",
        "best",
        "best_error",
        "inside",
        "width",
        "width_error",
        "visibility",
        "visibility_error",
        "times",
        "variances",
    )
    name, *values = _measured(result)
    readout, found = result.readout, findings(result)
    table = run.with_columns(result.run, dict(zip((name, f"{name}_error"), values, strict=True)))
    return Page(
        "Timing calibration",
        [*run.cautions(result.run), *found, run.finding(result.run)],
        [
            *phase.marked([section(result)], bool(result.doubts)),
            *([phase.ports(readout)] if readout else []),
            run.section(result.run),
        ],
        table,
        run.numbers(result.run) | {name: getattr(result, name) for name in names},
        shots.explorer(
            table, [name], readout.shots if readout else None, readout.mean if readout else result.run.mask
        ),
        [value for finding in found for value in finding.values],
        phase.overview(readout) if readout else None,
        run.origin(result.run, "calibrate"),
    )


def findings(result: Calibration) -> list[Finding]:
    name, unit = result.scan_name, result.run.units.get(result.scan_name, "")
    if not result.detected:
        return [Finding(f"No interference was detected at any {name}, so there is no best value.", "curve")]
    if result.doubts:
        return [
            Finding.doubting(f"There is no best {name} to trust", doubt, "curve") for doubt in result.doubts
        ]
    best = Value(f"best {name}", result.best, result.best_error, unit, doubted=not result.inside)
    peak = Finding(
        f"The contrast is highest at {name} = {best.digits}.", "curve", values=[best], doubted=best.doubted
    )
    if not result.inside:
        text = (
            "Caution: the peak may lie beyond the scan, since the contrast is seen to fall on one side only."
        )
        return [Finding(text, "curve", "caution", "Scan further."), peak]
    height = Value("visibility there", result.visibility, result.visibility_error)
    width = Value("Gaussian width", result.width, result.width_error, unit)
    text = f"The visibility there is {height.digits}, and falls off with a Gaussian width of {width.digits}."
    return [peak, Finding(text, "curve", values=[height, width])]


def _measured(result: Calibration) -> tuple[str, Array, Array]:
    """What was fitted: its name, and each shot's value and error."""
    if result.readout and result.readout.contrast is not None and result.readout.contrast_error is not None:
        return "contrast", result.readout.contrast, result.readout.contrast_error
    return "fraction", result.fraction, result.fraction_error


def section(result: Calibration) -> Section:
    variances = [Series("points", result.times, result.variances, "measured")]
    name, values, errors = _measured(result)
    fractions = [by_shot(values, "shots", x=result.scan, error=errors)]
    if result.detected:
        grid = np.linspace(min(result.times[0], result.best), max(result.times[-1], result.best), 200)
        swing = result.envelope(grid) / 2
        variances.append(Series("line", grid, swing**2 / 2, "likelihood"))
        edges = (
            result.middle + np.r_[swing, np.nan, -swing]
            if name == "fraction"
            else np.r_[2 * swing, np.nan, 2 * swing]
        )
        fractions.append(Series("line", np.r_[grid, np.nan, grid], edges, "envelope"))
    marks = [(result.best, "best")] * result.trusted
    label = phase.fraction_label(result.readout) if name == "fraction" else name
    figures = [
        Chart("Every shot", result.scan_name, label, fractions, marks=marks),
        Chart("Signal variance", result.scan_name, "variance of R", variances, marks=marks),
    ]
    text = "The variance is 0 where no signal was identified. The best value comes from all shots at once."
    return Section("Contrast", text, [Panel(figures=figures)], "curve", plotted=True)
