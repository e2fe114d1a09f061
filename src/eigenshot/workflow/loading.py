"""`load`: from files or arrays to Shots."""

import pkgutil
import sys
from collections import Counter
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
from eigenshot.imaging.develop import Darkroom, prepare
from eigenshot.imaging.exposure import Exposures
from eigenshot.imaging.moments import measure
from eigenshot.imaging.optics import Optics
from eigenshot.imaging.screening import cautions, not_finite, screen, without_dead_pixels
from eigenshot.imaging.shots import Run, Shots
from eigenshot.reading.counts import CLEAR_SHADOW, Evidence, binned
from eigenshot.reading.files import Listing, list_files
from eigenshot.reading.join import join
from eigenshot.reading.plan import Plan, make_plan, region_of
from eigenshot.reading.stacks import Stacks, read_stacks, stacks_of
from eigenshot.reading.tables import read_table
from eigenshot.separation.blocks import Blocks
from eigenshot.separation.threads import one_blas_thread
from eigenshot.workflow.options import MASK, Options, check_roles
from eigenshot.workflow.recipe import load_options, recorded
from eigenshot.workflow.selection import matching, named

Source: TypeAlias = str | PathLike[str] | Sequence[str | PathLike[str]] | Mapping[str, ArrayLike] | ArrayLike


@one_blas_thread()
def load(source: Source | None = None, *, recipe: str | PathLike[str] | None = None, **options: Any) -> Shots:
    """Read shots, set the failed ones aside, and compute optical densities without fringes.

    Args:
        source: A folder, a glob, a file, a list of files, an array of finished images, or a mapping
            of arrays with the keys "atoms", "probe" and "dark". The recipe's source by default.
        recipe: A TOML file of options. Those given in the call win.
        **options: `frames`, `camera`, `reader`, `table`, `roi`, `binning`; `where`, `exclude`, `keep`; `defringe`,
            `atom_mask`, `regions`, `saturation_counts`, `alpha`, `detuning` (MHz); `species`, `pixel_size` (µm),
            `magnification`, `wavelength` (nm), `linewidth` (MHz). docs/loading.md describes each.
    """
    return load_with(with_recipe(source, recipe, options))


def with_recipe(
    source: Source | None, recipe: str | PathLike[str] | None, options: Mapping[str, Any]
) -> dict[str, Any]:
    """The source and the options that were given, over those of the recipe."""
    given = {name: value for name, value in {"source": source, **options}.items() if value is not None}
    return given if recipe is None else load_options(Path(recipe), given)


def checked(given: Mapping[str, Any]) -> Options:
    if given.get("source") is None:
        raise EigenshotError("there is no source: give the folder with the shots")
    return Options.of({name: value for name, value in given.items() if name != "source"})


def plan_of(source: Any, options: Options) -> Plan:
    return planned(list_files(source, any_suffix=options.reader is not None), options)


def planned(listing: Listing, options: Options) -> Plan:
    return make_plan(listing, options.frames or {}, _reader(options.reader), options.camera)


def load_with(given: Mapping[str, Any], darkroom: Darkroom | None = None) -> Shots:
    """From the source and the options. With a darkroom, its masks and probes are used and none are found."""
    options = checked(given)
    stacks, whole, notes = read(given["source"], options)
    shots = developed(stacks, whole, options, darkroom)
    return replace(shots, run=replace(shots.run, notes=(*notes, *shots.notes), recipe=recorded(given)))


def developed(stacks: Stacks, whole: tuple[int, ...], chosen: Options, darkroom: Darkroom | None) -> Shots:
    """Screen the frames and turn them into images. `whole` is their shape before cropping."""
    optics = Optics.of(**{name: getattr(chosen, name) for name in Optics.SETTINGS})
    exposures, sound = without_dead_pixels(Exposures(stacks.frames))
    coarse = exposures.coarse()
    reasons, blank = _set_aside(stacks, exposures, coarse, chosen)
    if darkroom is None:
        atom_mask = chosen.atom_mask
        if atom_mask is not None:
            atom_mask = mask_of(atom_mask, whole, "atom_mask")[region_of(chosen.roi or {})]
        darkroom, note = prepare(
            exposures, coarse, reasons == "", optics, defringe=chosen.defringe, atom_mask=atom_mask
        )
        darkroom = replace(darkroom, lit=darkroom.lit & sound)
    elif darkroom.lit.shape != exposures.shape[1:]:
        raise EigenshotError(
            f"the new frames have shape {exposures.shape[1:]} and the saved ones {darkroom.lit.shape}: give shots of the same camera"
        )
    else:
        note = "The saved masks and probes were used."
    images, opaque = darkroom.develop(exposures)
    images[blank] = np.nan
    shots = assemble(images, opaque, stacks, reasons, darkroom, chosen, whole)
    return replace(
        shots, run=replace(shots.run, notes=(*filter(None, [note]), *cautions(exposures), *shots.notes))
    )


def read(source: Source, options: Options) -> tuple[Stacks, tuple[int, ...], list[str]]:
    """The chosen shots' frames and parameters, the shape before cropping, and notes on what was guessed."""
    if _is_path(source) or (isinstance(source, list | tuple) and source and all(map(_is_path, source))):
        plan = plan_of(source, options)
        stacks, whole, notes = (
            read_stacks(plan, _crop(options.roi, plan.shape, "roi")),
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
    crop = _crop(options.roi, whole, "roi")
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


def _crop(box: Mapping[str, Any] | None, shape: tuple[int, ...], option: str) -> tuple[slice, slice]:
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
        mask[_crop(region, shape, option)] = True
    elif (mask := np.array(region, bool)).shape != shape:
        raise EigenshotError(f"{option} has shape {mask.shape}: give one of shape {shape}")
    return mask


def _set_aside(
    stacks: Stacks, exposures: Exposures, coarse: Exposures, options: Options
) -> tuple[Array, Array]:
    """Each shot's reason to be set aside or "", and the shots that give no image at all."""
    problems = np.where(not_finite(exposures), "NaN or infinity in its pixels", stacks.problems)
    blank = problems != ""
    reasons = np.where(blank, problems, screen(coarse, ~blank))
    reasons[named(stacks.names, options.keep, "keep") & ~blank] = ""
    reasons[named(stacks.names, options.exclude, "exclude")] = "excluded"
    if (reasons != "").all():
        reason = Counter(reasons).most_common(1)[0][0]
        example = stacks.names[reasons == reason][0]
        raise EigenshotError(
            f"no shot is usable ({example}: {reason}): check the files and the frames option"
        )
    return reasons, blank


def assemble(
    images: Array,
    opaque: Array | None,
    stacks: Stacks,
    reasons: Array,
    darkroom: Darkroom,
    options: Options,
    whole: tuple[int, ...],
) -> Shots:
    """Measure and bin the images, and make the table."""
    used, optics, factor = reasons == "", darkroom.optics, options.binning
    if factor > max(1, min(images.shape[1:]) // 2):
        raise EigenshotError(
            f"binning is {factor}: give at most half the shorter side, {min(images.shape[1:]) // 2}"
        )
    corner = [span.start or 0 for span in region_of(options.roi or {})]
    regions = {}
    for name, box in (options.regions or {}).items():
        rows, columns = (
            slice(max(0, (span.start or 0) - start), None if span.stop is None else max(0, span.stop - start))
            for span, start in zip(_crop(box, whole, f"region {name}"), corner, strict=True)
        )
        regions[name] = rows, columns
        if not images[0][rows, columns].size:
            raise EigenshotError(f"region {name} is {box}: keep it within the roi")
    found = darkroom.atoms.any()
    measured = measure(images, darkroom.atoms if found else darkroom.lit, regions)
    measured["centre_row"] += corner[0]
    measured["centre_column"] += corner[1]
    if optics.atoms_per_density:
        measured = {"atom_number": measured["summed_density"] * optics.atoms_per_density} | measured
    if opaque is not None:
        measured["opaque_pixels"] = opaque
    own = pd.DataFrame(
        {"set_aside": reasons} | {name: np.where(used, v, np.nan) for name, v in measured.items()}
    )
    parameters = stacks.parameters.rename(
        columns=lambda name: f"{name}_logged" if name in ("file", *own) else name
    )
    table = pd.concat([pd.DataFrame({"file": stacks.names}), parameters, own], axis=1)

    mask, atom_mask = darkroom.lit, darkroom.atoms
    if factor > 1:
        images, mask, atom_mask = (
            binned(images, factor),
            binned(mask, factor) > 0,
            binned(atom_mask, factor) > 0,
        )
    run = Run(
        table=table,
        parameters=tuple(parameters.columns),
        mask=mask,
        atom_mask=atom_mask,
        pixel=optics.pixel and optics.pixel * factor,
        notes=()
        if found
        else ("No cloud stands out from the background, so sums are over the whole image.",),
        darkroom=darkroom,
    )
    return Shots(Blocks.of(images, used), run)
