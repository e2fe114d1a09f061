"""The last so many shots of a stream, in the slots of a ring."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream
from eigenshot.compute.file_arrays import Rows
from eigenshot.compute.resources import Resources
from eigenshot.reading.raw_shots import RawShots
from eigenshot.reading.stacks import Stacks, mismatch


@dataclass(frozen=True)
class Entry:
    name: str
    named: bool
    problem: str
    parameters: Mapping[str, Any]
    unlit: str = ""


class Window:
    """Each shot's raw frames by role. They never change once they are put, so a batch run needs no copy of them."""

    def __init__(self, size: int, example: Mapping[str, Array]) -> None:
        self.size, self.count, self.shape = size, 0, example["atoms"].shape
        self._blank = {role: np.zeros_like(frame) for role, frame in example.items()}
        self._frames: dict[int, Mapping[str, Array]] = {}
        self._entries: dict[int, Entry] = {}

    @property
    def slots(self) -> Array:
        """Where each shot is in the ring, from the oldest on."""
        return np.arange(max(0, self.count - self.size), self.count) % self.size

    @property
    def named(self) -> bool:
        """Whether the user gave the shots names, which a table could be joined by."""
        return all(entry.named for entry in list(self._entries.values()))

    @property
    def unlit(self) -> dict[str, str]:
        """How each shot that lacked light on arrival did so, by its name."""
        return {entry.name: entry.unlit for entry in list(self._entries.values()) if entry.unlit}

    def problem_with(self, frames: Mapping[str, Array]) -> str:
        return mismatch(frames, self.shape, {role: blank.dtype for role, blank in self._blank.items()}, {})

    def put(self, frames: Mapping[str, Array], entry: Entry) -> None:
        slot, blank = self.count % self.size, self._blank
        self._frames[slot] = (
            blank if entry.problem else {role: frames[role].astype(blank[role].dtype) for role in blank}
        )
        self._entries[slot] = entry
        self.count += 1

    def raw_shots(self, whole: tuple[int, ...]) -> RawShots:
        """The shots as they are now, from the oldest on. `whole` is their shape before cropping."""
        frames, entries = (
            [self._frames[slot] for slot in self.slots],
            [self._entries[slot] for slot in self.slots],
        )
        names, problems = np.array([(entry.name, entry.problem) for entry in entries], object).T
        parameters = pd.DataFrame([entry.parameters for entry in entries], index=range(len(entries)))

        def stacks(rows: Rows) -> Stacks:
            shots = [frames[shot] for shot in np.arange(len(frames))[rows]]
            by_role = {role: np.stack([shot[role] for shot in shots]) for role in self._blank}
            return Stacks(by_role, names[rows], problems[rows], parameters.iloc[rows].reset_index(drop=True))

        stream = Stream(
            len(frames), sum(blank.nbytes for blank in self._blank.values()), (), stacks, Resources()
        )
        return RawShots(stream, names, tuple(self._blank), self.shape, whole, unread=True, named=self.named)
