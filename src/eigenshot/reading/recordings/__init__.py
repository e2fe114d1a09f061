"""Multichannel recordings, read together with the way to write others of their kind."""

from collections.abc import Sequence
from pathlib import Path

from eigenshot.errors import EigenshotError
from eigenshot.reading.recordings import columns, edf, sound
from eigenshot.reading.recordings.recording import Recording

READERS = {
    ".wav": sound.read,
    ".flac": sound.read,
    ".edf": edf.read,
    ".bdf": edf.read,
    ".npy": columns.read_array,
}
TEXTS = (".csv", ".tsv", ".txt", ".dat", ".asc")


def read_recording(path: Path, channels: Sequence[int | str] = ()) -> Recording:
    """`channels` are the names or indices of those to separate. By default, all that hold signals."""
    suffix = path.suffix.lower()
    try:
        recording = READERS.get(suffix, columns.read_text)(path, channels)
    except Exception as error:  # libraries answer a damaged file with every kind of exception
        if suffix not in (*READERS, *TEXTS) and path.is_file():
            known = ", ".join((*READERS, *TEXTS))
            raise EigenshotError(f"{path.name} is in no known format: save it as one of {known}") from error
        if isinstance(error, EigenshotError):
            raise
        raise EigenshotError(f"{path} can't be read: {error}") from error
    if recording.data.shape[1] < 2:
        raise EigenshotError(
            f"{path.name} has only one channel with a signal: separation takes two or more. {recording.note}".strip()
        )
    return recording
