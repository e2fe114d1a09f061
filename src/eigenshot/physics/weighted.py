"""The principal and independent components of shots, with each pixel weighted by its noise, in the part of the frame that has atoms."""

from dataclasses import replace

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import Blocks
from eigenshot.compute.devices import on_host
from eigenshot.compute.products import combine_samples
from eigenshot.imaging.shots import Run, Shots
from eigenshot.physics.causes.framing import SURROUNDINGS
from eigenshot.physics.clouds.view import View
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.ica.independent import independent_components
from eigenshot.separation.pca.principal import principal_components
from eigenshot.separation.pca.whitening import whitened


def noise_scale(run: Run, mean: Array) -> Array:
    """Give each pixel's inverse noise in the mean image, relative to that among the atoms. It is 0 without light."""
    assert run.noise
    scale = run.mask / np.sqrt(run.noise.variance(mean) + np.float32(1e-30))
    among = run.atom_mask & run.mask if (run.atom_mask & run.mask).any() else run.mask
    usual = np.average(scale[among].astype(float) ** 2, weights=mean[among].astype(float) ** 2 + 1e-100)
    return np.asarray(scale / np.sqrt(usual), np.float32)


def mean_image(blocks: Blocks) -> Array:
    weights = np.full((1, blocks.samples), 1 / blocks.samples, np.float32)
    return on_host(combine_samples(blocks, weights)).reshape(blocks.sample_shape)


def weighted_pca(shots: Shots, mean: Array, n_components: int | None, most: int) -> Decomposition:
    """Decompose the shots in use. Variances are sums over the weighted pixels, and components are in density again."""
    run, blocks, box = shots.run, shots.blocks, _near_atoms(shots.run)
    scale = noise_scale(run, mean)[box]
    found = principal_components(blocks.reduced(lambda images: images[:, *box] * scale), n_components, most)
    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    noise_variance = run.empty_variance()
    noise_variance[box] = found.noise_variance * inverse**2
    return replace(
        found,
        mean=mean,
        components=_in_frame(found.components * inverse, run),
        filters=_in_frame(found.filters * scale, run),
        weights=found.weights if len(found.weights) == len(shots) else blocks.with_nan_rows(found.weights),
        noise_variance=noise_variance,
        axes=run.labelled(),
    )


def weighted_ica(pca: Decomposition, run: Run, count: int, method: str) -> Decomposition:
    """Unmix the leading `count` of those components."""
    box = _near_atoms(run)
    near = replace(
        pca, **{name: getattr(pca, name)[..., *box] for name in ("components", "filters", "noise_variance")}
    )
    found = independent_components(whitened(near, count), method)
    return replace(
        found,
        components=_in_frame(found.components, run),
        filters=_in_frame(found.filters, run),
        components_error=None if found.components_error is None else _in_frame(found.components_error, run),
        noise_variance=pca.noise_variance,
    )


def _near_atoms(run: Run) -> tuple[slice, slice]:
    return View.covering(run.atom_mask if run.atom_mask.any() else run.mask, run.mask.size, SURROUNDINGS).box


def _in_frame(images: Array, run: Run) -> Array:
    whole = np.zeros((len(images), *run.mask.shape), np.float32)
    whole[:, *_near_atoms(run)] = images
    return whole
