"""How many eigenvalues of a covariance matrix stand above its noise."""

from functools import cache

import numpy as np

from eigenshot.arrays import Array

ROUNDING = 1e-13  # eigenvalues this far below the largest are zero but for rounding
FAR_ABOVE = 1.5  # times an eigenvalue at the top of the noise
FEWEST_FOR_A_BULK = 16  # channels needed before the noise eigenvalues show their distribution


def numerical_rank(variances: Array, rounding: float = ROUNDING) -> int:
    return int(np.sum(variances > rounding * variances.max()))


def count_sources(variances: Array, samples: int, stds: Array, dtype: np.dtype) -> tuple[int, float]:
    """The number of sources, and the largest variance that noise alone would give.

    `variances` is the whole spectrum, in falling order. A feature that is constant takes no part.
    """
    features, complex_data = int(np.count_nonzero(stds)), dtype.kind == "c"
    variances = variances[:features]
    rank = numerical_rank(variances)
    if rank <= len(variances) / 2 and samples <= features:
        return rank, 0.0  # free of noise
    variances = variances[:rank]
    if samples > features:
        count = count_above_flat_floor(variances, samples, complex_data=complex_data)
        if count < rank:
            return count, float(variances[count])
        if rank < FEWEST_FOR_A_BULK or rank <= features / 2:
            return rank, 0.0
    return count_above_bulk(variances, max(samples - 1, features))


def count_above_flat_floor(variances: Array, samples: int, *, complex_data: bool) -> int:
    """The count by minimum description length, for white noise and many samples.

    After Wax and Kailath (1985). One eigenvalue is no evidence of a floor, so
    unless two or more are equal within their scatter, all are sources.
    """
    size = len(variances)
    counts, rest = np.arange(size), np.arange(size, 0, -1)
    arithmetic = np.cumsum(variances[::-1])[::-1] / rest
    log_geometric = np.cumsum(np.log(variances[::-1]))[::-1] / rest
    misfit = samples * rest * (np.log(arithmetic) - log_geometric)
    parameters = counts * (2 * size - counts + (not complex_data)) / 2
    count = int(np.argmin(misfit + parameters * np.log(samples)))
    if count == size - 1:
        return size
    # MDL accepts a sloping floor when samples are few, so the floor must also be flat.
    scatter = (np.sqrt(rest[count]) + 2) / np.sqrt(samples)
    return count if variances[count] < arithmetic[count] * (1 + scatter) ** 2 else size


def count_above_bulk(variances: Array, long_side: int) -> tuple[int, float]:
    """The count for noise that is blurred or uneven, as a camera's is.

    Such noise acts like white noise on fewer pixels, so its eigenvalues still follow the
    Marchenko-Pastur law, only a wider one. A source lies beyond that law's edge, and is parted
    from the eigenvalues below by a gap (Onatski, 2010).
    """
    # A cliff in the spectrum shows sources even where they outnumber the noise eigenvalues.
    top = variances[: 3 * len(variances) // 4 + 1]
    cliffs = np.flatnonzero(top[:-1] > 3 * top[1:])
    count = int(cliffs[-1]) + 1 if len(cliffs) and len(variances) > 3 else 0
    # Real runs have a tail of sources with no gap. Those three times as far out as the edge need none.
    median = np.median(variances[count:])
    surely = median * (_robust_edge(variances[count:], long_side) / median) ** 3
    while (above := int(np.sum(variances > _robust_edge(variances[count:], long_side)))) > count:
        count = above
    while True:
        noise = variances[count:]
        edge = max(_fitted_edge(noise), noise.mean() * white_edge(len(noise), long_side))
        if not count or variances[count - 1] > min(surely, max(edge, noise[0] + 4 * _edge_spacing(noise))):
            return count, float(max(min(edge, surely), noise[0]))
        count -= 1


def count_leading(values: Array, residuals: Array, total: float, short: int, long: int) -> tuple[int, float]:
    """The count and the noise's edge from the top of a spectrum, whose sum is `total`, as Lanczos finds it.

    The top of the noise is crowded. A source stands clear of the values below by more than their spacing and
    its own doubt, or lies far above them all. The last six values are never counted.
    """
    for count in range(len(values) - 6, 0, -1):
        value, noise = values[count - 1], values[count:]
        white = (total - values[:count].sum()) / (short - count) * white_edge(short - count, long)
        edge = noise[0] + max(4 * _edge_spacing(noise), residuals[count - 1])
        if value > white and value > min(edge, FAR_ABOVE * values[-1]):
            return count, float(max(noise[0], min(white, value)))
    return 0, float(values[0] + residuals[0])


def _robust_edge(spectrum: Array, long_side: int) -> float:
    """The edge of the law through two low quantiles, which sources don't move. It errs low."""
    low, median = np.quantile(spectrum, [0.1, 0.5], method="lower")
    aspects, lows, medians = _marchenko_pastur_quantiles()
    aspect = max(np.interp(median / low, medians / lows, aspects), len(spectrum) / long_side)
    mean = median / np.interp(aspect, aspects, medians)
    return float(mean * white_edge(len(spectrum), len(spectrum) / aspect))


def _fitted_edge(noise: Array) -> float:
    """The edge of the shifted law with the same mean, variance and skewness."""
    spread = noise.std()
    if spread == 0:
        return float(noise[0])
    skewness = np.clip(np.mean((noise - noise.mean()) ** 3) / spread**3, 0.01, 1)
    return float(noise.mean() + spread * (white_edge(len(noise), len(noise) / skewness**2) - 1) / skewness)


def white_edge(short: float, long: float) -> float:
    """The largest eigenvalue that white noise gives in 99 of 100 runs, over the mean eigenvalue."""
    root = np.sqrt(short) + np.sqrt(long)
    tracy_widom = root * (short**-0.5 + long**-0.5) ** (1 / 3)
    return float((root**2 + 2.02 * tracy_widom) / long)


def _edge_spacing(noise: Array) -> float:
    """The usual gap at the top of the noise, where eigenvalue j lies j^(2/3) such gaps down."""
    top = noise[:10]
    return float((top[0] - top[-1]) / max(1, len(top) - 1) ** (2 / 3))


@cache
def _marchenko_pastur_quantiles() -> tuple[Array, Array, Array]:
    """Aspect ratios, and the law's 10% and 50% quantiles at each."""
    aspects = np.linspace(0, 0.999, 100) ** 2
    angles = np.linspace(0, np.pi, 400)
    values = 1 + aspects[:, None] - 2 * np.sqrt(aspects[:, None]) * np.cos(angles)
    mass = np.cumsum(np.sin(angles) ** 2 / values, axis=1)
    quantiles = [np.interp([0.1, 0.5], m / m[-1], v) for m, v in zip(mass, values, strict=True)]
    lows, medians = np.transpose(quantiles)
    return aspects, lows, medians


def count_sensor_sources(spectrum: Array, samples: int, *, complex_data: bool) -> int:
    """Count the sources of a recording: as many as its rank, unless a noise floor lies clearly below them."""
    count = count_above_flat_floor(spectrum, samples, complex_data=complex_data)
    # Equal eigenvalues may be sources of equal power, and two may be equal by chance.
    gap = 10 if count == len(spectrum) - 2 else 2
    return (
        count if 0 < count < len(spectrum) and spectrum[count - 1] > gap * spectrum[count] else len(spectrum)
    )
