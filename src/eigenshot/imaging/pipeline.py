"""From raw frames and the options to images: screen the shots, prepare their reduction, and reduce them."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from math import prod
from typing import NamedTuple

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream
from eigenshot.compute.binning import binned
from eigenshot.compute.blocks import Blocks
from eigenshot.compute.file_arrays import Rows
from eigenshot.compute.inputs import blocks_of
from eigenshot.compute.out_of_core import OutOfCore
from eigenshot.errors import EigenshotError
from eigenshot.imaging.background import Backgrounds
from eigenshot.imaging.exposure import Exposures
from eigenshot.imaging.optics import Optics
from eigenshot.imaging.preparation import FEW, calibrated, prepare
from eigenshot.imaging.reduction import Reduction
from eigenshot.imaging.screening import sound_pixels
from eigenshot.imaging.shots import Run, Shots
from eigenshot.imaging.survey import Survey
from eigenshot.options import Options
from eigenshot.progress import announce
from eigenshot.reading.boxes import mask_of, region_of
from eigenshot.reading.raw_shots import RawShots
from eigenshot.reading.stacks import Stacks
from eigenshot.reading.tables.file_names import unit_in
from eigenshot.reading.tables.selection import column_name, logged_as, named

NOTABLE = 1e-3  # of the pixels with atoms: fewer opaque or clipped ones show only in the table and its errors
SHOTS_AT_ONCE = 256  # more are no faster, and each has a matrix of the library's size squared


class ReducedRun(NamedTuple):
    """Shots whose table has no measures yet, and what it takes to make those."""

    shots: Shots
    backgrounds: Backgrounds


def reduce_shots(raw: RawShots, options: Options, saved: Reduction | None) -> ReducedRun:
    """Make the images. With a `saved` reduction, its masks and probes are used and none are found."""
    if saved is not None and saved.lit.shape != raw.shape:
        raise EigenshotError(
            f"the new frames have shape {raw.shape} and the saved ones {saved.lit.shape}: give shots of the same camera"
        )
    start = _from_options(raw, options)
    keep, exclude = named(raw.names, options["keep"], "keep"), named(raw.names, options["exclude"], "exclude")

    if saved and saved.library and "probe" not in raw.roles:
        raise EigenshotError(
            "the saved result was made from raw frames, and these are finished images: "
            "give raw frames, or load these with es.load first"
        )

    announce("Screening the shots")
    if (sound := sound_pixels(_exposures(raw), Exposures(raw.sample(FEW).frames))) is not None:
        raw, start = raw.with_frames(lambda stack: np.where(sound, stack, 0)), replace(start, lit=sound)
    survey, frames = Survey.of(raw.stream, exclude), _exposures(raw)
    reasons = np.where(exclude, "excluded", np.where(keep, survey.problems, survey.reasons))
    factors = (saved or start).optics.factors(survey.parameters)
    reasons = np.where(np.isnan(factors) & (reasons == ""), "its detuning was not logged", reasons)
    if not (used := reasons == "").any():
        reason = Counter(reasons).most_common(1)[0][0]
        raise EigenshotError(
            f"no shot is usable ({raw.names[reasons == reason][0]}: {reason}): check the files and the frames option"
        )
    if saved is None:
        reduction = prepare(frames, used, start, defringe=options["defringe"])
    else:
        reduction = calibrated(replace(saved, binning=start.binning), frames, used)

    announce("Computing the images")
    blocks, backgrounds = _images(raw, reduction, survey.problems != "", used, np.nan_to_num(factors, nan=1))
    assert reduction.noise
    in_use, factor = backgrounds.select(used), reduction.binning
    atoms = np.unpackbits(np.bitwise_or.reduce(in_use.atoms), axis=-1, count=reduction.grid.shape[1])
    remarks, cautions = describe(reduction, in_use, raw.roles)
    run = Run(
        table=pd.concat(
            [
                pd.DataFrame({"file": raw.names}),
                survey.parameters.rename(columns=lambda name: logged_as(name, ("file", "set_aside"))),
                pd.DataFrame({"set_aside": reasons}),
            ],
            axis=1,
        ),
        parameters=tuple(logged_as(name, ("file", "set_aside")) for name in survey.parameters.columns),
        mask=binned(reduction.lit, factor) > 0,
        atom_mask=binned(reduction.grid.enlarged(atoms) * reduction.lit, factor) > 0,
        pixel=reduction.optics.pixel and reduction.optics.pixel * factor,
        units=_units(survey.parameters, raw.units, options["units"] or {}),
        kept=tuple(np.flatnonzero(keep).tolist()),
        remarks=("The saved masks and probes were used.",) if saved else remarks,
        cautions=cautions,
        reduction=reduction,
        noise=reduction.noise.matched_to(in_use.usual_excess()[0]).binned(factor),
    )
    return ReducedRun(Shots(blocks, run), backgrounds)


def _units(parameters: pd.DataFrame, found: Mapping[str, str], given: Mapping[str, str]) -> dict[str, str]:
    units = {name: found.get(name) or unit_in(name) for name in map(str, parameters.columns)}
    units |= {column_name(parameters, name): unit for name, unit in given.items()}
    return {name: unit for name, unit in units.items() if unit}


def _from_options(raw: RawShots, options: Options) -> Reduction:
    if options["binning"] > max(1, min(raw.shape) // 2):
        raise EigenshotError(
            f"binning is {options['binning']}: give at most half the shorter side, {min(raw.shape) // 2}"
        )
    drawn, atoms = options["atom_mask"] is not None, np.zeros(raw.shape, bool)
    if drawn:
        atoms = mask_of(options["atom_mask"], raw.whole, "atom_mask")[region_of(options["roi"] or {})]
    return Reduction(
        lit=np.ones(raw.shape, bool),
        atoms=atoms,
        optics=Optics.of(options),
        binning=options["binning"],
        search=not drawn,
    )


def _exposures(raw: RawShots) -> Stream[Exposures]:
    return raw.stream.then(lambda stacks, _: Exposures(stacks.frames))


def _images(
    raw: RawShots, reduction: Reduction, blank: Array, used: Array, factors: Array
) -> tuple[Blocks, Backgrounds]:
    """Reduce all shots. Images that don't fit in memory are made again, from their fits, in each later pass."""
    resources, factor = raw.stream.resources.less(reduction.nbytes), reduction.binning
    stream = raw.stream.using(resources).with_footprint(8 * reduction.lit.size)
    shape = raw.shape[0] // factor, raw.shape[1] // factor
    size = 4 * len(raw) * prod(shape)
    in_memory = not stream.distributed and resources.fits(size, 2 / 3)
    images = np.empty((len(raw) * in_memory, *shape), np.float32)

    def kernel(stacks: Stacks, rows: slice) -> list[Backgrounds]:
        direct = in_memory and factor == 1
        found = reduction.reduce(
            _unchanged(stacks, blank[rows]), factors[rows], images[rows] if direct else None
        )
        if in_memory and not direct:
            images[rows] = binned(found.images, factor)
        return [found.backgrounds]

    batches = stream.using(resources.less(size * in_memory)).batches(SHOTS_AT_ONCE)
    backgrounds = Backgrounds.joined(stream.sweep(kernel, batches))
    if in_memory:
        images[blank] = np.nan
        return blocks_of(images, used, resources.less(size)), backgrounds

    def again(stacks: Stacks, rows: Rows) -> Array:
        made = reduction.again(_unchanged(stacks, blank[rows]), backgrounds.select(rows))
        made[blank[rows]] = np.nan
        return binned(made, factor) if factor > 1 else made

    return OutOfCore(
        stream.then(again), images.dtype, sample_shape=shape, used=used, resources=resources
    ), backgrounds


def _unchanged(stacks: Stacks, blank: Array) -> Exposures:
    for problem in stacks.problems[(stacks.problems != "") & ~blank]:
        raise EigenshotError(f"a shot has changed since it was loaded ({problem}): load the shots again")
    return Exposures(stacks.frames)


def describe(
    reduction: Reduction, found: Backgrounds, roles: Sequence[str]
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Say what was done to the shots in use, and what could not be corrected."""
    library, shots = reduction.library, len(found.level)

    def some(which: Array) -> str:
        count = np.count_nonzero(which)
        return "the shot" if shots == 1 else "every shot" if count == shots else f"{count} of {shots} shots"

    least = NOTABLE * np.bitwise_count(found.atoms).sum() / shots * reduction.grid.cell**2
    remarks, absorption = [], reduction.camera is not None
    if absorption and library is None:
        remarks.append(
            "Each image has its own probe, as fringe removal is off. The table's values have its power matched."
        )
    elif library and found.matched.any():
        done = (
            f"Fringes were removed with {library.probes} probes"
            if library.probes > 1
            else "The one probe's power was matched"
        )
        remarks.append(f"{done}, fitted where each shot has no atoms.")
    if not found.atoms.any():
        remarks.append("No cloud stands out from the background, so sums are over the whole image.")
    unmatched = (
        "its own probe was used as it is, and its errors include the probe's flicker"
        if absorption
        else "an offset would count as atoms"
    )
    cautions = {
        f"there is no atom-free area in {some(~found.matched)}, so {unmatched}.": not found.matched.all(),
        f"the camera saturates under the atoms in {some(found.clipped > least)}. Densities there are too low, and the errors are widened.": np.any(
            found.clipped > least
        ),
        f"the cloud is opaque in {some(found.opaque > least)}. Atom numbers there are too low, and the errors are widened.": np.any(
            found.opaque > least
        ),
        "there is no dark frame, so densities are too low if the camera adds an offset.": absorption
        and not any("dark" in role for role in roles),
    }
    return tuple(remarks), tuple(text for text, holds in cautions.items() if holds)
