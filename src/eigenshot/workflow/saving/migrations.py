"""Bring what an earlier format of result.h5 holds into today's classes."""

from typing import Any


def from_format_1(kind: str, parts: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Translate the name and the fields of one saved class."""
    if kind == "Run":
        notes, mark = parts.pop("notes"), "Caution: "
        parts["remarks"] = tuple(note for note in notes if not note.startswith(mark))
        parts["cautions"] = tuple(note.removeprefix(mark) for note in notes if note.startswith(mark))
        parts["reduction"] = parts.pop("darkroom")
    return "Reduction" if kind == "Darkroom" else kind, parts
