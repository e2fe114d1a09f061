"""What limits an interferometer: its noise at mid-fringe by cause, and how that averages down."""

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.imaging.shots import Run


def atoms_in(number: Array, run: Run) -> Array:
    """The atoms in a summed density. NaN without the optics."""
    assert run.reduction
    return np.asarray(number * run.reduction.binning**2 * (run.reduction.optics.atoms_per_density or np.nan))


def noise_budget(detection: float, projection: float, misses: Array, errors: Array) -> dict[str, float]:
    """Split the noise. What the shots' `misses` have beyond their `errors` is technical."""
    total = technical = total_error = technical_error = np.nan
    if len(misses) > 2:
        variance, known = misses.var(ddof=1), np.nansum(np.square([detection, projection]))
        excess, doubt = variance - np.mean(errors**2), variance * np.sqrt(2 / (len(misses) - 1))
        total, technical = np.sqrt(np.clip([known + excess, excess], 1e-24, None))
        total_error, technical_error = np.sqrt(np.square([total, technical]) + doubt) - [total, technical]
        if (
            excess < -3 * doubt
        ):  # the detection noise is only calculated, and the scatter shows that it is less
            detection = min(detection, np.sqrt(max(0, detection**2 + excess)))
    budget = {
        "detection": detection,
        "projection": projection,
        "technical": technical,
        "technical_error": technical_error,
        "total": total,
        "total_error": total_error,
        "above_projection": 20 * np.log10(total / projection),
        "above_projection_error": 20 * np.log10(1 + total_error / total) + 0 * projection,
    }
    return {name: float(value) for name, value in budget.items()}


def allan_deviation(series: Array, run: Run) -> pd.DataFrame:
    """The overlapping Allan deviation, for 1, 2, 4, … shots. Shots that are NaN are left out of the means."""
    clocks = [column for _, column in run.table.items() if column.dtype.kind == "M" and column.notna().all()]
    seconds = (clocks[0] - clocks[0].min()).dt.total_seconds().to_numpy() if clocks else None
    series = series if seconds is None else series[np.argsort(seconds, kind="stable")]
    sums, counts = (np.r_[0, np.cumsum(terms)] for terms in (np.nan_to_num(series), np.isfinite(series)))
    total, rows = counts[-1], []
    for shots in 2 ** np.arange(int(np.log2(max(1, len(series) / 3))) + 1):
        present = counts[shots:] - counts[:-shots]
        means = (sums[shots:] - sums[:-shots]) / np.where(present, present, np.nan)
        steps = means[shots:] - means[:-shots]
        if np.isfinite(steps).sum() > 1:
            deviation = np.sqrt(np.nanmean(steps**2) / 2)
            # The degrees of freedom for white noise, after Howe, Allan and Barnes (1981).
            freedom = (1.5 * total / shots - 2 * (total - 1) / (total + 1)) * shots**2 / (shots**2 + 1.25)
            rows.append((shots, deviation, deviation / np.sqrt(2 * max(freedom, 1))))
    table = pd.DataFrame(rows, columns=["shots", "deviation", "error"])
    if seconds is not None and len(seconds) > 1:
        table.insert(1, "seconds", table["shots"] * np.median(np.diff(np.sort(seconds))))
    return table
