"""The phase difference of two interferometers that share a random phase."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from numpy.typing import ArrayLike

from eigenshot.arrays import Array
from eigenshot.compute.inputs import as_numbers
from eigenshot.errors import EigenshotError
from eigenshot.physics.interference.arcsine import evidence_of_ends, follows_arcsine
from eigenshot.result import Result, along

FEWEST_PAIRS = 10
MOST_NODES = 2048


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class DifferentialPhase(Result):
    """signals = offsets + amplitudes × (cos φ, cos(φ + value)) + noise, for a random φ.

    Attributes:
        value: In [0, π]: its sign can't be known.
        error: Half the range in which the likelihood stays within one standard deviation.
        doubts: Not empty if the common phase does not seem to fill the circle.
        signals: `(shots, 2)`, as given.
        noise: Each signal's rms.
    """

    value: float
    error: float
    doubts: tuple[str, ...]
    offsets: Array = along("signal")
    amplitudes: Array = along("signal")
    noise: Array = along("signal")
    signals: Array = along("shot signal")


def differential_phase(a: ArrayLike, b: ArrayLike) -> DifferentialPhase:
    """Find the phase difference of two interferometers that share a random phase.

    Choose this over a fit of an ellipse: one likelihood with the common phase integrated out is not pushed away
    from 0 and π by the noise.

    Args:
        a: The first one's signal in each shot, such as `Phase.fraction`. Its phase must spread evenly over the circle.
        b: The second one's, in the same shots. A shot with NaN in either is left out.

    Returns:
        A `DifferentialPhase`, whose `value` in [0, π] and `error` are in radians.

    Raises:
        EigenshotError: If the signals differ in length, are constant, or have under 10 shots.

    Examples:
        >>> common = np.linspace(0, 2 * np.pi, 50, endpoint=False)
        >>> noise = np.random.default_rng(0).normal(0, 0.05, (2, 50))
        >>> round(es.differential_phase(*np.cos([common, common + 1.2]) + noise).value, 1)
        1.2
    """
    first, second = as_numbers(a, "a"), as_numbers(b, "b")
    if first.ndim != 1 or first.shape != second.shape:
        raise EigenshotError(f"a has shape {first.shape} and b {second.shape}: give one value a shot in each")
    signals = np.column_stack([first, second]).astype(float)
    pairs = signals[np.isfinite(signals).all(axis=1)]
    if len(pairs) < FEWEST_PAIRS:
        raise EigenshotError(f"too few shots, {len(pairs)}: a phase difference takes at least {FEWEST_PAIRS}")
    if not np.ptp(pairs, axis=0).all():
        raise EigenshotError("a or b is constant: both signals must swing with the common phase")
    centre, scale = pairs.mean(axis=0), np.sqrt(2) * pairs.std(axis=0)
    pairs = (pairs - centre) / scale

    # Parameters: the angle, two offsets, two amplitudes, two ln noise. The noise starts high, then falls.
    angle = np.arccos(np.clip(2 * np.mean(pairs.prod(axis=1)), -0.99, 0.99))
    fitted = np.array([angle, 0, 0, 1, 1, np.log(0.15), np.log(0.15)])
    for _ in range(2):
        fitted, least = _fit(pairs, fitted, free=slice(None))
    fitted[0] = np.arccos(np.cos(fitted[0]))
    reaches = [_reach(pairs, fitted, least, side) for side in (-1, 1)]
    even = all(
        follows_arcsine(values, errors := np.full(len(values), max(np.exp(noise), 0.02)), middle, swing)
        and evidence_of_ends(values, errors, middle, swing)[0] > -1
        for values, middle, swing, noise in zip(pairs.T, *fitted[1:].reshape(3, 2), strict=True)
    )
    return DifferentialPhase(
        doubts=()
        if even
        else ("the common phase does not seem to spread evenly over the circle, which biases the value",),
        value=float(fitted[0]),
        error=sum(reaches) / 2 if 0.01 < fitted[0] < np.pi - 0.01 else max(reaches),
        offsets=centre + scale * fitted[1:3],
        amplitudes=scale * fitted[3:5],
        noise=scale * np.exp(fitted[5:]),
        signals=signals,
    )


def _fit(pairs: Array, start: Array, free: slice) -> tuple[Array, float]:
    from scipy.optimize import minimize  # slow to import, and needed only here

    nodes = int(np.clip(12 / np.exp(start[5:].min()), 128, MOST_NODES))
    phases = np.linspace(0, 2 * np.pi, nodes, endpoint=False)
    # The sum over phases can't resolve noise finer than their step.
    bounds = [(None, None)] * 3 + [(0.01, 3)] * 2 + [(np.log(3 / nodes), 1)] * 2
    fitted = start.copy()

    def cost(values: Array) -> tuple[float, Array]:
        fitted[free] = values
        value, gradient = _cost(pairs, fitted, phases)
        return value, gradient[free]

    found = minimize(cost, start[free], jac=True, method="L-BFGS-B", bounds=bounds[free])
    fitted[free] = found.x
    return fitted, float(found.fun)


def _cost(pairs: Array, parameters: Array, phases: Array) -> tuple[float, Array]:
    """The negative log-likelihood and its gradient."""
    angle, offsets, amplitudes, noise = (
        parameters[0],
        parameters[1:3],
        parameters[3:5],
        np.exp(parameters[5:]),
    )
    waves = np.cos([phases, phases + angle])
    misses = ((pairs - offsets).T[:, :, None] - (amplitudes[:, None] * waves)[:, None]) / noise[:, None, None]
    squares = misses**2
    logs = -squares.sum(axis=0) / 2
    peaks = logs.max(axis=1, keepdims=True)
    weights = np.exp((logs - peaks).clip(-50))
    sums = weights.sum(axis=1, keepdims=True)
    weights /= sums
    pulls = np.sum(weights * misses, axis=1) / noise[:, None]  # by signal and phase
    gradient = np.r_[
        amplitudes[1] * pulls[1] @ np.sin(phases + angle),
        -pulls.sum(axis=1),
        -np.sum(pulls * waves, axis=1),
        len(pairs) - np.sum(weights * squares, axis=(1, 2)),
    ]
    return float(len(pairs) * np.log(noise).sum() - np.sum(peaks + np.log(sums / len(phases)))), gradient


def _reach(pairs: Array, best: Array, least: float, side: int) -> float:
    """How far the angle can go to one side until the profile likelihood has fallen by ½."""
    from scipy.optimize import brentq

    @cache
    def excess(step: float) -> float:  # of the root of twice the rise, which is about linear in the step
        rise = (
            _fit(pairs, np.r_[best[0] + side * step, best[1:]], free=slice(1, None))[1] - least if step else 0
        )
        return float(np.sqrt(2 * max(rise, 0))) - 1

    end = float(best[0] if side < 0 else np.pi - best[0])
    far = min(end, 3 * np.exp(best[5:].max()) / np.sqrt(len(pairs)))
    while excess(far) < 0 and far < end:
        far = min(end, 3 * far)
    return end if excess(far) < 0 else brentq(excess, 0, far, rtol=0.05)
