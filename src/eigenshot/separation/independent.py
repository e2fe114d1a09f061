"""Independent component analysis: Eqs. (17) to (19) of Segal et al. (2010)."""

from dataclasses import replace

import numpy as np

from eigenshot.errors import unknown
from eigenshot.separation.blocks import spread
from eigenshot.separation.decomposition import Decomposition, orientation
from eigenshot.separation.methods.fastica import fastica
from eigenshot.separation.signals import Signals
from eigenshot.separation.threads import one_blas_thread

METHODS = {"auto": fastica, "fastica": fastica}


@one_blas_thread()
def independent_components(white: Decomposition, method: str = "auto", seed: int = 0) -> Decomposition:
    """Rotate whitened components until their weights are independent."""
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    if not len(white.components):
        return replace(white, method=method)
    used, dtype = white.used, white.components.dtype
    found = METHODS[method](Signals.of(white.weights[used]), np.random.default_rng(seed))
    flat = white.components.reshape(len(found.matrix), -1)
    components = np.linalg.inv(found.matrix).T.astype(dtype) @ flat
    variances = np.linalg.norm(components, axis=1).astype(float) ** 2
    order, signs = np.argsort(-variances), orientation(components)
    matrix = (found.matrix / signs[:, None])[order].astype(dtype)
    return replace(
        white,
        method=method,
        components=(components * signs[:, None])[order].reshape(white.components.shape),
        filters=np.tensordot(matrix, white.filters, 1),
        weights=spread(white.weights[used] @ matrix.T, used),
        variances=variances[order],
        converged=found.converged,
    )
