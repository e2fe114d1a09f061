"""From raw frames and the options to Shots: survey them, find masks and probes, and develop them."""

from collections import Counter
from dataclasses import replace
from functools import partial

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.imaging.develop import Darkroom, prepare
from eigenshot.imaging.exposure import Exposures
from eigenshot.imaging.optics import Optics
from eigenshot.imaging.screening import cautions, sound_pixels
from eigenshot.imaging.shots import Shots
from eigenshot.imaging.survey import Survey
from eigenshot.progress import announce
from eigenshot.reading.feed import Feed
from eigenshot.reading.plan import region_of
from eigenshot.reading.stacks import Stacks
from eigenshot.separation.blocks import Blocks
from eigenshot.separation.intake import blocks_of
from eigenshot.separation.streamed import Streamed
from eigenshot.separation.streams import Stream, Tally
from eigenshot.workflow.options import Options
from eigenshot.workflow.selection import named
from eigenshot.workflow.sources import mask_of
from eigenshot.workflow.tabulating import Ruler

A_FEW = 8  # shots that show dead pixels and a saturated camera


def developed(feed: Feed, chosen: Options, darkroom: Darkroom | None) -> Shots:
    """With a darkroom, its masks and probes are used and none are found."""
    if darkroom is not None and darkroom.lit.shape != feed.shape:
        raise EigenshotError(
            f"the new frames have shape {feed.shape} and the saved ones {darkroom.lit.shape}: give shots of the same camera"
        )
    optics = Optics.of(**{name: getattr(chosen, name) for name in Optics.SETTINGS})
    ruler = Ruler(chosen, feed.shape, feed.whole)
    keep, exclude = named(feed.names, chosen.keep, "keep"), named(feed.names, chosen.exclude, "exclude")
    atom_mask = chosen.atom_mask
    if atom_mask is not None:
        atom_mask = mask_of(atom_mask, feed.whole, "atom_mask")[region_of(chosen.roi or {})]

    announce("Screening the shots")
    few = Exposures(feed.spread(A_FEW).frames)
    if (sound := sound_pixels(_exposures(feed), few)) is not None:
        feed = feed.with_frames(lambda stack: np.where(sound, stack, 0))
    survey = Survey.of(feed.stream)
    reasons = np.where(exclude, "excluded", np.where(keep, survey.problems, survey.reasons))
    _check_usable(feed.names, reasons)
    used, notes = reasons == "", ["The saved masks and probes were used."]
    if darkroom is None:
        examples = survey.examples(feed.stream, used)
        darkroom, notes = prepare(
            _exposures(feed),
            feed.shape,
            used,
            *examples,
            optics,
            defringe=chosen.defringe,
            atom_mask=atom_mask,
        )
        darkroom = darkroom if sound is None else replace(darkroom, lit=darkroom.lit & sound)
        del examples

    announce("Computing the images")
    blocks, measured = _images(feed, darkroom, ruler, survey.problems != "", used)
    run = ruler.run(feed.names, survey.parameters, reasons, measured, darkroom)
    return Shots(blocks, replace(run, notes=(*notes, *cautions(few), *run.notes)))


def _exposures(feed: Feed) -> Stream[Exposures]:
    return feed.stream.then(lambda stacks, _: Exposures(stacks.frames))


def _check_usable(names: Array, reasons: Array) -> None:
    if (reasons != "").all():
        reason = Counter(reasons).most_common(1)[0][0]
        raise EigenshotError(
            f"no shot is usable ({names[reasons == reason][0]}: {reason}): check the files and the frames option"
        )


def _images(
    feed: Feed, darkroom: Darkroom, ruler: Ruler, blank: Array, used: Array
) -> tuple[Blocks, dict[str, Array]]:
    """The images and their measures. Images that don't fit in memory are developed again in each later pass."""
    resources = feed.stream.resources.less(darkroom.nbytes)
    stream = (
        feed.stream.using(resources)
        .with_room_for(4 * darkroom.lit.size)
        .then(partial(_develop, darkroom, blank))
    )
    example = ruler.binned(darkroom.lit.astype(np.float32))
    size = len(feed) * example.nbytes
    held = not stream.distributed and resources.fits(size, 2 / 3)
    images = np.empty((len(feed) * held, *example.shape), np.float32)

    def kernel(slab: tuple[Array, Array | None], rows: slice) -> Tally:
        if held:
            images[rows] = ruler.binned(slab[0])
        return ([ruler.measure(*slab, darkroom)],)

    slabs = stream.using(resources.less(size * held)).slabs()
    (parts,) = stream.sweep(kernel, slabs)
    measured = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    if held:
        return blocks_of(images, used, resources.less(size)), measured
    lazy = stream.then(lambda slab, _: ruler.binned(slab[0]))
    return Streamed(lazy, example.dtype, sample_shape=example.shape, used=used, resources=resources), measured


def _develop(darkroom: Darkroom, blank: Array, stacks: Stacks, rows: slice) -> tuple[Array, Array | None]:
    for problem in stacks.problems[(stacks.problems != "") & ~blank[rows]]:
        raise EigenshotError(f"a shot has changed since it was loaded ({problem}): load the shots again")
    images, opaque = darkroom.develop(Exposures(stacks.frames))
    images[blank[rows]] = np.nan
    return images, opaque
