"""Damped oscillations of modes against a parameter, and modes that are the sine and cosine of one motion."""

from itertools import combinations

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.physics.causes.parameters import Parameter
from eigenshot.physics.waves import Wave, fit_wave

FITTED = ("frequency", "damping", "amplitude", "phase", "offset")
COLUMNS = {"mode": int, "parameter": str, "origin": float} | {
    f"{name}{end}": float for name in FITTED for end in ("", "_error")
}


def fit_oscillations(weights: Array, drivers: pd.DataFrame, parameters: list[Parameter]) -> pd.DataFrame:
    """A row for each driven mode that swings at least once over the scan."""
    by_name, rows = {each.name: each for each in parameters}, []
    for mode, name, kind in zip(drivers["mode"], drivers["parameter"], drivers["kind"], strict=True):
        parameter = by_name[name]
        if kind == "straight" or not parameter.numeric or parameter.levels < 8:
            continue
        x, y = parameter.values[parameter.codes >= 0], weights[parameter.codes >= 0, mode]
        wave = fit_wave(x, y, damped=True, origin=x.min())
        cubic = np.polynomial.Polynomial.fit(x, y, 3)
        if wave.frequency * np.ptp(x) > 1 and wave.scatter < min(0.8 * np.std(y - cubic(x)), 0.65 * y.std()):
            rows.append(
                (
                    mode,
                    name,
                    wave.origin,
                    *(v for key in FITTED for v in (getattr(wave, key), wave.errors[key])),
                )
            )
    return pd.DataFrame(rows, columns=list(COLUMNS)).astype(COLUMNS)


def wave_of(row: dict[str, float]) -> Wave:
    """The curve of one row of the table."""
    return Wave(**{key: row[key] for key in (*FITTED, "origin")}, errors={}, scatter=np.nan, chance=np.nan)


def partners(weights: Array, modes: list[int], oscillations: pd.DataFrame) -> Array:
    """For each mode the one that is a quarter of a cycle from it, or −1."""
    found = np.full(weights.shape[1], -1)
    pairs = []
    for first, second in combinations(oscillations.to_dict("records"), 2):
        apart = abs(first["frequency"] - second["frequency"])
        alike = apart < max(
            3 * np.hypot(first["frequency_error"], second["frequency_error"]), 0.01 * first["frequency"]
        )
        if (
            first["parameter"] == second["parameter"]
            and alike
            and abs(np.sin(first["phase"] - second["phase"])) > 0.5
        ):
            pairs.append((first["mode"], second["mode"]))
    for one, other in (
        combinations(modes, 2) if len(weights) >= 20 else []
    ):  # with no time logged, they ring an ellipse
        white = np.linalg.qr(weights[:, [one, other]])[0]
        squares = np.sum(white**2, axis=1)
        if squares.std() < 0.3 * squares.mean() and len(np.unique(np.round(np.arctan2(*white.T) * 2))) > 8:
            pairs.append((one, other))
    for one, other in pairs:
        if found[one] == found[other] == -1:
            found[one], found[other] = other, one
    return found
