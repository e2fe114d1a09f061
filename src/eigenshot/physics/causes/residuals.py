"""What a basis leaves of each shot, seen at a resolution at which structure stands above pixel noise."""

from functools import partial
from typing import NamedTuple

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.binning import bin_factor
from eigenshot.compute.blocks import Blocks, InMemory
from eigenshot.physics.clouds.view import View
from eigenshot.physics.lowrank import flat
from eigenshot.separation.decomposition import Decomposition

COARSE_PIXELS = 40**2


def binned_view(shape: tuple[int, ...], pixels: int) -> View:
    return View.binned_by(shape, bin_factor(shape, pixels))


def residuals(blocks: Blocks, basis: Decomposition, weights: Array, view: View) -> Array:
    """Compute the binned residuals of the used samples, whose `weights` these are."""
    return _left(view.of(basis.mean), view.of(basis.components), view, blocks, weights)


class Misfits(NamedTuple):
    """What a basis leaves of the binned shots.

    Attributes:
        residual_sizes: For each batch, the rms and the peak of each shot's residual, `(shots, 2)`.
        model_sizes: The same of what the components add to the mean.
        combined: Linear combinations of the residuals, `(k, pixels)`.
    """

    residual_sizes: list[Array]
    model_sizes: list[Array]
    combined: Array


def misfits(
    blocks: Blocks, basis: Decomposition, weights: Array, coefficients: Array | None = None
) -> Misfits:
    """Measure the residuals in one pass, and combine them with these coefficients, `(k, shots)`."""
    view = binned_view(basis.mean.shape, COARSE_PIXELS)
    components = view.of(basis.components)
    left_by = partial(_left, view.of(basis.mean), components, view)
    coefficients = np.empty((0, len(weights))) if coefficients is None else coefficients

    def kernel(batch: InMemory, rows: slice) -> Misfits:
        left = flat(left_by(batch, weights[rows]))
        model = flat(np.tensordot(weights[rows].astype(np.float32), components, 1))
        return Misfits([_sizes(left)], [_sizes(model)], coefficients[:, rows].astype(left.dtype) @ left)

    return blocks.sweep(kernel)


def _sizes(images: Array) -> Array:
    return np.column_stack([np.sqrt(np.vecdot(images, images) / images.shape[1]), abs(images).max(axis=1)])


def misfits_and_repeatability(blocks: Blocks, basis: Decomposition, weights: Array) -> tuple[Array, Array]:
    """Give each shot's misfit, and how well each component's image agrees between the odd and the even shots, from 0 to 1."""
    shots, count = weights.shape
    if shots < 2 * (count + 2) or not count:
        return np.concatenate(misfits(blocks, basis, weights).residual_sizes), np.full(count, np.nan)
    design, coefficients = np.column_stack([weights, np.ones(shots)]), np.zeros((2, count, shots))
    for half in (0, 1):
        coefficients[half, :, half::2] = np.linalg.pinv(design[half::2])[:-1]
    sizes, _, mixed = misfits(blocks, basis, weights, coefficients.reshape(-1, shots))
    patterns = flat(binned_view(basis.mean.shape, COARSE_PIXELS).of(basis.components)).astype(float)
    odd, even = patterns + mixed.reshape(2, count, -1)
    return np.concatenate(sizes), (
        np.vecdot(odd, even) / np.sqrt(np.vecdot(odd, odd) * np.vecdot(even, even))
    ).clip(0)


def _left(mean: Array, components: Array, view: View, blocks: Blocks, weights: Array) -> Array:
    left = blocks.mapped(view.of)
    left -= mean
    left -= np.tensordot(weights.astype(np.float32), components, 1)
    return left
