"""Leading eigenvectors of M·Mᴴ: all at once from the Gram matrix, or a few by block Lanczos."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.blocks import Blocks
from eigenshot.separation.kernels import Centred

SPARE_VECTORS = 6  # carried beside the wanted ones, so that close eigenvalues don't stall Lanczos
TOLERANCE = 1e-5  # bound on each eigenvalue's relative error


def descending(hermitian: Array) -> tuple[Array, Array]:
    """Eigenvalues from the largest down, and eigenvectors as columns."""
    values, vectors = np.linalg.eigh(hermitian)
    return values[::-1].clip(0), vectors[:, ::-1]


def solve(blocks: Blocks, count: int | None, *, double: bool) -> tuple[Centred, Array, Array, Array | None]:
    """M, its variances and eigenvectors V, and Vᴴ·M if only the leading `count` were computed."""
    freedom = blocks.samples - 1
    if count and (passes := _affordable_passes(blocks, count + SPARE_VECTORS)) >= 6:
        centred = Centred.of(blocks, gram=False, double=double)
        if found := _leading(centred, count, passes):
            return centred, found[0] / freedom, found[1], found[2]
    centred = Centred.of(blocks, gram=True, double=double)
    assert centred.gram is not None
    values, vectors = descending(centred.gram)
    return centred, values[:freedom] / freedom, vectors, None


def _affordable_passes(blocks: Blocks, width: int) -> int:
    """How many Lanczos passes cost as much as the Gram matrix and its eigenvectors."""
    short, long = sorted((blocks.samples, blocks.features))
    cost = 4 * max(width, 32)  # up to about 32 vectors, a pass is bound by memory and not arithmetic
    return min(int(short * (1 + 30 * short / long) / cost), short // width - 1)


def _leading(centred: Centred, count: int, passes: int) -> tuple[Array, Array, Array] | None:
    """None if the eigenvalues lie too close together to be found in so few passes."""
    width = count + SPARE_VECTORS
    start = np.random.default_rng(0).standard_normal((centred.short, width))
    *_, (_, start, _, _) = islice(_lanczos(centred.thinned(16), start), 4)
    for values, vectors, residuals, project in islice(_lanczos(centred, start), 1, passes):
        # A Ritz value errs by at most residual² over its gap to the rest of the spectrum.
        gaps = values[:count] - values[count]
        if np.all(residuals[:count] ** 2 < TOLERANCE * values[:count] * gaps):
            return values[:count], vectors[:, :count], project(count)
    return None


def _lanczos(centred: Centred, start: Array) -> Iterator[tuple[Array, Array, Array, Callable[[int], Array]]]:
    """After each pass: Ritz values, vectors V, residuals, and a function that gives rows of Vᴴ·M."""
    width = start.shape[1]
    basis = np.linalg.qr(start)[0]
    products: list[Array] = []
    projections: list[Array] = []

    def project(count: int) -> Array:
        parts = np.split(mixes[:, :count].conj().T.astype(centred.dtype), len(projections), axis=1)
        return np.asarray(sum(map(np.matmul, parts, projections)))

    while True:
        projection, product = centred.there_and_back(basis[:, -width:])
        projections.append(projection)
        products.append(product)
        image = np.hstack(products)
        values, mixes = descending(basis.conj().T @ image)
        vectors = basis @ mixes[:, :width]
        residuals = np.linalg.norm(image @ mixes[:, :width] - vectors * values[:width], axis=0)
        yield values, vectors, residuals, project
        for _ in range(2):  # once is not enough when little of the product is new
            product = np.linalg.qr(product - basis @ (basis.conj().T @ product))[0]
        basis = np.hstack([basis, product])
