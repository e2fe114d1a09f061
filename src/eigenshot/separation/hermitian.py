"""The eigenvectors of a small Hermitian matrix."""

import numpy as np

from eigenshot.arrays import Array


def descending(hermitian: Array) -> tuple[Array, Array]:
    """Eigenvalues from the largest down, and eigenvectors as columns."""
    values, vectors = np.linalg.eigh(hermitian)
    return values[::-1].clip(0), vectors[:, ::-1]
