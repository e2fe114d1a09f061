"""Match the rows of a table to shots: by file name, by run number, or else by order."""

import re
from collections.abc import Iterator, Sequence
from operator import itemgetter
from pathlib import PurePosixPath, PureWindowsPath
from typing import Any

import pandas as pd

from eigenshot.errors import EigenshotError
from eigenshot.reading.layout.names import words
from eigenshot.reading.tables.text_files import Table, read_tables

ID_WORDS = {
    "id",
    "run",
    "shot",
    "rid",
    "runid",
    "shotid",
    "file",
    "filename",
    "image",
    "index",
    "seq",
    "sequence",
}
SURE_ID_WORDS = {"run", "shot", "runid", "shotid", "file", "filename"}
ID_WORDS |= {"iteration", "cycle", "img", "frame", "n"}
MOSTLY = 0.8  # of the files, whose numbers a log may lack a few of
FILLERS = {"number", "no", "nr", "num", "name", "path"}


def joined_table(given: Table, names: Sequence[str], *, named: bool = True) -> tuple[pd.DataFrame, str]:
    """Read and join a table. Of a workbook's sheets, the first with a key counts, or else the first that fits."""
    joins, problems = [], []
    for table in read_tables(given):
        try:
            rows, note = join(table, names, named=named)
        except EigenshotError as error:
            problems.append((len(table), error))
            continue
        rows.attrs, sheet = table.attrs, table.attrs.get("sheet")
        joins.append((rows, note.replace("The table", f"The sheet {sheet}") if sheet else note))
    if not joins:
        raise max(problems, key=itemgetter(0))[1]
    return min(joins, key=lambda found: "row order" in found[1])


def join(table: pd.DataFrame, names: Sequence[str], *, named: bool = True) -> tuple[pd.DataFrame, str]:
    """Give the table a row for each shot, and say how. Shots that are not `named` are only numbered in order."""
    names = list(names)
    best: tuple[int, str, Sequence[object], pd.Series[Any]] | None = None
    for column, shot_keys, row_keys in _candidates(table, names) if named else ():
        matched = len(set(shot_keys) & set(row_keys.dropna()))
        if 2 * matched >= min(len(names), len(table)) and matched > (best[0] if best else 0):
            best = matched, column, shot_keys, row_keys
    if best is None:
        if named:
            _refuse_other_keys(table, names)
        if len(table) != len(names):
            raise EigenshotError(
                f"table has {len(table)} rows for {len(names)} shots: give one row a shot, "
                f"or a column 'file' or 'run' that matches names such as {names[0]}"
            )
        return table.reset_index(drop=True), "The table was joined by row order."
    matched, column, shot_keys, row_keys = best
    rows = table.drop(columns=[column] * (row_keys.dtype.kind not in "iuf" or _is_id(column))).set_index(
        row_keys
    )[row_keys.isin(shot_keys).to_numpy()]
    if rows.index.has_duplicates:
        raise EigenshotError(
            f"table: {column} = {rows.index[rows.index.duplicated()][0]} stands twice: keep one row"
        )
    lacking = f" Shots without a row: {len(names) - matched}." if matched < len(names) else ""
    return rows.reindex(list(shot_keys)).reset_index(
        drop=True
    ), f"The table was joined by its column {column}.{lacking}"


def _candidates(
    table: pd.DataFrame, names: Sequence[str]
) -> Iterator[tuple[str, Sequence[object], "pd.Series[Any]"]]:
    """Ways to join: a column, each shot's key and each row's key."""
    stems = [_stem(name) for name in names]
    numbers = [
        [int(digits) for digits in re.findall(r"\d+", str(PurePosixPath(name).with_suffix("")))]
        for name in names
    ]
    fields = [field for field in zip(*map(reversed, numbers), strict=False) if len(set(field)) == len(names)]
    for column in sorted(table.columns, key=_is_id, reverse=True):
        values = table[column]
        if pd.api.types.is_numeric_dtype(values):
            for field in fields:
                if (
                    not _offset(field, values, column)
                    if _is_id(column)
                    else _has_the_numbers(table, field, values)
                ):
                    yield column, field, values
        elif values.dtype.kind != "M" and len(set(stems)) == len(stems):
            yield column, stems, values.map(lambda value: _stem(str(value)), na_action="ignore")
            # The table may name another frame of the shot, or only the part that all its frames share.
            digits = values.map(lambda value: tuple(map(int, re.findall(r"\d+", _stem(str(value))))))
            if set(words(column)) & ID_WORDS and len(set(map(tuple, numbers))) == len(names):
                yield column, [str(tuple(each)) for each in numbers], digits.map(str)


def _is_id(column: str) -> bool:
    return bool(title := set(words(column))) and title <= ID_WORDS | FILLERS


def _has_the_numbers(table: pd.DataFrame, field: Sequence[int], values: "pd.Series[Any]") -> bool:
    """Whether a column of any name lists the files' numbers. A setting may take 1 to n too, so those must lead and count down."""
    if not values.is_unique or len(set(field) & set(values)) < MOSTLY * len(field):
        return False
    leads = values.name == table.columns[0] and len(table.columns) > 1
    return min(field) > 1 or (leads and (values.is_monotonic_decreasing or len(values) != len(field)))


def _offset(field: Sequence[int], values: "pd.Series[Any]", column: str) -> bool:
    """Whether the column merely counts the shots, while the files are numbered otherwise."""
    logged, numbered = sorted(values.dropna()), sorted(field)
    if logged == numbered or not set(logged) & set(numbered):
        return False
    counts = len(values) == len(field) and _counts(values)
    if counts and numbered[0] <= 1:
        return True
    if counts or (
        {logged[0], numbered[0]} == {0, 1} and logged[-1] - numbered[-1] in (logged[0] - numbered[0], -2)
    ):
        raise EigenshotError(
            f"table: {column} runs from {logged[0]:g} to {logged[-1]:g} but the files from {numbered[0]} to {numbered[-1]}, "
            "so the two may be off by some shots: add a column 'file', or remove this one to join by row order"
        )
    return False


def _counts(values: "pd.Series[Any]") -> bool:
    return list(values) in (list(range(len(values))), list(range(1, len(values) + 1)))


def _refuse_other_keys(table: pd.DataFrame, names: Sequence[str]) -> None:
    """A table that names other shots than these is another run's, and must not be joined by row order."""
    for column in table.columns if not names[0].endswith("]") else []:
        values, title = table[column], set(words(column))
        if title & SURE_ID_WORDS and title <= ID_WORDS | FILLERS and values.is_unique and not _counts(values):
            raise EigenshotError(
                f"table: its {column} {values.iloc[0]} matches no shot, such as {names[0]}: "
                "check that it is this run's, or remove that column to join by row order"
            )


def _stem(name: str) -> str:
    return re.sub(r"\.[a-z]\w{1,3}$", "", PureWindowsPath(name).name.casefold())


def joined_so_far(given: Table, names: Sequence[str], *, named: bool) -> pd.DataFrame:
    """Join a log that is still growing, and so may have a row more or less than there are shots."""
    table = max(read_tables(given), key=len)
    count = min(len(table), len(names))
    rows, note = join(table[:count], names[:count], named=named)
    rows = rows.reindex(range(len(names))) if "row order" in note else join(table, names, named=named)[0]
    rows.attrs = table.attrs
    return rows
