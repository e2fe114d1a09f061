"""Progress reports. They go nowhere unless a listener is set, as the command line does."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar


def _nowhere(stage: str, done: int, total: int | None) -> None:
    pass


listener: ContextVar[Callable[[str, int, int | None], None]] = ContextVar("listener", default=_nowhere)


def announce(stage: str, done: int = 0, total: int | None = None) -> None:
    """Say what is being worked on, and how much of it is done if that is known. "" continues the last stage."""
    listener.get()(stage, done, total)


@contextmanager
def silence() -> Iterator[None]:
    """Hide the progress of the parts of a job that reports its own."""
    token = listener.set(_nowhere)
    try:
        yield
    finally:
        listener.reset(token)
