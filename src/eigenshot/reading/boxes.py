"""Boxes of a frame as users write them: {"rows": [a, b], "columns": [c, d]}."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.options import MASK


def region_of(box: Mapping[str, Any]) -> tuple[slice, slice]:
    """{"rows": [a, b], "columns": [c, d]} as slices."""
    return slice(*box.get("rows", [None])), slice(*box.get("columns", [None]))


def cropped(shape: tuple[int, ...], region: tuple[slice, slice]) -> tuple[int, ...]:
    return np.broadcast_to(0, shape)[region].shape


def cropping(box: Mapping[str, Any] | None, shape: tuple[int, ...], option: str) -> tuple[slice, slice]:
    region = region_of(box or {})
    if any(span.stop is not None and span.stop > length for span, length in zip(region, shape, strict=True)):
        raise EigenshotError(
            f"{option} is {box}: keep it within the frame's {shape[0]} rows and {shape[1]} columns"
        )
    return region


def mask_of(region: Any, shape: tuple[int, ...], option: str) -> Array:
    """A box or a boolean image, as a boolean image of this shape."""
    MASK.check(option, region)
    if isinstance(region, Mapping):
        mask = np.zeros(shape, bool)
        mask[cropping(region, shape, option)] = True
    elif (mask := np.array(region, bool)).shape != shape:
        raise EigenshotError(f"{option} has shape {mask.shape}: give one of shape {shape}")
    return mask
