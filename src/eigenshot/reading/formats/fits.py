"""FITS, through Astropy."""

import re
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits

from eigenshot.arrays import Array
from eigenshot.compute.file_arrays import FileArray, Rows
from eigenshot.reading.formats.contents import Contents, check_shape, is_large_stack

STRUCTURE = re.compile(r"SIMPLE|BITPIX|NAXIS\d*|EXTEND|BZERO|BSCALE|COMMENT|HISTORY|CHECKSUM|DATASUM|")


def read(path: Path) -> Contents:
    # Unsigned counts are stored with an offset, which a memory map can't undo.
    with path.open("rb") as stream, fits.open(stream, memmap=False) as file:
        units = [unit for unit in file if unit.is_image and unit.shape]
        header = [(key, value) for key, value in file[0].header.items() if not STRUCTURE.fullmatch(key)]
        named = len({unit.name for unit in units} - {""}) == len(units)
        names = [unit.name if named else f"frame {index}" for index, unit in enumerate(units)]
        images = [_image(unit, path, file.index(unit)) for unit in units]
        return Contents.of([*header, *zip(names, images, strict=True)])


def _image(unit: Any, path: Path, index: int) -> Any:
    if not is_large_stack(unit.shape, np.dtype(f"i{abs(unit.header['BITPIX']) // 8}")):
        check_shape(unit.shape)
        return unit.data
    length = unit.shape[0]

    def read_frames(rows: Rows, band: slice) -> Array:
        with path.open("rb") as stream, fits.open(stream, memmap=False) as file:
            return np.array([file[index].section[row][band] for row in np.arange(length)[rows].tolist()])

    return FileArray(
        unit.shape, unit.section[length - 1].dtype, read_frames
    )  # which fails if the file is cut short
