"""Images at a lower resolution."""

import numpy as np

from eigenshot.arrays import Array


def binned(frames: Array, factor: int) -> Array:
    """Means of squares of factor × factor pixels. Rows and columns left over are dropped."""
    *lead, rows, columns = frames.shape
    rows, columns = rows // factor, columns // factor
    cropped = frames[..., : rows * factor, : columns * factor]
    if factor == 1:
        return cropped.astype(np.float32)
    strips = cropped.reshape(*lead, rows, factor, columns * factor).sum(axis=-2, dtype=np.float32)
    means: Array = strips.reshape(-1, factor) @ np.full(factor, factor**-2.0, np.float32)
    return means.reshape(*lead, rows, columns)


def bin_factor(shape: tuple[int, ...], pixels: int) -> int:
    """The binning that leaves about so many pixels, and at least 8 on a side."""
    rows, columns = shape[-2:]
    return max(1, min(round(np.sqrt(rows * columns / pixels)), min(rows, columns) // 8))
