"""EDF and BDF, through edfio."""

import warnings
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.shared_files import open_shared
from eigenshot.errors import EigenshotError
from eigenshot.reading.recordings.recording import Recording, passed_through, signals_among


def read(path: Path, wanted: Sequence[int | str]) -> Recording:
    import edfio

    kinds: Any = {
        ".edf": (edfio.read_edf, edfio.Edf, edfio.EdfSignal),
        ".bdf": (edfio.read_bdf, edfio.Bdf, edfio.BdfSignal),
    }
    parse, container, channel = kinds[path.suffix.lower()]
    # The warnings are about a count of records that recorders leave open.
    with warnings.catch_warnings(action="ignore"), open_shared(path) as stream:
        file = parse(stream.read(), header_encoding="latin-1")
    names, rates = (
        [signal.label for signal in file.signals],
        [signal.sampling_frequency for signal in file.signals],
    )
    indices = signals_among(names, [signal.data for signal in file.signals], wanted)
    counts = Counter(rates[index] for index in indices)
    if wanted and len(counts) > 1:
        raise EigenshotError(f"the channels have the rates {sorted(counts)}: choose some of one rate")
    # A sleep study has more slow channels than EEG, and perhaps one fast microphone.
    rate = max(counts, key=lambda rate: (counts[rate] > 1, rate * counts[rate]))
    indices = [index for index in indices if rates[index] == rate]
    signals = [file.signals[index] for index in indices]

    def write_sources(target: Path, values: Array, labels: Sequence[str]) -> None:
        channels = [
            channel(column, rate, label=label) for column, label in zip(values.T, labels, strict=True)
        ]
        sources = container(
            channels,
            starttime=file.starttime,
            data_record_duration=file.data_record_duration,
            annotations=file.annotations or None,
        )
        with suppress(edfio.AnonymizedDateError):
            sources.startdate = file.startdate
        sources.write(target)

    def write_cleaned(target: Path, values: Array) -> None:
        for signal, column in zip(signals, values.T, strict=True):
            signal.update_data(column)
        file.write(target)

    data, own = np.column_stack([signal.data for signal in signals]), tuple(names[index] for index in indices)
    return Recording(data, rate, own, write_sources, write_cleaned, passed_through(names, indices))
