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
from eigenshot.compute.file_arrays import WHOLE, Rows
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
from eigenshot.imaging.survey import COARSE_BYTES, Survey, stratified
from eigenshot.options import Options
from eigenshot.progress import announce
from eigenshot.reading.boxes import mask_of, region_of
from eigenshot.reading.raw_shots import RawShots
from eigenshot.reading.stacks import Stacks
from eigenshot.reading.tables.file_names import unit_in
from eigenshot.reading.tables.selection import column_name, logged_as, named

NOTABLE = 1e-3  # of the pixels with atoms: fewer opaque or clipped ones show only in the table and its errors
PIXELS_AT_ONCE = 2**23  # of the atoms frames: more are no faster, and fresh memory is slow to get
# The fewest that share a pass over the library, and the most: each has a matrix of its size squared.
SHOTS_AT_ONCE = 4, 256


class ReducedRun(NamedTuple):
    """Shots whose table has no measures yet, and what it takes to make those."""

    shots: Shots
    backgrounds: Backgrounds


class Batches(NamedTuple):
    backgrounds: list[Backgrounds]
    survey: Survey


class Sifting(NamedTuple):
    """What the user's options say about which shots to use."""

    keep: Array
    exclude: Array
    optics: Optics

    def reasons(self, survey: Survey, shots: Array | slice = WHOLE) -> Array:
        """Why each of these surveyed shots is set aside, or ""."""
        found = np.where(self.keep[shots], survey.problems, survey.reasons)
        found = np.where(self.exclude[shots], "excluded", found)
        unknown = np.isnan(self.optics.factors(survey.table)) & (found == "")
        return np.where(unknown, "its detuning was not logged", found)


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
    if (
        raw.roles == ("atoms",)
        and (sound := sound_pixels(_exposures(raw), Exposures(raw.sample(FEW).frames))) is not None
    ):
        raw, start = raw.with_frames(lambda stack: np.where(sound, stack, 0)), replace(start, lit=sound)
    sifting = Sifting(keep, exclude, (saved or start).optics)
    examples, usable, survey = _examples(raw, sifting)
    if saved is None:
        reduction = prepare(_exposures(examples), usable, start, defringe=options["defringe"])
    else:
        reduction = calibrated(replace(saved, binning=start.binning), _exposures(examples), usable)
    del examples

    announce("Computing the images")
    blocks, backgrounds, survey = _images(raw, reduction, survey, exclude)
    used = (reasons := sifting.reasons(survey)) == ""
    blocks = replace(blocks, used=used)
    assert reduction.noise
    in_use, factor = backgrounds.select(used), reduction.binning
    atoms = np.unpackbits(np.bitwise_or.reduce(in_use.atoms), axis=-1, count=reduction.grid.shape[1])
    remarks, cautions = describe(reduction, in_use, raw.roles)
    run = Run(
        table=pd.concat(
            [
                pd.DataFrame({"file": raw.names}),
                survey.table.rename(columns=lambda name: logged_as(name, ("file", "set_aside"))),
                pd.DataFrame({"set_aside": reasons}),
            ],
            axis=1,
        ),
        parameters=tuple(logged_as(name, ("file", "set_aside")) for name in survey.table.columns),
        mask=binned(reduction.lit, factor) > 0,
        atom_mask=binned(reduction.grid.enlarged(atoms) * reduction.lit, factor) > 0,
        pixel=reduction.optics.pixel and reduction.optics.pixel * factor,
        units=_units(survey.table, raw.units, options["units"] or {}),
        kept=tuple(np.flatnonzero(keep).tolist()),
        remarks=("The saved masks and probes were used.",) if saved else remarks,
        cautions=cautions,
        reduction=reduction,
        noise=reduction.noise.matched_to(in_use.usual_excess()[0]).binned(factor),
    )
    return ReducedRun(Shots(blocks, run), backgrounds)


def _examples(raw: RawShots, sifting: Sifting) -> tuple[RawShots, Array, Survey]:
    """Give the shots to learn the reduction from, which of them are usable, and a survey of them or of all."""

    def drawn(among: Array) -> tuple[Array, RawShots]:
        if len(raw) <= raw.examples:
            return np.ones(len(raw), bool), raw
        chosen = np.isin(np.arange(len(raw)), stratified(np.flatnonzero(among), raw.examples))
        return chosen, raw.select(chosen).in_memory()

    chosen, examples = drawn(~sifting.exclude | sifting.exclude.all())
    survey = Survey.of(examples.stream, sifting.exclude[chosen])
    reasons = sifting.reasons(survey, chosen)
    if not chosen.all() and np.mean(reasons == "") < 0.5:  # the sound shots have to be searched for
        first, exclude = survey, sifting.exclude
        survey = raw.stream.with_footprint(COARSE_BYTES).sweep(
            lambda stacks, rows: first.of_more(stacks, exclude[rows])
        )
        if (usable := sifting.reasons(survey) == "").any():
            chosen, examples = drawn(usable)
            return examples, usable[chosen], survey
    if not (reasons == "").any():
        reason = Counter(reasons).most_common(1)[0][0]
        raise EigenshotError(
            f"no shot is usable ({examples.names[reasons == reason][0]}: {reason}): check the files and the frames option"
        )
    return examples, reasons == "", survey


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
    raw: RawShots, reduction: Reduction, survey: Survey, exclude: Array
) -> tuple[Blocks, Backgrounds, Survey]:
    """Survey and reduce all shots. Images that don't fit in memory are made again, from their fits, in each later pass."""
    resources, factor = raw.stream.resources.less(reduction.nbytes), reduction.binning
    stream = raw.stream.using(resources).with_footprint(8 * reduction.lit.size + COARSE_BYTES)
    shape, surveyed = (raw.shape[0] // factor, raw.shape[1] // factor), len(survey.problems) == len(raw)
    size = 4 * len(raw) * prod(shape)
    in_memory = not stream.distributed and resources.fits(size, 2 / 3)
    images = np.empty((len(raw) * in_memory, *shape), np.float32)

    def kernel(stacks: Stacks, rows: slice) -> Batches:
        own = survey.select(rows) if surveyed else survey.of_more(stacks, exclude[rows])
        factors = reduction.optics.factors(own.table.reindex(columns=survey.table.columns))
        direct = in_memory and factor == 1
        found = reduction.reduce(
            _unchanged(stacks, own.problems != ""),
            np.nan_to_num(factors, nan=1),
            images[rows] if direct else None,
        )
        if in_memory and not direct:
            images[rows] = binned(found.images, factor)
        return Batches([found.backgrounds], own)

    at_once = int(np.clip(PIXELS_AT_ONCE // reduction.lit.size, *SHOTS_AT_ONCE))
    parts, whole = stream.sweep(kernel, stream.using(resources.less(size * in_memory)).batches(at_once))
    backgrounds, blank = Backgrounds.joined(parts), whole.problems != ""
    if in_memory:
        images[blank] = np.nan
        return blocks_of(images, None, resources.less(size)), backgrounds, whole

    def again(stacks: Stacks, rows: Rows) -> Array:
        made = reduction.again(_unchanged(stacks, blank[rows]), backgrounds.select(rows))
        made[blank[rows]] = np.nan
        return binned(made, factor) if factor > 1 else made

    return (
        OutOfCore(stream.then(again), images.dtype, sample_shape=shape, resources=resources),
        backgrounds,
        whole,
    )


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
        f"no atom-free area is left in {some(~found.matched).replace('every', 'any')}, so {unmatched}.": not found.matched.all(),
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
