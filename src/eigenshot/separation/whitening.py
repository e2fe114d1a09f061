"""Whitening: the linear map that leaves the sources uncorrelated and of unit variance."""

from dataclasses import replace

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.separation.blocks import Blocks
from eigenshot.separation.counting import count_above_flat_floor, numerical_rank
from eigenshot.separation.decomposition import Decomposition, orientation
from eigenshot.separation.eigen import gram_is_cheap
from eigenshot.separation.hermitian import descending
from eigenshot.separation.kernels import Centred
from eigenshot.separation.principal import check_room, check_size, principal_components
from eigenshot.separation.threads import one_blas_thread

SAME_UNITS = 100  # channels whose spreads differ by more are taken to have units of their own


@one_blas_thread()
def whiten(blocks: Blocks, n_components: int | None) -> Decomposition:
    """Images keep the components above their noise, and sensor data all unless a noise floor is evident."""
    if blocks.wide or len(blocks.sample_shape) > 1 or not gram_is_cheap(blocks, n_components):
        return whitened(principal_components(blocks, n_components))
    check_size(blocks, n_components)
    blocks = blocks.accelerated()
    centred = Centred.of(blocks, gram=True, double=True)
    assert centred.gram is not None
    covariance, spreads = centred.gram / (blocks.samples - 1), np.sqrt(centred.variance)
    live = spreads > 0
    scale = (
        np.where(live, spreads, np.inf)
        if spreads.max() > SAME_UNITS * spreads[live].min()
        else np.ones_like(spreads)
    )
    spectrum, vectors = descending(covariance / scale / scale[:, None])
    rounding = np.finfo(blocks.precision).eps * np.max(live * (abs(centred.mean) + spreads) / scale)
    rank = min(numerical_rank(spectrum), int(np.sum(spectrum > rounding**2)))
    count = _count(spectrum[:rank], blocks.samples, n_components, centred.dtype.kind == "c")
    check_room(blocks, count)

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
        weights=blocks.spread(single.project(whitener).T),
        variances=variances,
        filters=whitener.T.conj().astype(blocks.precision),
        noise_variance=noise * units**2 if noise else left.clip(0) * (count < rank),
        spectrum=spectrum,
        noise_floor=float(spectrum[count]) if count < rank else np.nan,
        total_variance=float(centred.variance.sum()),
        unresolved=np.zeros(count, bool),
    )


def _count(spectrum: Array, samples: int, wanted: int | None, complex_data: bool) -> int:
    if wanted is not None:
        _check_rank(wanted, len(spectrum))
        return wanted
    count = count_above_flat_floor(spectrum, samples, complex_data=complex_data)
    # Equal eigenvalues may be sources of equal power, and two may be equal by chance. Noise lies clearly lower.
    gap = 10 if count == len(spectrum) - 2 else 2
    return (
        count if 0 < count < len(spectrum) and spectrum[count - 1] > gap * spectrum[count] else len(spectrum)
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
