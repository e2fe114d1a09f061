"""One cloud with fringes: N × B(x − s) × [1 + C × c(x) × cos(Φ(x) + θ + g·x)] + a smooth background.

The envelope B, the local contrast c and the wavefront Φ belong to the run, and all else to each shot.
The cloud moves and breathes under the fringes, which stay with the light that wrote them.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from eigenshot.arrays import Array
from eigenshot.physics.clouds.view import View
from eigenshot.physics.interference.spatial.surfaces import Cosines

# Cosines along each axis. They resolve 0.4 of the cloud's width in B, 0.8 in Φ and 1.5 in c.
ENVELOPE_ORDER, WAVEFRONT_ORDER, CONTRAST_ORDER = 22, 11, 6
PADDING = 1.15  # of the fitted reach, that the cosines cover: beyond the pixels they are free to level off

# A shot's values. The phasor is C × exp(iθ), and the tilt g is counted from the carrier.
NUMBER, VALUES = 0, 15
SHIFT, STRETCH, PHASOR, TILT, BACKGROUND = slice(1, 3), slice(3, 5), slice(5, 7), slice(7, 9), slice(9, 15)


@dataclass(frozen=True, eq=False)
class FringePattern:
    """What the shots of one cloud share. Lengths are the frame's pixels.

    Attributes:
        corner: The first row and column that are fitted.
        step: The binning.
        cell: The binned pixels that belong to this cloud.
        reach: How far from the `centre` the cloud may extend.
        carrier: The usual wavevector.
        envelope: The cosines' coefficients in B. `wavefront` has those in Φ, and `local_contrast` in ln c.
        blur: The variance of the optics' blur. It shows where the fringes' period varies across the cloud.
        excess: The residuals' variance, over that of the noise model. `band_excess` is the same at the fringes'
            frequency.
        uncertainty: What the pattern's own error adds to that of each of a shot's values.
        contrast_error: The relative error that all shots' contrasts share.
        sign: The sense in which this cloud's phase follows the result's, and `lag` what it adds to that.
    """

    corner: Array
    step: int
    cell: Array
    centre: Array
    widths: Array
    reach: Array
    carrier: Array
    envelope: Array
    wavefront: Array
    local_contrast: Array
    blur: float = 0.0
    excess: float = 1.0
    band_excess: float = 1.0
    uncertainty: Array | float = 0.0
    contrast_error: float = 0.0
    sign: int = 1
    lag: float = 0.0

    def view(self, frame: tuple[int, ...]) -> View:
        return View.at(self.corner, self.step, self.cell.shape, frame)

    @cached_property
    def offsets(self) -> list[Array]:
        """Of the binned rows, and of the columns, from the centre."""
        first = self.corner + (self.step - 1) / 2 - self.centre
        return [
            start + self.step * np.arange(count) for start, count in zip(first, self.cell.shape, strict=True)
        ]

    def cosines(self, order: int, offsets: list[Array] | None = None) -> Cosines:
        pairs = zip(offsets or self.offsets, self.reach, strict=True)
        return Cosines.at([along[None] / (PADDING * reach) for along, reach in pairs], order)

    @cached_property
    def cloud(self) -> Array:
        """B, where the cloud usually is."""
        return np.asarray(self.cosines(ENVELOPE_ORDER).image(self.envelope)[0] * self.cell)

    @cached_property
    def atoms(self) -> Array:
        """Weights for a mean over the cloud, as a fit of the fringes takes it."""
        return np.asarray(self.cloud**2 / np.sum(self.cloud**2))

    @cached_property
    def middle(self) -> Array:
        """The offset from `centre` to which the phase refers. There its error is least."""
        return np.array([self.atoms.sum(axis=1) @ self.offsets[0], self.atoms.sum(axis=0) @ self.offsets[1]])

    @cached_property
    def bends(self) -> Array:
        """The wavefront's gradient without the carrier, `(2, rows, columns)`."""
        return np.array(np.gradient(self.cosines(WAVEFRONT_ORDER).image(self.wavefront)[0], self.step))

    @cached_property
    def slope(self) -> Array:
        """Its mean."""
        return np.asarray(np.sum(self.bends * self.atoms, axis=(1, 2)))

    @cached_property
    def fading(self) -> Array:
        """What a blur of variance 1 takes from ln c, against the cloud's mean."""
        squares = np.sum((self.carrier[:, None, None] + self.bends) ** 2, axis=0) / 2
        return np.asarray((squares - np.sum(squares * self.atoms)).clip(-1, 1))

    @property
    def smear(self) -> float:
        """The variance of the blur and the binning together."""
        return self.blur + (self.step**2 - 1) / 12

    @cached_property
    def wave(self) -> Array:
        """c × exp(iΦ), with the carrier."""
        size = self.cosines(CONTRAST_ORDER).image(self.local_contrast)[0] - self.smear * self.fading
        angle = self.cosines(WAVEFRONT_ORDER).image(self.wavefront)[0]
        return np.asarray(np.exp(size.clip(max=2) + 1j * angle) * self.plane_waves(self.carrier[None])[0])

    @cached_property
    def polynomials(self) -> Array:
        """Up to the second degree, which is enough for a halo."""
        u, v = np.meshgrid(
            *(along / reach for along, reach in zip(self.offsets, self.reach, strict=True)), indexing="ij"
        )
        return np.stack([np.ones_like(u), u, v, u * u, u * v, v * v])

    def plane_waves(self, wavevectors: Array) -> Array:
        rows, columns = (
            np.exp(1j * np.outer(*pair)) for pair in zip(wavevectors.T, self.offsets, strict=True)
        )
        return np.asarray(rows[:, :, None] * columns[:, None])

    @cached_property
    def loose_precision(self) -> Array:
        """A prior on a shot's values, so wide that it only steadies a shot without atoms or fringes."""
        tilts = 2 / self.widths + np.linalg.norm(self.carrier) / 2
        return np.asarray(np.r_[10, self.widths, 0.5, 0.5, 2, 2, tilts, [self.cloud.max()] * 6] ** -2)


def phasors(values: Array) -> Array:
    return np.asarray(values[:, PHASOR] @ [1, 1j])


@dataclass(frozen=True)
class Prediction:
    """The model of some shots.

    Attributes:
        tangents: `(shots, values, rows, columns)`: the images' derivatives by each shot's values.
        fringes: Complex, with the images' oscillating part as the real one.
        modulation: The images' derivative by B, whose terms for each shot are `cosines`.
        by_blur: Their derivative by the blur.
    """

    images: Array
    tangents: Array
    fringes: Array
    modulation: Array
    cosines: Cosines
    by_blur: Array

    @classmethod
    def of(cls, pattern: FringePattern, values: Array) -> Prediction:
        scales = np.exp(-values[:, STRETCH]) / (PADDING * pattern.reach)
        levers = [
            along - shift[:, None] for along, shift in zip(pattern.offsets, values[:, SHIFT].T, strict=True)
        ]
        positions = [lever * scale[:, None] for lever, scale in zip(levers, scales.T, strict=True)]
        cosines, slopes = (kind(positions, ENVELOPE_ORDER) for kind in (Cosines.at, Cosines.slopes_at))
        cloud = cosines.image(pattern.envelope)
        down = Cosines(slopes.rows * scales[:, :1, None], cosines.columns).image(pattern.envelope)
        across = Cosines(cosines.rows, slopes.columns * scales[:, 1:, None]).image(pattern.envelope)

        number, phasor = values[:, NUMBER, None, None], phasors(values)[:, None, None]
        wave = pattern.wave * pattern.plane_waves(values[:, TILT])
        # A blur weights the fringe toward the denser side, and so turns it.
        wavevector = pattern.carrier[:, None, None] + pattern.bends
        lean = number * wave * 1j * (wavevector[0] * down + wavevector[1] * across)
        unit = number * wave * cloud + pattern.smear * lean
        fringes, ripple = phasor * unit, 1 + (phasor * wave).real
        modulation = number * ripple
        down, across = -down * modulation, -across * modulation
        tangents = [
            cloud * ripple,
            down,
            across,
            down * levers[0][:, :, None],
            across * levers[1][:, None],
            unit.real,
            -unit.imag,
            -fringes.imag * pattern.offsets[0][:, None],
            -fringes.imag * pattern.offsets[1],
            *np.broadcast_to(pattern.polynomials[:, None], (6, *cloud.shape)),
        ]
        images = number * cloud + fringes.real + np.tensordot(values[:, BACKGROUND], pattern.polynomials, 1)
        by_blur = (phasor * lean).real - fringes.real * pattern.fading
        return cls(images, np.stack(tangents, axis=1), fringes, modulation, cosines, by_blur)
