"""Block Lanczos: ever better leading eigenvectors of M·Mᴴ, one pass over the data at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.devices import Tensor, namespace
from eigenshot.separation.hermitian import descending
from eigenshot.separation.products import combined, inner


@dataclass(frozen=True)
class Ritz:
    """The best guess after some passes. It is good only until the next.

    Attributes:
        values: Never above the true eigenvalues.
        residuals: An eigenvalue lies within so much of each value.
        mixes: `(k, basis)`: the eigenvectors, conjugated, are these mixes of the basis's rows.
        projections: basis·M, a block at a time.
    """

    values: Array
    residuals: Array
    mixes: Array
    basis: Tensor
    projections: list[Tensor]

    def errors(self, count: int) -> Array:
        """Bounds on the leading values' errors: the residual, or its square over the gap to the other values."""
        values, residuals = self.values[:count], self.residuals[:count]
        gaps = values - (self.values[count] + self.residuals[count])
        return np.asarray(residuals**2 / np.maximum(gaps, residuals).clip(1e-300))

    def filters(self, count: int) -> Tensor:
        """Vᴴ"""
        return combined(self.mixes[:count], self.basis)

    def projection(self, count: int) -> Tensor:
        """Vᴴ·M"""
        parts = np.split(self.mixes[:count], len(self.projections), axis=1)
        first, *others = zip(parts, self.projections, strict=True)
        summed = combined(*first)
        for other in others:
            summed += combined(*other)
        return summed


def lanczos(
    there_and_back: Callable[[Tensor], tuple[Tensor, Tensor]], start: Tensor, depth: int
) -> Iterator[Ritz]:
    """From a block of rows, which is overwritten. After `depth` blocks, the basis shrinks to its best one."""
    width, xp = start.shape[0], namespace(start)
    basis = xp.empty((depth * width, start.shape[1]), dtype=start.dtype, device=start.device)
    block, reduced, projections = start, np.empty((0, 0)), list[Tensor]()
    del start
    while True:
        old = len(projections) * width
        basis[old : old + width, :] = orthonormal_rows(block, basis[:old, :])
        del block
        known = basis[: old + width, :]
        projection, block = there_and_back(known[old:, :])
        projections.append(projection)
        overlaps = inner(block, known)
        # The lower triangle, which is all that eigh reads.
        reduced = np.vstack([np.pad(reduced, [(0, 0), (0, width)]), overlaps])
        values, vectors = descending(reduced)
        block -= combined(overlaps, known)
        mixes = vectors[:, :width].conj().T
        residuals = np.sqrt(np.vecdot(mixes[:, old:], mixes[:, old:] @ inner(block, block)).real.clip(0))
        ritz = Ritz(values[:width], residuals, mixes, known, projections)
        yield ritz
        if len(projections) == depth:
            basis[:width, :], projections = ritz.filters(width), [ritz.projection(width)]
            reduced = np.diag(ritz.values)


def orthonormal_rows(rows: Tensor, basis: Tensor | None = None) -> Tensor:
    """Rows that span what these add to the basis. Once is not enough when they add little."""
    for again in (False, True):
        if again and basis is not None and basis.shape[0]:
            rows -= combined(inner(rows, basis), basis)
        products = inner(rows, rows)
        lengths = np.sqrt(products.diagonal().real).clip(1e-300)
        # A row that is all but gone the second time held only rounding errors, and is left at 0.
        scale = np.where(lengths > (1e-3 if again else 1e-150), 1 / lengths, 0)
        energies, axes = descending(products * scale * scale[:, None])
        axes = axes * np.where(energies > (1e-4 if again else 1e-14), energies.clip(1e-14) ** -0.5, 0)
        rows = combined(axes.conj().T * scale, rows)
    return rows
