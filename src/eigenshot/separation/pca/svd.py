"""The truncated SVD of centred data: from the Gram matrix, or by Lanczos at a cost that is linear in the data."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from math import gcd
from sys import maxsize

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import Blocks
from eigenshot.compute.devices import Tensor, example_on, on_host, to_device_of
from eigenshot.compute.inputs import device_of
from eigenshot.compute.products import sum_of_squares
from eigenshot.errors import EigenshotError
from eigenshot.separation.linalg import eigh_descending, orientation
from eigenshot.separation.pca.centring import Centred
from eigenshot.separation.pca.lanczos import Ritz, lanczos
from eigenshot.separation.pca.moments import moments_of
from eigenshot.separation.pca.rank import Count, count_sources, numerical_rank, white_edge

LARGEST_GRAM = 2500  # rows: past it, the cost would grow with the square of the shots
LARGEST_COUNT = 800  # rows: past it Lanczos counts the sources faster, if a pass needs no reading
QUICK_COUNT = 24  # sources: for more, it takes so wide a block that the Gram matrix is cheaper
WHITE = 1.3  # times the edge of even noise: a beam's profile raises it by about as much
GRAM_BYTES = 48  # for each entry: the sums of two threads, and the eigenvectors with their workspace
MOST_PASSES_ACROSS = 8  # that streamed data is read for its Gram matrix
SPARE_VECTORS = 6  # carried beside the wanted ones, so that close eigenvalues don't stall Lanczos
PILOT = 600, 2**16  # the samples, at least, and the features, at most, that give a first count of the sources
COUNTING_PASSES = 4  # before a weak source is given up
DEPTH = 10  # blocks of a Lanczos basis, where memory allows
LONG_BASIS = 5000  # values a vector: on a shorter one, the host works faster than it can call a device
MOST_PASSES = 20
TOLERANCE = 9e-5  # bound on the relative error of a source's variance: with rounding, it stays under 1e-4
NOISE_TOLERANCE = 1e-2
MISMATCH = 1e-2  # relative, between two passes' variances: a hundred times what rounding leaves


@dataclass(frozen=True)
class SVD:
    """The eigenvalues of M·Mᴴ as variances, from the largest down, and its eigenvectors V as columns.

    Attributes:
        projection: Vᴴ·M, if Lanczos found it on the way. V then has only the components that are kept.
        floor: The largest variance that noise alone would give, as Lanczos judged it.
    """

    centred: Centred
    variances: Array
    vectors: Array
    projection: Tensor | None = None
    floor: float = np.nan
    error_bound: float = 0.0
    converged: bool = True

    @classmethod
    def of_gram(cls, centred: Centred, gram: Array) -> SVD:
        values, vectors = eigh_descending(gram)
        freedom = centred.blocks.samples - 1
        return cls(centred, values[:freedom] / freedom, vectors)

    def factors(self, count: int) -> tuple[Tensor, Array]:
        """Give the leading components, of unit length and our sign, and their weights. Call it only once."""
        centred, vectors = self.centred, self.vectors[:, :count]
        projection = centred.project(vectors) if self.projection is None else self.projection[:count, :]
        if centred.wide:
            lengths = np.sqrt(self.variances[:count] * (centred.blocks.samples - 1))
            lengths[numerical_rank(self.variances) :] = 0  # a direction in which nothing varies gets zeros
            signs = orientation(projection)
            scales = (signs / np.where(lengths, lengths, np.inf)).astype(centred.dtype)
            projection *= to_device_of(scales[:, None], projection)
            self._check(on_host(sum_of_squares(projection, 1)))
            return projection, vectors * (lengths * signs.conj())
        signs, projection = orientation(vectors.T), on_host(projection)
        projection *= signs.conj().astype(projection.dtype)[:, None]
        self._check(
            sum_of_squares(projection, 1) / (self.variances[:count] * (centred.blocks.samples - 1) + 1e-300)
        )
        return (vectors * signs).T, projection.T

    def _check(self, ratios: Array) -> None:
        """Compare the variances that the last pass found with the eigenvalues, as far as those are resolved."""
        resolved = self.variances[: len(ratios)] > 1e4 * np.finfo(self.centred.dtype).eps * self.variances[0]
        if np.any(abs(ratios[resolved] - 1) > MISMATCH + 2 * self.error_bound):
            raise EigenshotError(
                "two passes over the data disagree, so it has changed while it was read: "
                "wait until its file is written, and try again"
            )


def truncated_svd(
    blocks: Blocks, count: int | None, most: int = maxsize, *, double: bool = False, passes: int = MOST_PASSES
) -> SVD:
    """Find the leading `count` singular vectors, or with None enough to count up to `most` sources.

    Args:
        double: Work in double precision, whatever the data's.
        passes: Fewer than the default ask for a quick and rough result, unless the data is small.
    """
    if not gram_is_cheap(blocks, count, exact=passes == MOST_PASSES):
        return _by_lanczos(
            blocks, count, double, most, passes, _evident_sources(blocks) if count is None else 0
        )
    if count is None and blocks.resident and min(blocks.samples, blocks.features) > LARGEST_COUNT:
        quick = _by_lanczos(blocks, None, double, min(most, QUICK_COUNT), passes, 0)
        if quick.converged and quick.vectors.shape[1] < QUICK_COUNT and _leaves_white_noise(quick):
            return quick
    if count and blocks.resident and (affordable := _affordable_passes(blocks, _width(count))) >= 6:
        centred = Centred.of(blocks, gram=False, double=double)
        for ritz in islice(_passes(centred, _width(count)), 1, affordable):
            if np.all(_errors(centred, ritz, count) <= TOLERANCE):
                return _kept(centred, ritz, count, np.nan, True)
    short = min(blocks.samples, blocks.features)
    blocks.resources.require(
        GRAM_BYTES * short**2, f"the products of {short} samples", "ask for fewer components"
    )
    centred = Centred.of(blocks, gram=True, double=double)
    assert centred.gram is not None
    return SVD.of_gram(centred, centred.gram)


def gram_is_cheap(blocks: Blocks, count: int | None, *, exact: bool = True) -> bool:
    short = min(blocks.samples, blocks.features)
    if short < 4 * _width(count or 32):  # Lanczos would span it all
        return True
    in_few_passes = not blocks.wide or blocks.passes_across <= MOST_PASSES_ACROSS
    return (
        exact
        and short <= LARGEST_GRAM
        and in_few_passes
        and blocks.resources.fits(GRAM_BYTES * short**2, 2 / 3)
    )


def _width(count: int) -> int:
    """Round the number of vectors up to 16: BLAS works on so many at once, and takes longer for 14."""
    return -(-(count + SPARE_VECTORS) // 16) * 16


def _affordable_passes(blocks: Blocks, width: int) -> int:
    """How many Lanczos passes cost as much as the Gram matrix and its eigenvectors."""
    short, long = sorted((blocks.samples, blocks.features))
    cost = 4 * max(width, 32)  # up to about 32 vectors, a pass is bound by memory and not arithmetic
    # The eigenvectors are found on the host, which a device outruns by far.
    return min(
        int(short * (1 + (30 if device_of(blocks) is None else 3000) * short / long) / cost),
        short // width - 1,
    )


def _by_lanczos(blocks: Blocks, count: int | None, double: bool, most: int, passes: int, evident: int) -> SVD:
    """Find the leading `count` singular vectors, or else those of the sources, which are `evident` or more."""
    widths = [_width(count)] if count is not None else _counting_widths(blocks, min(evident, most), double)
    centred = Centred.of(blocks, gram=False, double=double)
    for width in widths:
        for done, ritz in enumerate(islice(_passes(centred, width), passes), 1):
            sources, floor = _sources(centred, ritz, evident)
            kept = min(sources, width - SPARE_VECTORS, most) if count is None else count
            if count is None and kept == width - SPARE_VECTORS and width < widths[-1]:
                break
            # A component in or near the noise has no gap to converge by, and is not worth many passes.
            clear = ritz.values[:kept] > (2 if count is None else 1) * floor
            allowed = np.where(clear & (np.arange(kept) < sources), TOLERANCE, NOISE_TOLERANCE)
            converged = bool(np.all(_errors(centred, ritz, kept) <= allowed))
            if done == passes or (converged and done >= (COUNTING_PASSES if count is None else 2)):
                more = count is None and kept == width - SPARE_VECTORS
                return _kept(centred, ritz, kept, floor, converged and not more)
    raise AssertionError("the last width returns")


def _leaves_white_noise(found: SVD) -> bool:
    """Whether the largest variance that is left fits the sum of them all. Else many alike sources may pass for noise."""
    count, variance = found.vectors.shape[1], found.centred.variance
    short, long = sorted((found.centred.blocks.samples - 1, int(np.count_nonzero(variance))))
    mean = (variance.sum(dtype=float) - found.variances[:count].sum()) / max(1, short - count)
    return bool(found.variances[count] < WHITE * white_edge(short, long) * mean)


def _evident_sources(blocks: Blocks) -> int:
    """Count the sources in a subsample. At the top of a spectrum, many alike ones would pass for noise."""
    step = max(1, blocks.samples // PILOT[0])
    stride = -(
        -blocks.features
        // max(PILOT[0], blocks.resources.how_many(PILOT[1], 8 * blocks.samples / step, 1 / 2))
    )
    while gcd(stride, blocks.sample_shape[-1]) > 1:  # else it would see only some columns of an image
        stride += 1
    pilot = blocks.subsample(step, stride)
    found = moments_of(pilot, np.result_type(pilot.precision, float), gram=True)
    if found.products is None or not np.isfinite(found.products).all() or not found.squares.any():
        return 0
    spectrum = eigh_descending(found.products)[0][: pilot.samples - 1]
    return count_sources(spectrum, pilot.samples, int(np.count_nonzero(found.squares))).sources


def _sources(centred: Centred, ritz: Ritz, evident: int) -> Count:
    """Count the sources among the Ritz values."""
    found = count_sources(
        ritz.values,
        centred.blocks.samples,
        int(np.count_nonzero(centred.variance)),
        complex_data=centred.dtype.kind == "c",
    )
    if (rank := numerical_rank(ritz.values)) < len(ritz.values):  # the rest is 0
        return Count(rank, 0.0)
    return (
        found
        if found.sources >= evident
        else Count(evident, float(ritz.values[min(evident, len(ritz.values) - 1)]))
    )


def _counting_widths(blocks: Blocks, evident: int, double: bool) -> list[int]:
    """List the widths of a block to try in turn, until the sources end within one."""
    first, row = (
        _width(evident + SPARE_VECTORS * 2),
        (blocks.features + blocks.samples) * blocks.precision.itemsize,
    )
    most = min(
        blocks.resources.how_many(9 * first, 5 * row * (1 + double), 3 / 4),
        min(blocks.samples, blocks.features) // 3,
    )
    return sorted({max(16, min(width, most // 16 * 16)) for width in (first, 3 * first, 9 * first)})


def _passes(centred: Centred, width: int) -> Iterator[Ritz]:
    blocks = centred.blocks
    size = width * sum(centred.shape) * centred.dtype.itemsize
    blocks.resources.require(4 * size, f"{width} vectors of {blocks.features:,} values", "bin the images")
    depth = max(2, min(blocks.resources.how_many(DEPTH + 3, size, 2 / 3) - 3, centred.shape[0] // width))
    return lanczos(centred.apply_gram, _start(centred, width), depth)


def _start(centred: Centred, width: int) -> Tensor:
    """Make the first block: always the same random one, improved on a part of the data where that is cheap."""
    start = (
        np.random.default_rng(0).integers(-128, 128, (width, centred.shape[0]), np.int8).astype(centred.dtype)
    )
    start += 0.5
    start /= 128 * centred.shape[0] ** 0.5
    device = device_of(centred.blocks)
    if centred.blocks.resident and device is None:
        *_, estimate = islice(lanczos(partial(centred.apply_gram, step=16), start.copy(), 4), 4)
        return estimate.vectors(width) + start / 1000
    start = start if centred.shape[0] < LONG_BASIS else to_device_of(start, example_on(device))
    # The components of wide data are projections, which gain a pass by themselves.
    return start if centred.wide else centred.apply_gram(start).product


def _errors(centred: Centred, ritz: Ritz, count: int) -> Array:
    """Bound the variances' relative errors. One that is 0 but for rounding has none."""
    values = ritz.values[:count]
    resolved = values > 10 * np.finfo(centred.dtype).eps * ritz.values[0]
    return np.divide(ritz.errors(count), values, out=np.zeros(count), where=resolved)


def _kept(centred: Centred, ritz: Ritz, count: int, floor: float, converged: bool) -> SVD:
    freedom, values = centred.blocks.samples - 1, ritz.values.copy()
    if not centred.wide:  # else the values also set the components' length
        # The last pass went half a step beyond its vectors, which takes out most of the error for free.
        gains = np.minimum(ritz.residuals[:count] ** 2 / values[:count].clip(1e-300), ritz.errors(count))
        values[:count] = np.minimum.accumulate(values[:count] + gains * (_errors(centred, ritz, count) > 0))
    return SVD(
        centred,
        values / freedom,
        on_host(ritz.vectors(count)).conj().T,
        ritz.projection(count),
        floor / freedom,
        float(_errors(centred, ritz, count).max(initial=0)),
        converged,
    )
