"""Princeton Instruments SPE, through imageio."""

from pathlib import Path

import imageio.v3 as imageio

from eigenshot.reading.formats.contents import Contents, check_shape


def read(path: Path) -> Contents:
    check_shape(imageio.improps(path, plugin="SPE").shape)
    frames = imageio.imread(path, plugin="SPE")
    return Contents({"": frames[0] if len(frames) == 1 else frames})
