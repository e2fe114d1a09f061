"""The report on a recording's sources: each one's trace, spectrum and histogram."""

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.physics.recording import SeparatedRecording
from eigenshot.report.page import (
    Chart,
    Finding,
    Page,
    Panel,
    Section,
    Series,
    counted,
    histogram,
    listed,
    trace,
)
from eigenshot.report.pages import decomposition
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.measures import kurtosis

MOST_PANELS = 64


def page(result: SeparatedRecording) -> Page:
    found, (samples, count) = result.separation, result.sources.shape
    text = f"{counted(len(result.channels), 'channel')} of {counted(samples, 'sample')} hold {counted(count, 'source')}."
    findings = [Finding(f"{text} {result.note}".strip(), "sources")]
    table = described(result.sources)
    if isinstance(found, Decomposition):
        table = table.assign(variance=found.variances, unresolved=found.unresolved)
        findings += [Finding(caveat) for caveat in decomposition.caveats(found, "source")]
    elif not found.converged:
        findings.append(Finding("The search did not converge."))
    if result.dropped:
        findings.append(Finding(f"The cleaned recording lacks source {listed(result.dropped)}."))
    numbers = {
        "channels": result.channels,
        "rate": result.rate,
        "converged": found.converged,
        "sources": table,
    }
    return Page("Sources", findings, [section(result.sources, table, result.rate)], table, numbers)


def described(sources: Array) -> pd.DataFrame:
    return pd.DataFrame(
        {"source": range(sources.shape[1]), "kurtosis": [kurtosis(source) for source in sources.T]}
    )


def section(sources: Array, table: pd.DataFrame, rate: float | None) -> Section:
    panels = []
    for index, source in enumerate(sources.T[:MOST_PANELS]):
        frequencies, power = _spectrum(source)
        figures = [
            Chart("Trace", "time" if rate else "sample", "", [trace(source.real, rate or 1)]),
            Chart(
                "Spectrum",
                "frequency" if rate else "cycles a sample",
                "power",
                [Series("line", frequencies * (rate or 1), power)],
                log=True,
            ),
            Chart("Histogram", "value", "count", [histogram(source.real)]),
        ]
        doubt = "unresolved" if "unresolved" in table and table["unresolved"][index] else ""
        panels.append(
            Panel(f"Source {index}", f"Excess kurtosis {table['kurtosis'][index]:.2f}.", figures, doubt=doubt)
        )
    return Section("Sources", panels=panels, anchor="sources", plotted=True)


def _spectrum(source: Array) -> tuple[Array, Array]:
    """Estimate the power spectrum by Welch's method."""
    from scipy.signal import welch  # slow to import

    length = int(np.clip(len(source) // 4, min(8, len(source)), 1024))
    frequencies, power = welch(source, nperseg=length, return_onesided=source.dtype.kind != "c")
    return np.sort(frequencies), power[np.argsort(frequencies)]
