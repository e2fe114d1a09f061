"""What a recording's reader returns, and which of its channels hold signals."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import unknown

TIME = re.compile(r"(t|time|timestamp|date|seconds|zeit)\s*([(\[_/].*)?", re.IGNORECASE)
CODE = re.compile(
    r"(status|trig(ger)?|events?|markers?|stim|sti|counter|index|samples?)[\s_]*\d*", re.IGNORECASE
)
MOST_CODES = 256  # that a trigger channel takes: a byte's
RESTING = 0.95  # of the steps, over which a trigger stays put, or a counter rises by its usual step


@dataclass(frozen=True)
class Recording:
    """`data` is `(time, channels)`, of the channels that are to be separated.

    Attributes:
        rate: Samples a second, or per unit of the time column. None if the file doesn't say.
        write_sources: Takes a path, `(time, k)` values and their names.
        write_cleaned: Takes a path and values in place of `data`. All other channels stay as they are.
        full_scale: The most that the format holds, if it has such a limit.
    """

    data: Array
    rate: float | None
    names: tuple[str, ...]
    write_sources: Callable[[Path, Array, Sequence[str]], None]
    write_cleaned: Callable[[Path, Array], None]
    note: str = ""
    full_scale: float | None = None


def numbered(count: int) -> list[str]:
    return [f"channel_{index}" for index in range(count)]


def signals_among(names: Sequence[str], columns: Sequence[Array], wanted: Sequence[int | str]) -> list[int]:
    """The indices of the `wanted` channels, or else of all but times, counters, triggers, blanks and text."""
    lookup: dict[int | str, int] = {index: index for index in range(len(names))}
    lookup |= {name.casefold(): index for index, name in enumerate(names)}
    for choice in wanted:
        if (choice.casefold() if isinstance(choice, str) else choice) not in lookup:
            raise unknown("channel", str(choice), names)
    if wanted:
        return sorted({lookup[choice.casefold() if isinstance(choice, str) else choice] for choice in wanted})
    pairs = enumerate(zip(names, columns, strict=True))
    numeric = [
        index
        for index, (name, values) in pairs
        if values.dtype.kind in "iufc"
        and not (np.isnan(values).all() or is_time(values, name) or CODE.fullmatch(name))
    ]
    signals = [index for index in numeric if not _is_code(columns[index])]
    return signals if len(signals) > 1 else numeric  # else the signals themselves move in steps


def passed_through(names: Sequence[str], signals: Sequence[int]) -> str:
    others = [name for index, name in enumerate(names) if index not in signals]
    return f"Passed through, not separated: {', '.join(others)}." if others else ""


def is_time(values: Array, name: str) -> bool:
    """By its name, or because it never falls and rises by about equal steps. A coarse clock repeats its values."""
    if TIME.fullmatch(name):
        return True
    steps = np.diff(values.real) if values.dtype.kind in "iufc" else np.zeros(1)
    rises = steps[steps > 0]
    return bool(
        len(rises) > 2 and not np.any(steps < 0) and np.quantile(rises, 0.9) < 2.5 * np.quantile(rises, 0.1)
    )


def _is_code(values: Array) -> bool:
    """A counter may wrap round, and a trigger jumps between a few levels."""
    steps = np.diff(values.real)
    usual = np.median(steps)
    if np.mean(abs(steps - usual) <= 1e-3 * abs(usual)) < RESTING:
        return False
    return bool(usual != 0 or len(np.unique(values)) <= MOST_CODES)
