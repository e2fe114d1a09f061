"""The variance of each pixel's optical density."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.binning import binned
from eigenshot.imaging.grid import Grid, smoothed
from eigenshot.imaging.optics import Optics

QUIETEST = (
    0.01  # of the median: no pixel that varies is taken to have less variance, as by chance it may seem to
)
PIXELS_FOR_NOISE = 100_000  # they give a variance to half a percent


@dataclass(frozen=True, eq=False, repr=False)
class NoiseModel:
    """The variance of an image's pixels, as a function of the density in them.

    Attributes:
        steady: The part that does not depend on the atoms, `(rows, columns)`: the probe's noise and the fringes
            that are left, or for finished images all of it.
        light: The beam in counts, or None for finished images.
        gain: The variance that one count of light adds to a pixel.
        read_variance: That of a dark-subtracted pixel without light.
        floor: The light that an opaque pixel is raised to.
    """

    steady: Array
    light: Array | None = None
    gain: float = 0.0
    read_variance: float = 0.0
    floor: float = 1.0
    optics: Optics = field(default_factory=Optics)

    def variance(self, density: Array | float, where: Any = ...) -> Array:
        """Compute the variance for images of these densities, or for the pixels that `where` indexes."""
        if self.light is None:
            return np.broadcast_to(
                self.steady[where], np.broadcast_shapes(np.shape(density), self.steady[where].shape)
            )
        beam = self.light[where]
        behind = np.maximum(
            beam * self.optics.transmission(np.maximum(density, np.float32(0)), beam), self.floor
        )
        slope = self.optics.log_factor / behind + 1 / (self.optics.saturation_counts or np.inf)
        return np.asarray(
            slope**2 * (self.gain * behind + self.read_variance) + self.steady[where], np.float32
        )

    def binned(self, factor: int) -> NoiseModel:
        """Give the model for means of factor × factor pixels, if their noise is independent."""
        if factor == 1:
            return self
        light = None if self.light is None else binned(self.light, factor)
        gain, read_variance = self.gain / factor**2, self.read_variance / factor**2
        return replace(
            self,
            steady=binned(self.steady, factor) / factor**2,
            light=light,
            gain=gain,
            read_variance=read_variance,
        )

    def matched_to(self, excess: float) -> NoiseModel:
        """Make the variance without atoms `excess` times as large, as the empty part of the images shows it to be."""
        empty = self.variance(0.0)
        return replace(
            self, steady=np.maximum(self.steady + np.float32(excess - 1) * empty, 0).astype(np.float32)
        )


def noise_of_images(images: Array, grid: Grid) -> NoiseModel:
    """Map the noise of a few finished images by their finest detail. If it is blurred, only the map's shape is right."""
    detail = np.zeros(grid.frame, np.float32)
    inner = tuple(slice(1, -1) if length > 2 else slice(None) for length in grid.frame)
    pairs = [
        (first - second) * np.float32(0.5**0.5)
        for first, second in zip(images[::2], images[1::2], strict=False)
    ]
    sizes = []
    for image in pairs or images:
        detail[inner] = abs(finest_detail(image))
        sizes.append(grid.means(detail))
    detail[inner] = 1
    size = smoothed(np.median(sizes, axis=0).astype(np.float32), 2) / smoothed(grid.means(detail), 2)
    variance = np.pi / 2 * size**2
    usual = np.median(variance[variance > 1e-6 * variance.max()]) if variance.any() else 0
    rounding = (1e-6 * abs(images[0]).max()) ** 2 + 1e-30
    return NoiseModel(grid.enlarged(np.maximum(variance, max(QUIETEST * usual, rounding)).astype(np.float32)))


def finest_detail(images: Array, *, mean: bool = False) -> Array:
    """Take second differences along both axes, scaled to keep white noise as it is (Immerkær, 1996).

    With `mean`, give the plain mean of the same neighbours instead.
    """
    sides, centre = (1 / 3, 1 / 3) if mean else (6**-0.5, -2 * 6**-0.5)
    for _ in range(2):
        images = images.swapaxes(-1, -2)
        if images.shape[-1] > 2:
            images = sides * (images[..., 2:] + images[..., :-2]) + centre * images[..., 1:-1]
    return images


def three_row_strips(rows: int, width: int) -> Array:
    """Pick the rows of enough strips, of `width` pixels a row, to measure the noise on."""
    starts = np.unique(np.linspace(0, max(0, rows - 3), PIXELS_FOR_NOISE // width + 4).astype(int))
    return np.asarray((starts[:, None] + np.arange(min(3, rows))).ravel())
