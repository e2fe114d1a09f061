"""The report on a timing calibration."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.physics.interference.calibration import Calibration
from eigenshot.report.page import Chart, Finding, Page, Panel, Section, Series, by_shot, with_error
from eigenshot.report.pages import phase, run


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
    return Page(
        "Timing calibration",
        [*run.cautions(result.run), *findings(result), run.finding(result.run)],
        [
            section(result),
            *([phase.ports(result.readout)] if result.readout else []),
            run.section(result.run),
        ],
        run.with_columns(result.run, dict(zip((name, f"{name}_error"), values, strict=True))),
        run.numbers(result.run) | {name: getattr(result, name) for name in names},
    )


def findings(result: Calibration) -> list[Finding]:
    if not result.detected:
        return [
            Finding(
                f"No interference was detected at any {result.scan_name}, so there is no best value.", "curve"
            )
        ]
    if result.doubts:
        return [
            Finding(f"There is no best {result.scan_name} to trust: {doubt}.", "curve")
            for doubt in result.doubts
        ]
    texts = [f"The contrast is highest at {result.scan_name} = {with_error(result.best, result.best_error)}."]
    if result.inside:
        texts.append(
            f"The visibility there is {with_error(result.visibility, result.visibility_error)}, and falls off with a "
            f"Gaussian width of {with_error(result.width, result.width_error)}."
        )
    else:
        texts.append(
            "That may lie beyond the scan, since the contrast is seen to fall on one side only: scan further."
        )
    return [Finding(text, "curve") for text in texts]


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
    figures = [
        Chart("Signal variance", result.scan_name, "variance of the fraction", variances),
        Chart("Every shot", result.scan_name, name, fractions),
    ]
    text = "The variance is 0 where no signal was identified. The best value comes from all shots at once."
    return Section("Contrast", text, [Panel(figures=figures)], "curve", plotted=True)
