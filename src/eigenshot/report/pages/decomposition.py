"""The report on principal or independent components, as in Figs. 5 to 7 of Segal et al. (2010)."""

from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.report.page import (
    Chart,
    Finding,
    Page,
    Panel,
    Picture,
    Section,
    Series,
    by_shot,
    counted,
    histogram,
    listed,
    percent,
    trace,
)
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.stability import Stability

MOST_PANELS = 12


def page(result: Decomposition) -> Page:
    sections = [overview(result), components(result)]
    return Page("Components", findings(result), sections, pd.DataFrame(columns(result)), numbers(result))


def _prefix(result: Decomposition) -> str:
    return "pc" if result.method in ("pca", "whitening") else "ic"


def findings(result: Decomposition, stability: Stability | None = None) -> list[Finding]:
    count, prefix = len(result.variances), _prefix(result)
    shares = result.variances / result.total_variance
    if not count:
        return [Finding("Nothing varied by more than the noise.", "overview")]
    if prefix == "pc":
        above = "above the noise " if result.variances[-1] > result.noise_floor else ""
        verb = "holds" if count == 1 else "hold"
        text = (
            f"{counted(count, 'principal component')} {above}{verb} {percent(shares.sum())} of the variance."
        )
        text += f" The first alone holds {percent(shares[0])}." if count > 1 else ""
    else:
        text = f"ICA found {counted(count, 'component')}."
        text = " ".join([text, *caveats(result, "IC")])
    if stability is not None:
        shaky = [
            f"{prefix.upper()} {index}" for index in np.flatnonzero(~stability.stable & ~result.unresolved)
        ]
        if stability.stable.all() and not result.unresolved.any():
            text += f" {'It comes' if count == 1 else 'All come'} back when the shots are resampled."
        elif len(shaky) == count:
            text += " None comes back when the shots are resampled."
        elif shaky:
            names = listed(shaky) if len(shaky) <= 4 else f"{len(shaky)} of them"
            text += (
                f" {names} {'does' if len(shaky) == 1 else 'do'} not come back when the shots are resampled."
            )
    return [Finding(text, prefix)]


def caveats(result: Decomposition, noun: str) -> list[str]:
    """What an ICA could not do."""
    block = np.flatnonzero(result.unresolved)
    names = listed(list(block)) if len(block) < 4 else f"{block[0]} to {block[-1]}"
    checks = {
        f"The {noun}s {names} are Gaussian, so they can't be told apart.": len(block) > 0,
        "There are too few samples to separate so many reliably.": len(result.variances) > 1
        and result.samples_per_component < 10
        and not result.spatial,
        "The search did not converge.": not result.converged,
    }
    return [caveat for caveat, holds in checks.items() if holds]


def shown(title: str, sample: Array, *, signed: bool = False) -> Picture | Chart:
    """An image as a picture, anything else as a curve. Complex values are shown by their modulus."""
    if sample.dtype.kind == "c":
        title, sample, signed = f"{title}, modulus", abs(sample), False
    if sample.ndim == 2:
        return Picture(title, sample, signed)
    return Chart(
        title,
        "channel",
        "",
        [Series("bars" if sample.size < 100 else "line", np.arange(sample.size), sample.ravel())],
    )


def overview(result: Decomposition) -> Section:
    index, count = np.arange(len(result.spectrum)), len(result.variances)
    series = [
        Series("points", index[:count], result.spectrum[:count], "kept"),
        Series("points", index[count:], result.spectrum[count:], "left"),
    ]
    if result.noise_floor > 0:
        series.append(Series("line", index[[0, -1]], np.full(2, result.noise_floor), "noise floor"))
    figures = [
        shown("Mean", result.mean),
        Chart("Variance spectrum", "principal component", "variance", series, log=True),
        shown("Noise left, rms", np.sqrt(result.noise_variance)),
    ]
    return Section(
        "Mean, spectrum and noise", panels=[Panel(figures=figures)], anchor="overview", plotted=True
    )


def components(result: Decomposition, stability: Stability | None = None, *, plotted: bool = True) -> Section:
    prefix, count = _prefix(result), len(result.variances)
    panels = []
    for index in range(min(count, MOST_PANELS)):
        name, weights = f"{prefix.upper()} {index}", result.weights[:, index].real
        text = f"{percent(result.variances[index] / result.total_variance)} of the variance."
        text += "" if stability is None else f" Stability {stability.scores[index]:.2f}."
        series = by_shot(weights) if len(weights) <= 5000 else trace(weights)
        figures = [
            shown(name, result.components[index], signed=True),
            Chart("Weights", "shot" if result.mean.ndim == 2 else "sample", "weight", [series]),
            Chart("Histogram", "weight", "count", [histogram(weights)]),
        ]
        doubt = "" if stability is None or stability.stable[index] else "unstable"
        doubt = "unresolved" if result.unresolved[index] else doubt
        panels.append(Panel(name, text, figures, doubt=doubt, anchor=f"{prefix}{index}"))
    if prefix == "pc":
        title, text = (
            "Principal components",
            "Uncorrelated patterns, by falling variance. Each may mix several causes.",
        )
    else:
        title, text = (
            "Independent components",
            "Mixes of the leading principal components whose weights are most independent.",
        )
    text += f" The first {MOST_PANELS} of {count} are shown." * (count > MOST_PANELS)
    return Section(title, text, panels, prefix, plotted=plotted)


def columns(result: Decomposition) -> dict[str, Array]:
    return {f"{_prefix(result)}_{index}": weights for index, weights in enumerate(result.weights.T)}


def numbers(result: Decomposition, stability: Stability | None = None) -> dict[str, Any]:
    names = ("method", "variances", "total_variance", "noise_floor", "converged", "unresolved")
    return {name: getattr(result, name) for name in names} | (
        {"stability": stability.scores} if stability else {}
    )
