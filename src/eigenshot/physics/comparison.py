"""What changed between two runs, in the atoms and in the light."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import special

from eigenshot.arrays import Array
from eigenshot.imaging.shots import Run
from eigenshot.physics.causes.quantities import ACCURACY
from eigenshot.physics.causes.regression import true_spread
from eigenshot.physics.clouds.measures import MEASURES
from eigenshot.result import Result, along

FALSE_ALARMS = 0.01  # of any false row, among the atoms' and among the light's
# Between days, the probe's own structure moves a mean by about so much: of a number or a width, of the width for
# a centre, and in radians. It is the table's own `ACCURACY` in each of two runs.
SYSTEMATIC = 2**0.5 * ACCURACY
NOTABLE_LIGHT = 0.03  # the relative change of the beam or the noise that is worth a row
FEWEST_FOR_A_SPREAD = 8  # shots
COLUMNS = {
    "quantity": str,
    "statistic": str,
    "before": float,
    "after": float,
    "error": float,
    "p_value": float,
    "unit": str,
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Comparison(Result):
    """What changed from one run to another.

    Attributes:
        changes: A row for each significant change in the atoms: the table's column as `quantity`, the `statistic`
            ("mean" or "spread"), its value `before` and `after`, the `error` of their difference, and the
            `p_value`, corrected for all that was tried.
        tested: The same for all that was tried.
        light: The same for the probe's counts, a pixel's noise and the background.
        new_modes: The labels of modes that only the later run has, and `lost_modes` those that it lacks.
        before: The earlier run's mean image, and `after` the later one's. Their backgrounds are taken off.
    """

    changes: pd.DataFrame
    tested: pd.DataFrame
    light: pd.DataFrame
    new_modes: tuple[str, ...]
    lost_modes: tuple[str, ...]
    before: Array = along("*")
    after: Array = along("*")
    recipe: dict[str, Any] = field(default_factory=dict)

    @property
    def difference(self) -> Array:
        """The later mean image less the earlier one."""
        return np.asarray(self.after - self.before)


class Summary(NamedTuple):
    """A statistic of one run, the variance of that value, and the degrees of freedom of that variance."""

    value: float
    variance: float
    freedom: float


def compare_tables(before: Run, before_sound: Array, after: Run, after_sound: Array) -> pd.DataFrame:
    """Test the mean and the spread of each measure that both runs have."""
    shared = [
        name for name in before.units if f"{name}_error" in before.units and f"{name}_error" in after.units
    ]
    same_clouds = not any(name.startswith("cloud_") for name in before.units.keys() ^ after.units.keys())
    names = [name for name in shared if not name.startswith("cloud_") or same_clouds]
    # With several clouds, the whole one's centre and widths only repeat how the atoms are shared out.
    several = any(name.startswith("cloud_") for name in names)
    names = [
        name
        for name in names
        if name != "background_density"
        and name.replace("summed_density", "atom_number") not in set(names) - {name}
    ]
    names = [name for name in names if not several or name not in MEASURES or name == "summed_density"]
    rows = []
    for name in names:
        first, second = (
            _summaries(run, sound, name) for run, sound in ((before, before_sound), (after, after_sound))
        )
        rows += [
            _row(name, statistic, first[statistic], second[statistic], before.units[name])
            for statistic in first
            if statistic in second
        ]
    return _corrected(rows)


def significant(tested: pd.DataFrame) -> pd.DataFrame:
    return tested[tested["p_value"] < FALSE_ALARMS].reset_index(drop=True)


def compare_light(before: Run, after: Run) -> pd.DataFrame:
    """List what changed in the imaging: the probe's counts and a pixel's noise among the atoms, and the background."""
    rows, area = [], before.mask & after.mask & (before.atom_mask | after.atom_mask | ~before.atom_mask.any())
    if before.noise and after.noise and area.any():
        images = {("pixel noise", "OD"): [np.sqrt(run.empty_variance()) for run in (before, after)]}
        if before.noise.light is not None and after.noise.light is not None:
            images["probe counts", "counts"] = [before.noise.light, after.noise.light]
        for (name, unit), pair in images.items():
            means = [float(image[area].mean()) for image in pair]
            earlier, later = (Summary(mean, (NOTABLE_LIGHT / 2 * mean) ** 2, np.inf) for mean in means)
            rows.append(_row(name, "mean", earlier, later, unit))
        first, second = (_summaries(run, run.used, "background_density") for run in (before, after))
        rows += (
            [_row("background_density", "mean", first["mean"], second["mean"], "OD")]
            if first and second
            else []
        )
    return significant(_corrected(rows))


def _summaries(run: Run, sound: Array, name: str) -> dict[str, Summary]:
    """Give a column's mean, and its true spread if there are enough shots."""
    values, errors = (run.table.loc[sound, column].to_numpy(float) for column in (name, f"{name}_error"))
    known = np.isfinite(values + errors)
    values, errors, count = values[known], errors[known], int(known.sum())
    if count < 2 or (name.endswith("angle") and np.median(errors) > 0.15):  # a round cloud has no angle
        return {}
    if name.endswith("angle"):  # about the nearest axis, where it may wrap
        middle = np.angle(np.mean(np.exp(2j * values))) / 2
        values = (values - middle + np.pi / 2) % np.pi - np.pi / 2 + middle
    size = (
        1.0
        if name.endswith("angle")
        else abs(np.nanmedian(run.table.loc[sound, name.replace("centre", "width")]))
    )
    deviations = values - values.mean()
    # Shots that drift count for fewer.
    correlation = np.clip(
        deviations[1:] @ deviations[:-1] / (deviations @ deviations + 1e-300) - count**-0.5, 0, 0.9
    )
    independent = max(2, count * (1 - correlation) / (1 + correlation))
    # What the stated errors have beyond the shots' whole scatter is common to them all, and does not average out.
    noise = np.minimum(errors, values.std(ddof=1))
    common = np.median(errors**2 - noise**2) + 4 * np.median(noise**2) / count + (SYSTEMATIC * size) ** 2
    variance = values.var(ddof=1) / independent
    found = {
        "mean": Summary(
            float(values.mean()),
            float(variance + common),
            (independent - 1) * (1 + common / (variance + 1e-12 * common + 1e-300)) ** 2,
        )
    }
    if count >= FEWEST_FOR_A_SPREAD:
        spread, error, usual = true_spread(values, noise)
        error = max(error, spread / np.sqrt(2 * independent))
        found["spread"] = Summary(
            spread,
            error**2 + usual**4 / (9 * (spread**2 + usual**2) + 1e-300) + (SYSTEMATIC * size / 4) ** 2,
            count - 1,
        )
    return found


def _row(name: str, statistic: str, first: Summary, second: Summary, unit: str) -> tuple[Any, ...]:
    """Make Welch's test of two summaries."""
    variance, change = first.variance + second.variance + 1e-300, second.value - first.value
    change = (change + np.pi / 2) % np.pi - np.pi / 2 if name.endswith("angle") else change
    freedom = 1 / (sum((each.variance / variance) ** 2 / each.freedom for each in (first, second)) + 1e-6)
    return (
        name,
        statistic,
        first.value,
        second.value,
        variance**0.5,
        2 * special.stdtr(freedom, -abs(change) / variance**0.5),
        unit,
    )


def _corrected(rows: list[tuple[Any, ...]]) -> pd.DataFrame:
    table = pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)
    return table.assign(p_value=(table["p_value"] * len(table)).clip(upper=1))
