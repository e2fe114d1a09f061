"""Measures of non-Gaussianity, independence and separation. Samples lie along axis 0, and units are nats."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import spatial, special

from eigenshot.arrays import Array
from eigenshot.compute.inputs import as_numbers
from eigenshot.errors import EigenshotError

NEIGHBOURS = 4


def kurtosis(samples: ArrayLike) -> Array | float:
    """Compute the excess kurtosis of each column: Eq. (18) of Segal et al. (2010).

    Choose this for a quick look at non-Gaussianity. It is 0 for any Gaussian, complex too, and outliers rule it.

    Args:
        samples: `(samples,)` or `(samples, variables)`, real or complex.

    Returns:
        One pure number for each variable.

    Raises:
        EigenshotError: If there are under 9 samples, NaN or a constant column.

    Examples:
        >>> uniform = np.random.default_rng(0).uniform(size=(20_000, 2))
        >>> es.measures.kurtosis(uniform).round(1)
        array([-1.2, -1.2])
    """
    values = _checked(samples)
    rows = np.subtract(values.T, values.mean(axis=0)[..., None], order="C")
    count, pseudo = len(values), abs(np.vecdot(rows.conj(), rows))
    squares = (rows * rows.conj()).real
    excess: Array = (count * np.vecdot(squares, squares) - pseudo**2) / squares.sum(axis=-1) ** 2 - 2
    return excess


def entropy(samples: ArrayLike) -> float:
    """Estimate the differential entropy of a variable, or the joint one of the columns.

    Choose this for up to about five columns, of which a complex one counts as two. One variable's comes from the
    spacings of its sorted values, and a joint one from the distances to the nearest neighbours (Kozachenko and
    Leonenko, 1987). Tied values are spread over their rounding.

    Args:
        samples: `(samples,)` or `(samples, variables)`, real or complex.

    Returns:
        The entropy in nats.

    Raises:
        EigenshotError: If there are under 9 samples, NaN or a constant column.

    Examples:
        >>> uniform = np.random.default_rng(0).uniform(size=(20_000, 2))
        >>> round(es.measures.entropy(2 * uniform[:, 0]), 1)
        0.7
    """
    columns = _columns(samples)
    count, size = columns.shape
    if size == 1:
        ordered, reach = np.sort(columns[:, 0]), max(1, round(count ** (1 / 3) / 2))
        ends = np.unique(np.r_[0:count:reach, count - 1])
        gaps = np.diff(ends)
        logs = np.log(np.diff(ordered[ends])) - special.digamma(gaps) + special.digamma(count + 1)
        return float(np.average(logs, weights=gaps))
    variances, axes = np.linalg.eigh(np.cov(columns.T))
    if variances[0] <= 1e-14 * variances[-1]:
        return -np.inf
    white = columns @ axes / np.sqrt(variances)
    distances = spatial.KDTree(white).query(white, [NEIGHBOURS + 1], p=np.inf)[0]
    counting = special.digamma(count) - special.digamma(NEIGHBOURS)
    return float(counting + size * np.log(2 * distances).mean() + np.log(variances).sum() / 2)


def negentropy(samples: ArrayLike) -> float:
    """Estimate the entropy of a Gaussian of the same covariance, less the samples' own.

    Choose this over the kurtosis when there are outliers, or the density is skewed.

    Args:
        samples: `(samples,)` or `(samples, variables)`, real or complex.

    Returns:
        The negentropy in nats: 0 for a Gaussian, and positive for all else.

    Raises:
        EigenshotError: If there are under 9 samples, NaN or a constant column.

    Examples:
        >>> uniform = np.random.default_rng(0).uniform(size=(20_000, 2))
        >>> round(es.measures.negentropy(uniform[:, 0]), 1)
        0.2
    """
    covariance = np.atleast_2d(np.cov(_columns(samples).T))
    return float(np.linalg.slogdet(2 * np.pi * math.e * covariance)[1] / 2 - entropy(samples))


def mutual_information(samples: ArrayLike) -> float:
    """Estimate the Kullback-Leibler distance of the columns' joint density from the product of their own.

    Choose this to test up to about five sources for dependence of any kind.

    Args:
        samples: `(samples, variables)`, with two or more variables.

    Returns:
        The mutual information in nats. It scatters about 0 for independent columns.

    Raises:
        EigenshotError: If there are under 9 samples, NaN or a constant column.

    Examples:
        >>> uniform = np.random.default_rng(0).uniform(size=(20_000, 2))
        >>> abs(es.measures.mutual_information(uniform)) < 0.05
        True
    """
    values = _checked(samples)
    if values.ndim != 2 or values.shape[1] < 2:
        raise EigenshotError(
            f"samples has shape {values.shape}: give (samples, variables), with two or more variables"
        )
    # It does not change when each variable is made Gaussian, and the estimate then has no edges to trip on.
    ranks = _columns(values).argsort(axis=0).argsort(axis=0)
    gaussian = special.ndtri((ranks + 0.5) / len(ranks))
    parts = np.split(gaussian, values.shape[1], axis=1)
    own = (
        len(parts) * np.log(2 * np.pi * math.e * gaussian.var()) / 2
        if values.dtype.kind != "c"
        else sum(map(entropy, parts))
    )
    return float(own - entropy(gaussian))


def nonlinear_correlation(
    samples: ArrayLike, g: Callable[[Array], Array] = np.square, h: Callable[[Array], Array] = np.square
) -> Array:
    """Compute the covariance of g(column j) and h(column k): Eq. (3) of Segal et al. (2010).

    Choose this to see which pairs of many sources are still dependent.

    Args:
        samples: `(samples,)` or `(samples, variables)`, real or complex.
        g: A function of each value.
        h: Another.

    Returns:
        `(variables, variables)`. Off the diagonal it is 0 for independent columns, whatever g and h are.

    Raises:
        EigenshotError: If there are under 9 samples, NaN or a constant column.

    Examples:
        >>> uniform = np.random.default_rng(0).uniform(size=(20_000, 2))
        >>> print(abs(es.measures.nonlinear_correlation(uniform)[0, 1]) < 0.01)
        True
    """
    values = _checked(samples)
    first, second = g(values), h(values)
    return np.asarray((first - first.mean(axis=0)).T @ (second - second.mean(axis=0)).conj() / len(first))


def amari_index(estimated_mixing: ArrayLike, mixing: ArrayLike) -> float:
    """Measure how far two mixing matrices differ, but for the order and scale of the sources.

    Choose this to score a separation against a known truth.

    Args:
        estimated_mixing: `(channels, sources)`, such as `result.components.T`.
        mixing: The truth, for sources of equal variance.

    Returns:
        From 0 for a perfect separation to 1.

    Raises:
        EigenshotError: If the shapes differ, or there is only one source.

    Examples:
        >>> es.measures.amari_index([[0, 2], [-1, 0]], np.eye(2))
        0.0
    """
    estimate, truth = as_numbers(estimated_mixing, "estimated_mixing"), as_numbers(mixing, "mixing")
    if estimate.ndim != 2 or estimate.shape != truth.shape or truth.shape[1] < 2:
        raise EigenshotError(
            f"the matrices have shapes {estimate.shape} and {truth.shape}: give both as (channels, sources)"
        )
    gains = abs(np.linalg.pinv(estimate) @ truth)
    gains /= np.linalg.norm(gains, axis=1, keepdims=True)
    leaks = sum(np.mean(gains.sum(axis) / gains.max(axis) - 1) for axis in (0, 1))
    return float(leaks / (2 * (len(gains) - 1)))


def _checked(samples: ArrayLike) -> Array:
    values = as_numbers(samples, "samples")
    if values.ndim not in (1, 2) or len(values) <= 2 * NEIGHBOURS:
        raise EigenshotError(
            f"samples has shape {values.shape}: give more than {2 * NEIGHBOURS} along axis 0"
        )
    constant = (values[:50] == values[0]).all(axis=0).any() and (values == values[0]).all(axis=0).any()
    if constant or not np.isfinite(values).all():
        raise EigenshotError("samples holds NaN or a constant column: drop those")
    return values.astype(np.result_type(values, float))


def _columns(samples: ArrayLike) -> Array:
    """Real columns without ties."""
    values = _checked(samples)
    columns = np.ascontiguousarray(values.reshape(len(values), -1)).view(float).copy()
    rng = np.random.default_rng(0x5EED7)  # not a seed that the samples are likely to share
    for column in columns.T:
        if len(levels := np.unique(column)) < len(column):
            column += rng.uniform(-0.5, 0.5, len(column)) * (
                np.median(np.diff(levels)) if len(levels) > 1 else 1e-9
            )
    return columns
