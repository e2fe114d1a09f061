"""Which components come back when the samples are drawn again and the search starts elsewhere."""

from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.result import Result
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.hermitian import descending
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
        """`(k,)`: True for each component whose score is at least 0.9."""
        return self.scores >= STABLE


@one_blas_thread()
def stability_of(result: Decomposition, repeats: int = 20, seed: int = 0) -> Stability:
    """Repeat the analysis on the weights of a random 63% of the samples, from a new start each time."""
    if repeats < 2:
        raise EigenshotError(f"repeats is {repeats}: give at least 2")
    rng = np.random.default_rng(seed)
    weights = result.weights[result.used]
    if result.spatial:  # its samples are the pixels
        weights = result.components.reshape(len(result.components), -1).T
        weights = weights[weights.any(axis=1)] - weights[weights.any(axis=1)].mean(axis=0)
    weights = weights.astype(np.result_type(weights, float))
    similarities = np.zeros((repeats, weights.shape[1]))
    similarities += weights.shape[1] == 1
    for row in similarities if weights.shape[1] > 1 and not result.unresolved.all() else []:
        # Sorted, because some methods go by the order in time. Repeated samples would look like sharp
        # features of a density, so a random part is taken, as large as a bootstrap's distinct samples.
        drawn = weights[np.sort(rng.permutation(len(weights))[: max(3, round(0.632 * len(weights)))])]
        drawn -= drawn.mean(axis=0)
        variances, axes = descending(drawn.conj().T @ drawn / len(drawn))
        if result.method in ("pca", "whitening"):
            row[:] = abs(axes).max(axis=1)
        elif variances[-1] > 1e-9 * variances[0]:
            whitener = axes / np.sqrt(variances)
            again = weights @ whitener @ METHODS[result.method](Signals.of(drawn @ whitener), rng).matrix.T
            row[:] = abs(_unit(weights).conj().T @ _unit(again)).max(axis=1)
    scores = np.quantile(similarities, 0.2, axis=0)
    scores[result.unresolved] = 0
    if result.method == "pca":
        scores[result.variances <= result.noise_floor] = 0  # other noise would give other components
    return Stability(similarities=similarities, scores=scores)


def _unit(columns: Array) -> Array:
    return np.asarray(columns / np.linalg.norm(columns, axis=0))
