"""From raw frames to finished images, with the masks and probes that were found on the way."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream
from eigenshot.compute.binning import binned
from eigenshot.compute.file_arrays import Rows
from eigenshot.compute.threads import each
from eigenshot.errors import EigenshotError
from eigenshot.imaging.density import optical_density
from eigenshot.imaging.exposure import Exposures
from eigenshot.imaging.fringes import PIXELS_A_PATTERN, ProbeLibrary
from eigenshot.imaging.masks import enlarged, find_atoms, lit_pixels, smeared_edges
from eigenshot.imaging.optics import Optics
from eigenshot.progress import announce

FAINT_FRINGE = 0.02  # rms optical density
LEAST_FREE_AREA = 0.1  # of the lit area: on less, a rebuilt probe is a poor guess at the rest


@dataclass(frozen=True, eq=False, repr=False)
class Reduction:
    """All that it takes to turn more frames into images in the same way, at the camera's resolution.

    Attributes:
        lit: Pixels with light.
        atoms: Pixels with atoms in any shot.
        floor: The counts that an opaque pixel is raised to.
        library: The probes for fringe removal, or None where each shot's own probe is used.
    """

    lit: Array
    atoms: Array
    optics: Optics
    floor: float = 1.0
    library: ProbeLibrary | None = None

    @property
    def nbytes(self) -> int:
        return self.library.patterns.nbytes if self.library else 0

    @property
    def cautions(self) -> list[str]:
        lossy = self.library is not None and self.library.left_out >= FAINT_FRINGE
        return ["only some of the probes' fringes could be kept: raise memory, or split the run."] * lossy

    def develop(self, exposures: Exposures) -> tuple[Array, Array | None]:
        """The images, and for absorption images each shot's count of opaque pixels."""
        if not exposures.absorption:
            return exposures.light("atoms").reshape(exposures.shape), None
        return optical_density(exposures, self.lit, self.optics, self.floor, self.library)


def prepare(
    frames: Stream[Exposures],
    shape: tuple[int, ...],
    used: Array,
    examples: Array,
    coarse: Exposures,
    optics: Optics,
    *,
    defringe: bool,
    atom_mask: Array | None,
) -> tuple[Reduction, list[str]]:
    """Find the masks from the examples, whose frames `coarse` has, and the probe library from all used shots.

    Also returns what was done, in words.
    """
    if not coarse.absorption:
        if atom_mask is None:
            images = coarse.light("atoms").reshape(coarse.shape)
            everywhere = np.ones(images.shape[1:], np.float32)
            atom_mask = enlarged(find_atoms(images, everywhere, find_atoms(images, everywhere)), shape)
        return Reduction(np.ones(shape, bool), atom_mask, optics), []

    announce("Finding the atoms")
    beam, ends = frames.sweep(_beam_and_ends, frames.batches_with(examples))
    beam, few = beam / len(examples), Exposures.joined([ends[0], ends[-1]])
    dark_noise = few.dark_noise()
    lit = lit_pixels(beam, dark_noise)
    if not lit.any():
        raise EigenshotError("the probe frames have no light above the dark frames: check the frames option")
    # One count, unless the frames are floats in some smaller unit.
    floor = 1.0 if few.frames["atoms"].dtype.kind in "iu" else min(1.0, float(beam.max()) / 1000)
    plain = optical_density(coarse, rough := _coarse_mask(lit, coarse), Optics(), floor)[0]
    if rough.any():
        lit &= ~enlarged(smeared_edges(plain.mean(axis=0), rough), shape)
    if atom_mask is None:
        atom_mask = enlarged(_atoms_in(coarse, plain, lit, floor, dark_noise), shape)
    free, library = lit & ~atom_mask, None
    if not defringe:
        notes = ["Each shot's own probe was used, as fringe removal is off."]
    elif used.sum() == 1:
        notes = ["The shot's own probe was used, as fringe removal takes more than one shot."]
    elif not _room_to_fit(free, lit):
        notes = ["Each shot's own probe was used, as there is no atom-free area to remove fringes by."]
    else:
        announce("Removing fringes")
        del plain
        library = ProbeLibrary.of(frames, used, beam, free)
        notes = _library_notes(library, int(used.sum()), free.sum() / lit.sum())
    return Reduction(lit, atom_mask, optics, floor, library), notes


def _library_notes(library: ProbeLibrary, probes: int, free: float) -> list[str]:
    fitted = f"Fringes were removed with {probes} probes, fitted on the {free:.0%} of the lit area that has no atoms."
    kept = f"{len(library.patterns)} combinations of the probes leave out no fringe above {library.left_out:.2g} rms."
    return [fitted, kept] if library.left_out else [fitted]


class BeamAndEnds(NamedTuple):
    summed_probe: Array
    ends: list[Exposures]


def _beam_and_ends(exposures: Exposures, _: Rows) -> BeamAndEnds:
    return BeamAndEnds(_summed_probe(exposures), [exposures.select(np.array([shot])) for shot in (0, -1)])


def _summed_probe(exposures: Exposures) -> Array:
    sums = each(lambda band: exposures.light("probe", band).sum(axis=0), exposures.bands())
    return np.concatenate(sums).reshape(exposures.shape[1:])


def _room_to_fit(free: Array, lit: Array) -> bool:
    return bool(free.sum() >= max(LEAST_FREE_AREA * lit.sum(), 2 * PIXELS_A_PATTERN))


def _coarse_mask(mask: Array, coarse: Exposures) -> Array:
    rows, columns = coarse.shape[1:]
    return np.asarray(binned(mask, min(len(mask) // rows, mask.shape[1] // columns))[:rows, :columns] > 0.5)


def _atoms_in(coarse: Exposures, plain: Array, lit: Array, floor: float, dark_noise: float) -> Array:
    """The coarse atom mask: found with each shot's own probe, then again once fringes hide no wings."""
    beam = _summed_probe(coarse) / len(plain)
    lit = _coarse_mask(lit, coarse) & (beam > 0)
    weight = beam * lit / np.sqrt(beam.clip(floor) + dark_noise**2)
    atoms = find_atoms(plain, weight)
    for _ in range(2):
        density = plain
        if len(plain) > 1 and _room_to_fit(lit & ~atoms, lit):
            library = ProbeLibrary.of(coarse.stream(), np.ones(len(plain), bool), beam, lit & ~atoms)
            density = optical_density(coarse, lit, Optics(), floor, library)[0]
        atoms = find_atoms(density, weight, atoms)
    # If the little that seems free is dimmed in every shot, it is only the thin part of a wider cloud.
    if (free := lit & ~atoms).any() and free.sum() < 3 * LEAST_FREE_AREA * lit.sum():
        dimming = plain[:, free].mean(axis=1)
        if dimming.mean() > 3 * dimming.std() / np.sqrt(len(dimming)):
            return np.ones_like(atoms)
    return atoms
