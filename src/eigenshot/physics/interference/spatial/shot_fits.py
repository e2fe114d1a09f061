"""Fit each shot's values to a known pattern of fringes."""

from dataclasses import dataclass

import numpy as np
from scipy import fft

from eigenshot.arrays import Array
from eigenshot.physics.interference.spatial.pattern import (
    BACKGROUND,
    NUMBER,
    PHASOR,
    SHIFT,
    STRETCH,
    TILT,
    VALUES,
    FringePattern,
    Prediction,
)

STEPS = 2  # of Gauss and Newton before the last, from a start within a quarter of a width and of a radian
TILT_STEP = 0.4  # radians a width, between the tilts that are tried
TILT_REACH, MOST_TILTS = 1.5, 48  # to either side: in carriers, and in steps
PROBES = 8
OF_THE_CLOUD = np.r_[NUMBER, SHIFT, STRETCH, BACKGROUND]


@dataclass(frozen=True)
class ShotFits:
    """A row a shot.

    Attributes:
        covariance: That of the values, by the noise model.
        scores: How much of each of the probes is left in the shot, in units of its noise.
        sum_slopes: The summed density's derivatives by the values.
        misfit: The residuals' variance, over that of the noise model.
    """

    values: Array
    covariance: Array
    scores: Array
    sum_slopes: Array
    misfit: Array

    @classmethod
    def of(cls, rows: Array) -> "ShotFits":
        values, covariance, scores, slopes, misfit = np.split(
            rows, np.cumsum([VALUES, VALUES**2, PROBES, VALUES]), axis=1
        )
        return cls(values, covariance.reshape(-1, VALUES, VALUES), scores, slopes, misfit[:, 0])


def _first_values(pattern: FringePattern, images: Array, weight: Array) -> Array:
    """Find the cloud by cross-correlation, and then the tilt at which the fringes add up best."""
    values, shape = np.zeros((len(images), VALUES)), np.array(pattern.cell.shape)
    match = fft.irfft2(fft.rfft2(images * pattern.cell) * fft.rfft2(pattern.cloud).conj(), tuple(shape))
    peaks = np.column_stack(np.unravel_index(match.reshape(len(images), -1).argmax(axis=1), shape))
    shifts = pattern.step * ((peaks + shape // 2) % shape - shape // 2)
    values[:, SHIFT], values[:, NUMBER] = shifts.clip(-1.5 * pattern.widths, 1.5 * pattern.widths), 1
    plain = Prediction.of(pattern, values)
    clouds, tangents = plain.images, plain.tangents[:, OF_THE_CLOUD]
    information, pull = normal_equations(tangents, images - clouds, weight)
    steps = np.linalg.solve(information + np.diag(pattern.loose_precision[OF_THE_CLOUD]), pull[..., None])[
        ..., 0
    ]
    # The light's fringes are as strong beside the cloud as on it, so they cancel against its contrast with the cell.
    relief = clouds - np.average(clouds, axis=(1, 2), weights=weight, keepdims=True)
    ripples = (
        (images - clouds - np.einsum("sv,svrc->src", steps, tangents)) * weight * relief * pattern.wave.conj()
    )
    change = np.zeros_like(values)
    change[:, OF_THE_CLOUD] = steps
    values, energies = stepped(pattern, values, change), np.sum(weight * relief**2, axis=(1, 2))

    count = min(MOST_TILTS, int(TILT_REACH * np.linalg.norm(pattern.carrier * pattern.widths) / TILT_STEP))
    tilts = TILT_STEP * np.arange(-count, count + 1) / pattern.widths[:, None]
    rows, columns = (np.exp(-1j * np.outer(*pair)) for pair in zip(tilts, pattern.offsets, strict=True))
    sums = (rows @ ripples @ columns.T).reshape(len(images), -1)
    grid = np.stack(np.meshgrid(*tilts, indexing="ij"), axis=-1).reshape(-1, 2)
    # Among many tilts one would win by chance in a shot with weak fringes, so each has the odds of Student's law.
    odds = -2.5 * np.log1p(np.sum((grid * pattern.widths) ** 2, axis=1) / 5)
    mirrored = (pattern.carrier + grid) @ pattern.carrier <= 0
    aliased = abs(pattern.carrier + grid).max(axis=1) * pattern.step > np.pi
    best = np.argmax(abs(sums) ** 2 / energies[:, None] + np.where(mirrored | aliased, -np.inf, odds), axis=1)
    values[:, TILT] = grid[best]
    strength = np.sum(weight * clouds * relief * abs(pattern.wave) ** 2, axis=(1, 2)) / 2
    phasor = sums[np.arange(len(images)), best] / (strength * values[:, NUMBER].clip(0.01))
    values[:, PHASOR] = np.column_stack([phasor.real, phasor.imag]).clip(-1, 1)
    return values


def normal_equations(tangents: Array, left: Array, weight: Array) -> tuple[Array, Array]:
    """Each shot's information matrix, and the pull of what the model has `left` on each value."""
    tangents = tangents.reshape(*tangents.shape[:2], -1)
    weighted = tangents * weight.ravel()
    return weighted @ tangents.mT, (weighted @ left.reshape(len(left), -1, 1))[..., 0]


def stepped(pattern: FringePattern, values: Array, steps: Array) -> Array:
    """Take each step only as far as the model stays nearly linear."""
    limits = np.full(VALUES, np.inf)
    limits[SHIFT], limits[STRETCH], limits[TILT] = pattern.widths / 2, 0.2, 0.5 / pattern.widths
    return np.asarray(values + steps / np.max(abs(steps) / limits, axis=1, keepdims=True).clip(1))


def fitted_values(pattern: FringePattern, images: Array, weight: Array, count: int = STEPS) -> Array:
    values, prior = _first_values(pattern, images, weight), np.diag(pattern.loose_precision)
    for _ in range(count):
        model = Prediction.of(pattern, values)
        information, pull = normal_equations(model.tangents, images - model.images, weight)
        steps = np.linalg.solve(information + prior, (pull - values @ prior)[..., None])[..., 0]
        values = stepped(pattern, values, steps)
    return values


def fit_shots(pattern: FringePattern, images: Array, weight: Array) -> Array:
    """A row a shot, which `ShotFits.of` takes apart."""
    values, prior = fitted_values(pattern, images, weight), np.diag(pattern.loose_precision)
    model = Prediction.of(pattern, values)
    left, tangents = images - model.images, np.concatenate([model.tangents, _probes(pattern, model)], axis=1)
    information, pull = normal_equations(tangents, left, weight)
    covariance = np.linalg.inv(information[:, :VALUES, :VALUES] + prior)
    crossed = information[:, VALUES:, :VALUES]
    own = information[:, VALUES:, VALUES:] - crossed @ covariance @ crossed.mT + 1e-9 * np.eye(PROBES)
    unexplained = pull[:, VALUES:, None] - crossed @ covariance @ pull[:, :VALUES, None]
    scores = np.linalg.solve(np.linalg.cholesky(own), unexplained)[..., 0]
    # A step that is still to go is the least that the values may be off by.
    ahead = covariance @ (pull[:, :VALUES] - values @ prior)[..., None]
    values, covariance = stepped(pattern, values, ahead[..., 0]), covariance + ahead @ ahead.mT
    slopes = (
        pattern.step**2
        * np.tensordot(model.tangents, pattern.cell, 2)
        * (np.arange(VALUES) < BACKGROUND.start)
    )
    misfit = np.sum(weight * left**2, axis=(1, 2)) / pattern.cell.sum()
    return np.column_stack([values, covariance.reshape(len(values), -1), scores, slopes, misfit])


def _probes(pattern: FringePattern, model: Prediction) -> Array:
    """The next changes of the fringes that the model leaves out. They meet the same noise as the phase does."""
    fringes = model.fringes[:, None]
    return np.concatenate(
        [fringes.imag * pattern.polynomials[3:], fringes.real * pattern.polynomials[1:]], axis=1
    )
