"""Undo the wrap of unsigned counts that were stored as signed ones."""

from collections.abc import Mapping

import numpy as np

from eigenshot.arrays import Array

WRAPPED = -(2**14)  # counts: no camera's offset lies so far below 0
NOISE_BELOW_ZERO = 2**10  # counts that a frame less its bias may have


def unwrapped(frames: Mapping[str, Array]) -> dict[str, Array]:
    """Convert the int16 frames of shots with several frames to int32, with the counts past 32,767 put right."""
    if len(frames) < 2 or not any(
        frame.dtype.kind == "i" and frame.dtype.itemsize == 2 for frame in frames.values()
    ):
        return dict(frames)
    lowest = [frame.min() for frame in frames.values()]
    # If a dark frame is that low too, all counts are only shifted, as in a FITS file that lacks its BZERO.
    wrapped = min(lowest) < WRAPPED and (len(frames) == 2 or max(lowest) > WRAPPED)
    return {
        role: frame + np.int32(2**16) * (wrapped & (frame < -NOISE_BELOW_ZERO))
        if frame.dtype.kind == "i"
        else frame
        for role, frame in frames.items()
    }
