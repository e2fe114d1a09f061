"""Newton's method for unmixing, in which each pair of sources has a small system of its own.

A step replaces the sources y by y − E y. Near independence, E[i, j] interacts only with E[j, i].
"""

from dataclasses import dataclass, field

import numpy as np

from eigenshot.arrays import Array

LEAST_CURVATURE = 0.04  # a pair of near-Gaussian sources has almost none, and would be thrown about
LONGEST_STEP = 0.4


@dataclass(frozen=True)
class Curvature:
    """The inverse Hessians of all pairs i < j. Their variables are E[i, j] and E[j, i], then the imaginary parts."""

    inverses: Array
    pairs: tuple[Array, Array]

    @classmethod
    def of(cls, direct: Array, twisted: Array | None = None) -> "Curvature":
        """Invert the Hessians of a gradient G[i, j] that changes by direct × E[i, j] + twisted × E[i, j]* + E[j, i]*."""
        index = np.arange(len(direct))
        i, j = np.nonzero(index[:, None] < index)
        hessians = np.zeros((len(i), 2, 2) if twisted is None else (len(i), 4, 4))
        hessians[:, 0, 1] = hessians[:, 1, 0] = 1
        for side, pair in enumerate(((i, j), (j, i))):
            hessians[:, side, side] = direct[pair]
            if twisted is not None:
                hessians[:, side, side] += twisted[pair].real
                hessians[:, side + 2, side + 2] = direct[pair] - twisted[pair].real
                hessians[:, side, side + 2] = hessians[:, side + 2, side] = twisted[pair].imag
                hessians[:, 2, 3] = hessians[:, 3, 2] = -1
        values, axes = np.linalg.eigh(hessians)
        return cls(axes / np.maximum(values, LEAST_CURVATURE)[:, None] @ axes.transpose(0, 2, 1), (i, j))

    def solve(self, gradient: Array) -> Array:
        i, j = self.pairs
        both = np.column_stack([gradient[i, j], gradient[j, i]])
        if self.inverses.shape[1] == 2:
            solved = (self.inverses @ both[..., None])[..., 0]
        else:
            parts = (self.inverses @ np.hstack([both.real, both.imag])[..., None])[..., 0]
            solved = parts[:, :2] + 1j * parts[:, 2:]
        step = np.zeros(gradient.shape, solved.dtype)
        step[i, j], step[j, i] = solved.T
        return step

    def leak_variance(self, count: int, samples: int, power: Array | None) -> Array:
        """The variance of E. With each score's `power`, it also holds if the scores are not the true ones."""
        i, j = self.pairs
        covariance = self.inverses
        if power is not None:
            scatter = np.ones_like(covariance)
            scatter[:, 0, 0], scatter[:, 1, 1] = power[i], power[j]
            covariance = covariance @ scatter @ covariance
        diagonal = np.einsum("pii->pi", covariance)
        variance = np.zeros((count, count))
        variance[i, j], variance[j, i] = diagonal[:, 0::2].mean(axis=1), diagonal[:, 1::2].mean(axis=1)
        return variance / samples


@dataclass
class StepLength:
    """A step length for each entry. Real sources are not quite independent, so Newton over- or undershoots."""

    lengths: Array | float = 1.0
    last: Array | None = field(default=None)

    def __call__(self, step: Array) -> Array:
        if self.last is not None:
            # The secant rule: a step that is left over, or reversed, shows by how much the last one missed.
            left = (step * self.last.conj() + (step * self.last.conj()).T).real
            left /= abs(self.last) ** 2 + abs(self.last.T) ** 2 + 1e-300
            self.lengths = np.clip(self.lengths / (1 - left.clip(-1, 0.25)), 0.1, 2)
        self.last = step
        taken = step * self.lengths
        reach = np.linalg.norm(taken, axis=1)
        return np.asarray(
            taken * (LONGEST_STEP / np.maximum(np.maximum(reach, reach[:, None]), LONGEST_STEP))
        )
