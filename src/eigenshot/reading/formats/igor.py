"""Igor Pro binary waves, through igor2. Parameters are in the wave's note."""

import re
from contextlib import suppress
from pathlib import Path
from threading import Lock

import numpy as np
from igor2 import binarywave

from eigenshot.compute.shared_files import open_shared
from eigenshot.reading.formats.contents import Contents

_lock = Lock()  # igor2 keeps the byte order of the file in hand in a structure that all calls share


def read(path: Path) -> Contents:
    with open_shared(path) as file, _lock:
        wave = binarywave.load(file)["wave"]
    note = dict(
        re.findall(r"^(\w[^=\t\n]*)=(.*)$", wave["note"].decode("latin-1").replace("\r", "\n"), re.MULTILINE)
    )
    scanned = [note.pop(key, "").rstrip(";").split(";") for key in ("IndexedWaves", "IndexedValues")]
    parameters: dict[str, object] = {}
    for name, text in [*note.items(), *zip(*scanned, strict=False)]:
        parameters[name] = text
        with suppress(ValueError):
            parameters[name] = float(text)
    parameters.pop("", None)
    pixels = wave["wData"]
    return Contents.of([*parameters.items(), ("", np.moveaxis(pixels, 2, 0) if pixels.ndim == 3 else pixels)])
