"""Timing, peak memory and the table that the benchmarks print."""

import os
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path
from typing import NamedTuple

REAL_DATA = Path(os.environ.get("EIGENSHOT_DATA", Path(__file__).parents[2] / "shared" / "data"))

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
            return f"{value:,.0f} {self.unit}" if value >= 1000 else f"{value:.3g} {self.unit}".strip()

        if self.theirs is None:
            return f"| {self.case} | {shown(self.ours)} | | | |"
        ratio = f"{self.theirs / self.ours:.1f}" if self.ours else ""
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


def peak_memory(*words):
    """A Python process's peak resident memory in MB. Not on Windows."""
    return int(python("-c", PEAK, sys.executable, *words)) / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
