"""The most accurate method for the data's size, then a second look at what seems Gaussian."""

from dataclasses import replace

import numpy as np

from eigenshot.separation.ica.gaussianity import chance_shapes, gaussian_sources
from eigenshot.separation.ica.methods.fastica import fastica
from eigenshot.separation.ica.methods.likelihood import likelihood
from eigenshot.separation.ica.methods.pursuit import pursuit
from eigenshot.separation.ica.methods.spectral import spectral
from eigenshot.separation.ica.signals import Signals, Unmixing

ENOUGH_TO_FIT = 400  # samples, for a density
MOST_TO_PURSUE = 16  # sources


def auto(
    signals: Signals, rng: np.random.Generator, *, max_steps: int = 300, tolerance: float | None = None
) -> Unmixing:
    """Choose a method by the data's size. `tolerance` is that method's, and pursuit has none."""
    if signals.samples >= ENOUGH_TO_FIT:
        found = likelihood(signals, rng, max_steps=max_steps, tolerance=tolerance)
    elif signals.is_complex or signals.count > MOST_TO_PURSUE:
        found = fastica(signals, rng, max_steps=max_steps, tolerance=tolerance)
    else:
        found = pursuit(signals, rng)
    gaussian = gaussian_sources(signals, found.matrix) if found.unresolved is None else found.unresolved
    doubtful = gaussian | chance_shapes(signals, found.matrix)
    if doubtful.sum() < 2:
        return replace(found, unresolved=gaussian)

    rows = found.matrix[doubtful]
    variances, axes = np.linalg.eigh(rows @ signals.covariance @ rows.conj().T)
    rows = (axes / np.sqrt(variances)).conj().T @ rows
    split = spectral(Signals.of(signals.sources(rows).T), rng)
    assert split.unresolved is not None
    if np.sum(~split.unresolved) < max(1, np.sum(doubtful & ~gaussian)):
        return replace(found, unresolved=gaussian)
    matrix, unresolved = found.matrix.copy(), gaussian.copy()
    matrix[doubtful], unresolved[doubtful] = split.matrix @ rows, split.unresolved
    return Unmixing(matrix, found.converged and split.converged, unresolved)
