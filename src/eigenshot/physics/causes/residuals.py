"""What a basis leaves of each shot, seen at a resolution at which structure stands above pixel noise."""

from functools import partial

import numpy as np

from eigenshot.arrays import Array
from eigenshot.physics.lowrank import flat
from eigenshot.physics.view import View
from eigenshot.reading.counts import bin_factor
from eigenshot.separation.blocks import Blocks, Held
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.streams import Tally

COARSE_PIXELS = 40**2


def binned_view(shape: tuple[int, ...], pixels: int) -> View:
    return View.binned_by(shape, bin_factor(shape, pixels))


def residuals(blocks: Blocks, basis: Decomposition, weights: Array, view: View) -> Array:
    """For the used samples, whose `weights` these are."""
    return _left(view.of(basis.mean), view.of(basis.components), view, blocks, weights)


def misfits(
    blocks: Blocks, basis: Decomposition, weights: Array, mixes: Array | None = None
) -> tuple[Array, Array, Array]:
    """In one pass: each shot's rms and largest residual, `(shots, 2)`, the same sizes of what the
    components add to the mean, and `mixes` of the residuals, `(k, pixels)`.
    """
    view = binned_view(basis.mean.shape, COARSE_PIXELS)
    components = view.of(basis.components)
    left_by = partial(_left, view.of(basis.mean), components, view)
    mixes = np.empty((0, len(weights))) if mixes is None else mixes

    def kernel(tile: Held, rows: slice) -> Tally:
        left = flat(left_by(tile, weights[rows]))
        held = flat(np.tensordot(weights[rows].astype(np.float32), components, 1))
        return [_sizes(left)], [_sizes(held)], mixes[:, rows].astype(left.dtype) @ left

    left, held, mixed = blocks.sweep(kernel)
    return np.concatenate(left), np.concatenate(held), mixed


def _sizes(images: Array) -> Array:
    return np.column_stack([np.sqrt(np.vecdot(images, images) / images.shape[1]), abs(images).max(axis=1)])


def misfits_and_repeatability(blocks: Blocks, basis: Decomposition, weights: Array) -> tuple[Array, Array]:
    """The latter is how well each component's image agrees between the odd and the even shots, from 0 to 1."""
    shots, count = weights.shape
    if shots < 2 * (count + 2) or not count:
        return misfits(blocks, basis, weights)[0], np.full(count, np.nan)
    design, mixes = np.column_stack([weights, np.ones(shots)]), np.zeros((2, count, shots))
    for half in (0, 1):
        mixes[half, :, half::2] = np.linalg.pinv(design[half::2])[:-1]
    sizes, _, mixed = misfits(blocks, basis, weights, mixes.reshape(-1, shots))
    patterns = flat(binned_view(basis.mean.shape, COARSE_PIXELS).of(basis.components)).astype(float)
    odd, even = patterns + mixed.reshape(2, count, -1)
    return sizes, (np.vecdot(odd, even) / np.sqrt(np.vecdot(odd, odd) * np.vecdot(even, even))).clip(0)


def _left(mean: Array, components: Array, view: View, blocks: Blocks, weights: Array) -> Array:
    left = blocks.mapped(view.of)
    left -= mean
    left -= np.tensordot(weights.astype(np.float32), components, 1)
    return left
