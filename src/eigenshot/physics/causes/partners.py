"""Modes that are the sine and cosine of one motion."""

from itertools import combinations

import numpy as np
import pandas as pd

from eigenshot.arrays import Array


def partners(weights: Array, oscillations: pd.DataFrame) -> Array:
    """Find for each mode the one that is a quarter of a cycle from it, or −1."""
    found = np.full(weights.shape[1], -1)
    pairs = []
    for first, second in combinations(oscillations.to_dict("records"), 2):
        apart = abs(first["frequency"] - second["frequency"])
        alike = apart < max(
            3 * np.hypot(first["frequency_error"], second["frequency_error"]), 0.01 * first["frequency"]
        )
        if (
            first["mode"] != second["mode"]
            and first["parameter"] == second["parameter"]
            and alike
            and abs(np.sin(first["phase"] - second["phase"])) > 0.5
        ):
            pairs.append((first["mode"], second["mode"]))
    for one, other in (
        combinations(range(weights.shape[1]), 2) if len(weights) >= 20 else []
    ):  # with no time logged, they ring an ellipse
        white = np.linalg.qr(weights[:, [one, other]])[0]
        squares = np.sum(white**2, axis=1)
        if squares.std() < 0.3 * squares.mean() and len(np.unique(np.round(np.arctan2(*white.T) * 2))) > 8:
            pairs.append((one, other))
    for one, other in pairs:
        if found[one] == found[other] == -1:
            found[one], found[other] = other, one
    return found
