"""Recordings that are plain columns: text and NPY."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.shared_files import open_shared
from eigenshot.errors import EigenshotError
from eigenshot.reading.recordings.recording import Recording, is_time, numbered, passed_through, signals_among
from eigenshot.reading.tables.text_files import read_columns, write_table


def read_array(path: Path, wanted: Sequence[int | str]) -> Recording:
    with open_shared(path) as file:
        data = np.load(file, allow_pickle=False)
    if data.ndim != 2:
        raise EigenshotError(f"{path.name} has shape {data.shape}: save it as (time, channels)")
    turned = len(data) < data.shape[1]
    table = pd.DataFrame(data.T if turned else data, columns=numbered(min(data.shape)))
    recording = _recording(table, wanted, lambda table, target: np.save(target, table.T if turned else table))
    return replace(recording, note=("The longer axis was taken as time. " * turned + recording.note).strip())


def read_text(path: Path, wanted: Sequence[int | str]) -> Recording:
    table, headed, separator = read_columns(path)
    return _recording(
        table, wanted, lambda table, target: write_table(table, target, separator=separator, header=headed)
    )


def _recording(
    table: pd.DataFrame, wanted: Sequence[int | str], write: Callable[[pd.DataFrame, Path], None]
) -> Recording:
    names, columns = list(table.columns), [column.to_numpy() for _, column in table.items()]
    signals = signals_among(names, columns, wanted)
    own = [names[index] for index in signals]
    times = [
        name for name, values in zip(names, columns, strict=True) if name not in own and is_time(values, name)
    ]

    def write_sources(target: Path, values: Array, labels: Sequence[str]) -> None:
        write(pd.concat([table[times], pd.DataFrame(values, columns=list(labels))], axis=1), target)

    def write_cleaned(target: Path, values: Array) -> None:
        write(table.assign(**dict(zip(own, values.T, strict=True))), target)

    # Of a counter and a clock, the clock is the one whose steps are not 1.
    clocks = [table[name].dropna() for name in times if table[name].dtype.kind in "iufc"]
    steps = [float(np.ptp(clock.to_numpy().real) / np.ptp(clock.index)) for clock in clocks if len(clock) > 1]
    rate = 1 / max(steps, key=lambda step: step != 1) if steps and min(steps) > 0 else None
    data = table[own].to_numpy()
    return Recording(data, rate, tuple(own), write_sources, write_cleaned, passed_through(names, signals))
