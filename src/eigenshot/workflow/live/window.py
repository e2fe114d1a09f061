"""The last so many shots of a stream, in ring buffers."""

from collections.abc import Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.reading.stacks import Stacks, mismatch


@dataclass(frozen=True)
class Entry:
    name: str
    named: bool
    problem: str
    parameters: Mapping[str, Any]
    unlit: str = ""


class Window:
    """Raw frames by role. Memory is taken only as the buffers fill."""

    def __init__(self, size: int, example: Mapping[str, Array]) -> None:
        self.size, self.count = size, 0
        self.frames = {role: np.zeros((size, *frame.shape), frame.dtype) for role, frame in example.items()}
        self._entries: dict[int, Entry] = {}

    @property
    def slots(self) -> Array:
        """Where each shot is in the buffers, from the oldest on."""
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
        dtypes = {role: buffer.dtype for role, buffer in self.frames.items()}
        return mismatch(frames, self.frames["atoms"].shape[1:], dtypes, {})

    def put(self, frames: Mapping[str, Array], entry: Entry) -> None:
        slot = self.count % self.size
        for role, buffer in self.frames.items():
            buffer[slot] = 0 if entry.problem else frames[role]
        self._entries[slot] = entry
        self.count += 1

    def stacks(self, lock: AbstractContextManager[Any]) -> Stacks:
        """A copy of the shots. The writer's lock is held for one at a time, so that it need not wait."""
        numbers = range(max(0, self.count - self.size), self.count)
        copies = {
            role: np.empty((len(numbers), *buffer.shape[1:]), buffer.dtype)
            for role, buffer in self.frames.items()
        }
        entries: list[Entry] = []
        for number in numbers:
            with lock:
                if number >= self.count - self.size:  # else it was overwritten meanwhile
                    for role, buffer in self.frames.items():
                        copies[role][len(entries)] = buffer[number % self.size]
                    entries.append(self._entries[number % self.size])
        return Stacks(
            {role: copy[: len(entries)] for role, copy in copies.items()},
            np.array([entry.name for entry in entries], object),
            np.array([entry.problem for entry in entries], object),
            pd.DataFrame([entry.parameters for entry in entries], index=range(len(entries))),
        )
