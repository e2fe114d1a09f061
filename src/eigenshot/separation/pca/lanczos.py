"""Block Lanczos: ever better leading eigenvectors of M·Mᴴ, one pass over the data at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.devices import Tensor, namespace
from eigenshot.compute.products import GramProduct, combine_rows, inner
from eigenshot.separation.linalg import eigh_descending


@dataclass(frozen=True)
class Ritz:
    """Estimates of the leading eigenpairs after some passes. They are valid only until the next pass.

    Attributes:
        values: Never above the true eigenvalues.
        residuals: An eigenvalue lies within so much of each value.
        coefficients: `(k, basis)`: the eigenvectors, conjugated, are these linear combinations of the basis's rows.
        projections: basis·M, a block at a time.
    """

    values: Array
    residuals: Array
    coefficients: Array
    basis: Tensor
    projections: list[Tensor]

    def errors(self, count: int) -> Array:
        """Bounds on the leading values' errors: the residual, or its square over the gap to the other values."""
        values, residuals = self.values[:count], self.residuals[:count]
        gaps = values - (self.values[count] + self.residuals[count])
        return np.asarray(residuals**2 / np.maximum(gaps, residuals).clip(1e-300))

    def vectors(self, count: int) -> Tensor:
        """The leading eigenvectors V, as the rows of Vᴴ."""
        return combine_rows(self.coefficients[:count], self.basis)

    def projection(self, count: int) -> Tensor:
        """The data projected on the leading eigenvectors, Vᴴ·M."""
        parts = np.split(self.coefficients[:count], len(self.projections), axis=1)
        first, *others = zip(parts, self.projections, strict=True)
        summed = combine_rows(*first)
        for other in others:
            summed += combine_rows(*other)
        return summed


def lanczos(apply_gram: Callable[[Tensor], GramProduct], start: Tensor, depth: int) -> Iterator[Ritz]:
    """Iterate from a block of rows, which is overwritten. After `depth` blocks, the basis shrinks to its best one."""
    width, xp = start.shape[0], namespace(start)
    basis = xp.empty((depth * width, start.shape[1]), dtype=start.dtype, device=start.device)
    block, reduced, projections = start, np.empty((0, 0)), list[Tensor]()
    del start
    while True:
        old = len(projections) * width
        basis[old : old + width, :] = _orthonormalised(block, basis[:old, :])
        del block
        known = basis[: old + width, :]
        (projection,), block = apply_gram(known[old:, :])
        projections.append(projection)
        overlaps = inner(block, known)
        # The lower triangle, which is all that eigh reads.
        reduced = np.vstack([np.pad(reduced, [(0, 0), (0, width)]), overlaps])
        values, vectors = eigh_descending(reduced)
        block -= combine_rows(overlaps, known)
        coefficients = vectors[:, :width].conj().T
        residuals = np.sqrt(
            np.vecdot(coefficients[:, old:], coefficients[:, old:] @ inner(block, block)).real.clip(0)
        )
        ritz = Ritz(values[:width], residuals, coefficients, known, projections)
        yield ritz
        if len(projections) == depth:
            basis[:width, :], projections = ritz.vectors(width), [ritz.projection(width)]
            reduced = np.diag(ritz.values)


def _orthonormalised(rows: Tensor, basis: Tensor) -> Tensor:
    """Orthonormalise rows against each other and the basis. Once is not enough when they add little."""
    for again in (False, True):
        if again and basis.shape[0]:
            rows -= combine_rows(inner(rows, basis), basis)
        products = inner(rows, rows)
        lengths = np.sqrt(products.diagonal().real).clip(1e-300)
        # A row that is all but gone the second time held only rounding errors, and is left at 0.
        scale = np.where(lengths > (1e-3 if again else 1e-150), 1 / lengths, 0)
        energies, axes = eigh_descending(products * scale * scale[:, None])
        axes = axes * np.where(energies > (1e-4 if again else 1e-14), energies.clip(1e-14) ** -0.5, 0)
        rows = combine_rows(axes.conj().T * scale, rows)
    return rows
