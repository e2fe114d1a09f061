"""What a job may use: how much memory, which cluster, which accelerator."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from math import floor, log2
from numbers import Real
from pathlib import Path
from typing import Any

from eigenshot.compute.devices import example_on
from eigenshot.errors import EigenshotError, unknown
from eigenshot.options import RESOURCES

INTERPRETER = 2**28  # bytes that Python takes, with NumPy, SciPy, pandas and their buffers
LEAST_MEMORY = 10**6
SURELY_FREE = 2**30  # bytes: a job that needs less does not ask the machine
CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
SIZE = re.compile(r"(\d+(?:[.,]\d{1,2})?|\d+\.\d+)\s*(?:([kmgt])(i?))?b?", re.IGNORECASE)


@dataclass(frozen=True)
class Resources:
    """The memory, cluster and device that a job may use. None stands for this machine and its free memory.

    Attributes:
        available: The bytes left for arrays.
        scheduler: A Dask client, or the address of its scheduler.
        device: An accelerator, as its library names it.
    """

    available: float | None = None
    scheduler: Any = None
    device: Any = None

    @classmethod
    def of(
        cls, memory: str | float | None = None, scheduler: Any = None, device: Any = None, **others: Any
    ) -> Resources:
        """Check a user's options. `memory` is for the whole process."""
        for name in others:
            raise unknown("option", name, RESOURCES)
        if scheduler is not None and device is not None:
            raise EigenshotError("scheduler and device can't be combined: give one of them")
        if device is not None:
            example_on(device)  # to refuse it before any work is done
        return cls(None if memory is None else _available_within(bytes_in(memory)), scheduler, device)

    def how_many(self, wanted: int, size: float, share: float) -> int:
        """How many things of `size` bytes, up to `wanted`, fit in this share of the available memory."""
        if self.available is None and wanted * size <= share * SURELY_FREE:
            return wanted
        return min(wanted, int(share * (self.available or _free()) // max(size, 1)))

    def fits(self, size: float, share: float = 0.5) -> bool:
        return self.how_many(1, size, share) == 1

    def require(self, size: float, what: str, advice: str) -> None:
        """Refuse a job whose own results would not fit."""
        if not self.fits(size, 1):
            raise EigenshotError(
                f"{what} would take {round(size / 1e6, 1):,g} MB, and {round((self.available or _free()) / 1e6, 1):,g} MB "
                f"of memory are left: raise memory, or {advice}"
            )

    def less(self, size: float) -> Resources:
        """Take so many bytes out of the available memory."""
        return (
            self
            if self.available is None
            else replace(self, available=max(self.available - size, self.available / 4))
        )


def bytes_in(memory: str | float) -> float:
    """Parse a size such as "1GB", "1.5 GiB" or "800M", or a number of bytes."""
    size = float(memory) if isinstance(memory, Real) else 0.0
    if match := SIZE.fullmatch(str(memory).strip()):
        number, prefix, binary = match.groups("")
        size = float(number.replace(",", ".")) * (1024 if binary else 1000) ** " kmgt".index(
            prefix.lower() or " "
        )
    if not LEAST_MEMORY <= size < float("inf"):
        raise EigenshotError(f"memory is {memory!r}: give a size of at least 1MB with its unit, such as 1GB")
    return size


def _available_within(memory: float) -> float:
    import psutil

    # In coarse steps, so that the same job is cut into the same batches, and rounds alike, on every run.
    taken = max(INTERPRETER, -(-psutil.Process().memory_info().rss // 2**27) * 2**27)
    return float(max(memory - taken, memory / 4))


def _free() -> float:
    import psutil

    available = min(
        psutil.virtual_memory().available, _container_limit() - psutil.Process().memory_info().rss
    )
    return float(2 ** (floor(2 * log2(max(0.8 * available, INTERPRETER))) / 2))


@cache
def _container_limit() -> float:
    """Read the limit at which a container is killed. psutil sees only the host's memory."""
    for file in CONTAINER_LIMITS:
        with suppress(OSError, ValueError):
            return float(Path(file).read_text())
    return float("inf")
