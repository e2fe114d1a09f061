"""Weighted fits of a few patterns to many small images."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.linalg import ridge_solve


@dataclass(frozen=True, eq=False)
class Span:
    """The linear combinations of `patterns`, `(k, rows, columns)`, with at most `most_stray` of the second."""

    patterns: Array
    most_stray: float = np.inf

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
        fitted = bounded_solve(gram, (images.reshape(weight.shape) * weight) @ flat.T, self.most_stray)
        return images - (fitted.astype(np.float32) @ flat).reshape(images.shape)


def bounded_solve(gram: Array, overlaps: Array, most: float) -> Array:
    """Solve each shot's normal equations, with the second coefficient held within ±`most`."""
    if np.isinf(most):
        return ridge_solve(gram, overlaps[..., None])[..., 0]
    second = np.broadcast_to(np.eye(overlaps.shape[1])[1], overlaps.shape)
    best, with_second = ridge_solve(gram, np.stack([overlaps, second], axis=2)).T
    return np.asarray((best - with_second * (best[1] - best[1].clip(-most, most)) / with_second[1]).T)
