"""Projection pursuit for a few dozen samples, where a density can't be fitted but its kind can be told."""

import math

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.separation.ica.signals import Signals, Unmixing, complement

GAUSSIAN_ENTROPY = np.log(2 * np.pi * math.e) / 2
FINALISTS, OFFSPRING, GENERATIONS = 4, 16, 12


def pursuit(signals: Signals, rng: np.random.Generator) -> Unmixing:
    """Choose this for up to a few hundred real samples. It takes out the least Gaussian source until none is left."""
    if signals.is_complex:
        raise EigenshotError("method 'pursuit' is for real data: use 'auto'")
    rows = np.empty((0, signals.count))
    while len(rest := complement(rows)) > 1:
        row, gain = _search(signals.sources(rest), rng)
        # Gaussian data gain this much, at the 1% level, from the search alone.
        if gain * signals.samples < 4.5 + 1.7 * (len(rest) - 1) * (1 + 3 * len(rest) / signals.samples):
            break
        # Samples of independent sources are correlated by chance, so the last word is not held orthogonal.
        rows = np.vstack(
            [rows, _refined(signals.values, row[None] @ rest, rng, 0.08)[0] if len(rows) else row]
        )
    return Unmixing(
        np.vstack([rows, rest]), True, unresolved=(np.arange(signals.count) >= len(rows)) & (len(rest) > 1)
    )


def _gain(sources: Array) -> Array:
    """By how much, a sample, the best of a few densities is likelier than a Gaussian. Rows have variance 1."""
    samples = sources.shape[-1]
    low, high = sources.min(axis=-1), sources.max(axis=-1)
    span = (high - low) * (1 + 2 / samples)
    centred = (2 * sources - (high + low)[..., None]) / ((high - low) * np.float32(1.01 + 0.5 / samples))[
        ..., None
    ]
    sizes = abs(sources).mean(axis=-1)
    entropies = [
        np.log(np.pi / 2 * (high - low) * (1.02 + 0.5 / samples))
        + np.log(1 - centred**2).mean(axis=-1) / 2,  # arcsine
        np.log(span),  # uniform
        1 + np.log(np.minimum(-low, high) + 1 / samples),  # exponential
        1 + np.log(2 * sizes),  # Laplace
        GAUSSIAN_ENTROPY + np.log(4 * (1 - sizes**2).clip(1e-4)) / 2,  # two levels
    ]
    heavy = np.log(0.7 * np.sqrt(3) * np.pi / 2 * sizes) + 2 * np.log1p(
        sources**2 / (1.47 * sizes[..., None] ** 2)
    ).mean(axis=-1)
    return np.asarray(
        GAUSSIAN_ENTROPY - np.min([*entropies, heavy], axis=0)
    )  # heavy: Student's t with 3 degrees


def _search(values: Array, rng: np.random.Generator) -> tuple[Array, float]:
    """Many starts climb toward flat, peaked or skewed shapes. The best few are then refined."""
    count, samples = values.shape
    rows = _unit(rng.standard_normal((3, 6 * count, count))).astype(np.float32)
    for _ in range(10):
        flat, peaked, skewed = rows @ values
        pulls = np.stack(
            [
                np.tanh(3 * flat) * 1.5 - flat * flat * flat * 0.2,
                peaked - 0.9 * np.tanh(2 * peaked),
                skewed * skewed,
            ]
        )
        rows = _unit(pulls @ values.T / samples + np.array([0.3, 0, 0.2], np.float32)[:, None, None] * rows)
    rows = rows.reshape(-1, count)
    rows = rows[np.argsort(-_gain(rows @ values))]
    repeats = np.triu(abs(rows @ rows.T) > 0.95, 1).any(axis=0)
    return _refined(values, rows[~repeats][:FINALISTS], rng, 0.25)


def _refined(values: Array, rows: Array, rng: np.random.Generator, reach: float) -> tuple[Array, float]:
    """Random search in a shrinking neighbourhood, since the gain has kinks."""
    lineages = np.arange(len(rows))
    for width in np.geomspace(reach, 0.015, GENERATIONS):
        mutations = width / np.sqrt(len(values)) * rng.standard_normal((len(rows), OFFSPRING, len(values)))
        mutations[:, 0] = 0
        offspring = _unit(rows[:, None] + mutations).astype(np.float32)
        gains = _gain(offspring @ values)
        rows = offspring[lineages, gains.argmax(axis=1)]
    return rows[gains.max(axis=1).argmax()], float(gains.max())


def _unit(rows: Array) -> Array:
    return np.asarray(rows / np.sqrt(np.vecdot(rows, rows))[..., None])
