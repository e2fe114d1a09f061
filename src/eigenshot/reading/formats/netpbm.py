"""PGM and PPM. Pillow stretches them to full scale, and cuts colour ones to 8 bits."""

import re
from pathlib import Path

import numpy as np

from eigenshot.compute.shared_files import open_shared
from eigenshot.errors import EigenshotError
from eigenshot.reading.formats.contents import Contents, check_shape, grey

HEADER = re.compile(rb"P([2356])" + rb"(?:\s|#[^\n]*\n)+(\d+)" * 3 + rb"\s")


def read(path: Path) -> Contents:
    with open_shared(path) as file:
        content = file.read()
    if not (header := HEADER.match(content)):
        raise EigenshotError("it has no PGM or PPM header")
    kind, columns, rows, largest = map(int, header.groups())
    check_shape((rows, columns))
    shape, body = (rows, columns, 3 if kind in (3, 6) else 1), content[header.end() :]
    values = (
        np.array(body.split(), np.uint16)
        if kind < 5
        else np.frombuffer(body, "u1" if largest < 256 else ">u2", np.prod(shape))
    )
    return Contents.of([("", grey(values.reshape(shape)))])
