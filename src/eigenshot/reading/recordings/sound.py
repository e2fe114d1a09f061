"""WAV and FLAC, through soundfile."""

from collections.abc import Sequence
from pathlib import Path

from eigenshot.arrays import Array
from eigenshot.compute.shared_files import open_shared
from eigenshot.reading.recordings.recording import Recording, numbered, passed_through, signals_among


def read(path: Path, wanted: Sequence[int | str]) -> Recording:
    import soundfile

    with open_shared(path) as stream, soundfile.SoundFile(stream) as file:
        rate, subtype = file.samplerate, file.subtype
        whole = file.read(dtype="float64" if subtype in ("DOUBLE", "PCM_32") else "float32", always_2d=True)
    names, floating = numbered(whole.shape[1]), subtype in ("FLOAT", "DOUBLE")
    signals = signals_among(names, list(whole.T), wanted)

    def write_sources(target: Path, values: Array, _: Sequence[str]) -> None:
        soundfile.write(target, values, rate, subtype if floating else "PCM_24")

    def write_cleaned(target: Path, values: Array) -> None:
        cleaned = whole.copy()
        cleaned[:, signals] = values if floating else values / max(1, abs(values).max())
        soundfile.write(target, cleaned, rate, subtype if floating or subtype.startswith("PCM") else "PCM_24")

    own, note = tuple(names[index] for index in signals), passed_through(names, signals)
    return Recording(
        whole[:, signals], rate, own, write_sources, write_cleaned, note, None if floating else 1
    )
