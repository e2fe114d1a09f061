"""The report on a recording's sources: each one's trace, spectrum and histogram."""

from dataclasses import replace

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
    percent,
    trace,
)
from eigenshot.report.pages import decomposition, run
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
        caveats = decomposition.caveats(found, "source")
        patterns = [pattern.real for pattern in found.components]
        shares = found.variances / found.total_variance
    else:
        caveats = ["The search did not converge."] * (not found.converged)
        patterns = list(np.sqrt(np.mean(abs(found.mixing) ** 2, axis=0)).T)
        shares = result.sources.var(axis=0) / result.sources.var(axis=0).sum()
    findings += [
        Finding(caveat, "sources", "caution", "Record for longer, or ask for fewer with --n-components.")
        for caveat in caveats
    ]
    if result.dropped:
        findings.append(Finding(f"The cleaned recording lacks source {listed(result.dropped)}."))
    numbers = {
        "channels": result.channels,
        "rate": result.rate,
        "converged": found.converged,
        "sources": table,
    }
    sources = section(result.sources, table, result.rate)
    panels = [
        replace(
            panel,
            text=f"{percent(share)} of the variance. {panel.text}",
            figures=[
                Chart("Pattern", "", "", [Series("bars", np.array(result.channels), pattern)]),
                *panel.figures[:2],
            ],
            more=panel.figures[2:],
            doubt="dropped" if index in result.dropped else panel.doubt,
            tick=index in result.dropped,
        )
        for index, (panel, pattern, share) in enumerate(zip(sources.panels, patterns, shares, strict=False))
    ]
    recipe = {
        "separate": {name: value for name, value in result.recipe["separate"].items() if name != "drop"}
    }
    origin = run.origin_of(recipe, "separate", [counted(len(result.channels), "channel")])
    return Page(
        "Sources",
        findings,
        [_stacked(result), replace(sources, panels=panels)],
        table,
        numbers,
        origin=origin,
    )


def _stacked(result: SeparatedRecording) -> Section:
    sources = result.sources.real.T[:MOST_PANELS]
    scaled = (source / (2 * np.quantile(abs(source), 0.999) + 1e-300) for source in sources)
    series = [trace(source - index, result.rate or 1, 1200) for index, source in enumerate(scaled)]
    rows = [f"source {index}" + " (dropped)" * (index in result.dropped) for index in range(len(sources))]
    chart = Chart("All sources", "time" if result.rate else "sample", "", series, rows=rows)
    return Section("Overview", panels=[Panel(figures=[chart])], anchor="overview")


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
