"""Optical density from dark-subtracted light."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.imaging.camera import Camera
from eigenshot.imaging.optics import Optics


def optical_density(
    atoms: Array, probe: Array, floor: float, optics: Optics, factors: Array | None = None
) -> Array:
    """Compute the density in place of `atoms`. The probe is overwritten too. `factors` are those of each shot's detuning.

    An opaque pixel is raised to `floor` counts: setting its density to 0 would dig a hole in the
    densest part. Negative densities are kept, since clipping them would bias the atom number.
    """
    np.maximum(atoms, floor, out=atoms)
    np.maximum(probe, floor, out=probe)
    absorbed = (probe - atoms) / optics.saturation_counts if optics.saturation_counts else None
    np.log(np.divide(probe, atoms, out=atoms), out=atoms)
    if optics.detuning and factors is not None:
        atoms *= factors[:, None, None]
    if optics.log_factor != 1:
        atoms *= optics.log_factor
    if absorbed is not None:
        atoms += absorbed
    return atoms


def unbias(light: Array, camera: Camera, frames: int = 1) -> None:
    """Raise the mean light of so many frames, in place, by as much as its noise lowers the mean of its logarithm."""
    np.maximum(light, camera.floor, out=light)
    light += np.float32(camera.read_variance / 2 / frames) / light
    light += np.float32(camera.gain / 2 / frames)
