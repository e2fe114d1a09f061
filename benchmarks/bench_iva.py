"""`es.iva` on bursts of noise and on speech in a simulated room, beside pyroomacoustics' AuxIVA and ILRMA.

The distortion is the error's power over the source's. A third and a fourth speaker are the first two at another pitch.
"""

from functools import partial

import numpy as np
import pyroomacoustics as pra
import soundfile
from harness import REAL_DATA, Row, allocated, timed
from scipy.signal import istft, resample_poly, stft

import eigenshot as es


def speech():
    folder = REAL_DATA / "signals" / "speech"
    two = [
        np.concatenate([soundfile.read(file)[0] for file in sorted(folder.glob(f"*{who}*"))])
        for who in ("aew", "axb")
    ]
    return [*two, *(resample_poly(np.roll(voice, 50_000), 6, 5) for voice in two)]


def heard(count, seconds, voices=None):
    """What each microphone hears of each source, (sources, microphones, time)."""
    rng = np.random.default_rng(count)
    room = pra.ShoeBox([5, 4, 2.8], fs=16_000, materials=pra.Material(0.55), max_order=12)
    for index, place in enumerate(np.linspace(0.8, 4.2, count)):
        loudness = rng.exponential(size=8 * seconds).repeat(2000) ** 2
        signal = (
            np.resize(voices[index], len(loudness))
            if voices
            else loudness * rng.standard_normal(len(loudness))
        )
        room.add_source([place, 2.9, 1.5], signal=signal)
    room.add_microphone_array(np.array([2.4 + 0.1 * np.arange(count), [1.6] * count, [1.3] * count]))
    return room.simulate(return_premix=True)


def separated_by(method, mix, frame, steps):
    np.random.seed(0)  # noqa: NPY002 (ILRMA starts from NumPy's global generator)
    spectra = stft(mix.T, nperseg=frame, noverlap=3 * frame // 4)[2].T
    return istft(method(spectra, n_iter=steps).T, nperseg=frame, noverlap=3 * frame // 4)[1].T[: len(mix)]


auxiva = partial(separated_by, pra.bss.auxiva, frame=2048, steps=30)
ilrma = partial(separated_by, pra.bss.ilrma, frame=4096, steps=60)


def distortion(found, wanted):
    return np.mean([min(np.var(column - source) for column in found.T) / np.var(source) for source in wanted])


def rows():
    voices = speech() if (REAL_DATA / "signals" / "speech").is_dir() else None
    cases = [("sources", None, *size) for size in ((2, 8), (2, 80), (4, 20))]
    cases += [("speakers", voices, count, 8) for count in (2, 3, 4) if voices]
    for kind, signals, count, seconds in cases:
        parts, case = heard(count, seconds, signals), f"{count} {kind}, {seconds} s"
        mix = np.ascontiguousarray(parts.sum(axis=0).T)
        ours, result = timed(partial(es.iva, mix))
        for name, peer in {"AuxIVA": auxiva, "ILRMA": ilrma}.items():
            theirs, reference = timed(partial(peer, mix), 1)
            yield Row(case, ours, "ms", name, theirs)
            errors = [distortion(found, parts[:, 0]) for found in (result.sources, reference)]
            yield Row(f"{case}, distortion", errors[0], "", name, errors[1])
        yield Row(
            f"{case}, peak memory over the input", allocated(partial(es.iva, mix)) / (mix.nbytes / 1e6), ""
        )
