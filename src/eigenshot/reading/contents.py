"""What a reader returns for one file."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import prod

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError

LARGEST_FRAME = 2**28  # pixels: 16,384 × 16,384, well above any camera
LARGEST_FILE = 2**33  # values
SMALLEST_SIDE = 4  # a narrower matrix is a table


@dataclass(frozen=True)
class Contents:
    """Images by name, each a frame or a stack of frames, and parameters.

    A file's only image has the name "". A parameter is one value, or one for each frame of the stacks.
    """

    images: dict[str, Array]
    parameters: dict[str, object] = field(default_factory=dict)

    @classmethod
    def of(cls, variables: Iterable[tuple[str, object]]) -> "Contents":
        """Sort a container's named values into images and parameters."""
        images: dict[str, Array] = {}
        parameters: dict[str, object] = {}
        for name, value in variables:
            array = np.squeeze(np.asarray(value))
            if array.ndim <= 1 and array.dtype.kind in "biufU":
                parameters[name] = array if array.ndim else array.item()
            elif array.dtype.kind in "biuf" and min(array.shape[-2:]) >= SMALLEST_SIDE:
                images[name] = array
        return cls({"": images.popitem()[1]} if len(images) == 1 else images, parameters)


def check_shape(shape: tuple[int, ...]) -> None:
    """Refuse an absurd size in a header, before memory is taken for it."""
    if prod(shape[-2:]) > LARGEST_FRAME or prod(shape) > LARGEST_FILE:
        raise EigenshotError(
            f"its header claims {' × '.join(map(str, shape))} values, "
            f"past the limit of {LARGEST_FRAME:,} a frame and {LARGEST_FILE:,} a file"
        )


def grey(pixels: Array) -> Array:
    """The one channel of a grey image that was saved in colour, with the channels last."""
    if pixels.shape[-1] > 2 and (pixels[..., 1:3] != pixels[..., :1]).any():
        raise EigenshotError("it is a colour picture, not camera counts: export the frames in grey")
    return pixels[..., 0]
