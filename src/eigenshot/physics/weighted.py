"""The principal components of shots, with each pixel weighted by its noise, in the part of the frame that has atoms."""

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
from eigenshot.separation.pca.principal import principal_components


def noise_scale(run: Run, mean: Array) -> Array:
    """Give each pixel's inverse noise in the mean image, relative to that among the atoms. It is 0 without light."""
    assert run.noise
    scale = run.mask / np.sqrt(run.noise.variance(mean) + np.float32(1e-30))
    usual = scale[run.atom_mask if (run.atom_mask & run.mask).any() else run.mask]
    return np.asarray(scale / np.sqrt(np.mean(usual[:: len(usual) // 10_000 + 1] ** 2)), np.float32)


def mean_image(blocks: Blocks) -> Array:
    weights = np.full((1, blocks.samples), 1 / blocks.samples, np.float32)
    return on_host(combine_samples(blocks, weights)).reshape(blocks.sample_shape)


def weighted_pca(shots: Shots, mean: Array, n_components: int | None, most: int) -> Decomposition:
    """Decompose the shots in use. Variances are sums over the weighted pixels, and components are in density again."""
    run, blocks = shots.run, shots.blocks
    box = View.covering(run.atom_mask if run.atom_mask.any() else run.mask, run.mask.size, SURROUNDINGS).box
    scale = noise_scale(run, mean)[box]
    found = principal_components(blocks.reduced(lambda images: images[:, *box] * scale), n_components, most)

    def in_frame(images: Array) -> Array:
        whole = np.zeros((*images.shape[:-2], *run.mask.shape), np.float32)
        whole[..., *box] = images
        return whole

    inverse = np.divide(1, scale, out=np.zeros_like(scale), where=scale > 0)
    noise_variance = run.empty_variance()
    noise_variance[box] = found.noise_variance * inverse**2
    return replace(
        found,
        mean=mean,
        components=in_frame(found.components * inverse),
        filters=in_frame(found.filters * scale),
        weights=found.weights if len(found.weights) == len(shots) else blocks.with_nan_rows(found.weights),
        noise_variance=noise_variance,
        axes=run.labelled(),
    )
