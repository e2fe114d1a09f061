"""What someone who watches a run should be told at once. Each test gives the faults that hold now, by kind."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import groupby, takewhile
from typing import Any, TypeAlias

import numpy as np

from eigenshot.physics.analysis import Analysis
from eigenshot.physics.causes.modes import SHAKY
from eigenshot.physics.causes.parameters import ORDER

Row: TypeAlias = Mapping[str, Any]

SETTLED = 30  # shots, before which modes come and go with the statistics
EMPTY = 0.1  # of the atoms in a good shot
IN_A_ROW = 3  # empty shots that make a loss: one or two are a miss
NO_ATOMS = "no atoms"  # the flag of a shot within a loss
NOTABLE = 0.05  # of the variance, that a new mode must hold
MOSTLY = 0.5  # of a mode's variance, that a drift must explain


def of_shots(rows: Sequence[Row]) -> dict[str, str]:
    """The faults of the newest of these rows."""
    last = rows[-1]
    if reason := last["set_aside"]:
        first, *later = reversed(list(takewhile(lambda row: row["set_aside"], reversed(rows))))
        text = (
            f"Every shot since {first['file']} has failed: {reason}."
            if later
            else f"{first['file']} failed: {reason}."
        )
        return {"failure": text}
    good = [row for row in rows if not row["set_aside"]]
    if empty := _empty_streak(good):
        return {NO_ATOMS: f"No atoms since {empty[0]['file']}."} if _is_loss(good, empty) else {}
    return {"oddity": f"{last['file']} is unusual: {last['flag']}."} if last.get("flag") else {}


def _are_empty(rows: Sequence[Row]) -> list[bool]:
    """None is, until the run has shown some atoms."""
    amounts, errors = (
        np.array([row.get(name) or 0 for row in rows], float)
        for name in ("summed_density", "summed_density_error")
    )
    sound = amounts[[row.get("flag") != NO_ATOMS for row in rows]]
    usual = np.quantile(sound, 0.75) if len(sound) else np.inf
    return list((amounts < EMPTY * usual) & (EMPTY * usual > np.median(errors)))


def _empty_streak(rows: Sequence[Row]) -> Sequence[Row]:
    return rows[len(rows) - len(list(takewhile(bool, reversed(_are_empty(rows))))) :]


def _is_loss(rows: Sequence[Row], streak: Sequence[Row]) -> bool:
    """A scan may pass through empty shots. A loss lasts twice as long as any such stretch did."""
    earlier = groupby(zip(_are_empty(rows), rows[: -len(streak)], strict=False), key=lambda pair: pair[0])
    stretches = [[row.get("flag") for _, row in group] for empty, group in earlier if empty]
    usual = max((len(flags) for flags in stretches if NO_ATOMS not in flags), default=0)
    return len(streak) >= max(IN_A_ROW, 2 * usual + 1) or any(row.get("flag") == NO_ATOMS for row in streak)


def of_rounds(now: Analysis, before: Analysis | None) -> dict[str, str]:
    """Slow drifts, odd shots among the newest, and strong modes that the last analysis lacked."""
    if before is None or before.run.used.sum() < SETTLED:
        return {}
    table, links = now.mode_table, now.drivers
    strong = (table["stability"] > SHAKY) & (now.modes.variances > NOTABLE * now.modes.total_variance)
    faults = {
        f"new {label}": f"A new mode has appeared: {label}."
        for label in Counter(table["label"][strong]) - Counter(before.labels)
    }
    for name, flag in zip(now.run.table["file"][-IN_A_ROW:], now.flags[-IN_A_ROW:], strict=True):
        faults |= {name: f"{name} is unusual: {flag}."} if flag else {}
    order = np.flatnonzero(now.modes.used)
    for mode in links["mode"][links["parameter"] == ORDER]:
        if (trend := np.corrcoef(order, now.modes.weights[order, mode])[0, 1]) ** 2 > MOSTLY:
            name = table["column"][mode] or now.names[mode]
            faults[f"drift of {name}"] = f"Slow drift: {name} is going {'up' if trend > 0 else 'down'}."
    return faults
