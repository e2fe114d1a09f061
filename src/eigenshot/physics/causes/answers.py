"""The scan's answer: the law of each link, with its values in the run's units."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.imaging.shots import Run
from eigenshot.physics.causes.drivers import Link
from eigenshot.physics.causes.laws import Fit, Scan, ballistic_law, best_law
from eigenshot.physics.causes.parameters import Parameter, parameters_of
from eigenshot.physics.clouds.measures import on_halo

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "μs": 1e-6, "ns": 1e-9}
HALO_DRAG = 0.04  # of a shift: simulated ports on a halo that stays in place read 2 to 7% low
KELVIN_PER_DALTON = 1.20272e-4  # of mv²/k, for a speed of 1 m/s
LAW_COLUMNS = {
    "of": str,
    "mode": int,
    "parameter": str,
    "law": str,
    "quantity": str,
    "value": float,
    "error": float,
    "unit": str,
}
CURVE_COLUMNS = {"of": str, "mode": int, "parameter": str, "x": float, "y": float}
OF_A_WAVE = ("frequency", "damping", "amplitude", "phase", "offset")
WAVE_COLUMNS = {"mode": int, "parameter": str, "origin": float} | {
    f"{name}{end}": float for name in OF_A_WAVE for end in ("", "_error")
}


class Measurand(NamedTuple):
    """What was measured in each shot, with its errors. `zero` is the value for no atoms, if that has a meaning."""

    name: str
    unit: str
    values: Array
    errors: Array
    zero: float | None = None


class Answers(NamedTuple):
    laws: pd.DataFrame
    curves: pd.DataFrame
    oscillations: pd.DataFrame


def answer_scans(
    modes: Sequence[Measurand], labels: Sequence[str], links: Sequence[Sequence[Link]], run: Run, sound: Array
) -> Answers:
    """Fit a law to each link of the modes. Widths that grow from a time of 0 are tried as an expansion first."""
    laws, curves, waves = (list[tuple[Any, ...]]() for _ in range(3))
    expanding: dict[str, bool] = {}

    def record(series: Measurand, mode: int, parameter: Parameter, scan: Scan, fit: Fit) -> None:
        unit, zero = unit_of(parameter, run), series.zero or 0.0
        gain_error = HALO_DRAG * (labels[mode] == "shift" and on_halo(run.clouds.shapes))
        values = [
            (
                each._replace(value=each.value + zero * (each.quantity == "offset")),
                float(np.hypot(error, gain_error * each.of_y * each.value)),
            )
            for each, error in scan.values(fit)
        ]
        rows = [
            (
                each.quantity,
                each.value,
                error,
                _unit(series.unit, each.of_y, unit or f"[{parameter.name}]", each.of_x),
            )
            for each, error in values
        ]
        if (
            fit.law.name == "ballistic"
            and run.pixel
            and run.reduction
            and (mass := run.reduction.optics.mass)
            and unit in SECONDS
        ):
            speed, error = np.array(rows[0][1:3]) * 1e-6 / SECONDS[unit]
            temperature = 1e6 * KELVIN_PER_DALTON * mass * speed**2
            rows.append(("temperature", temperature, 2 * temperature * error / speed, "µK"))
        laws.extend(
            (series.name, mode, parameter.name, fit.law.name, *row)
            for row in rows
            if row[0] not in ("phase", "offset")
        )
        curves.extend(
            (series.name, mode, parameter.name, x, y + zero) for x, y in zip(*scan.curve(fit), strict=True)
        )
        if fit.law.name == "oscillation":
            numbers = np.reshape([(each.value, error) for each, error in values], (-1, 2 * len(OF_A_WAVE)))
            waves.extend((mode, parameter.name, scan.x[0], *row) for row in numbers)

    for mode, (series, label, own) in enumerate(zip(modes, labels, links, strict=True)):
        for link in own:
            parameter = _plainest(link, run, sound)
            if link.kind == "product" or not parameter.numeric:
                continue
            x = parameter.lagged(link.lag).values
            if label == "width" and not parameter.clock and unit_of(parameter, run) in (*SECONDS, ""):
                if parameter.name not in expanding:
                    scans = [
                        (each, Scan.of(x, each.values, each.errors, proportional=True))
                        for each in _widths(run, sound)
                    ]
                    fits = [(each, scan, fit) for each, scan in scans if (fit := ballistic_law(scan))]
                    for each, scan, fit in fits:
                        record(each, mode, parameter, scan, fit)
                    expanding[parameter.name] = bool(fits)
                if expanding[parameter.name]:
                    continue
            y = _without_others(series.values, link, own) - (series.zero or 0)
            scan = Scan.of(x, y, series.errors, proportional=series.zero is not None)
            fit = best_law(scan, decays=label == "number", cycles=link.cycles)
            # Any drift bends, so against a clock a bend is no law.
            if fit and not (parameter.clock and fit.law.name in ("parabola", "peak")):
                record(series, mode, parameter, scan, fit)
    tables = ((laws, LAW_COLUMNS), (curves, CURVE_COLUMNS), (waves, WAVE_COLUMNS))
    return Answers(*(pd.DataFrame(rows, columns=list(columns)).astype(columns) for rows, columns in tables))


def _plainest(link: Link, run: Run, sound: Array) -> Parameter:
    """Take a scan that ran in order in place of the shot order, which can't be told from it."""
    first = link.parameters[0]
    if not first.clock or link.between_shots:
        return first
    return next(
        (
            each
            for each in parameters_of(run.table.loc[sound, list(run.parameters)])
            if not each.clock and first.goes_with(each)
        ),
        first,
    )


def _widths(run: Run, sound: Array) -> list[Measurand]:
    """List the widths along the rows and the columns: of the one cloud, or of each."""
    assert run.reduction
    unit, scale = ("µm", run.reduction.optics.pixel) if run.pixel else ("pixels", 1)
    names = [name for name in run.units if name.endswith(("width_row", "width_column"))]
    return [
        Measurand(
            name,
            unit,
            *(run.table.loc[sound, column].to_numpy(float) * scale for column in (name, f"{name}_error")),
        )
        for name in names[2:] or names
    ]


def _without_others(values: Array, link: Link, links: Sequence[Link]) -> Array:
    """Subtract what the mode's other links add to it."""
    if len(links) == 1:
        return values
    others = np.hstack([each.design - each.design.mean(axis=0) for each in links if each is not link])
    amounts = np.linalg.lstsq(np.column_stack([others, link.design, np.ones(len(values))]), values)[0]
    return np.asarray(values - others @ amounts[: others.shape[1]])


def unit_of(parameter: Parameter, run: Run) -> str:
    """Look up a parameter's unit: "" if there is none."""
    return run.units.get(parameter.name) or parameter.unit


def _unit(of_y: str, y_power: int, of_x: str, x_power: int) -> str:
    """Write the product of two powers of units."""
    top = of_y * y_power
    if x_power >= 0:
        return top + of_x * x_power
    inverse = {"s": "Hz", "ms": "kHz"}.get(of_x) if x_power == -1 and not top else None
    return inverse or f"{top or 1}/{of_x}{'²' * (x_power == -2)}"
