"""What a basis leaves of each shot, seen at a resolution at which structure stands above pixel noise."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.binning import bin_factor
from eigenshot.compute.blocks import Blocks
from eigenshot.physics.clouds.view import View
from eigenshot.physics.lowrank import flat
from eigenshot.separation.decomposition import Decomposition

MISFIT_PIXELS = 40**2


def binned_view(shape: tuple[int, ...], pixels: int) -> View:
    return View.binned_by(shape, bin_factor(shape, pixels))


def linear_misfits(blocks: Blocks, basis: Decomposition, weights: Array) -> tuple[Array, Array]:
    """Measure the rms and the peak of each shot's binned residual, and of what the basis adds to the mean."""
    view = binned_view(basis.mean.shape, MISFIT_PIXELS)
    added = np.tensordot(weights.astype(np.float32), view.of(basis.components), 1)
    return sizes(blocks.mapped(view.of) - view.of(basis.mean) - added), sizes(added)


def sizes(images: Array) -> Array:
    """Measure each image's rms and its largest modulus, `(images, 2)`."""
    rows = flat(images)
    return np.column_stack([np.sqrt(np.vecdot(rows, rows) / rows.shape[1]), abs(rows).max(axis=1)])
