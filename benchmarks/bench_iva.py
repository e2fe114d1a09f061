"""`es.iva` on bursts of noise in a simulated room, beside pyroomacoustics' AuxIVA with 30 steps."""

import numpy as np
import pyroomacoustics as pra
from harness import Row, allocated, timed
from scipy.signal import istft, stft

import eigenshot as es


def heard(count, seconds):
    """What each microphone hears of each source, (sources, microphones, time)."""
    rng = np.random.default_rng(count)
    room = pra.ShoeBox([5, 4, 2.8], fs=16_000, materials=pra.Material(0.55), max_order=12)
    for place in np.linspace(0.8, 4.2, count):
        loudness = rng.exponential(size=8 * seconds).repeat(2000) ** 2
        room.add_source([place, 2.9, 1.5], signal=loudness * rng.standard_normal(len(loudness)))
    room.add_microphone_array(np.array([2.4 + 0.1 * np.arange(count), [1.6] * count, [1.3] * count]))
    return room.simulate(return_premix=True)


def auxiva(mix):
    spectra = stft(mix.T, nperseg=2048, noverlap=1536)[2].T
    return istft(pra.bss.auxiva(spectra, n_iter=30).T, nperseg=2048, noverlap=1536)[1].T[: len(mix)]


def distortion(found, wanted):
    return np.mean([min(np.var(column - source) for column in found.T) / np.var(source) for source in wanted])


def rows():
    for count, seconds in ((2, 8), (2, 80), (3, 20), (4, 20)):
        parts, case = heard(count, seconds), f"{count} sources, {seconds} s"
        mix = np.ascontiguousarray(parts.sum(axis=0).T)
        (ours, result), (theirs, reference) = timed(lambda: es.iva(mix)), timed(lambda: auxiva(mix), 1)
        yield Row(case, ours, "ms", "AuxIVA", theirs)
        yield Row(
            f"{case}, distortion",
            distortion(result.sources, parts[:, 0]),
            "",
            "AuxIVA",
            distortion(reference, parts[:, 0]),
        )
        yield Row(
            f"{case}, peak memory over the input", allocated(lambda: es.iva(mix)) / (mix.nbytes / 1e6), ""
        )
