"""FITS, through Astropy."""

import re
from pathlib import Path

from astropy.io import fits

from eigenshot.reading.contents import Contents, check_shape

STRUCTURE = re.compile(r"SIMPLE|BITPIX|NAXIS\d*|EXTEND|BZERO|BSCALE|COMMENT|HISTORY|CHECKSUM|DATASUM|")


def read(path: Path) -> Contents:
    # Unsigned counts are stored with an offset, which a memory map can't undo.
    with path.open("rb") as stream, fits.open(stream, memmap=False) as file:
        units = [unit for unit in file if unit.is_image and unit.shape]
        for unit in units:
            check_shape(unit.shape)
        header = [(key, value) for key, value in file[0].header.items() if not STRUCTURE.fullmatch(key)]
        named = len({unit.name for unit in units} - {""}) == len(units)
        return Contents.of(
            [*header, *((unit.name if named else f"frame {i}", unit.data) for i, unit in enumerate(units))]
        )
