"""Which components come back when the samples are drawn again and the search starts elsewhere."""

from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.result import Result
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.eigen import descending
from eigenshot.separation.independent import METHODS
from eigenshot.separation.signals import Signals
from eigenshot.separation.threads import one_blas_thread

STABLE = 0.9


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stability(Result):
    """How well each component came back.

    Attributes:
        similarities: `(repeats, k)`: |correlation| with the nearest component of each repeat.
        scores: `(k,)`: the similarity that four in five repeats reach. 0 for a component in the noise.
    """

    similarities: Array
    scores: Array

    @property
    def stable(self) -> Array:
        return self.scores >= STABLE


@one_blas_thread()
def stability_of(result: Decomposition, repeats: int = 20, seed: int = 0) -> Stability:
    """Repeat the analysis on the weights of samples drawn with replacement, from a new start each time."""
    if repeats < 2:
        raise EigenshotError(f"repeats is {repeats}: give at least 2")
    rng = np.random.default_rng(seed)
    weights = result.weights[result.used].astype(np.result_type(result.weights, float))
    similarities = np.zeros((repeats, weights.shape[1]))
    for row in similarities if weights.size else []:
        drawn = weights[rng.integers(len(weights), size=len(weights))]
        drawn -= drawn.mean(axis=0)
        variances, axes = descending(drawn.conj().T @ drawn / len(drawn))
        if result.method in ("pca", "whitening"):
            row[:] = abs(axes).max(axis=1)
        elif variances[-1] > 1e-9 * variances[0]:
            whitener = axes / np.sqrt(variances)
            again = weights @ whitener @ METHODS[result.method](Signals.of(drawn @ whitener), rng).matrix.T
            row[:] = abs(_unit(weights).conj().T @ _unit(again)).max(axis=1)
    scores = np.quantile(similarities, 0.2, axis=0)
    if result.method == "pca":
        scores[result.variances <= result.noise_floor] = 0  # other noise would give other components
    return Stability(similarities=similarities, scores=scores)


def _unit(columns: Array) -> Array:
    return np.asarray(columns / np.linalg.norm(columns, axis=0))
