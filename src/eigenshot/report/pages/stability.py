"""The report on a test of stability."""

import numpy as np
import pandas as pd

from eigenshot.report.page import Chart, Finding, Page, Panel, Section, Series, counted
from eigenshot.separation.stability import STABLE, Stability


def page(result: Stability) -> Page:
    count = len(result.scores)
    series = [
        Series("bars", np.arange(count), result.scores, "score"),
        Series("line", np.array([-0.5, count - 0.5]), np.full(2, STABLE), "stable above"),
    ]
    section = Section(
        "Stability", panels=[Panel(figures=[Chart("Stability", "component", "score", series)])], plotted=True
    )
    finding = Finding(
        f"{result.stable.sum()} of {counted(count, 'component')} came back in {len(result.similarities)} repeats."
    )
    return Page(
        "Stability",
        [finding],
        [section],
        pd.DataFrame(result.similarities).add_prefix("similarity_"),
        {"scores": result.scores},
    )
