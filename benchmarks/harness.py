"""Timing, peak memory and the table that the benchmarks print."""

import os
import subprocess
import sys
import time
import tracemalloc
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

REAL_DATA = Path(os.environ.get("EIGENSHOT_DATA", Path(__file__).parents[2] / "shared" / "data"))

COMPARISON = "| Case | eigenshot | Peer | | Ratio |\n|---|--:|---|--:|--:|"
SCALING = "| Call | Small | Usual | Ten times | Peer | Ratios |\n|---|--:|--:|--:|---|--:|"

# Run in a small process of its own, because a child's peak starts at its parent's size.
PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Row(NamedTuple):
    case: str
    ours: float
    unit: str
    peer: str = ""
    theirs: float | None = None

    def __str__(self):
        def shown(value):
            return f"{rounded(value)} {self.unit}".strip()

        if self.theirs is None:
            return f"| {self.case} | {shown(self.ours)} | | | |"
        ratio = rounded(self.theirs / self.ours, 2) if self.ours else ""
        return f"| {self.case} | {shown(self.ours)} | {self.peer} | {shown(self.theirs)} | {ratio} |"


def timed(call, repeats=3):
    """The best wall time in ms, and the result."""
    best = float("inf")
    for _ in range(repeats):
        time.sleep(0.2)  # BLAS threads of the previous call are still spinning
        start = time.perf_counter()
        result = call()
        best = min(best, time.perf_counter() - start)
    return 1000 * best, result


def allocated(call):
    """The most memory that the call held at once, in MB."""
    tracemalloc.start()
    call()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def python(*words):
    return subprocess.run(
        [sys.executable, *map(str, words)], check=True, capture_output=True, text=True
    ).stdout


class Process(NamedTuple):
    """A Python process with these arguments."""

    words: tuple

    def __call__(self):
        return python(*self.words)

    def peak(self):
        """Its peak resident memory in MB. Not on Windows."""
        return int(python("-c", PEAK, sys.executable, *self.words)) / (
            1e6 if sys.platform == "darwin" else 1e6 / 1024
        )


class Case(NamedTuple):
    name: str
    call: Callable
    peer: str = ""
    theirs: Callable | None = None
    peak: Callable | None = None

    def measure(self, peers):
        """Time, memory and the peer's time. `peers` remembers those that several cases share."""
        if self.theirs and self.theirs not in peers:
            peers[self.theirs] = best_time(self.theirs)
        peak = self.peak or getattr(self.call, "peak", None)
        return best_time(self.call), peak() if peak else allocated(self.call), peers.get(self.theirs)


class Scaling(NamedTuple):
    name: str
    peer: str
    sizes: list

    def __str__(self):
        ours = [f"{rounded(spent)} ms, {rounded(memory, 2)} MB" for spent, memory, _ in self.sizes]
        ratios = ", ".join(rounded(theirs / spent, 2) for spent, _, theirs in self.sizes if theirs)
        return "| " + " | ".join([f"`{self.name}`", *ours, self.peer, ratios]) + " |"


def scaling(cases_of, sizes):
    """A row for each of the cases that `cases_of(size, folder)` makes."""
    rows = {}
    for size in sizes:
        with TemporaryDirectory() as scratch:
            peers = {}
            for case in cases_of(size, Path(scratch)):
                rows.setdefault(case.name, Scaling(case.name, case.peer, [])).sizes.append(
                    case.measure(peers)
                )
    return list(rows.values())


def best_time(call):
    """Of three runs, or of one if that takes over 5 s."""
    first = timed(call, 1)[0]
    return first if first > 5000 else min(first, timed(call, 2)[0])


def rounded(value, digits=3):
    return f"{value:,.0f}" if value >= 10 ** (digits - 1) else f"{value:.{digits}g}"
