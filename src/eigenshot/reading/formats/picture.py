"""PNG and other picture formats, through Pillow."""

from pathlib import Path

import numpy as np
from PIL import Image

from eigenshot.reading.formats.contents import Contents, check_shape, grey


def read(path: Path) -> Contents:
    with Image.open(path) as picture:
        check_shape(picture.size)
        if picture.mode == "P":  # counts are the indices, unless the palette maps them to other greys
            indices = np.asarray(picture)
            palette = np.reshape(picture.getpalette() or [], (-1, 3)).astype(np.uint8)
            pixels = palette[indices, 0] if (palette == palette[:, :1]).all() else indices
        else:
            # Pillow stretches a PGM to full scale, so a 12-bit camera's counts would come out 16 times too high.
            codec, _, _, arguments = picture.tile[0]
            largest = arguments[-1] if codec.startswith("ppm") and arguments else None
            pixels = np.asarray(picture)
            if isinstance(largest, int):
                pixels = np.round(pixels * (largest / (255 if largest < 256 else 65535))).astype(np.uint16)
    return Contents.of([("", grey(pixels) if pixels.ndim == 3 else pixels)])
