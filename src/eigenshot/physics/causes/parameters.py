"""Logged parameters as the tests for drivers need them."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import pandas as pd

from eigenshot.arrays import Array

ORDER = "shot order"
CLOCK_NAMES = {
    "run time",
    "runtime",
    "timestamp",
    "date",
    "datetime",
    "run number",
    "run",
    "shot",
    "id",
    "rid",
}
MOST_LEVELS = 12  # of a categorical parameter


@dataclass(frozen=True)
class Parameter:
    """One varying parameter in the used shots.

    Attributes:
        values: Numbers, or for text each category's index. NaN where nothing was logged.
        codes: The index of each shot's value among the `levels` different ones, or −1.
        clock: It only tells when the shot was taken.
        stamps: It may tell that. A rising "time" is as often a scan.
    """

    name: str
    values: Array
    codes: Array
    levels: int
    numeric: bool
    clock: bool
    stamps: bool
    unit: str = ""

    @property
    def categorical(self) -> bool:
        return 2 < self.levels <= min(MOST_LEVELS, len(self.codes) // 3) or not self.numeric

    @cached_property
    def sweep(self) -> bool:
        """Whether it only rises or only falls, so its effect can't be told from a drift."""
        steps = np.diff(self.codes[self.codes >= 0])
        return self.numeric and bool((steps >= 0).all() or (steps <= 0).all())

    def scaled(self) -> Array:
        """Scale the values from −1 to 1, and 0 where nothing was logged. A few wild values don't set the scale."""
        low, high = np.quantile(self.values[self.codes >= 0], [0.02, 0.98], method="nearest")
        low, high = (low, high) if high > low else (np.nanmin(self.values), np.nanmax(self.values))
        return np.asarray(np.nan_to_num((2 * self.values - low - high) / (high - low)).clip(-1.5, 1.5))

    def lagged(self, lag: int) -> "Parameter":
        """Give each shot the value of so many shots before."""
        if not lag:
            return self
        return replace(
            self, values=np.r_[[np.nan] * lag, self.values[:-lag]], codes=np.r_[[-1] * lag, self.codes[:-lag]]
        )

    def goes_with(self, other: "Parameter") -> bool:
        """Whether the two were scanned together: their values rank alike, or pair up one to one."""
        if self.levels != other.levels:
            return self.sweep and other.sweep and (self.clock or other.clock)
        if self.levels <= len(self.codes) // 2:
            return len(np.unique(self.codes * (self.levels + 1) + other.codes)) == len(np.unique(self.codes))
        return bool((self.codes == other.codes).all() or (self.codes == self.levels - 1 - other.codes).all())


def parameters_of(table: pd.DataFrame) -> list[Parameter]:
    """List the shot order, and each column that varies and does not merely name the shots."""
    order = np.arange(len(table))
    found = [
        Parameter(
            ORDER,
            table.index.to_numpy(float),
            order,
            len(order),
            numeric=True,
            clock=True,
            stamps=False,
            unit="shots",
        )
    ]
    for name, column in table.items():
        dated = pd.api.types.is_datetime64_any_dtype(column)
        numeric = dated or pd.api.types.is_numeric_dtype(column)
        if dated:
            values = (column - column.min()).dt.total_seconds().to_numpy(float)
        else:
            values = (
                column.to_numpy(float, na_value=np.nan)
                if numeric
                else np.where(column.isna(), np.nan, pd.factorize(column.astype(str))[0])
            )
        known = np.isfinite(values)
        levels, inverse = np.unique(values[known], return_inverse=True)
        if (
            len(levels) < 2
            or known.sum() < len(known) / 2
            or (not numeric and len(levels) > len(values) // 3)
        ):
            continue
        codes = np.full(len(values), -1)
        codes[known] = inverse
        words, rising = str(name).casefold().replace("_", " "), bool((np.diff(inverse) > 0).all())
        clock = dated or (rising and words in CLOCK_NAMES)
        found.append(
            Parameter(
                str(name),
                np.where(known, values, np.nan),
                codes,
                len(levels),
                numeric,
                clock,
                clock or (rising and words == "time"),
                "s" * dated,
            )
        )
    return found
