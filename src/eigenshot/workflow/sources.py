"""From a source and its options to raw frames with their parameters."""

import pkgutil
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.reading.counts import CLEAR_SHADOW, Evidence
from eigenshot.reading.files import Listing, list_files
from eigenshot.reading.join import join
from eigenshot.reading.plan import Plan, make_plan, region_of
from eigenshot.reading.stacks import Stacks, read_stacks, stacks_of
from eigenshot.reading.tables import read_table
from eigenshot.workflow.options import MASK, Options, check_roles
from eigenshot.workflow.selection import matching

Source: TypeAlias = str | PathLike[str] | Sequence[str | PathLike[str]] | Mapping[str, ArrayLike] | ArrayLike


def plan_of(source: Any, options: Options) -> Plan:
    return planned(list_files(source, any_suffix=options.reader is not None), options)


def planned(listing: Listing, options: Options) -> Plan:
    return make_plan(listing, options.frames or {}, _reader(options.reader), options.camera)


def read(source: Source, options: Options) -> tuple[Stacks, tuple[int, ...], list[str]]:
    """The chosen shots' frames and parameters, the shape before cropping, and notes on what was guessed."""
    if _is_path(source) or (isinstance(source, list | tuple) and source and all(map(_is_path, source))):
        plan = plan_of(source, options)
        stacks, whole, notes = (
            read_stacks(plan, cropping(options.roi, plan.shape, "roi")),
            plan.shape,
            plan.notes,
        )
    else:
        (stacks, whole), notes = from_arrays(source, options), []
        _refuse_swapped(stacks)
    stacks, more = with_table(stacks, options)
    return stacks, whole, notes + more


def from_arrays(source: Any, options: Options) -> tuple[Stacks, tuple[int, ...]]:
    """The cropped frames, and their shape before."""
    arrays = source if isinstance(source, Mapping) else {"atoms": source}
    check_roles(arrays)
    if "atoms" not in arrays:
        raise EigenshotError(
            f"the source has only {', '.join(arrays) or 'no key'}: give the 'atoms' frames too"
        )
    stacks = stacks_of(arrays)
    whole = stacks.frames["atoms"].shape[1:]
    crop = cropping(options.roi, whole, "roi")
    return replace(stacks, frames={role: stack[:, *crop] for role, stack in stacks.frames.items()}), whole


def _refuse_swapped(stacks: Stacks) -> None:
    if "probe" in stacks.frames and min(stacks.frames["atoms"].shape[1:]) >= 8:
        shots = range(0, len(stacks.names), len(stacks.names) // 8 + 1)
        evidence = Evidence.of(
            [{role: stack[shot] for role, stack in stacks.frames.items()} for shot in shots]
        )
        if evidence.shadow("atoms", "probe") < -3 * CLEAR_SHADOW and not {"atoms", "probe"} & set(
            evidence.dark
        ):
            raise EigenshotError(
                "the shadow is in the 'probe' frames, not in the 'atoms' frames: swap the two"
            )


def with_table(stacks: Stacks, options: Options) -> tuple[Stacks, list[str]]:
    """The shots that `where` selects, with the table's parameters, and a note on how those were joined."""
    notes = []
    if options.table is not None:
        joined, note = join(read_table(options.table), list(stacks.names))
        own = stacks.parameters.drop(columns=joined.columns, errors="ignore")
        stacks, notes = replace(stacks, parameters=pd.concat([own, joined], axis=1)), [note]
    return stacks.select(matching(stacks.parameters, options.where)) if options.where else stacks, notes


def _is_path(source: object) -> bool:
    return isinstance(source, str | PathLike)


def _reader(reader: Any) -> Callable[[Path], ArrayLike] | None:
    if not isinstance(reader, str):
        return reader  # type: ignore[no-any-return]
    sys.path.append(str(Path.cwd()))  # a lab's reader usually lies beside its work
    try:
        return pkgutil.resolve_name(reader)  # type: ignore[no-any-return]
    except (ImportError, AttributeError, ValueError) as error:
        raise EigenshotError(
            f"reader {reader!r} can't be imported ({error}): give module:function"
        ) from error
    finally:
        sys.path.pop()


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
