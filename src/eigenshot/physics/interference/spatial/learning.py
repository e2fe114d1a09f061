"""Learn the pattern that the shots share, together with every shot's values.

A ripple in the envelope, or a wobble in the wavefront, can stand in for a change of all shots' phasors. Fitting
by turns would creep along those directions, so each step solves for all at once. Two priors tell them apart,
and the data set both: how smooth each surface is, and how steady the contrast is round the circle.
"""

from dataclasses import replace

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import even_slices
from eigenshot.compute.threads import each
from eigenshot.physics.interference.circle import WIDEST_GAP, widest_gap
from eigenshot.physics.interference.spatial.pattern import (
    CONTRAST_ORDER,
    ENVELOPE_ORDER,
    PHASOR,
    TILT,
    VALUES,
    WAVEFRONT_ORDER,
    FringePattern,
    Prediction,
    phasors,
)
from eigenshot.physics.interference.spatial.shot_fits import fitted_values, normal_equations, stepped
from eigenshot.physics.interference.spatial.surfaces import rings

ORDERS = (ENVELOPE_ORDER, WAVEFRONT_ORDER, CONTRAST_ORDER, 1)  # the blur is a surface of one term
RINGS = np.concatenate([rings(order) for order in ORDERS])
SURFACE = np.repeat(range(len(ORDERS)), [len(rings(order)) for order in ORDERS])
GROUPS = np.unique(SURFACE * ENVELOPE_ORDER + RINGS, return_inverse=True)[1]
SPANS = [slice(*np.searchsorted(SURFACE, [index, index + 1])) for index in range(len(ORDERS))]
WAVEFRONT, CONTRAST = SPANS[1:3]
USUAL_BLUR = 0.7  # pixels²: optics are chosen to resolve about a pixel
ROUGH_STEPS, MOST_STEPS = 2, 16
SETTLED = 0.05  # of their errors, that the shots' phasors still move by in a step


def learn(pattern: FringePattern, images: Array, weight: Array) -> tuple[FringePattern, Array]:
    """The best pattern from this start, and the covariance of its wavefront's coefficients."""
    values, noise = fitted_values(pattern, images, weight, 1), 1.0
    tilt = np.median(values[:, TILT], axis=0)
    pattern, values[:, TILT] = replace(pattern, carrier=pattern.carrier + tilt), values[:, TILT] - tilt
    coefficients = np.concatenate([pattern.envelope, pattern.wavefront, pattern.local_contrast, [0]])
    scales = np.array([abs(pattern.envelope).max(), 1, 1, USUAL_BLUR / 10])[SURFACE]
    variances = _pooled(coefficients**2, np.ones(len(RINGS)), scales) + (0.3 * scales / (1 + RINGS) ** 3) ** 2
    slices = even_slices(len(images), max(weight.size, images.shape[1] * ENVELOPE_ORDER**2) * 2)
    freedom = len(images) * (pattern.cell.sum() - VALUES)
    for step in range(MOST_STEPS):
        parts = each(lambda some: _equations(pattern, values[some], images[some], weight), slices)  # noqa: B023
        shared, shared_pull, squares = (sum(part[index] for part in parts) for index in range(3))
        own, pull, crossed = (np.concatenate([part[index] for part in parts]) for index in range(3, 6))
        gain, noise = freedom - squares / noise, squares / freedom  # the fall of χ² in the last step
        own, pull = (
            own / noise + np.diag(pattern.loose_precision),
            pull / noise - values * pattern.loose_precision,
        )
        spreads = np.linalg.inv(own)
        _steady_contrast(values, spreads, own, pull)
        alone = np.linalg.solve(own, pull[..., None])[..., 0]
        following = np.linalg.solve(own, crossed / noise)  # how each shot's values follow the pattern
        information = (shared - np.concatenate(crossed).T @ np.concatenate(following)) / noise
        drift = _common_drift(values, following, spreads)
        if step < ROUGH_STEPS:  # the blur would take up what a rough start has wrong
            variances[-1] = 1e-12
        covariance = _inverse(information + drift.T @ drift, variances)
        change = covariance @ (
            (shared_pull - np.tensordot(alone, crossed, 2)) / noise - coefficients / variances
        )
        change -= (
            covariance[-1] * min(0, coefficients[-1] + change[-1]) / covariance[-1, -1]
        )  # no blur is negative

        coefficients = coefficients + change
        values, before = stepped(pattern, values, alone - following @ change), values
        envelope, wavefront, local_contrast, blur = (coefficients[span] for span in SPANS)
        pattern = replace(
            pattern, envelope=envelope, wavefront=wavefront, local_contrast=local_contrast, blur=blur.item()
        )
        # MacKay's (1992) rule: the squares, over the number of coefficients that the data determine.
        determined = 1 - np.diag(covariance) / variances
        variances = _pooled(coefficients**2, determined, scales)
        moves = abs(phasors(values) - phasors(before)) / np.sqrt(spreads[:, PHASOR.start, PHASOR.start])
        if step > ROUGH_STEPS and np.median(moves) < SETTLED and gain < 3 * np.sqrt(2 * determined.sum()):
            break

    following -= following.mean(axis=0)
    uncertainty = np.sqrt(np.mean(np.sum(following @ covariance * following, axis=2), axis=0))
    mean = pattern.cosines(CONTRAST_ORDER).overlaps(pattern.atoms[None, None])[0, 0]
    contrast_error = float(np.sqrt(mean @ covariance[CONTRAST, CONTRAST] @ mean))
    pattern = replace(pattern, excess=float(noise), uncertainty=uncertainty, contrast_error=contrast_error)
    return pattern, covariance[WAVEFRONT, WAVEFRONT]


def _equations(pattern: FringePattern, values: Array, images: Array, weight: Array) -> tuple[Array, ...]:
    """The pattern's information and pull, the squared residuals, and each shot's information, pull and coupling."""
    model = Prediction.of(pattern, values)
    left = images - model.images
    surfaces = [
        (model.cosines, model.modulation),
        (pattern.cosines(WAVEFRONT_ORDER), -model.fringes.imag),
        (pattern.cosines(CONTRAST_ORDER), model.fringes.real),
        (pattern.cosines(1), model.by_blur),
    ]
    shared = np.zeros((len(SURFACE), len(SURFACE)))
    for first, (cosines, slope) in enumerate(surfaces):
        for second, (others, other_slope) in enumerate(surfaces[: first + 1]):
            block = cosines.products(others, weight * slope * other_slope)
            shared[SPANS[first], SPANS[second]] = block
            shared[SPANS[second], SPANS[first]] = block.T
    both = np.concatenate([model.tangents, left[:, None]], axis=1)
    overlaps = np.dstack([cosines.overlaps(both * (weight * slope)[:, None]) for cosines, slope in surfaces])
    own, pull = normal_equations(model.tangents, left, weight)
    return shared, overlaps[:, -1].sum(axis=0), np.sum(weight * left**2), own, pull, overlaps[:, :-1]


def _steady_contrast(values: Array, spreads: Array, own: Array, pull: Array) -> None:
    """Add the prior that the contrast scatters alike at every phase, if the shots go round the circle."""
    phasor = phasors(values)
    if widest_gap(np.angle(phasor)) > WIDEST_GAP:
        return
    outward, misses = values[:, PHASOR] / abs(phasor)[:, None], abs(phasor) - abs(phasor).mean()
    noise = np.median(spreads[:, PHASOR.start, PHASOR.start])
    variance = max(misses.var() - noise, noise / 4)  # a smaller one can't be told from none
    own[:, PHASOR, PHASOR] += outward[:, :, None] * outward[:, None] / variance
    pull[:, PHASOR] -= outward * misses[:, None] / variance


def _common_drift(values: Array, following: Array, spreads: Array) -> Array:
    """Rows that keep the pattern from taking over what all shots share, such as a scale or a shift."""
    errors = np.sqrt(np.median(np.diagonal(spreads, axis1=1, axis2=2), axis=0))
    drift, phasor = following.mean(axis=0), phasors(values)
    turn = (
        phasor.conj() @ ([1, 1j] @ following[:, PHASOR]) / (len(values) * np.sqrt(np.mean(abs(phasor) ** 2)))
    )
    drift[PHASOR] = turn.real, turn.imag
    return np.asarray(10 * np.sqrt(len(values)) * drift / errors[:, None])[: TILT.stop]


def _pooled(squares: Array, counts: Array, scales: Array) -> Array:
    """The variance of each coefficient's ring. A surface's level is left free."""
    pooled = (np.bincount(GROUPS, squares) / np.bincount(GROUPS, counts.clip(1e-9)))[GROUPS]
    return np.where(RINGS > 0, pooled + (1e-7 * scales) ** 2, (10 * scales) ** 2)


def _inverse(information: Array, variances: Array) -> Array:
    """The covariance under a prior with these variances."""
    scales = (np.diag(information).clip(0) + 1 / variances) ** -0.5
    scaled = (information + np.diag(1 / variances)) * np.outer(scales, scales)
    return np.asarray(np.linalg.inv(scaled + 1e-12 * np.eye(len(scales))) * np.outer(scales, scales))
