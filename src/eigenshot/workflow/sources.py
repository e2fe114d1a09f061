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
from eigenshot.reading.feed import Feed
from eigenshot.reading.files import Listing, list_files
from eigenshot.reading.join import join
from eigenshot.reading.layout import SAMPLED_SHOTS
from eigenshot.reading.plan import Plan, make_plan, region_of
from eigenshot.reading.tables import read_table
from eigenshot.separation.devices import is_foreign
from eigenshot.workflow.labels import frames_of, parameters_of
from eigenshot.workflow.options import MASK, Options, check_roles
from eigenshot.workflow.selection import matching

Source: TypeAlias = str | PathLike[str] | Sequence[str | PathLike[str]] | Mapping[str, ArrayLike] | ArrayLike


def plan_of(source: Any, options: Options) -> Plan:
    return planned(list_files(source, any_suffix=options.reader is not None), options)


def planned(listing: Listing, options: Options) -> Plan:
    return make_plan(
        listing, options.frames or {}, _reader(options.reader), options.camera, options.resources
    )


def opened(source: Source, options: Options) -> tuple[Feed, list[str]]:
    """The chosen shots' frames and parameters, read now if they fit in memory, and notes on what was guessed."""
    if are_files(source):
        plan = plan_of(source, options)
        feed = Feed.of_files(plan, cropping(options.roi, plan.shape, "roi"), options.resources).held()
        notes = plan.notes
    else:
        feed, notes = from_arrays(source, options).held(), []
        _refuse_swapped(feed)
        if (coordinates := parameters_of(source)) is not None:
            feed = feed.with_parameters(coordinates)
    feed, more = with_table(feed, options)
    return feed, notes + more


def from_arrays(source: Any, options: Options) -> Feed:
    arrays = frames_of(source)
    check_roles(arrays)
    if "atoms" not in arrays:
        raise EigenshotError(
            f"the source has only {', '.join(arrays) or 'no key'}: give the 'atoms' frames too"
        )
    resources = options.resources
    if resources.device is None and is_foreign(arrays["atoms"]):
        resources = replace(resources, device=arrays["atoms"].device)
    feed = Feed.of_arrays(arrays, resources)
    return feed.cropped_to(cropping(options.roi, feed.whole, "roi")) if options.roi else feed


def _refuse_swapped(feed: Feed) -> None:
    if "probe" in feed.roles and min(feed.shape) >= 8:
        frames = feed.spread(SAMPLED_SHOTS).frames
        evidence = Evidence.of(
            [dict(zip(frames, shot, strict=True)) for shot in zip(*frames.values(), strict=True)]
        )
        if evidence.shadow("atoms", "probe") < -3 * CLEAR_SHADOW and not {"atoms", "probe"} & set(
            evidence.dark
        ):
            raise EigenshotError(
                "the shadow is in the 'probe' frames, not in the 'atoms' frames: swap the two"
            )


def with_table(feed: Feed, options: Options) -> tuple[Feed, list[str]]:
    """The shots that `where` selects, with the table's parameters, and a note on how those were joined."""
    notes, joined = [], pd.DataFrame()
    if options.table is not None:
        joined, note = join(read_table(options.table), list(feed.names))
        feed, notes = feed.with_parameters(joined), [note]
    if options.where:  # parameters that are in the files take a pass to read
        parameters = joined if set(options.where) <= set(joined.columns) else feed.parameters()
        feed = feed.select(matching(parameters, options.where)).held()
    return feed, notes


def are_files(source: object) -> bool:
    paths = source if isinstance(source, list | tuple) and source else [source]
    return all(isinstance(path, str | PathLike) for path in paths)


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
