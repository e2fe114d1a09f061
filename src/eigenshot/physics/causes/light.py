"""Fringes that remain where no atoms are, and what they add to the clouds' measures."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.binning import binned
from eigenshot.compute.blocks import Blocks
from eigenshot.imaging.shots import Run, Shots
from eigenshot.physics.causes.patterns import LEAST_EMPTY, find_patterns
from eigenshot.physics.causes.regression import significant_slopes
from eigenshot.physics.causes.usual import LEVEL, Coordinates
from eigenshot.physics.clouds.view import View

PIXELS = 64**2  # finer fringes average out over a cloud
COPIES = 6  # of the binned images, that the search for patterns holds
MOST_SHOTS = 1000  # that show how often a cell has atoms
SELDOM = 0.1  # of the shots, in which a crest may pass for atoms
MOST_CROSSTALK = (
    3.0  # times a measure's error, which allows for the fringes. What is larger belongs to the atoms
)
SHOTS_A_FRINGE = 8


@dataclass(frozen=True, eq=False, repr=False)
class Crosstalk:
    """A regression of the measures on the fringes in the empty area.

    Attributes:
        filters: `(fringes, rows, columns)` on the frame binned by `step`. Less `offsets`, they give weights of variance 1.
        slopes: `(fringes, coordinates)`.
    """

    step: int
    filters: Array
    offsets: Array
    slopes: Array

    @classmethod
    def of(cls, shots: Shots, found: Coordinates) -> Crosstalk | None:
        """Fit it to the shots in use, whose clouds stay in place. None if no measure follows any fringe."""
        run, count = shots.run, len(found.values)
        assert run.reduction
        if run.reduction.library or count < 2 * SHOTS_A_FRINGE:
            return None
        pixels = max(1, shots.blocks.resources.how_many(PIXELS, 4 * COPIES * count, 1 / 4))
        view = View.binned_by(
            run.mask.shape, max(1, min(int((run.mask.size / pixels) ** 0.5), *run.mask.shape))
        )
        images = shots.blocks.mapped(view.of)
        images -= (mean := images.mean(axis=0))
        empty = view.of(run.mask & ~often_atoms(run)) == 1
        if empty.mean() < LEAST_EMPTY:
            return None
        scale = 1 / np.sqrt(view.of(run.empty_variance())[empty] + 1e-30)
        left = images[:, empty] * scale
        some = find_patterns(
            left, np.full(count, 1 / count), scale[None], np.zeros(len(scale), bool)
        ).filters[: count // SHOTS_A_FRINGE]
        if not len(some):
            return None
        slopes = significant_slopes(left @ some.T, found.values)
        slopes *= np.linalg.norm(slopes, axis=0) < MOST_CROSSTALK * np.median(found.errors, axis=0)
        slopes[:, LEVEL] = 0  # it is taken off the images as it was measured
        filters = np.zeros((len(some), *empty.shape), np.float32)
        filters[:, empty] = some * scale
        return cls(view.step, filters, np.tensordot(filters, mean), slopes) if slopes.any() else None

    def removed(self, blocks: Blocks, found: Coordinates) -> Coordinates:
        """Take the fringes' part out of the measures, and out of their errors."""
        view = View.binned_by(blocks.sample_shape, self.step)
        weights = blocks.mapped(lambda images: np.tensordot(view.of(images), self.filters, ((1, 2), (1, 2))))
        values = found.values - (weights - self.offsets) @ self.slopes * np.isfinite(found.errors)
        # The errors were themselves estimates, so half of each stays.
        variances = np.maximum(found.errors**2 - np.sum(self.slopes**2, axis=0), found.errors**2 / 4)
        return Coordinates(values, np.sqrt(variances))


def often_atoms(run: Run) -> Array:
    """Mark the pixels that have atoms in more than the odd shot."""
    assert run.reduction
    if run.clouds.backgrounds is None:  # only whole runs keep each shot's mask
        return run.atom_mask
    grid = run.reduction.grid
    often = (
        run.clouds.backgrounds.select(slice(None, None, len(run.table) // MOST_SHOTS + 1))
        .cells(grid)
        .mean(axis=0)
        > SELDOM
    )
    return np.asarray(binned(grid.enlarged(often), run.reduction.binning) > 0)
