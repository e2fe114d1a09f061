"""What a reader returns for one file."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from math import prod

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.file_arrays import FileArray
from eigenshot.errors import EigenshotError, unknown

LARGEST_FRAME = 2**28  # pixels: 16,384 × 16,384, well above any camera
LARGEST_FILE = 2**33  # values, of a file that is read whole
LONGEST_STACK = 2**22  # frames, of one that is not
LARGE_STACK = 2**24  # bytes: a larger one is left in its file until its frames are wanted
SMALLEST_SIDE = 8  # a narrower matrix is a table


@dataclass(frozen=True)
class Contents:
    """Images by name, each a frame or a stack of frames, and parameters.

    A file's only image has the name "". A parameter is one value, or one for each frame of the stacks.
    """

    images: dict[str, Array | FileArray]
    parameters: dict[str, object] = field(default_factory=dict)
    cameras: tuple[str, ...] = ()  # if there are any, each image's name starts with its camera's
    failed: tuple[str, ...] = ()  # the cameras that the control system marked so
    units: dict[str, str] = field(default_factory=dict)  # of the parameters

    @classmethod
    def of(cls, variables: Iterable[tuple[str, object]]) -> "Contents":
        """Sort a container's named values into images and parameters. Images of lesser sizes are previews."""
        images: dict[str, Array | FileArray] = {}
        parameters: dict[str, object] = {}
        matrices: dict[str, Array] = {}
        for name, value in variables:
            if isinstance(value, list) and len(set(map(np.shape, value))) > 1:
                continue
            if isinstance(value, FileArray):
                images |= _by_frame(name, value)
                continue
            array = np.squeeze(
                np.asarray(value.decode(errors="replace") if isinstance(value, bytes) else value)
            )
            if array.ndim == 2 and array.dtype.kind in "biuf":
                matrices[name] = array
            if array.ndim <= 1 and array.dtype.kind in "biufU":
                parameters[name] = array if array.ndim else array.item()
            elif (
                array.dtype.kind in "biuf"
                and array.ndim <= 4
                and (array.ndim > 2 or min(array.shape) >= SMALLEST_SIDE)
            ):
                images |= _by_frame(name, array)
        if (
            len(matrices) == 1
            and len(images) <= 1
            and (profiles := _profiles(next(iter(matrices.values())), parameters)) is not None
        ):
            images = {"": profiles}
        largest = max((image.shape[-2:] for image in images.values()), key=prod, default=None)
        return cls(
            _lone_unnamed({name: image for name, image in images.items() if image.shape[-2:] == largest}),
            parameters,
        )

    def of_camera(self, camera: str | None) -> "Contents":
        if not self.cameras:
            return self
        if camera is None and len(self.cameras) > 1:
            raise EigenshotError(
                f"it has the cameras {', '.join(self.cameras)}: choose one, as in --camera {self.cameras[0]}"
            )
        if (camera := camera or self.cameras[0]) not in self.cameras:
            raise unknown("camera", camera, self.cameras)
        if camera in self.failed:
            raise EigenshotError("labscript marked it as a failed shot")
        own = {
            name.partition("/")[2]: image
            for name, image in self.images.items()
            if name.startswith(f"{camera}/")
        }
        return Contents(_lone_unnamed(own), self.parameters, units=self.units)


def _profiles(matrix: Array, parameters: Mapping[str, object]) -> Array | None:
    """Take a matrix as one profile a shot, if a parameter has a value for each of its rows or else of its columns.

    Values that are named as a position may be the coordinates of an image, and don't count.
    """
    lengths = {
        len(value)
        for name, value in parameters.items()
        if isinstance(value, np.ndarray)
        and not re.fullmatch(
            r"(.*[._/])?([xyz]|rows?|col\w*|pos\w*|pixels?|angles?|theta)([._].*|axis|s)?",
            name,
            re.IGNORECASE,
        )
    }
    axes = [axis for axis in (0, 1) if matrix.shape[axis] in lengths]
    return (
        np.moveaxis(matrix, axes[0], 0)[:, None]
        if len(axes) == 1 and matrix.shape[1 - axes[0]] >= SMALLEST_SIDE
        else None
    )


def _by_frame(name: str, image: Array | FileArray) -> dict[str, Array | FileArray]:
    """Four axes are (shots, frames, rows, columns)."""
    if image.ndim < 4:
        return {name: image}
    return {
        f"frame {index}": image.frame(index) if isinstance(image, FileArray) else image[:, index]
        for index in range(image.shape[1])
    }


def is_large_stack(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """Whether an array is best left in its file."""
    return (
        len(shape) in (3, 4)
        and dtype.kind in "biuf"
        and 1 < shape[0] <= LONGEST_STACK
        and min(shape[-2:]) >= SMALLEST_SIDE
        and prod(shape[1:]) <= LARGEST_FRAME
        and prod(shape) * dtype.itemsize > LARGE_STACK
    )


def _lone_unnamed(images: dict[str, Array | FileArray]) -> dict[str, Array | FileArray]:
    return {"": images.popitem()[1]} if len(images) == 1 else images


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
