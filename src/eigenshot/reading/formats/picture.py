"""PNG and BMP, through Pillow."""

from pathlib import Path

import numpy as np
from imagecodecs import png_decode
from PIL import Image

from eigenshot.compute.shared_files import open_shared
from eigenshot.reading.formats.contents import Contents, check_shape, grey

MARKED_LEVELS = 0.1  # of a grey palette, that a camera's program may colour to show over- and underexposure


def read(path: Path) -> Contents:
    with open_shared(path) as file, Image.open(file) as picture:
        check_shape(picture.size)
        if picture.format == "PNG" and picture.mode in ("RGB", "RGBA"):  # Pillow would keep 8 bits of 16
            file.seek(0)
            pixels = png_decode(file.read())
        else:
            pixels = np.asarray(picture)
        if picture.mode == "P":
            palette = np.reshape(picture.getpalette() or [], (-1, 3)).astype(np.uint8)
            marked = np.mean((palette != np.arange(len(palette))[:, None]).any(axis=1))
            pixels = pixels if marked <= MARKED_LEVELS else palette[pixels]
    return Contents.of([("", grey(pixels) if pixels.ndim == 3 else pixels)])
