"""Whitening: the linear map that leaves the sources uncorrelated and of unit variance."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from eigenshot.errors import EigenshotError
from eigenshot.separation.blocks import Blocks
from eigenshot.separation.counting import numerical_rank
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.principal import principal_components


def whiten(blocks: Blocks, n_components: int | None) -> Decomposition:
    """Principal components scaled so that their weights are white."""
    return whitened(principal_components(blocks, n_components))


def whitened(pca: Decomposition, count: int | None = None) -> Decomposition:
    """The leading `count` of these principal components, scaled so that their weights are white."""
    variances = pca.variances[:count]
    if len(variances) > (rank := numerical_rank(pca.spectrum)):
        raise EigenshotError(
            f"n_components is {len(variances)}, but the data vary in only {rank} ways: give {rank}"
        )
    scale = np.sqrt(variances).astype(pca.weights.real.dtype)
    return replace(
        pca,
        method="whitening",
        components=(pca.components[:count].T * scale).T,
        filters=(pca.filters[:count].T / scale).T,
        weights=pca.weights[:, :count] / scale,
        variances=variances,
    )
