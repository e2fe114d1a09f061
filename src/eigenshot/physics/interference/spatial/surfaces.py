"""Smooth images of no assumed shape, as sums of cosines whose spectrum is learned from the data."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cache

import numpy as np

from eigenshot.arrays import Array


@dataclass(frozen=True)
class Cosines:
    """The terms' factors at each row and at each column, `(shots or 1, positions, order)`."""

    rows: Array
    columns: Array

    @classmethod
    def at(cls, positions: list[Array], order: int) -> Cosines:
        """Positions are `(shots or 1, count)`, and run from −1 to 1 over the surface."""
        return cls(*(np.cos(_angles(along, order)) for along in positions))

    @classmethod
    def slopes_at(cls, positions: list[Array], order: int) -> Cosines:
        """The factors' derivatives."""
        return cls(*(-np.pi / 2 * np.arange(order) * np.sin(_angles(along, order)) for along in positions))

    @property
    def order(self) -> int:
        return int(self.rows.shape[-1])

    def image(self, coefficients: Array) -> Array:
        """Sum the terms. Coefficients may have leading axes."""
        square = np.zeros((*coefficients.shape[:-1], self.order, self.order), coefficients.dtype)
        rows, columns = terms(self.order)
        square[..., rows, columns] = coefficients
        return np.asarray(self.rows @ square @ self.columns.mT)

    def overlaps(self, images: Array) -> Array:
        """The product of each term with images `(shots, k, rows, columns)`, as `(shots, k, terms)`."""
        return np.asarray((self.rows.mT[:, None] @ images @ self.columns[:, None])[..., *terms(self.order)])

    def products(self, other: Cosines, weight: Array) -> Array:
        """The weighted product of each term with each of `other`, summed over the shots."""
        rows, columns = (
            (own[..., None] * its[..., None, :]).reshape(-1, own.shape[1], self.order * other.order)
            for own, its in ((self.rows, other.rows), (self.columns, other.columns))
        )
        weight = weight if len(rows) > 1 else weight.sum(axis=0, keepdims=True)
        sums = np.concatenate(rows).T @ np.concatenate(weight @ columns)
        by_term = sums.reshape(self.order, other.order, self.order, other.order).transpose(0, 2, 1, 3)
        return np.asarray(by_term[*terms(self.order)][:, *terms(other.order)])


@cache
def terms(order: int) -> tuple[Array, ...]:
    """The half-periods of each term along the rows and along the columns."""
    return np.nonzero(np.hypot(*np.indices((order, order))) < order - 0.5)


def rings(order: int) -> Array:
    """How fine each term is. Terms that are equally fine share their prior variance."""
    return np.asarray(np.hypot(*terms(order)).round(), int)


def _angles(positions: Array, order: int) -> Array:
    return np.asarray(np.pi / 2 * (positions[..., None] + 1) * np.arange(order))
