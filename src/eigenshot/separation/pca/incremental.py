"""PCA of a window of samples that changes one sample at a time."""

from dataclasses import replace

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import BLOCK_SIZE, InMemory, even_slices
from eigenshot.compute.products import LARGE_BLOCK
from eigenshot.compute.threads import total
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.pca.centring import Centred
from eigenshot.separation.pca.principal import (
    check_size,
    decomposition_of,
    needs_double,
    principal_components,
)
from eigenshot.separation.pca.svd import SVD, gram_is_cheap


class IncrementalPCA:
    """The Gram matrix and each feature's sums over the rows of a buffer, kept up as rows are replaced.

    All sums are about one fixed sample, so that an offset costs no precision.
    """

    def __init__(self, buffer: Array) -> None:
        self._matrix, self._shape = buffer.reshape(len(buffer), -1), buffer.shape[1:]
        self._counted, self._fresh = np.zeros((2, len(buffer)), bool)
        self._gram = np.zeros((len(buffer), len(buffer)))
        self._sums = np.zeros((2, self._matrix.shape[1]))
        self._origin = np.zeros(self._matrix.shape[1], np.float32)

    def include(self, row: int) -> None:
        """Count a row that was just written."""
        if not self._counted.any():
            self._origin, self._sums[:] = self._matrix[row].copy(), 0
        self._accumulate(row, np.add)
        self._counted[row] = self._fresh[row] = True

    def release(self, row: int) -> None:
        """Stop counting a row that is about to be overwritten."""
        if self._counted[row]:
            self._accumulate(row, np.subtract)
            self._counted[row] = self._fresh[row] = False

    def _accumulate(self, row: int, operation: np.ufunc) -> None:
        deviation = (self._matrix[row] - self._origin).astype(float)
        operation(self._sums[0], deviation, out=self._sums[0])
        operation(self._sums[1], np.square(deviation, out=deviation), out=self._sums[1])

    def pca(self, rows: int, n_components: int | None) -> Decomposition:
        """Decompose the counted ones among the first `rows` rows, with weights in the buffer's order."""
        used = self._counted[:rows]
        blocks = InMemory(self._matrix[:rows], sample_shape=self._shape, used=used.copy())
        check_size(blocks, n_components)
        if not blocks.wide or not gram_is_cheap(blocks, n_components):
            return principal_components(blocks, n_components)
        samples = blocks.samples
        shift = self._sums[0] / samples
        variance = ((self._sums[1] - self._sums[0] * shift) / (samples - 1)).astype(np.float32).clip(0)
        centred = Centred(blocks, True, self._origin + shift.astype(np.float32), variance)
        self._update_gram(blocks, np.flatnonzero(used), centred.small_offset)
        gram = self._gram[np.ix_(*[np.flatnonzero(used)] * 2)]
        gram -= gram.mean(axis=0)
        found = SVD.of_gram(centred, gram - gram.mean(axis=1, keepdims=True))
        if needs_double(found, n_components):
            return principal_components(blocks, n_components)
        return decomposition_of(found, n_components)

    def _update_gram(self, blocks: InMemory, rows: Array, small_offset: bool) -> None:
        fresh = np.flatnonzero(self._fresh)
        if not len(fresh):
            return
        plain = small_offset and len(fresh) < 8

        def kernel(piece: slice) -> Array:
            new, block = self._matrix[fresh, piece] - self._origin[piece], blocks.read(features=piece)
            return np.asarray(
                block @ new.T - self._origin[piece] @ new.T
                if plain
                else (block - self._origin[piece]) @ new.T
            )

        products = total(
            kernel, even_slices(blocks.features, blocks.samples, LARGE_BLOCK if plain else BLOCK_SIZE)
        )
        self._gram[np.ix_(rows, fresh)], self._gram[np.ix_(fresh, rows)] = products, products.T
        self._fresh[:] = False


def continued(new: Decomposition, old: Decomposition | None) -> tuple[Decomposition, Array]:
    """Give `new` the order and signs of those of `old`'s components that it still has, and return that order too.

    The signs are changed in place.
    """
    count = len(new.variances)
    if old is None or not count or not len(old.variances) or old.mean.shape != new.mean.shape:
        return new, np.arange(count)
    ours, theirs = (each.components.reshape(len(each.variances), -1) for each in (new, old))
    cosines = total(
        lambda piece: theirs[:, piece] @ ours[:, piece].T,
        even_slices(ours.shape[1], count * len(theirs), LARGE_BLOCK),
    )
    if new.method != "pca":  # whose components have length 1
        cosines /= np.sqrt(np.outer(np.vecdot(theirs, theirs), np.vecdot(ours, ours)) + 1e-30)
    from scipy.optimize import linear_sum_assignment  # slow to import, and a batch run never gets here

    before, now = linear_sum_assignment(abs(cosines), maximize=True)
    alike = abs(cosines[before, now]) > 0.5
    order, signs = np.arange(count), np.ones(count, new.components.dtype)
    order[np.sort(now[alike])] = now[alike]  # components that are new stay where their variance puts them
    signs[now[alike]] = np.sign(cosines[before, now][alike])
    flipped = np.flatnonzero(signs < 0)
    for images in {id(each): each for each in (new.components, new.filters)}.values():
        for index in flipped:
            np.negative(images[index], out=images[index])
    new.weights[:, flipped] *= -1
    if (order == np.arange(count)).all():
        return new, order
    arranged = {name: getattr(new, name)[order] for name in ("components", "filters", "variances")}
    return replace(new, **arranged, weights=new.weights[:, order]), order
