"""Which components come back when the samples are drawn again and the search starts elsewhere."""

from dataclasses import dataclass

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.products import combine_rows, inner
from eigenshot.compute.threads import one_blas_thread
from eigenshot.errors import EigenshotError
from eigenshot.result import Result, along
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.ica.independent import METHODS
from eigenshot.separation.ica.signals import Signals, normalised
from eigenshot.separation.linalg import eigh_descending

STABLE = 0.9
LIKE_VARIANCES = 3.0  # standard errors, within which two components are neighbours that may mix


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Stability(Result):
    """How well each component came back.

    Attributes:
        similarities: `(repeats, k)`: |correlation| with the nearest component of each repeat, or for PCA with
            the span of those of like variance.
        scores: `(k,)`: the similarity that four in five repeats reach. 0 for a component in the noise.
    """

    similarities: Array = along("repeat component")
    scores: Array = along("component")

    @property
    def stable(self) -> Array:
        """`(k,)`: True for each component whose score is at least 0.9."""
        return self.scores >= STABLE


@one_blas_thread()
def stability_of(result: Decomposition, repeats: int = 20, seed: int = 0) -> Stability:
    """Repeat the analysis on the weights of a random 63% of the samples, from a new start each time."""
    if repeats < 2:
        raise EigenshotError(f"repeats is {repeats}: give at least 2")
    if result.method not in (*METHODS, "pca", "whitening"):
        raise EigenshotError(
            'named modes have their stability in mode_table["stability"]: give a result of pca or ica'
        )
    rng = np.random.default_rng(seed)
    weights = result.weights[result.used]
    if result.spatial:  # its samples are the pixels
        weights = result.components.reshape(len(result.components), -1).T
        weights = weights[weights.any(axis=1)] - weights[weights.any(axis=1)].mean(axis=0)
    count, kept = weights.shape[1], max(3, round(0.632 * len(weights)))
    similarities = np.full((repeats, count), float(count == 1))
    rows = np.ascontiguousarray(weights.T)
    products = inner(rows, rows)
    alike = _alike(result.variances, len(weights))
    for similarity in similarities if count > 1 and not result.unresolved.all() else []:
        # In order, because some methods go by time. Repeated samples would look like sharp
        # features of a density, so a random part is taken, as large as a bootstrap's distinct samples.
        keys = rng.random(len(weights), np.float32)
        drawn = rows.compress(keys <= np.partition(keys, kept - 1)[kept - 1], axis=1)
        drawn -= drawn.mean(axis=1, keepdims=True)
        variances, axes = eigh_descending(inner(drawn, drawn) / drawn.shape[1])
        if result.method in ("pca", "whitening"):
            # Directions of like variance swap and mix at no cost, so each is compared with the span of its like.
            similarity[:] = np.sqrt(np.sum(abs(axes) ** 2 * alike, axis=1))
        elif variances[-1] > 1e-9 * variances[0]:
            whitener = (axes / np.sqrt(variances)).conj().T
            found = METHODS[result.method](Signals.of(combine_rows(whitener, drawn).T), rng).matrix @ whitener
            # The correlations, over all samples, of the repeat's sources with the result's.
            similarity[:] = (
                abs(normalised(found, products) @ products) / np.sqrt(products.diagonal().real)
            ).max(axis=0)
    scores = np.quantile(similarities, 0.2, axis=0)
    scores[result.unresolved] = 0
    if result.method == "pca":
        scores[result.variances <= result.noise_floor] = 0  # other noise would give other components
    return Stability(similarities=similarities, scores=scores)


def _alike(variances: Array, samples: int) -> Array:
    """Mark the pairs of components that are joined by steps within the sampling error of a variance (North, 1982)."""
    steps = abs(np.diff(np.log(variances + 1e-300))) > LIKE_VARIANCES * np.sqrt(4 / samples)
    groups = np.r_[0, np.cumsum(steps)][: len(variances)]
    return np.asarray(groups[:, None] == groups)
