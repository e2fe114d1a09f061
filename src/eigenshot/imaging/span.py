"""Weighted fits of a few patterns to many small images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.linalg import ridge_solve


@dataclass(frozen=True, eq=False)
class Span:
    """The linear combinations of `patterns`, `(k, rows, columns)`."""

    patterns: Array

    @cached_property
    def flat(self) -> Array:
        return self.patterns.reshape(len(self.patterns), -1)

    @cached_property
    def _products(self) -> Array:
        return np.asarray((self.flat[:, None] * self.flat).reshape(-1, self.flat.shape[1]).T)

    def residuals(self, images: Array, weight: Array) -> Array:
        """Subtract from each image the combination that fits it best with its own weights."""
        flat, weight = self.flat, weight.reshape(len(weight), -1)
        gram = (weight @ self._products).reshape(-1, len(flat), len(flat))
        fitted = ridge_solve(gram, ((images.reshape(weight.shape) * weight) @ flat.T)[..., None])[..., 0]
        return images - (fitted.astype(np.float32) @ flat).reshape(images.shape)
