"""Progress reports. They go nowhere unless a listener is set, as the command line does."""

from collections.abc import Callable
from contextvars import ContextVar

listener: ContextVar[Callable[[str, int, int | None], None]] = ContextVar("listener", default=lambda *_: None)


def announce(stage: str, done: int = 0, total: int | None = None) -> None:
    """Say what is being worked on, and how much of it is done if that is known."""
    listener.get()(stage, done, total)
