"""From raw frames and the options to Shots: survey them, find masks and probes, and develop them."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream
from eigenshot.compute.blocks import Blocks
from eigenshot.compute.inputs import blocks_of
from eigenshot.compute.out_of_core import OutOfCore
from eigenshot.errors import EigenshotError
from eigenshot.imaging.exposure import Exposures
from eigenshot.imaging.optics import Optics
from eigenshot.imaging.reduction import Reduction, prepare
from eigenshot.imaging.screening import cautions, sound_pixels
from eigenshot.imaging.shots import Shots
from eigenshot.imaging.survey import Survey
from eigenshot.imaging.table import TableMaker
from eigenshot.options import Options
from eigenshot.progress import announce
from eigenshot.reading.boxes import mask_of, region_of
from eigenshot.reading.raw_shots import RawShots
from eigenshot.reading.stacks import Stacks
from eigenshot.reading.tables.selection import named

A_FEW = 8  # shots that show dead pixels and a saturated camera


def reduce_shots(raw: RawShots, chosen: Options, reduction: Reduction | None) -> Shots:
    """With a reduction, its masks and probes are used and none are found."""
    if reduction is not None and reduction.lit.shape != raw.shape:
        raise EigenshotError(
            f"the new frames have shape {raw.shape} and the saved ones {reduction.lit.shape}: give shots of the same camera"
        )
    optics = Optics.of(**{name: chosen[name] for name in Optics.SETTINGS})  # type: ignore[literal-required]
    table_maker = TableMaker(chosen, raw.shape, raw.whole)
    keep, exclude = named(raw.names, chosen["keep"], "keep"), named(raw.names, chosen["exclude"], "exclude")
    atom_mask = chosen["atom_mask"]
    if atom_mask is not None:
        atom_mask = mask_of(atom_mask, raw.whole, "atom_mask")[region_of(chosen["roi"] or {})]

    announce("Screening the shots")
    few = Exposures(raw.sample(A_FEW).frames)
    if (sound := sound_pixels(_exposures(raw), few)) is not None:
        raw = raw.with_frames(lambda stack: np.where(sound, stack, 0))
    survey = Survey.of(raw.stream)
    reasons = np.where(exclude, "excluded", np.where(keep, survey.problems, survey.reasons))
    _check_usable(raw.names, reasons)
    used, notes = reasons == "", ["The saved masks and probes were used."]
    if reduction is None:
        examples = survey.examples(raw.stream, used)
        reduction, notes = prepare(
            _exposures(raw),
            raw.shape,
            used,
            *examples,
            optics,
            defringe=chosen["defringe"],
            atom_mask=atom_mask,
        )
        reduction = reduction if sound is None else replace(reduction, lit=reduction.lit & sound)
        del examples

    announce("Computing the images")
    blocks, measured = _images(raw, reduction, table_maker, survey.problems != "", used)
    run = table_maker.run(raw.names, survey.parameters, reasons, measured, reduction)
    return Shots(
        blocks, replace(run, remarks=(*notes, *run.remarks), cautions=(*reduction.cautions, *cautions(few)))
    )


def _exposures(raw: RawShots) -> Stream[Exposures]:
    return raw.stream.then(lambda stacks, _: Exposures(stacks.frames))


def _check_usable(names: Array, reasons: Array) -> None:
    if (reasons != "").all():
        reason = Counter(reasons).most_common(1)[0][0]
        raise EigenshotError(
            f"no shot is usable ({names[reasons == reason][0]}: {reason}): check the files and the frames option"
        )


def _images(
    raw: RawShots, reduction: Reduction, table_maker: TableMaker, blank: Array, used: Array
) -> tuple[Blocks, dict[str, Array]]:
    """The images and their measures. Images that don't fit in memory are developed again in each later pass."""
    resources = raw.stream.resources.less(reduction.nbytes)
    stream = (
        raw.stream.using(resources)
        .with_footprint(4 * reduction.lit.size)
        .then(partial(_develop, reduction, blank))
    )
    example = table_maker.binned(reduction.lit.astype(np.float32))
    size = len(raw) * example.nbytes
    held = not stream.distributed and resources.fits(size, 2 / 3)
    images = np.empty((len(raw) * held, *example.shape), np.float32)

    def kernel(batch: tuple[Array, Array | None], rows: slice) -> list[dict[str, Array]]:
        if held:
            images[rows] = table_maker.binned(batch[0])
        return [table_maker.measure(*batch, reduction)]

    batches = stream.using(resources.less(size * held)).batches()
    parts = stream.sweep(kernel, batches)
    measured = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if held:
        return blocks_of(images, used, resources.less(size)), measured
    lazy = stream.then(lambda batch, _: table_maker.binned(batch[0]))
    return OutOfCore(
        lazy, example.dtype, sample_shape=example.shape, used=used, resources=resources
    ), measured


def _develop(reduction: Reduction, blank: Array, stacks: Stacks, rows: slice) -> tuple[Array, Array | None]:
    for problem in stacks.problems[(stacks.problems != "") & ~blank[rows]]:
        raise EigenshotError(f"a shot has changed since it was loaded ({problem}): load the shots again")
    images, opaque = reduction.develop(Exposures(stacks.frames))
    images[blank[rows]] = np.nan
    return images, opaque
