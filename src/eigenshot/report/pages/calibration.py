"""The report on a timing calibration."""

import numpy as np

from eigenshot.physics.interference.calibration import Calibration
from eigenshot.report.page import Chart, Finding, Page, Panel, Section, Series, by_shot, with_error
from eigenshot.report.pages import run


def page(result: Calibration) -> Page:
    names = (
        "detected",
        "doubts",
        "best",
        "best_error",
        "inside",
        "width",
        "visibility",
        "times",
        "variances",
    )
    return Page(
        "Timing calibration",
        [*run.cautions(result.run), *findings(result), run.finding(result.run)],
        [section(result), run.section(result.run)],
        run.with_columns(result.run, {"fraction": result.fraction, "fraction_error": result.fraction_error}),
        run.numbers(result.run) | {name: getattr(result, name) for name in names},
    )


def findings(result: Calibration) -> list[Finding]:
    if not result.detected:
        return [
            Finding(
                f"No interference was detected at any {result.scan_name}, so there is no best value.", "curve"
            )
        ]
    texts = [f"Don't trust the calibration: {doubt}." for doubt in result.doubts]
    texts.append(
        f"The contrast is highest at {result.scan_name} = {with_error(result.best, result.best_error)}."
    )
    if result.inside:
        texts.append(
            f"The visibility there is {result.visibility:.2f}, and falls off with a Gaussian width of {result.width:.3g}."
        )
    else:
        texts.append(
            "That is extrapolated, since the contrast is not seen to fall on both sides: scan further."
        )
    return [Finding(text, "curve") for text in texts]


def section(result: Calibration) -> Section:
    variances = [Series("points", result.times, result.variances, "measured")]
    fractions = [by_shot(result.fraction, "shots", x=result.scan, error=result.fraction_error)]
    if result.detected:
        grid = np.linspace(min(result.times[0], result.best), max(result.times[-1], result.best), 200)
        swing = result.envelope(grid) / 2
        variances.append(Series("line", grid, swing**2 / 2, "likelihood"))
        edges = result.middle + np.r_[swing, np.nan, -swing]
        fractions.append(Series("line", np.r_[grid, np.nan, grid], edges, "envelope"))
    figures = [
        Chart("Signal variance", result.scan_name, "variance of R", variances),
        Chart("Every shot", result.scan_name, "R", fractions),
    ]
    text = "The variance is 0 where no signal was identified. The best value comes from all shots at once."
    return Section("Contrast", text, [Panel(figures=figures)], "curve", plotted=True)
