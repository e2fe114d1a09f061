"""The one exception that a user's mistake raises."""

from collections.abc import Iterable
from difflib import get_close_matches


class EigenshotError(ValueError):
    """A mistake in the input. The message names the file or option, the value and the fix."""


def unknown(kind: str, name: object, known: Iterable[object]) -> EigenshotError:
    """The error for a name that is not among the known ones, with the nearest as a suggestion."""
    choices = {str(choice).casefold(): str(choice) for choice in known}
    if close := get_close_matches(str(name).casefold(), choices, n=1):
        return EigenshotError(f"unknown {kind} {name!r}: did you mean {choices[close[0]]!r}?")
    listed = ", ".join(list(choices.values())[:30])
    return EigenshotError(
        f"unknown {kind} {name!r}: " + (f"use one of {listed}" if listed else "there are none")
    )


class FailedShot(EigenshotError):
    """The control system says that this shot has no images worth reading."""


class NotRunYet(EigenshotError):
    """A shot's file that the control system has prepared, and will fill when the shot runs."""
