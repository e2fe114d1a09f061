"""A matrix of numbers as text, under any title, with any usual separator and either decimal mark."""

import re
from pathlib import Path

import numpy as np

from eigenshot.errors import EigenshotError
from eigenshot.reading.formats.contents import SMALLEST_SIDE, Contents

NUMBER = r"[-+]?(?:\d[\d.]*(?:,\d+)?(?:[eE][-+]?\d+)?|nan|inf)"
ROW = re.compile(rf"^[ \t]*(?:{NUMBER}[ \t;,]+){{{SMALLEST_SIDE - 1}}}", re.MULTILINE | re.IGNORECASE)


def read(path: Path) -> Contents:
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if not (start := ROW.search(text)):
        raise EigenshotError("it is no matrix of numbers, nor a known image format: pass a reader for it")
    text = text[start.start() :]
    decimal_comma = re.match(r"[^\n]*?\d[ \t;]+[-+]?\d", text)  # then something else parts the numbers
    text = text.replace(",", "." if decimal_comma else " ").replace(";", " ")
    return Contents.of([("", np.loadtxt(text.splitlines(), np.float32, ndmin=2))])
