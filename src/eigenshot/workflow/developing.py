"""From raw frames and the options to Shots with their table."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.imaging.develop import Darkroom, prepare
from eigenshot.imaging.exposure import Exposures
from eigenshot.imaging.moments import measure
from eigenshot.imaging.optics import Optics
from eigenshot.imaging.screening import cautions, not_finite, screen, without_dead_pixels
from eigenshot.imaging.shots import Run, Shots
from eigenshot.reading.counts import binned
from eigenshot.reading.plan import region_of
from eigenshot.reading.stacks import Stacks
from eigenshot.separation.blocks import Blocks
from eigenshot.workflow.options import Options
from eigenshot.workflow.selection import named
from eigenshot.workflow.sources import cropping, mask_of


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
            for span, start in zip(cropping(box, whole, f"region {name}"), corner, strict=True)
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
