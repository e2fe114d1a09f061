"""Which of the separated sources can't be told from Gaussian ones."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.separation.signals import Signals

FIRST_LOOK = 2000  # samples, which settle most sources at little cost


def gaussian_sources(signals: Signals, matrix: Array, *, in_order: bool = False) -> Array:
    """True where a source is as Gaussian as the search for non-Gaussian directions would leave noise.

    With `in_order`, a slow source counts only for its independent samples: a drift's histogram is lumpy by chance.
    """
    doubtful = np.ones(len(matrix), bool)
    for length in dict.fromkeys([min(FIRST_LOOK, signals.samples), signals.samples]):
        sources = matrix[doubtful].astype(signals.values.dtype) @ signals.values[:, :length]
        sources -= sources.mean(axis=1, keepdims=True)
        sources /= np.sqrt(np.vecdot(sources, sources).real / length + 1e-30)[:, None]
        memory = abs(np.vecdot(sources[:, 1:], sources[:, :-1]) / length) ** 3 * in_order
        evidence = length * (1 - memory) / (1 + memory) * _departure(sources)
        doubtful[doubtful] = evidence < 14 + 4 * (doubtful.sum() if length == signals.samples > FIRST_LOOK else len(matrix)) ** 0.9
        if doubtful.sum() < 2:
            return np.zeros_like(doubtful)
    return doubtful


def _departure(sources: Array) -> Array:
    """About twice the negentropy (Hyvärinen, 1998). For a Gaussian, samples × this is χ² with 2 degrees or 1."""
    if sources.dtype.kind == "c":
        return np.asarray(48 * (np.exp(-(abs(sources) ** 2)).mean(axis=1) - 0.5) ** 2)
    bell = np.exp(sources * sources * -0.5)
    return np.asarray(14.82 * (np.vecdot(sources, bell) / bell.shape[1]) ** 2 + 67.34 * (bell.mean(axis=1) - 0.5**0.5) ** 2)
