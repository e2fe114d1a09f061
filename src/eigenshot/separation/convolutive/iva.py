"""Convolutive mixtures: independent vector analysis by auxiliary functions, two sources at a time (Ono, 2012)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from itertools import combinations

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.inputs import as_numbers
from eigenshot.compute.threads import one_blas_thread
from eigenshot.errors import EigenshotError
from eigenshot.result import Result, along
from eigenshot.separation.convolutive.spectra import filtered, hermitian, outer_products, shared_power
from eigenshot.separation.pca.rank import numerical_rank

FEWEST_FRAMES = 16
ROUNDING = 2e-6  # of sums in single precision
MOST_MICROPHONES = 32
# With a Laplace model, which finds the sources. A Gaussian one of varying power then parts them better.
WARM_STEPS = 4
# Frequencies over which a source's power is then taken to be even, as shares of all: from a formant's width to a harmonic's.
BANDS = 2.0 ** -np.arange(3, 9)
USUAL_FRAME = 4096  # a quarter of a second at 16 kHz, within which a room's echo has mostly died
LONGEST_FRAME = 2**15  # that is tried: two thirds of a second at 48 kHz
FRAMES_TO_FIT = 10  # side by side, for each channel that cancels a source: with fewer, the filters fit the recording's chance
JUDGING_FRAME = 1024  # in which a voice's harmonics and its syllables are both resolved


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ConvolutiveSeparation(Result):
    """Sources that reach the microphones with delays and echoes.

    Attributes:
        sources: `(time, k)`, aligned with the recording, as heard at channel `reference`, the loudest first.
        mixing: `(frequencies, channels, k)`: each source's response at each channel, relative to `reference`.
        unmixing: `(frequencies, k, channels)`.
    """

    sources: Array = along("time source")
    mixing: Array = along("frequency channel source")
    unmixing: Array = along("frequency source channel")
    reference: int
    converged: bool

    def reconstruct(self, recording: ArrayLike, keep: ArrayLike) -> Array:
        """A recording from the same microphones, with only the sources of these indices."""
        chosen = np.ravel(keep).astype(int)
        return filtered(
            as_numbers(recording, "recording"), self.mixing[:, :, chosen] @ self.unmixing[:, chosen]
        )


@one_blas_thread()
def iva(
    recording: ArrayLike,
    n_components: int | None = None,
    *,
    frame: int | None = None,
    reference: int = 0,
    max_steps: int = 60,
) -> ConvolutiveSeparation:
    """Separate sources that reach the channels through filters, as voices in a room do.

    Choose this over `ica` when the channels hear a source with different delays or echoes.

    Args:
        recording: Real, `(time, channels)`.
        n_components: The number of sources. By default, of channels that differ.
        frame: Samples in one short-time spectrum. It should outlast the echoes. By default, the power of 2
            at which the sources overlap least.
        reference: The channel at which the sources are heard.
        max_steps: The most steps of the iteration.

    Returns:
        A `ConvolutiveSeparation`, whose `sources` is `(time, k)` in the recording's unit.

    Raises:
        EigenshotError: If the recording is complex, has not 2 to 32 channels, or is too short for the frame.

    Examples:
        >>> rng = np.random.default_rng(0)
        >>> sources = rng.laplace(size=(5000, 2))
        >>> es.iva(sources + 0.5 * np.roll(sources[:, ::-1], 3, axis=0)).sources.shape
        (5000, 2)
    """
    data = as_numbers(recording, "recording")
    if data.ndim != 2 or data.dtype.kind == "c" or not 2 <= data.shape[1] <= MOST_MICROPHONES:
        raise EigenshotError(
            f"recording is {data.dtype} of shape {data.shape}: give real (time, 2 to {MOST_MICROPHONES} channels)"
        )
    length, channels = data.shape
    fitting = 2 ** int(np.log2(max(16, length // (FRAMES_TO_FIT * (channels - 1)))))
    first = frame or min(fitting, USUAL_FRAME)
    if first % 2 or first < 8 or length < FEWEST_FRAMES * first // 2:
        raise EigenshotError(
            f"too few samples, {length}, for a frame of {first}: it must be even, and fit in {FEWEST_FRAMES // 2} times"
        )
    if reference not in range(channels) or n_components not in (None, *range(2, channels + 1)):
        raise EigenshotError(f"reference must be below {channels} and n_components from 2 to {channels}")
    separated = partial(_separated, data, n_components, reference, max_steps)
    return separated(frame) if frame else _best_frame(separated, first, min(fitting, LONGEST_FRAME))


def _best_frame(
    separated: Callable[[int], ConvolutiveSeparation], first: int, longest: int
) -> ConvolutiveSeparation:
    """Double the frame for as long as that helps, or else halve it. Too short a one misses echoes, and too long a one is noisy."""
    best, frame, judging = separated(first), first, min(first, JUDGING_FRAME)
    least = shared_power(best.sources, judging)
    for factor in (2, 0.5):
        while 16 <= factor * frame <= longest:
            trial = separated(int(factor * frame))
            if not (shared := shared_power(trial.sources, judging)) < least:
                break
            best, least, frame = trial, shared, int(factor * frame)
        if frame != first:
            break
    return best


def _separated(
    data: Array, n_components: int | None, reference: int, max_steps: int, frame: int
) -> ConvolutiveSeparation:
    products, scale = outer_products(data, frame)
    covariance = hermitian(products.mean(axis=1, dtype=float))
    variances, axes = np.linalg.eigh(covariance)
    count = n_components or numerical_rank(variances.mean(axis=0), 1e-7)
    floor = ROUNDING * variances[:, -1:] + 1e-12 * variances.max()
    whitener = (
        (axes / np.sqrt(np.maximum(variances, floor))[:, None])[:, :, -count:].conj().transpose(0, 2, 1)
    )
    unmixing, converged = _separate(products, whitener, max_steps)
    _refine(products, unmixing)
    del products

    # The least-squares way back from sources to channels also undoes each frequency's unknown scale.
    back = covariance @ unmixing.conj().transpose(0, 2, 1)
    mixing = back @ np.linalg.inv(unmixing @ back + 1e-9 * np.eye(count))
    heard = mixing[:, reference]
    order = np.argsort(-np.sum(abs(heard) ** 2 * np.einsum("fkc,fck->fk", unmixing, back).real, axis=0))
    relative = np.divide(mixing, heard[:, None], out=np.zeros_like(mixing), where=heard[:, None] != 0)
    mixing = (relative * scale[:, None] / scale[reference])[:, :, order]
    unmixing = (unmixing * heard[:, :, None] * scale[reference] / scale)[:, order]
    return ConvolutiveSeparation(
        sources=filtered(data, unmixing),
        mixing=mixing,
        unmixing=unmixing,
        reference=reference,
        converged=converged,
    )


def _separate(products: Array, whitener: Array, max_steps: int) -> tuple[Array, bool]:
    """The unmixing matrix of each frequency, and whether it converged."""
    frequencies, frames, _ = products.shape
    count, channels = whitener.shape[1:]
    matrix = products.transpose(0, 2, 1).reshape(-1, frames)
    # Start from the channels themselves: unlike principal axes, they mean the same at all frequencies.
    left, _, right = np.linalg.svd(whitener[:, :, np.linspace(0, channels - 1, count).astype(int)])
    unmixing = (left @ right).conj().transpose(0, 2, 1) @ whitener
    before, inverse = np.inf, _right_inverse(whitener)
    for step in range(max_steps):
        powers = _power_forms(unmixing).transpose(1, 0, 2).reshape(count, -1) @ matrix / frequencies
        powers = np.maximum(powers, 1e-4 * powers.mean(axis=1, keepdims=True))
        if step > WARM_STEPS:
            cost = np.log(powers).mean(axis=1).sum() - 2 * np.linalg.slogdet(unmixing @ inverse)[1].mean()
            if abs(before - cost) < 1e-3:
                return unmixing, True
            before = cost
        weights = powers ** -(0.5 if step < WARM_STEPS else 1.0) / frames
        _update(unmixing, (weights.astype(np.float32) @ matrix.T).reshape(count, frequencies, -1))
    return unmixing, False


def _refine(products: Array, unmixing: Array) -> None:
    """Let each source's power vary over ever narrower bands, in place. Wide ones first keep its frequencies together."""
    frequencies, frames, _ = products.shape
    for band in np.unique(np.maximum(3, BANDS * frequencies).astype(int))[::-1]:
        powers = _power_forms(unmixing) @ products.mT
        powers /= powers.mean(axis=2, keepdims=True) + 1e-30
        smooth = ndimage.uniform_filter1d(powers, band, axis=0).clip(1e-4)
        _update(unmixing, ((1 / frames / smooth) @ products).transpose(1, 0, 2))


def _power_forms(unmixing: Array) -> Array:
    """What turns the outer products into each source's power, `(frequencies, k, channels²)`."""
    outer = unmixing[:, :, :, None] * unmixing[:, :, None].conj()
    packed = (
        np.tril(outer.real, -1) * 2
        + outer.real * np.eye(unmixing.shape[2])
        - 2 * np.tril(outer.imag, -1).swapaxes(-1, -2)
    )
    return np.asarray(packed.reshape(*unmixing.shape[:2], -1), np.float32)


def _update(unmixing: Array, sums: Array) -> None:
    """One sweep over all pairs of sources, from each one's weighted sum of the outer products."""
    weighted = hermitian(sums.astype(float))
    weighted += ROUNDING * np.einsum("kfcc->kf", weighted)[..., None, None] * np.eye(unmixing.shape[2])
    for pair in combinations(range(unmixing.shape[1]), 2):
        _update_pair(unmixing, weighted, list(pair))


def _right_inverse(whitener: Array) -> Array:
    return np.asarray(
        (whitener / np.sum(abs(whitener) ** 2, axis=2, keepdims=True)).conj().transpose(0, 2, 1)
    )


def _update_pair(unmixing: Array, weighted: Array, pair: list[int]) -> None:
    """The best two rows for these weighted covariances: a 2 × 2 generalised eigenproblem at each frequency."""
    bases, forms = [], []
    for source in pair:
        covariance = np.einsum(
            "fic,fcd,fjd->fij", unmixing, weighted[source], unmixing.conj(), optimize=False
        )
        covariance += 1e-9 * np.eye(unmixing.shape[1])
        bases.append(np.linalg.inv(covariance)[:, :, pair])
        forms.append(bases[-1][:, pair])
    (a, b), (c, d) = np.linalg.solve(forms[1], forms[0]).transpose(1, 2, 0)
    root = np.sqrt((a - d) ** 2 + 4 * b * c).real
    rows = []
    for sign, basis, form in zip((1, -1), bases, forms, strict=True):
        value = ((a + d).real + sign * root) / 2
        vector = np.where(abs(value - a) > abs(value - d), [b, value - a], [value - d, c]).T + 1e-30
        vector /= np.sqrt(np.einsum("fi,fij,fj->f", vector.conj(), form, vector).real)[:, None]
        rows.append(np.einsum("fk,fkc->fc", np.einsum("fki,fi->fk", basis, vector).conj(), unmixing))
    unmixing[:, pair] = np.stack(rows, axis=1)
