"""Principal component analysis: Eqs. (4) to (16) of Segal et al. (2010)."""

from numbers import Integral
from sys import maxsize

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import BLOCK_SIZE, Blocks, even_slices
from eigenshot.compute.devices import (
    Tensor,
    block_size,
    conjugate,
    dtype_of,
    empty_on_device_of,
    namespace,
    on_host,
    to_device_of,
)
from eigenshot.compute.threads import each, one_blas_thread, total
from eigenshot.errors import EigenshotError
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.pca.centring import Centred, check_variation
from eigenshot.separation.pca.rank import MOST_CHANNELS, count_sources, white_edge
from eigenshot.separation.pca.svd import SVD, truncated_svd

FEWEST_SAMPLES = 3
SINGLE_PRECISION_RANGE = 1e4  # float32 gives variances this far below the largest to 1e-4 or better


def check_size(blocks: Blocks, n_components: int | None) -> None:
    """Refuse data or a count that no decomposition can serve."""
    if blocks.samples < FEWEST_SAMPLES:
        raise EigenshotError(
            f"too few shots or samples, {blocks.samples}: it takes at least {FEWEST_SAMPLES} to see what varies"
        )
    most = min(blocks.samples - 1, blocks.features)
    if n_components is not None and not (isinstance(n_components, Integral) and 0 <= n_components <= most):
        raise EigenshotError(f"n_components is {n_components!r}: give a whole number from 0 to {most}")


@one_blas_thread()
def principal_components(
    blocks: Blocks, n_components: int | None = None, most: int = maxsize
) -> Decomposition:
    """The leading components, or with no `n_components` up to `most` of those that stand above the noise."""
    check_size(blocks, n_components)
    check_memory(blocks, n_components or 0)
    blocks = blocks.accelerated()
    found = truncated_svd(blocks, n_components, most, double=False)
    if np.finfo(found.centred.dtype).bits < 64 and needs_double(found, n_components):
        del found
        found = truncated_svd(blocks, n_components, most, double=True)
    return decomposition_of(found, n_components, most)


def check_memory(blocks: Blocks, count: int) -> None:
    """Refuse components and weights that would not fit in memory, where the data itself need not."""
    size = count * (blocks.samples + blocks.features) * blocks.precision.itemsize
    if not blocks.resident or blocks.resources.available:
        blocks.resources.require(
            2 * size, f"{count} components and their weights", "give a lower n_components"
        )


def needs_double(found: SVD, n_components: int | None) -> bool:
    """Whether float32 can't resolve the weakest variance that matters: the first that is left, or the noise's."""
    spectrum = found.variances
    if not found.centred.variance.any():
        return False
    if found.projection is not None:  # Lanczos: what is left matters only for the count
        kept = found.vectors.shape[1]
        return bool(
            spectrum[0] > SINGLE_PRECISION_RANGE * min(spectrum[max(kept - 1, 0)], 100 * spectrum[kept])
        )
    spectrum = spectrum[: np.count_nonzero(found.centred.variance)]
    weakest = len(spectrum) // 2 if n_components is None else n_components
    if n_components is None and len(spectrum) < MOST_CHANNELS and not found.centred.wide:
        weakest = len(spectrum)  # all may be kept
    return bool(spectrum[0] > SINGLE_PRECISION_RANGE * spectrum[min(weakest, len(spectrum) - 1)])


def decomposition_of(found: SVD, n_components: int | None, most: int = maxsize) -> Decomposition:
    check_variation(centred := found.centred)
    blocks, spectrum, count, floor = centred.blocks, found.variances, found.vectors.shape[1], found.floor
    if found.projection is None:  # the whole spectrum is known
        sources, floor = count_sources(
            spectrum,
            blocks.samples,
            int(np.count_nonzero(centred.variance)),
            complex_data=centred.dtype.kind == "c",
        )
        count = min(sources, most) if n_components is None else n_components
        check_memory(blocks, count)
    components, weights = found.factors(count)
    noise, leverage = _noise(centred, components, spectrum[:count])
    components = on_host(components)
    if n_components is None and (blocks.wide or found.projection is not None) and floor:
        # A pixel that has a component to itself leaves no residual, yet no other pixel predicts it.
        unpredictable = noise + leverage**2 * centred.variance
        count = _without_noisy_pixels(components, spectrum[:count], unpredictable, blocks.samples)
        if count < len(components):
            components, weights = components[:count], weights[:, :count]
            noise, floor = _noise(centred, components, spectrum[:count])[0], float(spectrum[count])

    components = components.astype(blocks.precision, copy=False).reshape(-1, *blocks.sample_shape)
    return Decomposition(
        method="pca",
        mean=centred.mean.astype(blocks.precision).reshape(blocks.sample_shape),
        components=components,
        weights=blocks.with_nan_rows(weights.astype(blocks.precision, copy=False)),
        variances=spectrum[:count],
        filters=components.conj(),
        noise_variance=noise.reshape(blocks.sample_shape),
        spectrum=spectrum,
        noise_floor=floor,
        total_variance=float(centred.variance.sum(dtype=float)),
        unresolved=np.zeros(len(components), bool),
        error_bound=found.error_bound,
        converged=found.converged,
    )


def _noise(centred: Centred, components: Tensor, variances: Array) -> tuple[Array, Array]:
    """Each feature's noise variance, and the share of its noise that the components soak up."""
    (count, features), xp, real = (
        components.shape,
        namespace(components),
        np.finfo(dtype_of(components)).dtype,
    )
    summing = to_device_of(np.stack([variances, np.ones(count)]).astype(real), components)
    variance = to_device_of(centred.variance.astype(real, copy=False), components)
    found = empty_on_device_of(components, (2, features), real)

    def kernel(piece: slice) -> None:
        block = components[:, piece]
        sums = summing @ xp.real(block * conjugate(block))
        freedom = (1 - sums[1, :]) * (1 - count / (centred.blocks.samples - 1))
        left = variance[piece] - sums[0, :]
        found[0, piece] = abs(left) / xp.where((freedom > 1e-6) & (left > 0), freedom, xp.inf)
        found[1, piece] = sums[1, :]

    each(kernel, even_slices(features, count, block_size(components, BLOCK_SIZE)), on=components)
    noise, leverage = on_host(found)
    return noise, leverage


def _without_noisy_pixels(components: Array, variances: Array, unpredictable: Array, samples: int) -> int:
    """Recount with every pixel scaled by its noise, so that a few noisy pixels are not a source."""
    scale = np.divide(1, unpredictable, out=np.zeros_like(unpredictable), where=unpredictable > 0)
    pixels = max(1, int(np.count_nonzero(scale)))
    pieces = even_slices(len(scale), len(components))
    scaled = (
        variances
        * total(lambda piece: abs(components[:, piece]) ** 2 @ scale[piece], pieces)
        * (samples - 1)
        / pixels
    )
    standing = np.flatnonzero(scaled > white_edge(samples - 1, pixels))
    return int(standing[-1]) + 1 if len(standing) else 0
