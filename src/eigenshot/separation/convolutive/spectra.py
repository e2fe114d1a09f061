"""Short-time spectra of a recording, and filters that are given at their frequencies."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from eigenshot.arrays import Array
from eigenshot.compute.blocks import even_slices
from eigenshot.compute.inputs import blocks_of
from eigenshot.compute.threads import each
from eigenshot.separation.pca.centring import Centred, check_variation

BLOCK = 2**15  # numbers transformed at once
ENOUGH_FRAMES = 200  # side by side: with fewer, they overlap by three quarters and not by half


def outer_products(data: Array, frame: int) -> tuple[Array, Array]:
    """x xᴴ of each short-time spectrum as real numbers, `(frequencies, frames, channels²)`, and each channel's unit.

    The method needs nothing else, and its sums over frames and frequencies become matrix products.
    """
    check_variation(moments := Centred.of(blocks_of(data), gram=False))
    scale = np.sqrt(np.where(moments.variance > 0, moments.variance, 1), dtype=float)
    channels = data.shape[1]
    windows = sliding_window_view(data, frame, axis=0)[
        :: frame // (2 if len(data) > ENOUGH_FRAMES * frame else 4)
    ]
    # With many channels the products would outgrow the recording, so frames are skipped.
    windows = windows[
        :: max(1, min(round(channels * 4 / data.itemsize / 2), len(windows) // (50 * channels)))
    ]
    taper = (np.hanning(frame + 1)[:-1] / scale[:, None]).astype(np.float32)
    products = np.empty((frame // 2 + 1, channels, channels, len(windows)), np.float32)

    def transform(piece: slice) -> None:
        spectra = np.ascontiguousarray(
            fft.rfft((windows[piece] - moments.mean[:, None]).astype(np.float32) * taper).transpose(1, 2, 0)
        )
        for i in range(channels):
            for j in range(i + 1):
                product = spectra[i] * spectra[j].conj()
                products[:, j, i, piece], products[:, i, j, piece] = product.imag, product.real

    each(transform, even_slices(len(windows), frame * channels, 2 * BLOCK))
    return products.reshape(len(products), channels**2, -1).transpose(0, 2, 1), scale


def hermitian(packed: Array) -> Array:
    """The matrices whose lower triangles have their real parts below the diagonal and their imaginary parts above."""
    size = round(packed.shape[-1] ** 0.5)
    square = packed.reshape(*packed.shape[:-1], size, size)
    lower = np.tril(square, -1) + 1j * np.triu(square, 1).swapaxes(-1, -2)
    return np.asarray(lower + lower.conj().swapaxes(-1, -2) + square * np.eye(size))


def filtered(data: Array, responses: Array) -> Array:
    """The recording through these `(frequencies, outputs, channels)` responses, as tapered filters without delay."""
    frame = 2 * (len(responses) - 1)
    lags = np.arange(-frame // 2, frame // 2)
    taps = fft.irfft(responses, axis=0)[lags] * (np.cos(np.pi * lags / frame) ** 2)[:, None, None]
    size = max(4 * frame, BLOCK // 4)
    dtype = np.result_type(data, np.float32)
    spectra = fft.rfft(taps.transpose(1, 2, 0).astype(dtype), size)
    mean, output = data.mean(axis=0), np.empty((len(data), responses.shape[1]), dtype)

    def convolve(start: int) -> None:
        first, stop = max(0, start - frame // 2), min(len(data), start + size - frame)
        block = fft.rfft((data[first : stop + frame // 2] - mean).T.astype(dtype), size)
        whole = fft.irfft(np.sum(spectra * block, axis=1), size)
        output[start:stop] = whole[:, start - first + frame // 2 :][:, : stop - start].T

    each(convolve, range(0, len(data), size - frame))
    return output


def shared_power(sources: Array, frame: int) -> float:
    """The share of the power that is not the loudest source's at its time and frequency. Crosstalk raises it."""
    windows = sliding_window_view(sources, frame, axis=0)[
        :: max(frame // 2, len(sources) // (2 * ENOUGH_FRAMES))
    ]
    powers = abs(fft.rfft(windows.astype(np.float32) * np.hanning(frame).astype(np.float32))) ** 2
    powers /= np.sqrt(powers.mean(axis=(0, 1))) + 1e-30  # so that the loudest frequencies don't decide alone
    return float(1 - powers.max(axis=1).sum(dtype=float) / powers.sum(dtype=float))
