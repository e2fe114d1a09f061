"""The report on the phase difference of two interferometers."""

import numpy as np
import pandas as pd

from eigenshot.physics.interference.differential import DifferentialPhase
from eigenshot.report.page import Chart, Finding, Page, Panel, Section, Series, Value, by_shot, with_error


def page(result: DifferentialPhase) -> Page:
    phases = np.linspace(0, 2 * np.pi, 200)[:, None] + [0, result.value]
    a, b = (result.offsets + result.amplitudes * np.cos(phases)).T
    chart = Chart(
        "The two signals",
        "a",
        "b",
        [by_shot(result.signals[:, 1], "shots", x=result.signals[:, 0]), Series("line", a, b, "fit")],
    )
    value = Value("phase difference", result.value, result.error, "rad", bool(result.doubts))
    return Page(
        "Differential phase",
        [
            *(Finding.doubting("Don't trust this", doubt) for doubt in result.doubts),
            Finding(
                f"The phase difference is {with_error(result.value, result.error)} rad. Its sign can't be known.",
                "pairs",
                values=[value],
                doubted=value.doubted,
            ),
        ],
        [Section("Signals", panels=[Panel(figures=[chart])], anchor="pairs", plotted=True)],
        pd.DataFrame(result.signals, columns=["a", "b"]),
        {
            name: getattr(result, name)
            for name in ("value", "error", "doubts", "offsets", "amplitudes", "noise")
        },
        headlines=[value],
    )
