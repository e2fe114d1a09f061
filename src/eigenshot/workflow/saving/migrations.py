"""Bring what an earlier format of result.h5 holds into today's classes."""

from typing import Any

import numpy as np
import pandas as pd

from eigenshot.imaging.preparation import UNKNOWN_FLICKER
from eigenshot.physics import comparison
from eigenshot.physics.causes.answers import CURVE_COLUMNS, LAW_COLUMNS


def from_format_1(kind: str, parts: dict[str, Any]) -> tuple[str, dict[str, Any]]:
    """Translate the name and the fields of one saved class."""
    if kind == "Run":
        notes, mark = parts.pop("notes"), "Caution: "
        parts["remarks"] = tuple(note for note in notes if not note.startswith(mark))
        parts["cautions"] = tuple(note.removeprefix(mark) for note in notes if note.startswith(mark))
        parts["reduction"] = parts.pop("darkroom")
    if kind in ("Analysis", "Measurement"):
        parts["mode_table"] = parts["mode_table"].assign(rms_error=np.nan, noise=np.nan, column="")
    if kind == "Analysis":
        parts["flags"], parts["drivers"] = ("",) * len(parts["misfits"]), parts["drivers"].assign(lag=0)
        parts["laws"], parts["curves"] = (_empty(columns) for columns in (LAW_COLUMNS, CURVE_COLUMNS))
    if kind == "Measurement":
        parts["changes"] = _empty(comparison.COLUMNS)
    if kind == "ProbeLibrary":  # it had a pattern for each probe
        return kind, {
            "patterns": parts["patterns"],
            "weight": parts["weight"],
            "probes": len(parts["patterns"]),
        }
    if kind == "Darkroom":
        del parts["floor"]
        return "Reduction", parts | {"search": False, "flicker": UNKNOWN_FLICKER}
    return kind, parts


def _empty(columns: dict[str, type]) -> pd.DataFrame:
    return pd.DataFrame(columns=list(columns)).astype(columns)
