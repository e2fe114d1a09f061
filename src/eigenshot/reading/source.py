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

from eigenshot.compute.devices import is_foreign
from eigenshot.compute.resources import Resources
from eigenshot.errors import EigenshotError
from eigenshot.options import Options, check_roles
from eigenshot.reading.boxes import cropping
from eigenshot.reading.labelled import frames_of, shot_coordinates
from eigenshot.reading.layout.evidence import CLEAR_SHADOW, Evidence
from eigenshot.reading.layout.grouping import SAMPLED_SHOTS
from eigenshot.reading.layout.listing import Listing, list_files
from eigenshot.reading.layout.plan import Plan, make_plan
from eigenshot.reading.raw_shots import RawShots
from eigenshot.reading.tables.join import joined_table
from eigenshot.reading.tables.selection import matching
from eigenshot.reading.tables.text_files import read_tables

Source: TypeAlias = str | PathLike[str] | Sequence[str | PathLike[str]] | Mapping[str, ArrayLike] | ArrayLike


def plan_of(source: Any, options: Options) -> Plan:
    return plan_listing(list_files(source, any_suffix=options["reader"] is not None), options)


def plan_listing(listing: Listing, options: Options) -> Plan:
    return make_plan(
        listing,
        options["frames"] or {},
        _reader(options["reader"]),
        options["camera"],
        _datasets(options["dataset"]),
        _resources(options),
    )


def open_source(source: Source, options: Options) -> tuple[RawShots, list[str]]:
    """Open the chosen shots, and say what was guessed. A short run is read now."""
    if are_files(source):
        plan = plan_of(source, options)
        raw = RawShots.of_files(
            plan, cropping(options["roi"], plan.shape, "roi"), _resources(options)
        ).in_memory()
        notes = plan.notes
    else:
        raw, notes = from_arrays(source, options).in_memory(), []
        _refuse_swapped(raw)
        if (coordinates := shot_coordinates(source)) is not None:
            raw = raw.with_parameters(coordinates)
    raw, more = with_table(raw, options)
    return raw, notes + more


def from_arrays(source: Any, options: Options) -> RawShots:
    arrays = frames_of(source)
    check_roles(arrays)
    if "atoms" not in arrays:
        raise EigenshotError(
            f"the source has only {', '.join(arrays) or 'no key'}: give the 'atoms' frames too"
        )
    if (
        len(arrays) == 1
        and options["table"] is not None
        and getattr(arrays["atoms"], "ndim", 0) == 2
        and len(read_tables(options["table"])[0]) > 1
    ):
        arrays["atoms"] = np.asarray(arrays["atoms"])[
            :, None
        ]  # the table has a row for each: they are profiles
    resources = _resources(options)
    if resources.device is None and is_foreign(arrays["atoms"]):
        resources = replace(resources, device=arrays["atoms"].device)
    raw = RawShots.of_arrays(arrays, resources)
    return raw.cropped_to(cropping(options["roi"], raw.whole, "roi")) if options["roi"] else raw


def _refuse_swapped(raw: RawShots) -> None:
    if "probe" in raw.roles and min(raw.shape) >= 8:
        frames = raw.sample(SAMPLED_SHOTS).frames
        evidence = Evidence.of(
            [dict(zip(frames, shot, strict=True)) for shot in zip(*frames.values(), strict=True)]
        )
        if evidence.shadow("atoms", "probe") < -3 * CLEAR_SHADOW and not {"atoms", "probe"} & set(
            evidence.dark
        ):
            raise EigenshotError(
                "the shadow is in the 'probe' frames, not in the 'atoms' frames: swap the two"
            )


def with_table(raw: RawShots, options: Options) -> tuple[RawShots, list[str]]:
    """Join the table to the shots, say how, and keep those that `where` selects."""
    notes, joined = [], pd.DataFrame()
    if options["table"] is not None:
        joined, note = joined_table(options["table"], list(raw.names), named=raw.named)
        raw, notes = (
            replace(raw.with_parameters(joined), units={**raw.units, **joined.attrs.get("units", {})}),
            [note],
        )
    if options["where"]:  # parameters that are in the files take a pass to read
        parameters = joined if set(options["where"]) <= set(joined.columns) else raw.parameters()
        raw = raw.select(matching(parameters, options["where"])).in_memory()
    return raw, notes


def are_files(source: object) -> bool:
    paths = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(path, str | PathLike) for path in paths)


def _datasets(given: str | Sequence[str] | None) -> list[str]:
    return [given] if isinstance(given, str) else list(map(str, given or []))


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


def _resources(options: Options) -> Resources:
    return Resources.of(options["memory"], options["scheduler"], options["device"])
