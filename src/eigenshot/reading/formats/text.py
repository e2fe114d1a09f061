"""A matrix of numbers as text, between any title and footer, with any usual separator and either decimal mark."""

import re
from itertools import groupby
from pathlib import Path

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.reading.formats.contents import SMALLEST_SIDE, Contents
from eigenshot.reading.text import read_text

NUMBER = r"[-+]?(?:\d[\d.]*(?:,\d+)?(?:[eE][-+]?\d+)?|nan|inf)"
ROW = re.compile(rf"^[ \t;,]*(?:{NUMBER}[ \t;,]+){{{SMALLEST_SIDE - 1}}}", re.MULTILINE | re.IGNORECASE)
SPACED = r"\d[ \t;]+[-+]?\d"  # numbers that no comma parts, so that a comma is a decimal mark


def read(path: Path) -> Contents:
    lines = filter(str.strip, read_text(path).replace('"', "").splitlines())
    parts = [(numeric, list(part)) for numeric, part in groupby(lines, lambda line: bool(ROW.match(line)))]
    if not (blocks := [part for numeric, part in parts if numeric]):
        raise EigenshotError("it is no matrix of numbers, nor a known image format: pass a reader for it")
    tall = [block for block in blocks if len(block) >= SMALLEST_SIDE] or blocks[:1]
    matrices = list(map(_matrix, tall))
    for line in (line for numeric, part in parts if not numeric for line in part):
        _check_no_row(line, matrices[0].shape[1])
    return Contents.of([("", matrices[0] if len(matrices) == 1 else np.stack(matrices))])


def _check_no_row(line: str, columns: int) -> None:
    """Refuse a title or footer that is a damaged row. A label before a value for each column is neither."""
    cells = re.findall(r"[^\s;]+" if re.search(SPACED, line) else r"[^\s;,]+", line)
    words = [cell for cell in cells if not re.fullmatch(NUMBER, cell, re.IGNORECASE)]
    numbers = len(cells) - len(words)
    if words and len(words) < numbers >= 0.75 * columns and (words, numbers) != (cells[:1], columns):
        raise EigenshotError(f"{words[0]!r} stands among its numbers: correct it, or write nan")


def _matrix(lines: list[str]) -> Array:
    decimal_comma = re.search(SPACED, lines[-1])
    lines = [line.replace(",", "." if decimal_comma else " ").replace(";", " ") for line in lines]
    try:
        first = np.array(lines[0].split(), np.float32)
        headed = len(lines) > 1 and (_counts(first) or _counts(first[1:]))
        matrix = np.loadtxt(lines[headed:], np.float32, ndmin=2)
    except ValueError as error:
        raise EigenshotError("one of its cells is empty or no number: correct it, or write nan") from error
    return matrix[:, 1:] if _counts(matrix[:, 0]) and not _counts(matrix[:, 1]) else matrix


def _counts(values: Array) -> bool:
    """Whether these number the rows or the columns: no noisy pixels rise by exactly 1."""
    return len(values) >= SMALLEST_SIDE and bool(np.all(np.diff(values) == 1))
