"""Choose the canvas that a run's shots are modelled on, and mark its parts."""

from __future__ import annotations

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.blocks import InMemory
from eigenshot.imaging.grid import Grid, smoothed
from eigenshot.imaging.shots import Shots
from eigenshot.physics.causes.model import poses_of
from eigenshot.physics.causes.quantities import Quantity
from eigenshot.physics.causes.regression import true_spread
from eigenshot.physics.causes.usual import LEVEL, Coordinates, UsualClouds
from eigenshot.physics.clouds.canvas import Canvas
from eigenshot.physics.clouds.view import View

LINEAR_SHIFT = 0.2  # widths rms: past it a shift's harmonics pass for other modes, so the clouds are aligned
LINEAR_STRETCH = 0.07  # the same for a relative change of width, and for a turn in radians
CANVAS_PIXELS = 110**2
REACH = 4.5  # widths about a cloud that an aligned canvas holds
SURROUNDINGS = 0.3  # of the atoms' extent to each side of a fixed canvas, where fringes show by themselves


def choose_canvas(
    shots: Shots, mean: Array, reference: UsualClouds, quantities: list[Quantity], found: Coordinates
) -> Canvas:
    """Choose a fixed canvas about the atoms, or one that follows them if they move too much for linear modes."""
    run, blocks, several, coordinates = shots.run, shots.blocks, len(reference.shares) > 1, found.values
    limits = {"shift": LINEAR_SHIFT * reference.size, "width": LINEAR_STRETCH, "rotation": LINEAR_STRETCH}
    large = [
        each
        for each in quantities
        if each.varies
        and true_spread(coordinates @ each.filter, each.errors(found))[0] * abs(each.pattern).max()
        > limits.get(each.label, np.inf)
        * (3 if each.detail == "separately" or (several and each.label != "shift") else 1)
    ]
    pixels = max(20**2, blocks.resources.how_many(CANVAS_PIXELS, 4 * 8 * blocks.samples, 1 / 2))
    level = np.float32(reference.level)
    if not large:
        view = View.covering(run.atom_mask if run.atom_mask.any() else run.mask, pixels, SURROUNDINGS)
        corner, shape = zip(
            *((span.start, (span.stop - span.start) // view.step) for span in view.box), strict=True
        )
        return Canvas(corner, shape, view.step, mean - level)

    separately = several and any(each.label != "shift" or each.detail == "separately" for each in large)
    poses = poses_of(reference, quantities, coordinates, separately=separately)
    reach = REACH * np.linalg.norm(reference.axes(reference.geometry), axis=-1)
    seen = reference.geometry[:, :2].any(axis=1)
    low, high = (
        (reference.geometry[:, :2] - reach)[seen].min(axis=0),
        (reference.geometry[:, :2] + reach)[seen].max(axis=0),
    )
    low, high = np.where(
        np.array(mean.shape) > 2,
        [np.maximum(low, -np.array(mean.shape) / 4), np.minimum(high, 1.25 * np.array(mean.shape))],
        [[0, 0], mean.shape],
    )
    step = max(1, min(int(np.ceil(np.sqrt(np.prod(high - low) / pixels))), min(mean.shape)))
    rows, columns = np.ceil((high - low) / step).astype(int).tolist()
    inverses = np.linalg.inv(poses.matrices @ reference.axes(reference.geometry)).astype(np.float32)
    grid = Grid.of(mean.shape)
    cells = (np.indices(grid.shape, np.float32).reshape(2, -1) + 0.5) * grid.cell - 0.5

    def kernel(batch: InMemory, shots: slice) -> Array:
        """Sum each pixel, and count it, over the shots whose clouds are elsewhere."""
        sums = np.zeros((2, *mean.shape), np.float32)
        for row, shot in enumerate(range(shots.start, shots.stop)):
            radii = np.linalg.norm(
                inverses[shot] @ (cells - poses.centres[shot, ..., None].astype(np.float32)), axis=1
            )
            away = grid.enlarged(
                (radii.min(axis=0) > REACH + grid.cell / reference.size / 2).reshape(grid.shape)
            )
            sums[0] += away * (
                batch.read(slice(row, row + 1)).reshape(mean.shape)
                - np.float32(coordinates[shot, LEVEL] + level)
            )
            sums[1] += away
        return sums

    sums, counts = blocks.sweep(kernel)
    # A mean of few shots would add more noise than it takes structure away.
    static = np.where(counts > max(3, blocks.samples / 4), sums / counts.clip(1), 0).astype(np.float32)
    return Canvas(
        tuple(low.astype(int).tolist()),
        (rows, columns),
        step,
        static,
        reference.geometry[:, :2],
        run.clouds.regions if separately else None,
    )


def distances(canvas: Canvas, reference: UsualClouds) -> Array:
    """Measure each pixel's distance from each usual cloud, in its widths."""
    offsets = canvas.points - reference.geometry[:, :2, None, None]
    return np.asarray(
        np.linalg.norm(
            np.einsum("kij,kjrc->kirc", np.linalg.inv(reference.axes(reference.geometry)), offsets), axis=1
        )
    )


def cores_of(usual: Array, canvas: Canvas, reference: UsualClouds) -> Array:
    """Mark the upper half of each cloud, and as much again about it."""
    nearest, smooth = distances(canvas, reference).argmin(axis=0), smoothed(usual, 1)
    peaks = np.nan_to_num(ndimage.maximum(smooth, nearest, np.arange(len(reference.shares))))
    upper = smooth > 0.55 * peaks[nearest]
    return np.asarray(
        ndimage.distance_transform_edt(~upper) <= 1 + ndimage.distance_transform_edt(upper).max()
    )
