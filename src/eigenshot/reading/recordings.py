"""Multichannel recordings, read together with the way to write others of their kind."""

import warnings
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.reading.tables.text_files import read_columns, write_table

TRIGGERS = {"status", "trigger", "event"}  # EDF and BDF channels that hold codes, not signals


@dataclass(frozen=True)
class Recording:
    """`data` is `(time, channels)`.

    Attributes:
        rate: Samples a second, or per unit of the time column. None if the file doesn't say.
        write: Takes a path, `(time, k)` values and their names. Without names the values replace `data`.
    """

    data: Array
    rate: float | None
    names: tuple[str, ...]
    write: Callable[[Path, Array, Sequence[str] | None], None]
    note: str = ""


def read_recording(path: Path) -> Recording:
    readers = {".wav": _sound, ".flac": _sound, ".edf": _edf, ".bdf": _edf, ".npy": _npy}
    try:
        recording = readers.get(path.suffix.lower(), _text)(path)
    except EigenshotError:
        raise
    except Exception as error:  # libraries answer a damaged file with every kind of exception
        raise EigenshotError(f"{path} can't be read: {error}") from error
    if recording.data.shape[1] < 2:
        raise EigenshotError(f"{path.name} has only one channel: separation takes two or more")
    return recording


def _numbered(data: Array) -> tuple[str, ...]:
    return tuple(f"channel_{index}" for index in range(data.shape[1]))


def _sound(path: Path) -> Recording:
    import soundfile

    data, rate = soundfile.read(path, dtype="float32", always_2d=True)
    subtype = soundfile.info(path).subtype

    def write(target: Path, values: Array, names: Sequence[str] | None) -> None:
        peaks = abs(values).max(axis=0)
        # Sources of unit variance would clip, so they are turned down to just below full scale.
        scale = 0.9 / peaks if names and peaks.max() > 1 else 1 / max(1, peaks.max())
        soundfile.write(
            target,
            values * scale,
            rate,
            subtype if subtype in ("FLOAT", "PCM_16") and not names else "PCM_24",
        )

    return Recording(data, rate, _numbered(data), write)


def _edf(path: Path) -> Recording:
    import edfio

    kinds: Any = {
        ".edf": (edfio.read_edf, edfio.Edf, edfio.EdfSignal),
        ".bdf": (edfio.read_bdf, edfio.Bdf, edfio.BdfSignal),
    }
    read, container, channel = kinds[path.suffix.lower()]
    with warnings.catch_warnings(action="ignore"):  # about a count of records that recorders leave open
        file = read(path.read_bytes(), header_encoding="latin-1")
    rate = Counter(signal.sampling_frequency for signal in file.signals).most_common(1)[0][0]
    signals = [s for s in file.signals if s.sampling_frequency == rate and s.label.casefold() not in TRIGGERS]
    others = [signal.label for signal in file.signals if not any(signal is used for used in signals)]

    def write(target: Path, values: Array, names: Sequence[str] | None) -> None:
        if names:
            channels = [
                channel(column, rate, label=name) for column, name in zip(values.T, names, strict=True)
            ]
            container(channels, data_record_duration=file.data_record_duration).write(target)
            return
        for signal, column in zip(signals, values.T, strict=True):  # annotations and other channels stay
            signal.update_data(column)
        file.write(target)

    note = f"Triggers and channels of another rate were left out: {', '.join(others)}." if others else ""
    return Recording(
        np.column_stack([s.data for s in signals]), rate, tuple(s.label for s in signals), write, note
    )


def _npy(path: Path) -> Recording:
    data = np.load(path, allow_pickle=False)
    if data.ndim != 2:
        raise EigenshotError(f"{path.name} has shape {data.shape}: save it as (time, channels)")
    turned = len(data) < data.shape[1]
    data = data.T if turned else data
    timed = int(_is_time(data[:, 0], ""))

    def write(target: Path, values: Array, names: Sequence[str] | None) -> None:
        values = np.column_stack([data[:, :timed], values])
        np.save(target, values.T if turned else values)

    note = "The longer axis was taken as time. " * turned + "The first column was taken as times." * timed
    return Recording(
        data[:, timed:], _rate(data[:, 0]) if timed else None, _numbered(data[:, timed:]), write, note.strip()
    )


def _text(path: Path) -> Recording:
    table, headed, separator = read_columns(path)
    times = [name for name in table.columns[:2] if _is_time(table[name].to_numpy(), name)]
    channels = table.drop(columns=times)
    for name, column in channels.items():
        if not pd.api.types.is_numeric_dtype(column):
            raise EigenshotError(f"{path.name}: column {name!r} holds text, not only numbers: remove it")

    def write(target: Path, values: Array, names: Sequence[str] | None) -> None:
        columns = pd.DataFrame(values, columns=list(names or channels.columns))
        write_table(pd.concat([table[times], columns], axis=1), target, separator=separator, header=headed)

    rate = _rate(table[times[-1]].to_numpy()) if times and table[times[-1]].dtype.kind in "iuf" else None
    note = f"Taken as times, not as a channel: {', '.join(times)}." if times else ""
    return Recording(channels.to_numpy(float), rate, tuple(channels.columns), write, note)


def _is_time(values: Array, name: str) -> bool:
    """By its name, or because it only ever rises, by about equal steps."""
    if name.casefold().split("(")[0].split("[")[0].strip() in ("t", "time", "timestamp", "date", "seconds"):
        return True
    steps = np.diff(values.real) if values.dtype.kind in "iufc" else np.zeros(1)
    return bool(
        len(steps) > 2 and steps.min() > 0 and np.quantile(steps, 0.9) < 2.5 * np.quantile(steps, 0.1)
    )


def _rate(times: Array) -> float:
    return float((len(times) - 1) / (times[-1] - times[0]).real)
