"""Optical density from dark-subtracted light."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.threads import total
from eigenshot.imaging.exposure import Exposures
from eigenshot.imaging.fringes import ProbeLibrary
from eigenshot.imaging.optics import Optics


def optical_density(
    exposures: Exposures, lit: Array, optics: Optics, floor: float, library: ProbeLibrary | None = None
) -> tuple[Array, Array]:
    """The images, and each shot's count of opaque pixels.

    An opaque pixel is raised to `floor` counts: setting its density to 0 would dig a hole in the
    densest part. Negative densities are kept, since clipping them would bias the atom number.
    """
    images = np.empty(exposures.shape, np.float32)

    def develop(band: slice) -> Array:
        atoms = exposures.light("atoms", band)
        probe = library.rebuild(amounts, band) if library else exposures.light("probe", band)
        inside = lit[band].ravel()
        opaque = np.count_nonzero((atoms < floor) & inside, axis=1) if not atoms.min() >= floor else 0
        np.fmax(atoms, floor, out=atoms)
        np.fmax(probe, floor, out=probe)
        density = np.log(probe / atoms)
        if library:
            density -= bias @ library.noise_shapes(band)
        if optics.log_factor != 1:
            density *= optics.log_factor
        if optics.saturation_counts:
            density += (probe - atoms) / optics.saturation_counts
        density[:, ~inside] = 0
        images[:, band] = density.reshape(len(images), -1, images.shape[2])
        return np.broadcast_to(opaque, len(images))

    with np.errstate(invalid="ignore", divide="ignore"):  # from shots that hold NaN, which are set aside
        amounts = library.fit(exposures) if library else np.empty(0)
        bias = _noise_bias(exposures, library, amounts, floor) if library else np.empty(0)
        return images, total(develop, exposures.bands())


def _noise_bias(exposures: Exposures, library: ProbeLibrary, amounts: Array, floor: float) -> Array:
    """How much of each of the library's noise shapes to subtract from each shot.

    Noise of relative variance v raises the mean of −ln A by v/2. A recorded probe is as noisy and
    cancels that, but a rebuilt one does not: in dim light it would add several percent of atoms.
    """
    free_rows = np.count_nonzero(library.weight.any(axis=1))
    band = slice(None, None, max(1, min(free_rows // 8, np.count_nonzero(library.weight) // 10_000)))
    free = library.weight[band].ravel() > 0
    atoms, probe = exposures.light("atoms", band)[:, free], library.rebuild(amounts, band)[:, free]
    variance = (atoms / np.fmax(probe, floor) - 1).clip(-1, 1) ** 2
    return np.asarray(variance / 2 @ np.linalg.pinv(library.noise_shapes(band)[:, free], rtol=1e-2))
