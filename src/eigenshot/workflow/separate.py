"""Separate the sources of a recording in a file, and write them as files of its kind."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from eigenshot.errors import EigenshotError
from eigenshot.options import stated
from eigenshot.physics.recording import SeparatedRecording
from eigenshot.progress import announce
from eigenshot.reading.recordings import read_recording
from eigenshot.reading.tables.text_files import write_table
from eigenshot.separation.convolutive.iva import iva
from eigenshot.separation.decomposition import Decomposition
from eigenshot.workflow.ica import ica
from eigenshot.workflow.saving.recipe import recorded

HEADROOM = 0.9  # of a sound's full scale, to which sources that would clip are turned down


def separate_file(
    folder: Path,
    source: str,
    *,
    n_components: int | None = None,
    method: str = "auto",
    convolutive: bool = False,
    drop: Sequence[int] = (),
    channels: Sequence[int | str] = (),
) -> SeparatedRecording:
    """Write the sources, the mixing matrix and, with `drop`, the cleaned recording into `folder`."""
    path = Path(source).expanduser()
    recording = read_recording(path, channels)
    announce("Separating the sources")
    data = recording.data
    found = iva(data, n_components) if convolutive else ica(data, n_components, method=method)
    settings = {
        "source": path,
        "n_components": n_components,
        "method": method,
        "convolutive": convolutive,
        "drop": drop,
        "channels": channels or None,
    }
    result = SeparatedRecording(
        separation=found,
        channels=recording.names,
        rate=recording.rate,
        dropped=tuple(drop),
        note=recording.note,
        recipe={"separate": recorded(stated(settings))},
    )
    count = result.sources.shape[1]
    if any(index not in range(count) for index in drop):
        raise EigenshotError(f"drop is {list(drop)}: give source indices from 0 to {count - 1}")

    announce("Writing the sources")
    names = [f"source_{index}" for index in range(count)]
    sources, dropped = result.sources, sorted(set(drop))
    if isinstance(
        found, Decomposition
    ):  # the sources take the channels' means, so that they add up to the recording
        sources = sources + found.mean @ np.linalg.pinv(found.components)
    scales = np.ones(count)
    if recording.full_scale:
        scales = np.minimum(1, HEADROOM * recording.full_scale / abs(sources).max(axis=0))
    recording.write_sources(folder / f"sources{path.suffix}", sources * scales, names)
    if isinstance(found, Decomposition):
        mixing = pd.DataFrame(
            found.components.T / scales, index=pd.Index(recording.names, name="channel"), columns=names
        )
        write_table(mixing.reset_index(), folder / "mixing.csv")
        unwanted = found.weights[:, dropped] @ found.components[dropped]
    else:
        np.save(folder / "mixing.npy", found.mixing / scales)
        unwanted = found.reconstruct(data, dropped)
    if dropped:  # subtracted, so that whatever the sources don't describe is kept
        recording.write_cleaned(folder / f"cleaned{path.suffix}", data - unwanted)
    return result
