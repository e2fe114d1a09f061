"""Which of the separated sources can't be told from Gaussian ones."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.ica.signals import Signals

FIRST_LOOK = 1000  # samples, which settle most sources at little cost
LONGEST_LOOK = 200_000
SLOW = 0.6  # correlation of neighbouring samples


def gaussian_sources(signals: Signals, matrix: Array) -> Array:
    """True where a source is as Gaussian as the search would leave noise, if there are two or more."""
    doubtful = np.ones(len(matrix), bool)
    for length in dict.fromkeys(min(FIRST_LOOK * 8**look, signals.samples) for look in range(8)):
        evidence = length * _departure(_standard(signals, matrix[doubtful], length))
        doubtful[doubtful] = evidence < _by_chance(int(doubtful.sum()))
        if doubtful.sum() < 2:
            return np.zeros_like(doubtful)
    return doubtful


def chance_shapes(signals: Signals, matrix: Array) -> Array:
    """True where a source is so slow that its histogram may be lumpy by chance, as a drift's is."""
    sources = _standard(signals, matrix, FIRST_LOOK)
    slow = abs(np.vecdot(sources[:, 1:], sources[:, :-1])) > SLOW * sources.shape[1]
    sources = _standard(signals, matrix[slow], LONGEST_LOOK)
    correlation = abs(np.vecdot(sources[:, 1:], sources[:, :-1]) / sources.shape[1]) ** 3
    slow[slow] = sources.shape[1] * (1 - correlation) / (1 + correlation) * _departure(sources) < _by_chance(
        len(matrix)
    )
    return np.asarray(slow)


def _by_chance(dimensions: int) -> float:
    """The evidence that a search through so many Gaussian dimensions seldom exceeds."""
    return float(14 + 4 * dimensions**0.9)


def _standard(signals: Signals, matrix: Array, length: int) -> Array:
    sources = matrix.astype(signals.values.dtype) @ signals.values[:, :length]
    sources -= sources.mean(axis=1, keepdims=True)
    sources /= np.sqrt(np.vecdot(sources, sources).real / sources.shape[1] + 1e-30)[:, None]
    return np.asarray(sources)


def _departure(sources: Array) -> Array:
    """Estimate twice the negentropy (Hyvärinen, 1998). For a Gaussian, samples × this is χ² with 2 degrees or 1."""
    if sources.dtype.kind == "c":
        return np.asarray(48 * (np.exp(-(abs(sources) ** 2)).mean(axis=1) - 0.5) ** 2)
    bell = np.exp(sources * sources * -0.5)
    return np.asarray(
        14.82 * (np.vecdot(sources, bell) / bell.shape[1]) ** 2 + 67.34 * (bell.mean(axis=1) - 0.5**0.5) ** 2
    )
