"""Cut each cloud out of each shot, binned as far as its size allows, and take its moments."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.binning import binned
from eigenshot.imaging.background import Backgrounds
from eigenshot.imaging.grid import Grid
from eigenshot.imaging.masks import with_wings
from eigenshot.imaging.noise import NoiseModel
from eigenshot.physics.clouds.moments import Moments, moments_of_cutouts

PIXELS_A_WIDTH = 1.7  # that binning leaves. Sheppard's correction is then exact to 10⁻⁴ for a smooth cloud
LARGEST_CUTOUT = 160**2  # pixels


@dataclass(frozen=True, eq=False)
class Frame:
    """What all images of a run share.

    Attributes:
        lit: The share of each pixel that has light.
        regions: Each pixel's nearest cloud.
    """

    grid: Grid
    lit: Array
    noise: NoiseModel
    regions: Array
    _binned: dict[tuple[int, int], tuple[Array, Array, NoiseModel]] = field(default_factory=dict)

    @cached_property
    def cells(self) -> list[Array]:
        """The cells that each cloud's region touches."""
        return [self.grid.means(self.regions == index) > 0 for index in range(self.regions.max() + 1)]

    def binned(self, step: int, cloud: int) -> tuple[Array, Array, NoiseModel]:
        """Give `lit` within a cloud's region, the edge of all that is lit, and `noise` for squares of so many pixels a side."""
        if (step, cloud) not in self._binned:
            lit = binned(self.lit, step)
            cross = np.array(
                [[0, len(lit) > 2, 0], [lit.shape[1] > 2, 1, lit.shape[1] > 2], [0, len(lit) > 2, 0]]
            )
            self._binned[step, cloud] = (
                binned(self.lit * (self.regions == cloud), step),
                (lit > 0.5) & ~ndimage.binary_erosion(lit > 0.5, cross),
                self.noise.binned(step),
            )
        return self._binned[step, cloud]


def cloud_moments(images: Array, atoms: Array, backgrounds: Backgrounds, frame: Frame, cloud: int) -> Moments:
    """Measure one cloud in some images, in their pixels.

    Args:
        atoms: Each shot's cells with atoms.
    """
    grid, near, levels = frame.grid, frame.cells[cloud], backgrounds.level
    # A shot without atoms there is summed where others have them, or else over the whole region.
    usual = near & atoms.any(axis=0) if (near & atoms).any() else near
    atoms = np.where((atoms & near).any(axis=(1, 2), keepdims=True), atoms & near, usual)
    atoms = with_wings(atoms, 0.01) & near  # a second margin, since a faint cloud's mask ends early
    first, last = _extent(atoms)
    steps, parts, order = _steps(images, levels, atoms, first.min(axis=0), last.max(axis=0), grid), [], []
    for step in np.unique(steps).tolist():
        shots = np.flatnonzero(steps == step)
        whole = np.array(grid.frame) // step
        ends = np.where(last[shots] == grid.shape, whole, last[shots] * grid.cell // step)
        size = (ends - first[shots] * grid.cell // step).max(axis=0)
        corners = np.minimum(first[shots] * grid.cell // step, whole - size)
        rows, columns = (corners[:, axis, None] + np.arange(size[axis]) for axis in (0, 1))
        where = rows[:, :, None], columns[:, None]
        spans = [
            np.s_[top : top + size[0] * step, left : left + size[1] * step] for top, left in corners * step
        ]
        boxes = np.stack([images[shot, *span] for shot, span in zip(shots, spans, strict=True)])
        if len(frame.cells) > 1:  # before binning, which would else move the boundary between two clouds
            boxes *= np.stack([frame.regions[span] for span in spans]) == cloud
        lit, edge, noise = frame.binned(step, cloud)
        share, middle = lit[where], (rows * step + step // 2, columns * step + step // 2)
        density = binned(boxes, step) - levels[shots, None, None].astype(np.float32) * share
        inside = atoms[
            shots[:, None, None],
            grid.cells_of(middle[0], 0)[:, :, None],
            grid.cells_of(middle[1], 1)[:, None],
        ]
        inside &= share > 0
        found = moments_of_cutouts(
            density,
            noise.variance(density / backgrounds.factor[shots, None, None], where) * share,
            inside,
            share,
            edge[where],
        )
        parts.append(_in_pixels(found, corners, step))
        order.append(shots)
    back = np.argsort(np.concatenate(order))
    return Moments(
        *(np.concatenate([getattr(part, name) for part in parts])[back] for name in vars(parts[0]))
    )


def _extent(atoms: Array) -> tuple[Array, Array]:
    """Find the first cell with atoms along each axis, and the one past the last, `(shots, 2)`."""
    lines = [np.asarray(atoms.any(axis=axis)) for axis in (2, 1)]
    first = np.column_stack([line.argmax(axis=1) for line in lines])
    return first, np.column_stack([line.shape[1] - line[:, ::-1].argmax(axis=1) for line in lines])


def _steps(images: Array, levels: Array, atoms: Array, first: Array, last: Array, grid: Grid) -> Array:
    """Choose each shot's binning from the width of its cloud's core, and a divisor of the cell."""
    atoms, near = (
        atoms[:, *map(slice, first, last)],
        images[:, *map(slice, first * grid.cell, last * grid.cell)],
    )
    divisors = np.flatnonzero(grid.cell % np.arange(1, grid.cell + 1) == 0) + 1
    widths = np.zeros(len(images))
    # A cloud that is narrower than a cell is measured again on finer squares.
    for side in [grid.cell, *divisors[(divisors > 2) & (4 * divisors <= grid.cell)][-1:]]:
        inside = atoms.repeat(grid.cell // side, axis=1).repeat(grid.cell // side, axis=2)
        power = (
            np.maximum(binned(near, side) - levels[:, None, None].astype(np.float32), 0) * inside
        ) ** 2 + 1e-30
        # The number of squares that share the power along an axis is 2.5 times a Gaussian's width.
        profiles = [power.sum(axis=axis, dtype=float) for axis in (1, 2)]
        squares = np.min([p.sum(axis=1) ** 2 / np.sum(p**2, axis=1) for p in profiles], axis=0) / 2.5
        if (widths := np.where(widths > 0, widths, side * squares * (squares > 1))).all():
            break
    wanted = np.maximum(widths / PIXELS_A_WIDTH, np.sqrt(atoms.sum(axis=(1, 2)) / LARGEST_CUTOUT) * grid.cell)
    return np.asarray(divisors[np.searchsorted(divisors, wanted.clip(1), "right") - 1])


def _in_pixels(found: Moments, corners: Array, step: int) -> Moments:
    scale = float(step) ** np.array([2, 1, 1, 2, 2, 2])
    values = found.values * scale
    values[..., 1:3] += (corners * step + (step - 1) / 2)[:, None]
    values[..., 3:5] -= (step**2 - 1) / 12  # Sheppard's correction for the binning
    return Moments(
        values,
        found.variances * scale**2,
        found.covariances * scale**2,
        found.responses * scale,
        found.outside,
        (found.peaks + corners + 0.5) * step - 0.5,
        found.peak_variances * step**2,
    )
