"""What a reader returns for one file."""

import re
import shlex
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.file_arrays import FileArray
from eigenshot.errors import EigenshotError, FailedShot, unknown

LARGEST_FRAME = 2**28  # pixels: 16,384 × 16,384, well above any camera
LARGEST_FILE = 2**33  # values, of a file that is read whole
LONGEST_STACK = 2**22  # frames, of one that is not
LARGE_STACK = 2**24  # bytes: a larger one is left in its file until its frames are wanted
MOST_FRAMES = 6  # in one shot
SMALLEST_SIDE = 8  # a narrower matrix is a table


@dataclass(frozen=True)
class Contents:
    """All that a file holds: images by name, each a frame or a stack of frames, and parameters.

    Attributes:
        images: Groups are parted by "/" in the names. A file's only image has the name "".
        parameters: Each is one value, or one for each frame or shot of the stacks.
        cameras: If there are any, each image's name starts with its camera's. `failed` has those marked so.
        units: Those of the parameters.
        planned: The parameters that may run on past the last shot, because a scan was stopped.
        controlled: A control system wrote the file, and named it after its script.
    """

    images: dict[str, Array | FileArray]
    parameters: dict[str, object] = field(default_factory=dict)
    cameras: tuple[str, ...] = ()
    failed: tuple[str, ...] = ()
    units: dict[str, str] = field(default_factory=dict)
    planned: frozenset[str] = frozenset()
    controlled: bool = False
    _selections: dict[tuple[str, ...], "Contents"] = field(default_factory=dict, init=False)

    @classmethod
    def of(cls, variables: Iterable[tuple[str, object]]) -> "Contents":
        """Sort a container's named values into images and parameters."""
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
            if array.ndim <= 1 and array.dtype.kind in "biufU":
                parameters[name] = array if array.ndim else array.item()
            elif array.dtype.kind in "biuf":
                matrices |= {name: array} if array.ndim == 2 else {}
                images |= (
                    _by_frame(name, array) if array.ndim > 2 or min(array.shape) >= SMALLEST_SIDE else {}
                )
        if (
            len(matrices) == 1
            and images.keys() <= matrices.keys()
            and (profiles := _profiles(next(iter(matrices.values())), parameters)) is not None
        ):
            images = {"": profiles}
        return cls(_lone_unnamed(images), parameters)

    def only(self, names: tuple[str, ...]) -> "Contents":
        """Keep the images of these names. Where a file names its images otherwise, those of the largest frames."""
        if names not in self._selections:  # a container of many shots is asked once for each
            kept = {name: image for name, image in self.images.items() if name in names}
            if not kept and not self.controlled:
                largest = max((image.shape[-2:] for image in self.images.values()), key=prod)
                kept = {name: image for name, image in self.images.items() if image.shape[-2:] == largest}
            self._selections[names] = replace(self, images=_lone_unnamed(kept) if len(names) <= 1 else kept)
        return self._selections[names]

    def of_camera(self, camera: str | None) -> "Contents":
        if not self.cameras:
            return self
        if camera is None and len(self.cameras) > 1:
            options = " or ".join(f"--camera {shlex.quote(name)}" for name in self.cameras)
            raise EigenshotError(f"it has several cameras: choose one with {options}")
        if (camera := camera or self.cameras[0]) not in self.cameras:
            raise unknown("camera", camera, self.cameras)
        if camera in self.failed:
            raise FailedShot("labscript marked it as a failed shot")
        own = {
            name.partition("/")[2]: image
            for name, image in self.images.items()
            if name.startswith(f"{camera}/")
        }
        return replace(self, images=_lone_unnamed(own), cameras=(), failed=())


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
    """Of the axes before the rows and columns, a short one counts the frames of a shot, and the others the shots."""
    if image.ndim < 4:
        return {name: image}
    if isinstance(image, FileArray):
        stacks: list[Array | FileArray] = [image.frame(index) for index in range(image.shape[1])]
    else:
        short = [axis for axis in range(image.ndim - 2) if image.shape[axis] <= MOST_FRAMES]
        frames = np.moveaxis(image, short[-1], 0) if short else image[None]
        stacks = [stack.reshape(-1, *image.shape[-2:]) for stack in frames]
    return as_frames(name, stacks)


def as_frames(name: str, frames: Sequence[Array | FileArray]) -> dict[str, Array | FileArray]:
    """Name the frames of one exposure by their places."""
    if len(frames) == 1:
        return {name: frames[0]}
    return {f"{name}/{position(index)}".lstrip("/"): frame for index, frame in enumerate(frames)}


def position(index: int) -> str:
    """The label of a frame that has only its place in the shot to go by."""
    return f"frame {index}"


def unpacked(values: Array | FileArray, attributes: Mapping[str, Any]) -> Array | FileArray:
    """Undo the packing of netCDF and xarray, which keep floats as scaled integers (CF conventions, section 8.1)."""
    if not {"scale_factor", "add_offset"} & set(attributes):
        return values
    scale, offset, missing = (
        np.ravel(attributes.get(name, default))[0]
        for name, default in (("scale_factor", 1), ("add_offset", 0), ("_FillValue", np.nan))
    )

    def unpack(packed: Array) -> Array:
        return np.where(packed == missing, np.nan, packed * scale + offset).astype(np.float32)

    return values.changed(unpack) if isinstance(values, FileArray) else unpack(values)


def is_large_stack(shape: tuple[int, ...], dtype: np.dtype) -> bool:
    """Whether an array is best left in its file."""
    return (
        len(shape) in (3, 4)
        and dtype.kind in "biuf"
        and 1 < shape[0] <= LONGEST_STACK
        and (len(shape) == 3 or shape[1] <= MOST_FRAMES)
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
