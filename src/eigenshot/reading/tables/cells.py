"""From the text in a table's cells to numbers and dates."""

import re
from collections.abc import Iterable
from typing import Any

import pandas as pd

from eigenshot.errors import EigenshotError

BLANKS = {"", "-", "na", "n/a", "#n/a", "nan", "null", "none", "?", "–", "—"}
DATE = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?([-/.])\d\d?\1\d{2,4}(?![\d.])|\d\d?[- ][A-Za-z]{3,9}[- ]\d{2,4}|[A-Za-z]{3,9} \d\d?, \d{4}"
PLAIN_DECIMAL = re.compile(r"[+-]?\d+([.,])\d+(?:[eE][+-]?\d+)?")
GROUPED = r"[+-]?[1-9]\d{0,2}(?:%s\d{3})+(?:%s\d*)?"  # digits in groups of three, as in 1,234.5


def _dated(column: "pd.Series[Any]", where: str) -> "pd.Series[Any] | None":
    """The column as times, if all its cells are dates."""
    if not column.dropna().str.match(DATE).all():
        return None
    year_first = column.dropna().str.match(r"\d{4}").all()
    orders = [False] if year_first else [True] if column.dropna().str.match(r"\d+\.").all() else [False, True]
    candidates = [
        pd.to_datetime(column, format="mixed", dayfirst=first, utc=True, errors="coerce").dt.tz_localize(None)
        for first in orders
    ]
    if len(candidates) == 2 and not candidates[0].equals(candidates[1]):
        # A day above 12 in either place settles the order for the whole column.
        places = column.dropna().str.extract(r"(\d+)\D(\d+)").astype(int).max()
        if places.max() <= 12:
            raise EigenshotError(
                f"{where}: {column.dropna().iloc[0]} may have the day or the month first: write dates as 2024-01-31"
            )
        candidates = [candidates[int(places[0] > 12)]]
    return candidates[0] if candidates[0].isna().equals(column.isna()) else None


def is_numeric(cell: str) -> bool:
    return bool(re.fullmatch(r"[+\-−]?[\d.,' \u00a0\u202f]*\d[.,]?([eE][+-]?\d+)?", cell))


def decimal_mark(cells: Iterable[str]) -> str:
    """The mark that a table's numbers show where it can't be a thousands' mark. "" if they show neither or both."""
    marks = {
        found[1]
        for cell in cells
        if (found := PLAIN_DECIMAL.fullmatch(cell)) and not re.fullmatch(GROUPED % ("[.,]", "$"), cell)
    }
    return marks.pop() if len(marks) == 1 else ""


def typed(cells: list[str], where: str, mark: str = "") -> "pd.Series[Any]":
    """Numbers if all cells are numbers, with either decimal mark or in doubt with `mark`. Else the text."""
    column = pd.Series(cells, dtype=object)
    blank = column.str.casefold().isin(BLANKS) | column.str.fullmatch(
        r"#[A-Z/0]+[!?]"
    )  # a spreadsheet's errors
    units = column[~blank].str.extract(r"^([-+\d.,]+) ?([^\W\d_]{1,3}|%)$")
    if len(units) and units[1].nunique(dropna=False) == 1 and units[1].notna().all():
        numbers = typed(list(units[0].reindex(column.index, fill_value="")), where, mark)
        numbers.attrs["unit"] = units[1].iloc[0]
        return numbers
    if 0 < len(odd := [cell for cell in column[~blank] if not is_numeric(cell)]) <= 0.2 * (~blank).sum():
        raise EigenshotError(f"{where}: {odd[0]!r} stands among numbers: correct it, or leave its cell empty")
    if not blank.all() and (dates := _dated(column.mask(blank), where)) is not None:
        return dates
    if not all(map(is_numeric, column[~blank])):
        return column.mask(column == "")
    digits = column[~blank].str.replace(r"[' \u00a0\u202f]", "", regex=True).str.replace("−", "-")
    candidates = []
    for group, decimal in ((",", "."), (".", ",")):
        grouped = digits.str.fullmatch(GROUPED % (re.escape(group), re.escape(decimal)))
        if (grouped | ~digits.str.contains(group, regex=False)).all():
            plain = digits.str.replace(group, "", regex=False).str.replace(decimal, ".", regex=False)
            candidates.append(pd.to_numeric(plain, errors="coerce"))
    candidates = [candidate for candidate in candidates if candidate.notna().all()]
    if len(candidates) == 2 and mark:
        candidates = [candidates[mark == ","]]
    if len(candidates) == 2 and digits.str.contains(",").any():
        raise EigenshotError(
            f"{where}: {digits[digits.str.contains(',')].iloc[0]} may have a decimal or a thousands comma: "
            "save the table with decimal points and no digit grouping"
        )
    return candidates[0].reindex(column.index) if candidates else column.mask(column == "")
