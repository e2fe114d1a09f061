"""The scan's answer: the law of each link, with its values in the run's units."""

from __future__ import annotations

from collections.abc import Sequence
from math import hypot
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.imaging.shots import Run
from eigenshot.physics.causes.drivers import Link
from eigenshot.physics.causes.laws import Value
from eigenshot.physics.causes.parameters import Parameter
from eigenshot.physics.causes.regression import residual
from eigenshot.physics.causes.scans import Fit, Scan, ballistic_law, best_law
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
    """What was measured in each shot.

    Attributes:
        zero: The value for no atoms, if that has a meaning.
        shared: The relative error that all shots have in common, which their scatter does not show.
        thermal: Whether it is the width of a Gaussian cloud, whose expansion gives a temperature.
    """

    name: str
    unit: str
    values: Array
    errors: Array
    zero: float | None = None
    shared: float = 0.0
    thermal: bool = False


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
                hypot(error, hypot(gain_error, series.shared) * each.of_y * each.value),
            )
            for each, error in scan.values(fit)
        ]
        rows = [
            (
                each.quantity,
                each.value,
                error,
                _unit(series.unit, unit or f"[{parameter.name}]", each),
            )
            for each, error in values
        ]
        if (
            series.thermal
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
            if row[0] not in ("phase", "offset") and (row[0] != "limit" or series.zero)
        )
        curves.extend(
            (series.name, mode, parameter.name, x, y + zero) for x, y in zip(*scan.curve(fit), strict=True)
        )
        if fit.law.name == "oscillation":
            numbers = np.reshape([(each.value, error) for each, error in values], (-1, 2 * len(OF_A_WAVE)))
            waves.extend((mode, parameter.name, scan.x[0], *row) for row in numbers)

    for mode, (series, label, own) in enumerate(zip(modes, labels, links, strict=True)):
        known = np.isfinite(series.errors)
        for link in own:
            parameter = next((each for each in link.alike if not each.clock), link.parameters[0])
            if link.kind == "product" or not parameter.numeric:
                continue
            x = parameter.lagged(link.lag).values
            if label == "width" and not parameter.clock and unit_of(parameter, run) in (*SECONDS, ""):
                if parameter.name not in expanding:
                    scans = [
                        (each, Scan.of(x, each.values, each.errors, proportional=True))
                        for each in _widths(run, np.flatnonzero(sound)[known])
                    ]
                    fits = [(each, scan, fit) for each, scan in scans if (fit := ballistic_law(scan))]
                    for each, scan, fit in fits:
                        record(each, mode, parameter, scan, fit)
                    expanding[parameter.name] = bool(fits)
                if expanding[parameter.name]:
                    continue
            y = _without_others(series.values[known], link, own) - (series.zero or 0)
            scan = Scan.of(x, y, series.errors[known], proportional=series.zero is not None)
            fit = best_law(scan, decays=label == "number", cycles=link.cycles)
            # Any drift bends, so against a clock a bend is no law.
            if fit and not (parameter.clock and fit.law.name in ("parabola", "peak")):
                record(series, mode, parameter, scan, fit)
    tables = ((laws, LAW_COLUMNS), (curves, CURVE_COLUMNS), (waves, WAVE_COLUMNS))
    return Answers(*(pd.DataFrame(rows, columns=list(columns)).astype(columns) for rows, columns in tables))


def _widths(run: Run, shots: Array) -> list[Measurand]:
    """List the widths along the rows and the columns: of the one cloud, or of each."""
    assert run.reduction
    unit, scale = ("µm", run.pixel / run.reduction.binning) if run.pixel else ("pixels", 1.0)
    found = []
    for cloud, shape in enumerate(run.clouds.shapes):
        thermal = shape is None or shape.gaussian
        for axis in ("row", "column"):
            name = f"cloud_{cloud}_" * (len(run.clouds.shapes) > 1) + f"width_{axis}"
            widths, errors = (scale * run.table[column].iloc[shots] for column in (name, f"{name}_error"))
            # The wings that one shot misses, all miss: in simulations the widths of a run are low by up to one error.
            shared = float((errors / widths).median())
            found.append(Measurand(name, unit, widths.to_numpy(), errors.to_numpy(), None, shared, thermal))
    return found


def _without_others(values: Array, link: Link, links: Sequence[Link]) -> Array:
    """Subtract what the mode's other links add to it."""
    if len(links) == 1:
        return values
    others = np.hstack([each.design - each.design.mean(axis=0) for each in links if each is not link])
    # A product brings its factors along, and one of those may be this link's own.
    others = others[:, residual(others, link.design).var(axis=0) > 1e-9 * others.var(axis=0)]
    amounts = np.linalg.lstsq(np.column_stack([others, link.design, np.ones(len(values))]), values)[0]
    return np.asarray(values - others @ amounts[: others.shape[1]])


def unit_of(parameter: Parameter, run: Run) -> str:
    """Look up a parameter's unit: "" if there is none."""
    return run.units.get(parameter.name) or parameter.unit


def _unit(of_y: str, of_x: str, value: Value) -> str:
    """Write the product of two powers of units."""
    top = of_y * value.of_y
    if value.of_x >= 0:
        return top + of_x * value.of_x
    hertz = {"s": "Hz", "ms": "kHz"}.get(of_x) if value.quantity == "frequency" else None
    return hertz or f"{top or 1}/{of_x}{'²' * (value.of_x == -2)}"
