"""The clouds' own frame: images are sampled in it with their motion taken out, and models drawn back from it."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.binning import binned


class Poses(NamedTuple):
    """Each cloud's centre, `(shots, clouds, 2)`, and the matrices that map the usual cloud onto it."""

    centres: Array
    matrices: Array


@dataclass(frozen=True, eq=False, repr=False)
class Canvas:
    """A box about the usual clouds, binned by `step`. It may reach past the frame.

    Attributes:
        corner: Its first row and column in the frame.
        static: What stays in place on the camera, and is taken off before sampling.
        centres: Those of the usual clouds, `(clouds, 2)`. None if nothing moves enough to be followed.
        regions: Each pixel of the frame's nearest cloud, if the clouds are followed separately.
    """

    corner: tuple[int, int]
    shape: tuple[int, int]
    step: int
    static: Array
    centres: Array | None = None
    regions: Array | None = None

    @cached_property
    def points(self) -> Array:
        """The centres of its pixels in the frame, `(2, rows, columns)`."""
        return np.asarray(
            self.step * np.indices(self.shape) + np.add(self.corner, (self.step - 1) / 2)[:, None, None]
        )

    @cached_property
    def owners(self) -> Array:
        """The cloud that each of its pixels moves with."""
        if self.regions is None or self.centres is None:
            return np.zeros(self.shape, int)
        return np.asarray(np.linalg.norm(self.points - self.centres[..., None, None], axis=1).argmin(axis=0))

    def places(self, poses: Poses) -> Array:
        """Find where in the frame its pixels lie in each shot, `(shots, 2, rows, columns)`."""
        if self.centres is None:
            return np.broadcast_to(self.points, (len(poses.centres), *self.points.shape))
        offsets = np.moveaxis(self.points, 0, -1) - self.centres[self.owners]
        moved = (
            np.einsum("srcij,rcj->srci", poses.matrices[:, self.owners], offsets)
            if self.regions is not None
            else offsets @ poses.matrices[:, None, 0].swapaxes(-1, -2)
        )
        return np.asarray(np.moveaxis(moved + poses.centres[:, self.owners], -1, 1))

    def sample(self, images: Array, poses: Poses) -> Array:
        """Sample images, from which `static` is taken off already. Beyond the frame they are 0."""
        if self.centres is None:
            box = tuple(
                slice(start, start + self.step * side)
                for start, side in zip(self.corner, self.shape, strict=True)
            )
            return binned(images[:, *box], self.step)
        sampled = np.zeros((len(images), *self.shape), np.float32)
        for image, places, matrices, out in zip(
            images, self.places(poses), poses.matrices, sampled, strict=True
        ):
            # Binned to about the spacing of the samples, so that no pixel is passed over.
            step = max(1, min(int(self.step * np.linalg.svd(matrices)[1].min() + 0.3), *image.shape))
            low = (places.min(axis=(1, 2)) - 4 * step).clip(0, np.subtract(image.shape, step)).astype(int)
            high = np.maximum(places.max(axis=(1, 2)).astype(int) + 5 * step, low + step)
            part = binned(image[low[0] : high[0], low[1] : high[1]], step)
            ndimage.map_coordinates(
                part, (places - (low + (step - 1) / 2)[:, None, None]) / step, out, mode="grid-constant"
            )
            if self.regions is not None:
                out *= ndimage.map_coordinates(self.regions, places, order=0, mode="nearest") == self.owners
        return sampled

    def draw(self, models: Array, poses: Poses) -> Array:
        """Draw models on this canvas back into the frame, without `static`."""
        drawn = np.zeros((len(models), *self.static.shape), np.float32)
        for model, centres, matrices, out in zip(models, *poses, drawn, strict=True):
            for cloud in range(self.owners.max() + 1):
                inverse, start = np.eye(2), np.zeros(2)
                if self.centres is not None:
                    inverse = np.linalg.inv(matrices[cloud])
                    start = self.centres[cloud] - inverse @ centres[cloud]
                offset = (start - self.points[:, 0, 0]) / self.step
                out += ndimage.affine_transform(
                    model * (self.owners == cloud),
                    inverse / self.step,
                    offset,
                    out.shape,
                    mode="grid-constant",
                )
        return drawn
