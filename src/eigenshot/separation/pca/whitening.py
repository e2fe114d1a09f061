"""Whitening: the linear map that leaves the sources uncorrelated and of unit variance."""

from dataclasses import replace

import numpy as np

from eigenshot.compute.blocks import Blocks
from eigenshot.compute.threads import one_blas_thread
from eigenshot.errors import EigenshotError
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.linalg import eigh_descending, orientation
from eigenshot.separation.pca.centring import Centred, check_variation
from eigenshot.separation.pca.principal import check_memory, check_size, principal_components
from eigenshot.separation.pca.rank import count_above_flat_floor, count_sensor_sources, numerical_rank
from eigenshot.separation.pca.svd import gram_is_cheap

SAME_UNITS = 100  # channels whose stds differ by more are taken to have units of their own


@one_blas_thread()
def whiten(blocks: Blocks, n_components: int | None) -> Decomposition:
    """Whiten images on the components above their noise, and sensor data on all unless a noise floor is evident."""
    if blocks.wide or len(blocks.sample_shape) > 1 or not gram_is_cheap(blocks, n_components):
        return whitened(principal_components(blocks, n_components))
    check_size(blocks, n_components)
    blocks = blocks.accelerated()
    centred = Centred.of(blocks, gram=True, double=True)
    check_variation(centred)
    assert centred.gram is not None
    covariance, stds = centred.gram / (blocks.samples - 1), np.sqrt(centred.variance)
    live = stds > 0
    scale = np.where(live, stds, np.inf) if stds.max() > SAME_UNITS * stds[live].min() else np.ones_like(stds)
    spectrum, vectors = eigh_descending(covariance / scale / scale[:, None])
    rounding = np.finfo(blocks.precision).eps * np.max(live * (abs(centred.mean) + stds) / scale)
    rank = min(numerical_rank(spectrum), int(np.sum(spectrum > rounding**2)))
    counted = count_sensor_sources(spectrum[:rank], blocks.samples, complex_data=centred.dtype.kind == "c")
    _check_rank(count := counted if n_components is None else n_components, rank)
    check_memory(blocks, count)

    # Noise adds its variance to every eigenvalue. Left in, it would skew the mixing matrix.
    flat = 0 < count < rank and count >= count_above_flat_floor(
        spectrum[:rank], blocks.samples, complex_data=False
    )
    noise = spectrum[count:rank].mean() if flat or count == rank - 1 else 0.0
    variances = np.maximum(spectrum[:count] - noise, spectrum[:count] / 4)
    vectors = vectors[:, :count] * orientation(vectors[:, :count].T)
    units = np.where(live, scale, 0)
    components = vectors.T * units * np.sqrt(variances)[:, None]
    whitener = vectors / scale[:, None] / np.sqrt(variances)
    single = replace(centred, mean=centred.mean.astype(blocks.precision))
    left = centred.variance - spectrum[:count] @ abs(vectors.T * units) ** 2
    return Decomposition(
        method="whitening",
        mean=single.mean,
        components=components.astype(blocks.precision),
        weights=blocks.with_nan_rows(single.project(whitener).T),
        variances=variances,
        filters=whitener.T.conj().astype(blocks.precision),
        noise_variance=noise * units**2 if noise else left.clip(0) * (count < rank),
        spectrum=spectrum,
        noise_floor=float(spectrum[count]) if count < rank else np.nan,
        total_variance=float(centred.variance.sum()),
        unresolved=np.zeros(count, bool),
    )


def _check_rank(count: int, rank: int) -> None:
    if count > rank:
        raise EigenshotError(
            f"n_components is {count}, but the data vary in only {rank} ways: give at most {rank}"
        )


def whitened(pca: Decomposition, count: int | None = None) -> Decomposition:
    """The leading `count` of these principal components, scaled so that their weights are white."""
    variances = pca.variances[:count]
    _check_rank(len(variances), numerical_rank(pca.spectrum))
    scale = np.sqrt(variances).astype(pca.weights.real.dtype)
    return replace(
        pca,
        method="whitening",
        components=(pca.components[:count].T * scale).T,
        filters=(pca.filters[:count].T / scale).T,
        weights=pca.weights[:, :count] / scale,
        variances=variances,
        unresolved=np.zeros(len(variances), bool),
    )
