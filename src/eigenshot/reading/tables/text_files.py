"""Read a table as people save it, and write one that spreadsheets read safely."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from operator import itemgetter
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import pandas as pd

from eigenshot.compute.shared_files import open_shared
from eigenshot.errors import EigenshotError
from eigenshot.reading.tables.cells import BLANKS, decimal_mark, is_numeric, typed
from eigenshot.reading.text import read_text

Table: TypeAlias = str | PathLike[str] | pd.DataFrame | Mapping[str, Any]

MOST_ROWS = 200  # that tell a table's separator and its decimal mark


def read_tables(table: Table) -> list[pd.DataFrame]:
    """A row a shot, with numbers as numbers. A workbook gives each sheet that holds a table, with its name in `attrs`."""
    if isinstance(table, pd.DataFrame):
        frames = [table.reset_index(drop=table.index.name is None)]
    elif isinstance(table, Mapping):
        try:
            frames = [pd.DataFrame(table)]
        except ValueError as error:
            raise EigenshotError(f"table: give each column one value a shot ({error})") from error
    elif (path := Path(table).expanduser()).suffix.lower() in (".xlsx", ".xlsm", ".xls"):
        frames = _sheets(path)
    else:
        frames = [
            _framed(_json_rows(path) if path.suffix.lower() == ".json" else _text_rows(path)[0], path.name)
        ]
    frames = [frame.rename(columns=str) for frame in frames]
    for frame in frames:
        if frame.columns.has_duplicates:
            raise EigenshotError(
                f"table: two columns are named {frame.columns[frame.columns.duplicated()][0]!r}: rename one"
            )
    return frames


def read_columns(path: Path) -> tuple[pd.DataFrame, bool, str]:
    """Columns of numbers, whether they have a header, and their separator."""
    rows, separator = _text_rows(path)
    widths = Counter(map(len, rows)).most_common(1)
    first = next((i for i, row in enumerate(rows) if len(row) == widths[0][0]), 0)
    headed = not rows or not all(map(is_numeric, filter(None, rows[first])))
    if not headed:
        rows = [[f"column_{index}" * bool(cell) for index, cell in enumerate(rows[first])], *rows[first:]]
    return _framed(rows, path.name), headed, separator


def write_table(table: pd.DataFrame, path: Path, *, separator: str = ",", header: bool = True) -> None:
    """Write a CSV file, with the byte-order mark that Excel needs to read accents in a header."""
    texts = {name: table[name].map(_inert) for name in table.columns if table[name].dtype.kind == "O"}
    safe = table.assign(**texts).rename(columns=_inert)
    safe.to_csv(path, sep=separator, header=header, index=False, encoding="utf-8-sig" if header else "utf-8")


def _inert(cell: Any) -> Any:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    return f"'{cell}" if isinstance(cell, str) and cell.lstrip().startswith(("=", "+", "-", "@")) else cell


def _text_rows(path: Path) -> tuple[list[list[str]], str]:
    """The cells and their separator: the one that gives most lines the same number of cells."""
    text = re.sub(r"\Asep=.\s*\n", "", read_text(path))

    def cut(separator: str, text: str) -> list[list[str]]:
        lines = io.StringIO(re.sub(r"(?m)^#? +| +$", "", text) if separator == " " else text)
        try:
            rows = list(csv.reader(lines, delimiter=separator, skipinitialspace=True))
        except csv.Error as error:
            raise EigenshotError(f"{path.name} is not a table: {error}") from error
        return [[cell.strip() for cell in row] for row in rows if any(map(str.strip, row))]

    def fits(separator: str) -> bool:
        rows = cut(separator, start)
        width, lines = Counter(map(len, rows)).most_common(1)[0] if rows else (1, 0)
        # A comma between numbers that spaces also part, or under a narrower header, is a decimal comma.
        spaced = re.search(r"\d,\d+ +[-+]?\d+,\d", start) or (
            len(rows) > 1 and width == 2 and len(rows[0]) == 1 and is_numeric(",".join(rows[1]))
        )
        return width > 1 and 2 * lines >= len(rows) and not (separator == "," and spaced)

    start = "\n".join(text.splitlines()[:MOST_ROWS])
    separator = next(filter(fits, "\t;,| "), "\t")
    return cut(separator, text), separator


def _sheets(path: Path) -> list[pd.DataFrame]:
    try:
        with open_shared(path) as file:
            sheets = pd.read_excel(file, sheet_name=None, header=None, dtype=object, engine="openpyxl")
    except Exception as error:  # the library answers a damaged file with exceptions of its own
        raise EigenshotError(f"{path} can't be read ({error}): save it as .xlsx or .csv") from error
    tables, problems = [], []
    for name, sheet in sheets.items():
        try:
            tables.append(_framed(_cells(sheet.dropna(how="all").dropna(how="all", axis=1)), path.name))
            tables[-1].attrs["sheet"] = name if len(sheets) > 1 else ""
        except EigenshotError as error:
            problems.append((len(sheet), error))
    # A fault in the longest sheet must not leave the choice to a cover sheet.
    if problems and (longest := max(problems, key=itemgetter(0)))[0] > max(map(len, tables), default=-1) + 1:
        raise longest[1]
    return tables


def _json_rows(path: Path) -> list[list[str]]:
    """From a list of records, records keyed by run, or columns."""
    try:
        content = json.loads(read_text(path))
        if isinstance(content, dict) and all(isinstance(record, dict) for record in content.values()):
            by_column = all(
                key.isdecimal() for column in content.values() for key in column
            )  # as pandas writes it
            keyed = [{"run": key} | record for key, record in content.items()]
            content = content if by_column else keyed
        elif isinstance(content, dict) and {"columns", "data"} <= content.keys():
            content = [dict(zip(content["columns"], row, strict=True)) for row in content["data"]]
        table = pd.json_normalize(content) if isinstance(content, list) else pd.DataFrame(content)
    except (ValueError, TypeError) as error:
        raise EigenshotError(f"{path.name} is no JSON table, with a record a shot: {error}") from error
    return [[str(name) for name in table.columns], *_cells(table)]


def _cells(table: pd.DataFrame) -> list[list[str]]:
    return [
        [str(cell).strip() for cell in row]
        for row in table.astype(object).where(table.notna(), "").to_numpy()
    ]


def _framed(rows: Sequence[Sequence[str]], name: str) -> pd.DataFrame:
    """The rows under the header, which is the first row that is about as full as those below."""
    filled = [sum(map(bool, row)) for row in rows]
    if len(rows) < 2:
        raise EigenshotError(f"{name} has no rows under a header: give column names, then a row a shot")
    usual = sorted(filled)[len(filled) // 2]
    start = next(
        i for i, count in enumerate(filled) if count >= usual - (not rows[i][0] and len(rows[i]) == usual)
    )
    while start + 2 < len(rows) and _is_heading(rows[start + 1], rows[start + 2 :]):
        start += 1
    header, body = rows[start], [row for row in rows[start + 1 :] if not row[0].startswith("#")]
    units: dict[str, str] = {}
    if (
        len(body) > 1
        and not any(map(is_numeric, body[0]))
        and any(map(is_numeric, body[1]))
        and len(header) > 1
    ):
        units |= {
            title.lstrip("# "): unit.strip("()[]")
            for title, unit in zip(header, body.pop(0), strict=False)
            if unit
        }
    if all(is_numeric(cell) or cell.casefold() in ("true", "false") for cell in header if cell):
        raise EigenshotError(f"{name} has no header: put the column names in a line above the values")
    if wide := next((row for row in body if any(row[len(header) :])), None):
        raise EigenshotError(
            f"{name}: the row {', '.join(wide)} has more cells than the header: quote values that hold the separator"
        )
    mark = decimal_mark(cell for row in body[:MOST_ROWS] for cell in row)
    columns = [
        typed([row[i] if i < len(row) else "" for row in body], f"{name}, column {title!r}", mark).rename(
            title.lstrip("# ")
        )
        for i, title in enumerate(header)
        if title
    ]
    table = pd.concat(columns, axis=1)
    table.attrs["units"] = {
        str(column.name): column.attrs["unit"] for column in columns if "unit" in column.attrs
    } | units
    return table


def _is_heading(row: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row of words stands over numbers, so that the row above it was only a title."""
    wordy = all(cell.casefold() not in BLANKS and not is_numeric(cell) for cell in row)
    return wordy and len(row) == 1 and all(is_numeric(other[0]) for other in below)
