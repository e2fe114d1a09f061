"""What a basis leaves of each shot, seen at a resolution at which structure stands above pixel noise."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.physics.interference.lowrank import flat
from eigenshot.physics.interference.view import View
from eigenshot.reading.counts import bin_factor
from eigenshot.separation.blocks import Blocks
from eigenshot.separation.decomposition import Decomposition

COARSE_PIXELS = 40**2


def binned_view(shape: tuple[int, ...], pixels: int) -> View:
    return View.binned_by(shape, bin_factor(shape, pixels))


def residuals(blocks: Blocks, basis: Decomposition, weights: Array, view: View) -> Array:
    """For the used shots, whose `weights` these are."""
    rebuilt = view.of(basis.mean) + np.tensordot(weights.astype(np.float32), view.of(basis.components), 1)
    return np.asarray(view.gather(blocks) - rebuilt)


def misfits(left: Array) -> Array:
    """Each shot's rms and largest residual, `(shots, 2)`."""
    return np.column_stack([np.sqrt(np.mean(flat(left) ** 2, axis=1)), abs(flat(left)).max(axis=1)])


def repeatability(left: Array, basis: Decomposition, weights: Array, view: View) -> Array:
    """How well each component's image agrees between the odd and the even shots, from 0 to 1."""
    if len(weights) < 2 * (weights.shape[1] + 2):
        return np.full(weights.shape[1], np.nan)
    patterns = view.of(basis.components).reshape(weights.shape[1], left[0].size)
    design = np.column_stack([weights, np.ones(len(weights))])
    odd, even = (patterns + (np.linalg.pinv(design[half::2]) @ flat(left[half::2]))[:-1] for half in (0, 1))
    return np.asarray(np.vecdot(odd, even) / np.sqrt(np.vecdot(odd, odd) * np.vecdot(even, even))).clip(0)
