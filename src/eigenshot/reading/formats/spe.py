"""Princeton Instruments SPE, through imageio."""

from pathlib import Path

import imageio.v3 as imageio
from imageio.plugins.spe import SpePlugin

from eigenshot.reading.contents import Contents, check_shape


def read(path: Path) -> Contents:
    with imageio.imopen(path, "r", plugin=SpePlugin) as file:
        check_shape(file.properties(index=...).shape)
        frames = file.read(index=...)
    return Contents({"": frames[0] if len(frames) == 1 else frames})
