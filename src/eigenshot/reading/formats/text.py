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


def read(path: Path) -> Contents:
    lines = filter(str.strip, read_text(path).replace('"', "").splitlines())
    blocks = [list(block) for numeric, block in groupby(lines, lambda line: bool(ROW.match(line))) if numeric]
    if not blocks:
        raise EigenshotError("it is no matrix of numbers, nor a known image format: pass a reader for it")
    tall = [block for block in blocks if len(block) >= SMALLEST_SIDE] or blocks[:1]
    matrices = list(map(_matrix, tall))
    return Contents.of([("", matrices[0] if len(matrices) == 1 else np.stack(matrices))])


def _matrix(lines: list[str]) -> Array:
    decimal_comma = re.search(r"\d[ \t;]+[-+]?\d", lines[-1])  # then something else parts the numbers
    lines = [line.replace(",", "." if decimal_comma else " ").replace(";", " ") for line in lines]
    first = np.array(lines[0].split(), np.float32)
    matrix = np.loadtxt(
        lines[len(lines) > 1 and (_counts(first) or _counts(first[1:])) :], np.float32, ndmin=2
    )
    return matrix[:, 1:] if _counts(matrix[:, 0]) and not _counts(matrix[:, 1]) else matrix


def _counts(values: Array) -> bool:
    """Whether these number the rows or the columns: no noisy pixels rise by exactly 1."""
    return len(values) >= SMALLEST_SIDE and bool(np.all(np.diff(values) == 1))
