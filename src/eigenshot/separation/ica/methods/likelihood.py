"""Maximum likelihood, with a given prior or a density fitted to each source (Pham and Garat, 1997)."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.devices import conjugate
from eigenshot.errors import EigenshotError, unknown
from eigenshot.separation.ica.complex_scores import ComplexScores
from eigenshot.separation.ica.methods.fastica import fastica
from eigenshot.separation.ica.newton import Curvature, StepLength
from eigenshot.separation.ica.scores import PRIORS, Scores, fitted_scores, prior_scores
from eigenshot.separation.ica.signals import Signals, Unmixing

Prior: TypeAlias = str | Callable[[Array], Array] | None

REFIT = 2.0  # the largest leak that a step takes out, in units of 1/√samples
START_TOLERANCE = 1e-3  # FastICA parts sparse sources slowly, and from 0.1 rad off Newton only creeps to them
FIT_SAMPLES = (5000, 16_000)  # the least and the most that a density is fitted to


def likelihood(
    signals: Signals,
    rng: np.random.Generator,
    *,
    prior: Prior = None,
    max_steps: int = 300,
    tolerance: float | None = None,
) -> Unmixing:
    """Choose this for the least error on hundreds of samples or more, and for error bars.

    Args:
        prior: The sources' density: "laplace", "logistic", "student", "bounded", "bimodal", or a
            function that gives −p′/p. By default a density is fitted to each source.
        tolerance: On the rms size of a step, in standard errors: 0.5 by default.
    """
    if prior is not None and signals.is_complex:
        raise EigenshotError(
            "prior is for real data: leave it out, and a density is fitted to each complex source"
        )
    if isinstance(prior, str) and prior not in PRIORS:
        raise unknown("prior", prior, PRIORS)
    score = PRIORS[prior] if isinstance(prior, str) else prior
    start = _start(signals.thinned(max(400 * signals.count, 2000)), rng)
    few = signals.thinned(
        FIT_SAMPLES[0] if signals.is_complex else sorted([signals.samples // 8, *FIT_SAMPLES])[1]
    )
    count, matrix, step_length = signals.count, signals.normalised(start), StepLength()

    converged, size = False, np.inf
    for _ in range(max(1, max_steps)):
        if size > REFIT:  # a smaller step has left the densities as they were
            scores, curvature = _fitted(few, matrix, score)
            leaks = curvature.leak_variance(count, signals.samples, None)
        step = curvature.solve(_gradient(signals, matrix, scores))
        matrix = signals.normalised(matrix - step_length(step) @ matrix)
        squares = abs(step) ** 2
        size = (squares.max() * signals.samples) ** 0.5
        # The sharpest sources' errors are tiny, and not worth many more passes to reach.
        if (
            converged := (squares / np.maximum(leaks, 0.1 / signals.samples)).sum()
            <= (count * (tolerance or 0.5)) ** 2
        ):
            break
    if isinstance(scores, Scores) and score:
        leaks = curvature.leak_variance(count, signals.samples, scores.power)
    return Unmixing(matrix, bool(converged), leak_variance=leaks)


def _fitted(
    signals: Signals, matrix: Array, score: Callable[[Array], Array] | None
) -> tuple[Scores | ComplexScores, Curvature]:
    sources, count = signals.sources(matrix), len(matrix)
    if signals.is_complex:
        found = ComplexScores.fitted(sources)
        return found, Curvature.of(
            found.slope[:, None].repeat(count, 1), np.outer(found.twist, found.pseudo.conj())
        )
    scores = prior_scores(sources, score) if score else fitted_scores(sources)
    return scores, Curvature.of(scores.slope[:, None].repeat(count, 1))


def _start(signals: Signals, rng: np.random.Generator) -> Array:
    """A rough FastICA. It may rest on a saddle, with two sources mixed half and half: such pairs are turned by 45°."""
    matrix = fastica(signals, rng, max_steps=40, tolerance=START_TOLERANCE).matrix
    if signals.is_complex:
        return matrix
    squares = np.minimum(signals.sources(matrix) ** 2, 50)
    squares /= squares.mean(axis=1, keepdims=True)
    joint = squares @ squares.T / signals.samples - 1
    own = np.diag(joint) - 2
    gains = np.triu(abs(own + own[:, None] + 6 * joint) / 2 - 1.3 * (abs(own) + abs(own[:, None])), 1)
    while gains.max() > 20 / np.sqrt(signals.samples):
        pair = list(np.unravel_index(gains.argmax(), gains.shape))
        matrix[pair] = np.array([[1, 1], [1, -1]]) @ matrix[pair] / np.sqrt(2)
        gains[pair], gains[:, pair] = 0, 0
    return matrix


def _gradient(signals: Signals, matrix: Array, scores: Scores | ComplexScores) -> Array:
    """E ψ(yᵢ) yⱼ*, less what the sensors' noise puts there by Stein's lemma."""
    means = signals.average(matrix, lambda sources, block: scores(sources) @ conjugate(block).T)
    return np.asarray((means - scores.slope[:, None] * (matrix @ signals.noise)) @ matrix.conj().T)
