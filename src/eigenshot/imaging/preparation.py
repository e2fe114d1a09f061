"""Learn from a sample of a run's shots how to reduce them all: the camera, the probes and the faint atoms."""

from dataclasses import replace
from functools import partial

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream
from eigenshot.compute.blocks import even_slices
from eigenshot.compute.threads import each
from eigenshot.errors import EigenshotError
from eigenshot.imaging.camera import Camera
from eigenshot.imaging.density import optical_density
from eigenshot.imaging.exposure import Exposures
from eigenshot.imaging.filling import has_no_background
from eigenshot.imaging.fringes import ProbeLibrary
from eigenshot.imaging.masks import smeared_edges
from eigenshot.imaging.noise import NoiseModel, noise_of_images
from eigenshot.imaging.optics import Optics
from eigenshot.imaging.reduction import Reduction
from eigenshot.imaging.survey import stratified
from eigenshot.progress import announce

FEW = 8  # shots that show the camera
EXAMPLES = 32  # shots, whose mean shows what is too faint for one. It misses half a shot's error at most
UNKNOWN_FLICKER = 0.05  # between two exposures, where no shot shows it: a guess at an unstabilised probe


def calibrated(reduction: Reduction, frames: Stream[Exposures], used: Array) -> Reduction:
    """Measure the camera and the noise on these shots, for a reduction that may come from another run."""
    few = _sample(frames, used, FEW)
    return _with_finder(
        _with_camera(reduction, few, Camera.of(few) if few.absorption else None), frames, used
    )[0]


def prepare(frames: Stream[Exposures], used: Array, start: Reduction, *, defringe: bool) -> Reduction:
    """Complete a reduction that has only the user's options."""
    few = _sample(frames, used, FEW)
    if not few.absorption:
        return _with_faint_atoms(_with_camera(start, few, None), frames, used)
    camera = Camera.of(few)
    lit = camera.lit_pixels()
    if not lit.any():
        raise EigenshotError("the probe frames have no light above the dark frames: check the frames option")
    atoms, probe = (start.grid.means(few.light(role).reshape(few.shape)) for role in ("atoms", "probe"))
    density = optical_density(atoms, probe, camera.floor, Optics())
    if (cells := start.grid.means(lit) > 0.5).any():
        lit &= ~start.grid.enlarged(smeared_edges(np.median(density, axis=0), cells))
    # The clearest parts of each image differ between the shots by the flicker, whatever the cloud.
    clearest = np.quantile(density[:, cells | ~cells.any()], 0.1, axis=1)
    flicker = float(np.hypot(clearest.std(), UNKNOWN_FLICKER / len(clearest) ** 0.5))
    del few

    library = None
    if defringe:
        announce("Removing fringes")
        chosen = stratified(
            np.flatnonzero(used), max(1, frames.resources.how_many(len(used), camera.beam.nbytes, 1 / 5))
        )
        probes = frames.collect(partial(camera.light, role="probe"), frames.batches_with(chosen))
        library = ProbeLibrary.of(probes.pop() if len(probes) == 1 else np.concatenate(probes), camera, lit)
        del probes
    reduction = _with_camera(replace(start, lit=lit, library=library, flicker=flicker), None, camera)
    return _with_faint_atoms(reduction, frames, used)


def _sample(frames: Stream[Exposures], used: Array, count: int) -> Exposures:
    chosen = stratified(np.flatnonzero(used), count)
    return Exposures.joined(frames.collect(lambda exposures: exposures, frames.batches_with(chosen)))


def _with_camera(reduction: Reduction, few: Exposures | None, camera: Camera | None) -> Reduction:
    if camera is None:
        assert few
        return replace(
            reduction,
            camera=None,
            noise=noise_of_images(replace(reduction, camera=None).light(few), reduction.grid),
        )
    nothing = np.zeros_like(camera.beam)
    noise = NoiseModel(
        nothing,
        camera.beam,
        camera.gain,
        max(camera.read_variance, 1e-6 * camera.floor**2),
        camera.floor,
        reduction.optics,
    )
    probes = reduction.library.probes if reduction.library else 1
    return replace(reduction, camera=camera, noise=noise.matched_to(1 + 1 / probes))


def _with_faint_atoms(reduction: Reduction, frames: Stream[Exposures], used: Array) -> Reduction:
    """Mask in every shot the cells where most shots have atoms, and those where only the mean shows them."""
    reduction, signal = _with_finder(reduction, frames, used)
    if reduction.finder is None or len(signal) < 2:
        return reduction
    masks = reduction.finder.find(signal, np.zeros(signal.shape[1:], bool))
    atoms = reduction.finder.common(signal, masks)
    if reduction.camera is None and has_no_background(signal, masks.empty):
        return replace(reduction, atoms=reduction.lit, search=False, finder=None)
    return replace(reduction, atoms=reduction.grid.enlarged(atoms))


def _with_finder(reduction: Reduction, frames: Stream[Exposures], used: Array) -> tuple[Reduction, Array]:
    """Calibrate the test for atoms on some shots, and give their cells too."""
    if not reduction.search:
        return reduction, np.empty(0)
    announce("Finding the atoms")

    def cells_of(exposures: Exposures) -> Array:
        pieces = even_slices(exposures.shape[0], reduction.lit.size)
        return np.concatenate(
            each(
                lambda some: reduction.absorption(part := exposures.select(some), reduction.light(part)),
                pieces,
            )
        )

    chosen = stratified(np.flatnonzero(used), EXAMPLES)
    signal = np.concatenate(frames.collect(cells_of, frames.batches_with(chosen)))
    return replace(
        reduction, finder=reduction.plain_finder().calibrated(signal[:: len(signal) // FEW + 1])
    ), signal
