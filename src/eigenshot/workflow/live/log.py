"""The `table` of a live run, read again whenever it or the shots have grown."""

import time
from collections.abc import Callable
from os import PathLike
from pathlib import Path

import pandas as pd

from eigenshot.errors import EigenshotError
from eigenshot.reading.layout.listing import stamp
from eigenshot.reading.tables.join import joined_so_far
from eigenshot.reading.tables.text_files import Table

QUICK = 0.05  # seconds, within which a join holds up no shot
RARITY = 10  # times as long as a slower one took, before the next


class Log:
    """`problem` says why the table can't be joined just now. Its last good rows stay in use."""

    def __init__(self, table: Table | None) -> None:
        self._table, self._state, self._rows = table, object(), pd.DataFrame()
        self.problem, self._next = "", 0.0

    def rows(self, names: Callable[[], list[str]], *, named: bool, hurry: bool) -> pd.DataFrame:
        """The parameters by name. `names` are those of the whole run so far, in order.

        In a `hurry` a long run is joined only now and then, so that a shot's cost does not grow with it.
        """
        start = time.monotonic()
        if self._table is None or (hurry and start < self._next):
            return self._rows
        file = stamp(Path(self._table).expanduser()) if isinstance(self._table, str | PathLike) else None
        if (every := names()) and (state := (file, len(every))) != self._state:
            try:
                rows = joined_so_far(self._table, every, named=named).set_axis(every)
                self._rows, self.problem = rows[~rows.index.duplicated(keep="last")], ""
            except EigenshotError as error:
                self.problem = str(error)
            self._state, self._next = state, start + RARITY * (time.monotonic() - start - QUICK)
        return self._rows
