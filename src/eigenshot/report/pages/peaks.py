"""The report on model-based fits of the ports."""

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.physics.interference.peaks import PeakFit
from eigenshot.report.page import Chart, Finding, Page, Panel, Picture, Section, by_shot, counted


def page(result: PeakFit) -> Page:
    numbers = {"model": result.model, "radii": np.nanmedian(result.radii, axis=0)}
    return Page(
        "Peak fits",
        [Finding(_summary(result), "peaks")],
        [section(result)],
        pd.DataFrame(columns(result)),
        numbers,
    )


def _summary(result: PeakFit) -> str:
    long, short = np.nanmedian(result.radii, axis=0)
    failed = int(np.sum(~result.converged & np.isfinite(result.misfit)))
    return (
        f"A {result.model.title()} fit of {counted(result.counts.shape[1], 'cloud')} gives radii of {long:.3g} and "
        f"{short:.3g} pixels, and leaves {np.nanmedian(result.misfit):.2g} rms."
    ) + f" It did not converge in {counted(failed, 'shot')}." * bool(failed)


def section(result: PeakFit, beside: tuple[int, Array] | None = None) -> Section:
    """`beside` is a port and its model-free share."""
    text = _summary(result) + " Structure in the residual shows where the model fails."
    if beside:
        port, free = beside
        fitted = result.shares[:, port]
        text += f" Its fraction differs from the model-free one by {np.sqrt(np.nanmean((fitted - free) ** 2)):.2g} rms."
        charts = [
            Chart("Fitted against model-free", "model-free R", "fitted R", [by_shot(fitted, x=free)]),
            Chart(
                "Their difference", "model-free R", "fitted − model-free", [by_shot(fitted - free, x=free)]
            ),
        ]
    else:
        charts = [
            Chart(
                "Summed density",
                "shot",
                "sum",
                [by_shot(c, f"port {i}") for i, c in enumerate(result.counts.T)],
            ),
            Chart(
                "Radii",
                "shot",
                "pixels",
                [by_shot(result.radii[:, 0], "long"), by_shot(result.radii[:, 1], "short")],
            ),
        ]
    return Section(
        "Peak fits",
        text,
        [Panel(figures=[*charts, Picture("Residual, rms", result.residual)])],
        "peaks",
        plotted=True,
    )


def columns(result: PeakFit) -> dict[str, Array]:
    shares = {f"fit_share_{port}": share for port, share in enumerate(result.shares.T)}
    return shares | {
        "fit_density": result.counts.sum(axis=1),
        "fit_long_radius": result.radii[:, 0],
        "fit_short_radius": result.radii[:, 1],
        "fit_residual": result.misfit,
    }
