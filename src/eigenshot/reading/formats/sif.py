"""Andor SIF, through sif_parser."""

from pathlib import Path

import sif_parser

from eigenshot.compute.shared_files import open_shared
from eigenshot.reading.formats.contents import Contents


def read(path: Path) -> Contents:
    with open_shared(path) as file:
        frames, info = sif_parser.np_open(file)
    settings = {name: info[name] for name in ("ExposureTime", "DetectorTemperature") if name in info}
    return Contents({"": frames[0] if len(frames) == 1 else frames}, settings)
