"""FITS, through Astropy."""

import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.io.fits.verify import VerifyWarning

from eigenshot.arrays import Array
from eigenshot.compute.file_arrays import FileArray, Rows
from eigenshot.compute.shared_files import open_shared
from eigenshot.reading.formats.contents import Contents, check_shape, is_large_stack, position

STRUCTURE = re.compile(
    r"SIMPLE|BITPIX|NAXIS\d*|EXTEND|XTENSION|PCOUNT|GCOUNT|EXTNAME|BZERO|BSCALE|COMMENT|HISTORY|CHECKSUM|DATASUM|"
)


def read(path: Path) -> Contents:
    # Unsigned counts are stored with an offset, which a memory map can't undo.
    with (
        warnings.catch_warnings(action="ignore", category=VerifyWarning),
        open_shared(path) as stream,
        fits.open(stream, memmap=False) as file,
    ):
        units = [unit for unit in file if unit.is_image and unit.shape]
        cards = [
            card for unit in reversed([file[0], *units]) for card in unit.header.cards
        ]  # so that the first wins
        header = [(card.keyword, _value(card)) for card in cards if not STRUCTURE.fullmatch(card.keyword)]
        named = len({unit.name for unit in units} - {""}) == len(units)
        names = [unit.name if named else position(index) for index, unit in enumerate(units)]
        images = [_image(unit, path, file.index(unit)) for unit in units]
        return Contents.of([*header, *zip(names, images, strict=True)])


def _value(card: Any) -> object:
    """Programs write cards that the standard forbids, such as a number with a decimal comma."""
    card.verify("silentfix+ignore")
    with suppress(ValueError):
        return (
            float(card.value.replace(",", "."))
            if isinstance(card.value, str) and "," in card.value
            else card.value
        )
    return card.value


def _image(unit: Any, path: Path, index: int) -> Any:
    if not is_large_stack(unit.shape, np.dtype(f"i{abs(unit.header['BITPIX']) // 8}")):
        check_shape(unit.shape)
        return unit.data
    length = unit.shape[0]

    def read_frames(rows: Rows, band: slice) -> Array:
        with open_shared(path) as stream, fits.open(stream, memmap=False) as file:
            return np.array([file[index].section[row][band] for row in np.arange(length)[rows].tolist()])

    return FileArray(
        unit.shape, unit.section[length - 1].dtype, read_frames
    )  # which fails if the file is cut short
