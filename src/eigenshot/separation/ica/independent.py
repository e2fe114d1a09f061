"""Independent component analysis: Eqs. (17) to (19) of Segal et al. (2010)."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import with_nan_rows
from eigenshot.compute.devices import example_on, on_host
from eigenshot.compute.products import combine_rows
from eigenshot.compute.threads import one_blas_thread
from eigenshot.errors import EigenshotError, unknown
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.ica.gaussianity import gaussian_sources
from eigenshot.separation.ica.methods.auto import auto
from eigenshot.separation.ica.methods.fastica import fastica
from eigenshot.separation.ica.methods.likelihood import likelihood
from eigenshot.separation.ica.methods.pursuit import pursuit
from eigenshot.separation.ica.methods.spectral import spectral
from eigenshot.separation.ica.signals import Signals, Unmixing, normalised
from eigenshot.separation.linalg import eigh_descending, orientation

METHODS: dict[str, Callable[..., Unmixing]] = {
    method.__name__: method for method in (auto, fastica, likelihood, pursuit, spectral)
}
FEWEST_SAMPLES_A_SOURCE = 3
MOST_SOURCES = 1024


@one_blas_thread()
def independent_components(
    white: Decomposition,
    method: str = "auto",
    seed: int = 0,
    *,
    spatial: bool = False,
    device: Any = None,
    **settings: Any,
) -> Decomposition:
    """Mix whitened components until their weights, or with `spatial` their pixels, are independent."""
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    for name in settings.keys() - (known := METHODS[method].__kwdefaults__ or {}):
        raise unknown(f"setting of method {method!r},", name, known)
    if spatial and method == "auto":  # most pixels hold only noise, whose density would be fitted
        method = "fastica"
    count = len(white.components)
    if count < 2:
        return replace(white, method=method)
    components = white.components.reshape(count, -1)
    used = None if np.isfinite(white.weights[:, 0]).all() else white.used
    weights = white.weights if used is None else white.weights[used]
    noise = white.spectrum[:count] / white.variances - 1
    signals, whitener = _pixels(components) if spatial else (Signals.of(weights, noise), None)
    if count > min(signals.samples // FEWEST_SAMPLES_A_SOURCE, MOST_SOURCES):
        raise EigenshotError(
            f"too few samples, {signals.samples}, or too many sources, {count}: "
            f"give an n_components of at most {min(signals.samples // FEWEST_SAMPLES_A_SOURCE, MOST_SOURCES)}"
        )
    signals = signals.to_device_of(example_on(device))
    found = METHODS[method](signals, np.random.default_rng(seed), **settings)
    unresolved = (
        gaussian_sources(signals, signals.normalised(found.matrix))
        if found.unresolved is None
        else found.unresolved
    )
    # A copy on a device serves again for the sources, unless its precision is lower.
    rows = signals.on_device if not spatial and signals.values.dtype == weights.dtype else None
    del signals

    matrix = found.matrix if whitener is None else np.linalg.inv(found.matrix @ whitener).T
    covariance = np.diag(1 + noise)
    if unresolved.any():
        matrix = _as_principal(matrix, unresolved, covariance, components)
    matrix = normalised(matrix, covariance)
    mixed = np.linalg.inv(matrix).T.astype(components.dtype) @ components
    signs, variances = orientation(mixed), np.vecdot(mixed, mixed).real.astype(float)
    order = np.lexsort((-variances, unresolved))
    matrix = (matrix / signs[:, None])[order].astype(components.dtype)
    sources = on_host(combine_rows(matrix, weights.T if rows is None else rows))
    errors = None
    if found.leak_variance is not None and not spatial:
        errors = _errors(
            found.leak_variance[order][:, order], mixed[order], sources, white, unresolved[order]
        )
    return replace(
        white,
        method=method,
        components=(mixed * signs[:, None])[order].reshape(white.components.shape),
        filters=(matrix @ white.filters.reshape(count, -1)).reshape(white.filters.shape),
        weights=sources.T if used is None else with_nan_rows(sources.T, used),
        variances=variances[order],
        converged=found.converged and white.converged,
        unresolved=unresolved[order],
        components_error=errors,
        spatial=spatial,
    )


def _pixels(components: Array) -> tuple[Signals, Array]:
    """The components as white signals whose samples are the unmasked pixels, and the matrix that whitens them."""
    # Shuffled, since the order of pixels is no order in time.
    pixels = components[:, np.random.default_rng(0).permutation(np.flatnonzero(components.any(axis=0)))]
    pixels = pixels - pixels.mean(axis=1, keepdims=True)
    variances, axes = eigh_descending(np.cov(pixels))
    whitener = (axes / np.sqrt(variances.clip(1e-12 * variances[0]))).conj().T
    return Signals.of((whitener.astype(pixels.dtype) @ pixels).T), whitener


def _as_principal(matrix: Array, block: Array, covariance: Array, components: Array) -> Array:
    """Rotate the unresolved block to its principal components, since any rotation of it is as good as another."""
    rows = matrix[block]
    variances, axes = eigh_descending(rows @ covariance @ rows.conj().T)
    matrix = matrix.copy()
    matrix[block] = (axes / np.sqrt(variances)).conj().T @ rows
    patterns = np.linalg.inv(matrix).T[block] @ components
    matrix[block] = eigh_descending(patterns @ patterns.conj().T)[1].T @ matrix[block]
    return matrix


def _errors(
    leaks: Array, components: Array, sources: Array, white: Decomposition, unresolved: Array
) -> Array:
    """Standard errors of the components: from the other sources' leaks, their own scale, and the sensors' noise."""
    samples = sources.shape[1]
    fourth = np.mean((abs(sources[:, :: samples // 2000 + 1]) ** 2) ** 2, axis=1)
    leaks = leaks + np.diag((fourth - 1).clip(0) / (4 * samples))
    errors = np.sqrt(leaks.T @ abs(components) ** 2 + white.noise_variance.ravel() / samples)
    errors[unresolved] = np.nan
    return np.asarray(errors.reshape(white.components.shape))
