"""PNG and other picture formats, through Pillow."""

from pathlib import Path

import numpy as np
from PIL import Image

from eigenshot.reading.contents import Contents, grey


def read(path: Path) -> Contents:
    with Image.open(path) as picture:
        if picture.mode == "P":  # counts are the indices, unless the palette maps them to other greys
            indices = np.asarray(picture)
            palette = np.reshape(picture.getpalette() or [], (-1, 3)).astype(np.uint8)
            pixels = palette[indices, 0] if (palette == palette[:, :1]).all() else indices
        else:
            pixels = np.asarray(picture)
    return Contents.of([("", grey(pixels) if pixels.ndim == 3 else pixels)])
