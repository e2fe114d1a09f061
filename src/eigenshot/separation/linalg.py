"""Sorted eigenvectors, and the rule for their signs."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import BLOCK_SIZE, even_slices
from eigenshot.compute.devices import Tensor, block_size, namespace, on_host
from eigenshot.compute.threads import each


def eigh_descending(hermitian: Array) -> tuple[Array, Array]:
    """Eigenvalues from the largest down, and eigenvectors as columns."""
    values, vectors = np.linalg.eigh(hermitian)
    return values[::-1].clip(0), vectors[:, ::-1]


def orientation(components: Tensor) -> Array:
    """The factor of modulus 1 that makes each row's largest entry real and positive."""
    xp = namespace(components)

    def peak(rows: slice) -> Array:
        block = components[rows, :]
        places = xp.argmax(abs(block), axis=1)
        return on_host(block[xp.arange(block.shape[0], device=block.device), places])

    peaks = np.concatenate(
        each(
            peak,
            even_slices(components.shape[0], components.shape[1], block_size(components, BLOCK_SIZE)),
            on=components,
        )
    )
    return np.where(peaks == 0, 1, np.sign(peaks).conj())


def ridge_solve(gram: Array, targets: Array) -> Array:
    """Solve a stack of normal equations. A direction that the data leaves open gets 0."""
    ridge = (
        1e-6
        * np.einsum("...ii->...i", gram)[..., None]
        * np.eye(gram.shape[-1])
        * (np.arange(gram.shape[-1]) > 0)
    )
    return np.linalg.solve(gram + ridge + 1e-30 * np.eye(gram.shape[-1]), targets.astype(float))
