"""The mean image and the principal components, each parted into clouds and background."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.robust import robust_std
from eigenshot.physics.clouds.view import View, blur, cloud_size
from eigenshot.physics.interference.background import find_background
from eigenshot.physics.interference.ports import FAINTEST, find_centres, grow_regions, merged, rim_of
from eigenshot.physics.lowrank import REACH, LowRank, Noise
from eigenshot.separation.decomposition import Decomposition


@dataclass(frozen=True)
class Scene:
    """In pixels of `view`. In each stack the mean comes first, then the components.

    Attributes:
        regions: Numbers from 1 on the separate clouds.
        error: The noise of a pixel of the mean.
        exact: The background is known under the clouds, not only its level.
    """

    view: View
    lit: Array
    regions: Array
    clouds: Array
    backgrounds: Array
    error: float
    exact: bool


def scene_of(pca: Decomposition, mask: Array) -> Scene:
    size = cloud_size(pca.mean)
    view = View.whole(pca.mean.shape, size)
    size /= view.step
    weights = pca.weights[pca.used]
    images = np.concatenate([[view.of(pca.mean)], view.of(pca.components)]).astype(float)
    variance = view.of(pca.noise_variance) / view.step**2 + (1e-5 * abs(images[0]).max()) ** 2
    error = np.sqrt(variance / len(weights)) * np.random.default_rng(0).standard_normal(variance.shape)
    lit = view.of(mask) > 0.5

    scores, mixing = np.linalg.qr(np.column_stack([np.ones(len(weights)), weights]))
    low = LowRank(scores, np.tensordot(mixing, images, 1))
    # Binning does not lower blurred noise as it does white noise, so it is measured on the weakest pattern.
    outside_noise = max(np.median(variance[lit]), robust_std(np.diff(low.patterns[-1][lit])) ** 2 / 2)
    noise = Noise(np.pad([[outside_noise]], REACH))
    pieces = _pieces(images[0], error, size)
    ports = np.zeros_like(pieces)
    if pieces.max() > 1:
        centres = np.array(ndimage.center_of_mass(pieces > 0, pieces, range(1, pieces.max() + 1)))
        ports = grow_regions(centres, images[0], low.patterns, noise, size)
    if exchanging := bool(
        ports.max() > 1 and np.average(ports > 0, weights=(pieces > 0) * abs(images[0])) > 0.95
    ):
        regions, found = ports, find_background(low, ports, noise, size, None)
        backgrounds = np.tensordot(np.linalg.solve(mixing, scores.T @ found.scores), found.patterns, 1)
    else:  # no exchange of atoms shows the clouds' own shapes, so the background is taken as level under each
        distance, nearest = ndimage.distance_transform_edt(pieces == 0, return_indices=True)
        regions, backgrounds = pieces[tuple(nearest)] * (distance <= 2 * size), images.copy()
        for cloud in range(regions.max()):
            rim = rim_of(regions, cloud) & lit
            backgrounds[:, regions == cloud + 1] = (
                np.median(images[:, rim], axis=1, keepdims=True) if rim.any() else 0
            )
    error_level = float(np.sqrt(outside_noise / len(weights)))
    return Scene(view, lit, regions, images - backgrounds, backgrounds, error_level, exchanging)


def _pieces(mean: Array, error: Array, size: float) -> Array:
    """Numbers from 1 on the upper part of each cloud that stands by itself, whatever its shape."""
    relief = blur(mean, size / 4) - blur(mean, 3 * size)
    pieces = np.zeros(mean.shape, int)
    if relief.max() < 8 * robust_std(blur(error, size / 4)):
        return pieces
    centres = find_centres(mean, error, size)
    peaks = [np.unravel_index(relief.argmax(), mean.shape)]
    if len(centres):
        peaks += [
            tuple(centre) for centre in merged(centres, np.eye(2) * size**2, relief, 0.5).round().astype(int)
        ]
    for peak in sorted(peaks, key=lambda peak: -relief[peak]):
        islands = ndimage.label(relief > 0.4 * abs(relief[peak]), np.ones((3, 3)))[0]
        if relief[peak] > FAINTEST * relief.max() and not pieces[island := islands == islands[peak]].any():
            pieces[island] = pieces.max() + 1
    return pieces
