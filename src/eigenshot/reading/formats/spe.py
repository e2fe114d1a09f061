"""Princeton Instruments SPE: a header of 4,100 bytes, the frames and, from version 3, an XML footer that lays them out."""

import struct
from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from eigenshot.compute.shared_files import open_shared
from eigenshot.errors import EigenshotError
from eigenshot.reading.formats.contents import Contents, check_shape

HEADER = 4100
FIELDS = {
    "columns": (42, "H"),
    "type": (108, "h"),
    "rows": (656, "H"),
    "footer": (678, "Q"),
    "frames": (1446, "i"),
    "version": (1992, "f"),
}
TYPES = {0: "<f4", 1: "<i4", 2: "<i2", 3: "<u2", 5: "<f8", 6: "u1", 8: "<u4"}


def read(path: Path) -> Contents:
    with open_shared(path) as file:
        content = file.read()
    header = {
        name: struct.unpack_from(f"<{kind}", content, place)[0] for name, (place, kind) in FIELDS.items()
    }
    if header["type"] not in TYPES:
        raise EigenshotError(f"its pixels are of the unknown type {header['type']}")
    dtype, count = np.dtype(TYPES[header["type"]]), header["frames"]
    stride = header["rows"] * header["columns"] * dtype.itemsize
    regions = [(header["rows"], header["columns"], stride)]
    if header["version"] >= 3 and header["footer"]:  # a frame's regions are followed by its metadata
        frame = ElementTree.fromstring(content[header["footer"] :].rstrip(b"\0")).findall(
            "{*}DataFormat/{*}DataBlock"
        )[0]
        count, stride = int(frame.attrib["count"]), int(frame.attrib["stride"])
        regions = [
            tuple(int(region.attrib[name]) for name in ("height", "width", "stride")) for region in frame
        ]
    images, offset = {}, HEADER
    for index, (rows, columns, size) in enumerate(regions):
        check_shape((count, rows, columns))
        stack = np.ndarray(
            (count, rows, columns), dtype, content, offset, (stride, columns * dtype.itemsize, dtype.itemsize)
        )
        images[f"region {index}" * (len(regions) > 1)], offset = (
            stack[0] if count == 1 else stack,
            offset + size,
        )
    return Contents(dict(images))
