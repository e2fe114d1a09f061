"""What someone who watches a run should be told at once."""

from collections import Counter

import numpy as np

from eigenshot.physics.analysis import Analysis, InModes
from eigenshot.physics.causes.modes import SHAKY

RECENT = 10  # shots
SETTLED = 30  # shots, before which modes come and go with the statistics


def new_modes(now: Analysis, before: Analysis | None) -> list[str]:
    if before is None or before.run.used.sum() < SETTLED:
        return []
    table = now.mode_table
    clear = Counter(table["label"][~table["secondary"] & (table["stability"] > SHAKY)])
    return [f"A new mode has appeared: {label}." for label in clear - Counter(before.labels)]


def drifts(result: InModes) -> list[str]:
    """Weights whose last shots lie far from those before."""
    weights = result.modes.weights[result.modes.used & result.run.used]
    if len(weights) < SETTLED:
        return []
    earlier, recent = weights[:-RECENT], weights[-RECENT:]
    change = np.median(recent, axis=0) - np.median(earlier, axis=0)
    far = (abs(change) > 2.5 * earlier.std(axis=0)) & ~result.mode_table["secondary"].to_numpy()
    return [
        f"The weight of {result.names[index]} has drifted {'up' if change[index] > 0 else 'down'}."
        for index in np.flatnonzero(far)
    ]
