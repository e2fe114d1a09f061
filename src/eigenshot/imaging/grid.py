"""The frame divided into square cells, on which the atoms and the background are found."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.binning import bin_factor, binned

CELLS = 64**2  # about so many: a mask needs no finer outline, and its cost is then the same for any camera
SMALLEST_CELL = 2  # pixels a side, unless the frame is only a few pixels wide


@dataclass(frozen=True)
class Grid:
    """Cells of `cell` × `cell` pixels. The pixels that are left over at the far edges go with the last cell."""

    frame: tuple[int, ...]
    cell: int

    @classmethod
    def of(cls, frame: tuple[int, ...], binning: int = 1) -> Grid:
        """Choose cells that are a whole number of binned pixels."""
        cell = min(max(bin_factor(frame, CELLS), SMALLEST_CELL), max(1, min(frame) // 8))
        return cls(frame, binning * max(1, round(cell / binning)))

    @property
    def shape(self) -> tuple[int, int]:
        return self.frame[0] // self.cell, self.frame[1] // self.cell

    def means(self, images: Array) -> Array:
        """Average images over each cell."""
        return binned(images, self.cell)

    def cells_of(self, pixels: Array, axis: int) -> Array:
        return np.asarray(np.minimum(pixels // self.cell, self.shape[axis] - 1))

    def enlarged(self, cells: Array) -> Array:
        """Give each pixel the value of its cell."""
        rows, columns = (self.cells_of(np.arange(length), axis) for axis, length in enumerate(self.frame))
        return cells.take(rows, axis=-2).take(columns, axis=-1)


def gaussian_matrix(length: int, width: Array | float) -> Array:
    """Make the matrix that blurs a line by a Gaussian whose weights sum to 1, or a stack of them for many widths."""
    distances = np.arange(length, dtype=np.float32)
    kernel = np.exp(-np.minimum((distances / np.asarray(width, np.float32)[..., None]) ** 2 / 2, 20))
    kernel /= 2 * kernel.sum(axis=-1, keepdims=True) - 1
    return np.asarray(kernel[..., abs(np.arange(length)[:, None] - np.arange(length))])


def smoothed(images: Array, width: float, power: int = 1) -> Array:
    """Blur images by a Gaussian, or by a `power` of its weights. Beyond the frame they count as 0."""
    rows, columns = (_blurring(length, width, power) for length in images.shape[-2:])
    return np.asarray(rows @ (images.reshape(-1, len(columns)) @ columns).reshape(images.shape))


@lru_cache(64)
def _blurring(length: int, width: float, power: int) -> Array:
    return gaussian_matrix(length, width) ** power
