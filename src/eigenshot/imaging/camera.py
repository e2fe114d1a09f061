"""What a few shots show of the camera and the beam, and the light in a frame once its defects are repaired."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.blocks import even_slices
from eigenshot.compute.robust import clipped_variance
from eigenshot.compute.threads import each
from eigenshot.imaging.defects import SPIKE, fill, find_hits, neighbourhoods, spikes_among, strongest
from eigenshot.imaging.exposure import Exposures
from eigenshot.imaging.noise import finest_detail, three_row_strips

ROUNDING_VARIANCE = 1 / 12  # of whole counts
LEAST_SIGNAL_TO_NOISE = 4.0  # of a lit pixel, against the noise of a dark-subtracted one
LEAST_BRIGHTNESS = 0.01  # of a lit pixel, against the beam's peak
HOT = 0.5  # of the light about it: a pixel that always differs by more is broken, and no speckle or dust


@dataclass(frozen=True, eq=False, repr=False)
class Camera:
    """A camera and its probe beam, in counts.

    Attributes:
        beam: The usual light of a probe frame, `(rows, columns)`.
        darks: The usual dark frame of each exposure that has one.
        gain: The variance that one count of light adds: the counts for each photoelectron.
        read_variance: That of a dark-subtracted pixel without light.
        floor: The light that an opaque pixel is raised to.
        broken: The flat indices of the hot and dead pixels.
    """

    beam: Array
    darks: dict[str, Array]
    gain: float
    read_variance: float
    floor: float
    broken: Array

    @classmethod
    def of(cls, few: Exposures) -> Camera:
        """Measure it on a few sound shots."""
        darks = {role: few.dark(role) for role in ("atoms", "probe")}
        usual = {id(dark): _usual(dark) for dark in darks.values() if dark is not None}
        beam = _usual(few.frames["probe"]) - usual.get(id(darks["probe"]), np.float32(0))
        whole_counts = few.frames["atoms"].dtype.kind in "iu"
        read_variance = max(_dark_variance(darks["probe"]), ROUNDING_VARIANCE * whole_counts)
        gain = _gain(few, read_variance)
        # One count, unless the frames are floats in some smaller unit.
        floor = max(
            read_variance**0.5, 1.0 if whole_counts else min(1.0, float(abs(beam).max()) / 1000), 1e-30
        )
        noise = np.sqrt(gain * beam.clip(0) + floor**2)
        ridges = abs(beam - ndimage.uniform_filter(beam, 3))[None]
        places = strongest(ridges, SPIKE / 2 * noise + HOT / 4 * abs(beam))
        found = spikes_among(neighbourhoods(beam[None], places), places, noise.flat[places])
        broken = found.places[abs(found.heights) > HOT * (beam.flat[found.places] - found.heights)]
        fill(beam[None], broken)
        by_role = {role: usual[id(dark)] for role, dark in darks.items() if dark is not None}
        return cls(beam, by_role, gain, read_variance, floor, broken)

    @cached_property
    def noise(self) -> Array:
        """The standard deviation of each pixel of a probe frame."""
        return np.asarray(np.sqrt(self.gain * self.beam.clip(0) + self.floor**2))

    def lit_pixels(self) -> Array:
        """Find where the beam is bright enough for the logarithm to mean something."""
        peak = np.quantile(self.beam.flat[:: self.beam.size // 20_011 + 1], 0.999)
        return np.asarray(
            self.beam > max(LEAST_SIGNAL_TO_NOISE * self.read_variance**0.5, LEAST_BRIGHTNESS * peak, 0)
        )

    def light(self, exposures: Exposures, role: str, out: Array | None = None) -> Array:
        """Subtract the darks from the frames of a role, and repair both. Gives float32 `(shots, rows, columns)`."""
        light = np.empty(exposures.shape, np.float32) if out is None else out
        frames, darks = exposures.frames[role], exposures.dark(role)
        dark_noise = np.broadcast_to(np.float32(self.floor), self.beam.shape)

        def kernel(shots: slice) -> None:
            own = light[shots]
            np.subtract(frames[shots], 0 if darks is None else darks[shots], out=own, dtype=np.float32)
            if darks is not None:
                places, heights = find_hits(darks[shots], self.darks[role], dark_noise)
                own.flat[places] += heights
            if frames.dtype.kind == "f":
                np.nan_to_num(own, copy=False, posinf=0, neginf=0)
            fill(own, self.broken)
            places, heights = find_hits(own, self.beam, self.noise)
            own.flat[places] -= heights

        with np.errstate(invalid="ignore"):  # from shots that hold NaN, which are set aside
            each(kernel, even_slices(len(light), self.beam.size))
        return light


def _usual(frames: Array) -> Array:
    """Average frames without each pixel's highest value, so that no hit gets in, or its lowest, to stay fair."""
    if len(frames) < 3:
        return np.asarray(
            frames.min(axis=0) / 2 + np.minimum(frames.max(axis=0), 2.0 * frames.min(axis=0)) / 2, np.float32
        )
    summed = frames.sum(axis=0, dtype=np.float32) - frames.max(axis=0) - frames.min(axis=0)
    return np.asarray(summed / (len(frames) - 2), np.float32)


def _dark_variance(darks: Array | None) -> float:
    """Measure twice a dark frame's noise variance, from two of them, or else from the neighbours in one."""
    if darks is None:
        return 0.0
    first, last = (darks[shot, :: darks.shape[1] // 64 + 1].astype(np.float32) for shot in (0, -1))
    return clipped_variance(first - last if (first != last).any() else np.diff(first))


def _gain(few: Exposures, read_variance: float) -> float:
    """Measure the gain on the finest detail of atoms / probe, where clouds and fringes have next to none."""
    rows = three_row_strips(few.shape[1], few.shape[0] * few.shape[2])
    atoms, probe = (
        few.light(role, rows).reshape(-1, min(3, few.shape[1]), few.shape[2]) for role in ("atoms", "probe")
    )
    least = max(2 * LEAST_SIGNAL_TO_NOISE * read_variance**0.5, 0.1 * float(np.quantile(probe, 0.99)), 1e-30)
    with np.errstate(invalid="ignore", divide="ignore"):
        detail = finest_detail(np.where(np.minimum(atoms, probe) > least, np.log(atoms / probe), np.nan))
        inverses = [1 / finest_detail(light, mean=True)[np.isfinite(detail)] for light in (atoms, probe)]
    if not len(inverses[0]):
        return 0.0
    photons, reading = sum(inverses), read_variance * sum(inverse**2 for inverse in inverses)
    return max(
        0.0,
        clipped_variance(detail[np.isfinite(detail)] / np.sqrt(photons)) - float(np.mean(reading / photons)),
    )
