"""The part of the frame that holds the clouds, binned as far as their size allows."""

from __future__ import annotations

from dataclasses import dataclass
from math import prod

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.binning import binned
from eigenshot.compute.blocks import Blocks
from eigenshot.compute.products import combine_samples

PIXELS_A_SIZE = 2.0  # that binning leaves
MARGIN = 9  # sizes of background that are kept around the clouds


def mean_and_error(blocks: Blocks) -> tuple[Array, Array]:
    """The mean image, and one sample of its error from the difference of two halves of the shots."""
    signs = np.random.default_rng(0).permutation(np.resize([1.0, -1.0], blocks.samples))
    weights = np.stack([np.ones_like(signs), signs - signs.mean()]).astype(np.float32) / blocks.samples
    mean, error = combine_samples(blocks, weights)
    return mean.reshape(blocks.sample_shape), error.reshape(blocks.sample_shape)


def blur(images: Array, width: float) -> Array:
    return ndimage.gaussian_filter(images, width, axes=(-2, -1), mode="nearest")


def curvatures(images: Array, width: float) -> tuple[Array, Array]:
    """How sharply the blurred images bend down along their flattest and their steepest direction, × width².

    The first is large only on a compact blob. On the ridge of a halo or a fringe it is near 0.
    """
    smooth = np.pad(
        blur(images, width), [(0, 0)] * (images.ndim - 2) + [(1, 1)] * 2, "reflect", reflect_type="odd"
    )
    down, across = np.diff(smooth, 2, axis=-2)[..., 1:-1], np.diff(smooth, 2, axis=-1)[..., 1:-1, :]
    twist = (smooth[..., 2:, 2:] - smooth[..., 2:, :-2] - smooth[..., :-2, 2:] + smooth[..., :-2, :-2]) / 4
    middle, half = -(down + across) / 2, np.sqrt((down - across) ** 2 / 4 + twist**2)
    return width**2 * (middle - half), width**2 * (middle + half)


def cloud_size(mean: Array) -> float:
    """The Gaussian width of the most marked blob."""
    strengths = {}
    image, step = ndimage.median_filter(mean, 3) if mean.size < 300**2 else mean, 1
    while min(image.shape) >= 6:
        for width in (1.26, 1.59, 2.0):
            flattest, steepest = curvatures(image, width)
            strengths[width * step] = np.max(flattest.clip(0) * steepest)
        image, step = binned(image, 2), 2 * step
    return max(strengths, key=strengths.__getitem__, default=1.0)


@dataclass(frozen=True)
class View:
    """A box of the frame, binned by `step`."""

    box: tuple[slice, slice]
    step: int
    frame: tuple[int, ...]

    @classmethod
    def whole(cls, frame: tuple[int, ...], size: float) -> View:
        return cls.binned_by(frame, max(1, min(int(size / PIXELS_A_SIZE), min(frame) // 12)))

    @classmethod
    def binned_by(cls, frame: tuple[int, ...], step: int) -> View:
        return cls((slice(0, frame[0] // step * step), slice(0, frame[1] // step * step)), step, frame)

    @classmethod
    def at(cls, corner: Array, step: int, shape: tuple[int, ...], frame: tuple[int, ...]) -> View:
        """Make the view that starts at this row and column, and has images of this shape."""
        rows, columns = map(slice, corner, corner + step * np.array(shape))
        return cls((rows, columns), step, frame)

    @property
    def corner(self) -> Array:
        return np.array([span.start for span in self.box])

    @classmethod
    def covering(cls, mask: Array, pixels: int, margin: float = 0) -> View:
        """Make the view of a mask's bounding box and a `margin` of its size about it, with at most about so many pixels."""
        box = tuple(
            slice(int(lines[0]), int(lines[-1]) + 1)
            for lines in map(np.flatnonzero, (mask.any(axis=1), mask.any(axis=0)))
        )
        margins = [int(margin * (span.stop - span.start)) for span in box]
        box = tuple(
            slice(max(0, span.start - more), min(side, span.stop + more))
            for span, more, side in zip(box, margins, mask.shape, strict=True)
        )
        sides = [span.stop - span.start for span in box]
        step = max(1, min(int(np.ceil(np.sqrt(prod(sides) / pixels))), min(sides) // 8))
        rows, columns = (
            slice(span.start, span.start + side // step * step) for span, side in zip(box, sides, strict=True)
        )
        return cls((rows, columns), step, mask.shape)

    def around(self, points: Array, size: float) -> tuple[View, tuple[slice, ...]]:
        """The narrower view of these points of the whole view and a margin, and its box within the whole."""
        margin = MARGIN * size / self.step
        inner = tuple(
            slice(
                max(0, int(along.min() - margin)), min(span.stop // self.step, int(along.max() + margin) + 1)
            )
            for along, span in zip(points.T, self.box, strict=True)
        )
        rows, columns = (slice(self.step * span.start, self.step * span.stop) for span in inner)
        return View((rows, columns), self.step, self.frame), inner

    def of(self, images: Array) -> Array:
        return binned(images[..., *self.box], self.step)

    def in_frame(self, image: Array, outside: float | None = None) -> Array:
        """Put an image of this view back into the whole frame. By default its edge is continued outside."""
        enlarged = image.repeat(self.step, axis=0).repeat(self.step, axis=1)
        margins = [
            (span.start, length - span.stop) for span, length in zip(self.box, self.frame, strict=True)
        ]
        return (
            np.pad(enlarged, margins, "edge")
            if outside is None
            else np.pad(enlarged, margins, constant_values=outside)
        )

    def centres(self) -> list[Array]:
        """List the frame's rows, and then its columns, that lie at the centres of this view's pixels."""
        return [np.arange(span.start + self.step // 2, span.stop, self.step) for span in self.box]

    def position(self, points: Array) -> Array:
        """Rows and columns of this view, as those of the frame."""
        return np.asarray((points + 0.5) * self.step - 0.5 + self.corner)
