"""TIFF, through tifffile: Pillow silently wraps 32-bit counts."""

from pathlib import Path

import numpy as np
import tifffile

from eigenshot.arrays import Array
from eigenshot.reading.contents import Contents, check_shape, grey


def read(path: Path) -> Contents:
    # A stack that was written by appending holds several series. Smaller ones are previews.
    with tifffile.TiffFile(path) as tiff:
        # Working out the series costs a third of the time, and a lone page needs none unless more frames follow it.
        page = tiff.pages.first
        simple = (
            not tiff.pages.is_multipage
            and not page.is_imagej
            and not (page.is_shaped and "trunc" in page.description)
        )
        stacks = [_frames(series) for series in ([page] if simple else tiff.series)]
    shape = max((stack.shape[1:] for stack in stacks), key=np.prod)
    stacks = [stack for stack in stacks if stack.shape[1:] == shape]
    return Contents.of([("", stacks[0] if len(stacks) == 1 else np.concatenate(stacks))])


def _frames(series: tifffile.TiffPageSeries | tifffile.TiffPage) -> Array:
    check_shape(series.shape)
    pixels = series.asarray(maxworkers=1)
    if series.axes.endswith("YXS"):
        pixels = grey(pixels)
    return pixels.reshape(-1, *pixels.shape[-2:])
