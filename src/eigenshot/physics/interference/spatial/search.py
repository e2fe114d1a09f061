"""Find the clouds that have fringes on them, and a first pattern for each."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from eigenshot.arrays import Array
from eigenshot.compute.binning import binned
from eigenshot.physics.clouds.view import blur
from eigenshot.physics.interference.ports import FAINTEST
from eigenshot.physics.interference.spatial.pattern import (
    CONTRAST_ORDER,
    ENVELOPE_ORDER,
    WAVEFRONT_ORDER,
    FringePattern,
)
from eigenshot.physics.interference.spatial.surfaces import Cosines, rings
from eigenshot.physics.lowrank import flat

SHOTS_TO_SEARCH = 24
MOST_CLOUDS = 8
OUTLINE = 0.3  # of a cloud's peak: Gaussians that are four widths apart don't touch at this height
OUTLINE_WIDTH = 0.8  # the rms size of the area within that outline, in widths: 0.78 for a Gaussian
CORE = 0.7  # of a cloud's peak: the area above it, against the outline's, tells how sharp the edge is
NEAREST_REACH, REACH = 2.3, 3.4  # widths that are fitted: all of a flat cloud, and 99.9% of a Gaussian
FEWEST_RADIANS = 2.4  # of fringe over one width: two fringes across a condensate's diameter
FEWEST_STEADY_RADIANS = 4  # if they stay put, since two ports side by side look like up to 3.8
FAINTEST_FRINGES = 0.02  # in contrast: imaging leaves as much on any cloud
CLEAR_FRINGES = 3  # times the noise in one shot, so that its phase is known to a third of a radian
LIKENESS = 0.7  # between the fringes' size and the cloud. A wave over the whole frame has 0.3
STANDING = 0.85  # |mean of exp(2iθ)|: a mode of the cloud's shape has 1, and random phases have near 0
STEADY = 0.5  # |mean of exp(iθ)|²: a phase that is less steady than this is no longer standing
CANDIDATES = 3  # peaks of the spectrum that are tried, since the imaging may leave stronger ones
RADIANS_A_PIXEL, PIXELS_A_REACH = 1.1, 12  # that binning leaves: it loses 5% of the contrast


@dataclass(frozen=True)
class Outline:
    """A cloud's area in the frame, its centre, the covariance that gives its widths, and how far it may extend."""

    area: Array
    centre: Array
    shape: Array
    reach: Array

    @property
    def widths(self) -> Array:
        return np.asarray(np.sqrt(np.diag(self.shape)))

    @property
    def box(self) -> tuple[slice, ...]:
        low, high = (self.centre + side * self.reach for side in (-1, 1))
        return tuple(map(slice, low.clip(0).astype(int), np.minimum(high + 1, self.area.shape).astype(int)))

    def radians(self, wavevector: Array) -> float:
        """The phase that a wave gains over one width of the cloud."""
        return float(np.sqrt(wavevector @ self.shape @ wavevector))


def find_fringes(mean: Array, few: Array, *, steady: bool) -> tuple[list[FringePattern], list[Array]]:
    """A first pattern for each cloud with fringes, and the centres of the other clouds.

    Args:
        few: Some of the shots.
        steady: Look for fringes that stay in the mean image too.
    """
    envelope = _without_ridges(mean) if steady else mean
    found = _patterns(envelope, few) if envelope is not mean else ([], [])
    return found if found[0] else _patterns(mean, few)


def _patterns(envelope: Array, few: Array) -> tuple[list[FringePattern], list[Array]]:
    outlines = _outlines(envelope)
    waves: list[tuple[Array, Array] | None] = []
    for outline in outlines:
        waves.append(_wave_on(outline, envelope[outline.box], few[:, *outline.box]))
        if len(waves) == 2 and not any(waves):  # the strongest cloud may be parasitic, but not the next too
            break
    if not any(waves):
        return [], []
    names = np.max([index * outline.area for index, outline in enumerate(outlines, 1)], axis=0)
    nearest = names[*ndimage.distance_transform_edt(names == 0, return_distances=False, return_indices=True)]
    found = [
        _first_pattern(outline, nearest == index, envelope, *wave)
        for index, (outline, wave) in enumerate(zip(outlines, waves, strict=True), 1)
        if wave
    ]
    return found, [outline.centre for outline, wave in zip(outlines, waves, strict=True) if not wave]


def mean_wavevector(wave: Array) -> Array:
    return np.asarray(np.angle([np.vdot(wave[:-1], wave[1:]), np.vdot(wave[:, :-1], wave[:, 1:])]))


def ripple_beside(mean: Array, few: Array, pattern: FringePattern) -> float:
    """The amplitude, where the frame is emptiest, of waves that the cloud is too small to tell from its fringes."""
    empty = mean <= np.quantile(mean, 0.25)
    power = np.mean(abs(fft.fft2((few - mean) * empty)) ** 2, axis=0) / (mean.size * empty.sum())
    radians = np.linalg.norm(
        (_wavevectors(mean.shape) - pattern.carrier - pattern.slope) * pattern.widths, axis=-1
    )
    return float(2 * np.sqrt(max(0, np.sum(power[radians < FEWEST_RADIANS / 2] - np.median(power)))))


def _wavevectors(shape: tuple[int, ...]) -> Array:
    return np.stack(np.meshgrid(*(2 * np.pi * fft.fftfreq(side) for side in shape), indexing="ij"), axis=-1)


def _without_ridges(mean: Array) -> Array:
    """The mean image without its strongest ripple, if that is made of ridges. Ports in a row are round."""
    spectrum, wavevectors = fft.fft2(mean), _wavevectors(mean.shape)
    sizes, lengths = abs(spectrum), np.linalg.norm(wavevectors, axis=-1)
    peak = np.unravel_index(np.argmax((sizes - 6 * np.median(sizes)) * lengths**2), mean.shape)
    ripple, distances = wavevectors[peak], np.linalg.norm(wavevectors - 0.55 * wavevectors[peak], axis=-1)
    if sizes[distances <= distances.min() + 0.1 * lengths[peak]].max() >= sizes[peak]:
        return mean  # no gap parts it from the cloud's own spectrum
    envelope = fft.ifft2(spectrum * np.exp(-((lengths / (0.7 * lengths[peak])) ** 6))).real
    ridge, cloud = _outlines(mean, 1), _outlines(envelope, 1)
    long = ridge and ridge[0].radians(ripple[::-1] * [1, -1]) > FEWEST_RADIANS
    return envelope if long and cloud and cloud[0].radians(ripple) > FEWEST_STEADY_RADIANS else mean


def _outlines(envelope: Array, most: int = MOST_CLOUDS) -> list[Outline]:
    """The clouds, by falling height."""
    left, outlines = blur(envelope, 1) - np.quantile(envelope, 0.25), list[Outline]()
    heights, least = left.copy(), max(3 * FAINTEST * left.max(), 0)
    while len(outlines) < most and left.max() > least:
        islands = ndimage.label(heights > OUTLINE * left.max())[0]
        area = islands == islands.flat[left.argmax()]
        if np.all(left[area] > 0):  # else it is the wing of a cloud that was found before
            pixels = np.argwhere(area)
            shape = (np.cov(pixels.T, bias=True) + np.eye(2) / 12) / OUTLINE_WIDTH**2
            outer, inner = (
                ndimage.binary_fill_holes(part[*map(slice, pixels.min(axis=0), pixels.max(axis=0) + 1)]).sum()
                for part in (area, area & (left > CORE * left.max()))
            )
            softness = (1 - np.sqrt(inner / outer)) / (
                1 - np.sqrt(np.log(CORE) / np.log(OUTLINE))
            )  # 1 for a Gaussian
            reach = np.clip(REACH * (1 + softness) / 2, NEAREST_REACH, REACH) * np.sqrt(np.diag(shape))
            outlines.append(Outline(area, pixels.mean(axis=0), shape, reach))
        left[area] = 0
    return outlines


def _wave_on(outline: Outline, envelope: Array, images: Array) -> tuple[Array, Array] | None:
    """The wavevector and the complex image of a wave that has the cloud's own shape, and stays put or travels."""
    if min(envelope.shape) < 8:
        return None
    # Smooth enough that its derivatives hold nothing of the fringes that the mean of a few shots keeps.
    cloud = ndimage.gaussian_filter(envelope, outline.widths / 3, mode="nearest")
    # What the cloud's number, place and size change is no fringe.
    down, across = np.gradient(cloud)
    changes = np.stack([np.ones_like(cloud), cloud, down, across, *np.gradient(down), np.gradient(across)[1]])
    axes = np.linalg.qr(flat(changes).T.astype(np.float32))[0]
    # The envelope keeps a little of the fringes, so its amount is judged by its smooth part alone.
    numbers = flat(images) @ axes[:, 1] / (envelope.ravel() @ axes[:, 1])
    ripples = flat(images) - np.outer(numbers, envelope).astype(np.float32)
    ripples = (ripples - ripples @ axes @ axes.T).reshape(images.shape)
    taper = np.outer(*(np.hanning(side + 2)[1:-1] ** 0.5 for side in cloud.shape)).astype(np.float32)
    spectra, wavevectors = fft.fft2(ripples * taper, norm="ortho"), _wavevectors(cloud.shape)
    power = np.mean(abs(spectra) ** 2, axis=0)
    left = ndimage.uniform_filter(power, 3, mode="wrap") * (wavevectors @ [1e-3, 1] > 0)
    cloud = (cloud - np.quantile(cloud, 0.1)) * taper
    on_the_cloud = np.mean(abs(fft.fft2(ripples * cloud.astype(np.float32))) ** 2, axis=0) / np.sum(
        cloud**2 + 1e-30
    )
    lengths = np.linalg.norm(wavevectors, axis=-1)
    for _ in range(CANDIDATES):
        peak = wavevectors.reshape(-1, 2)[left.argmax()]
        distances = np.linalg.norm(wavevectors - peak, axis=-1) / (np.linalg.norm(peak) + 1e-9)
        left[np.sum((wavevectors - peak) @ outline.shape * (wavevectors - peak), axis=-1) < 2**2] = 0
        if outline.radians(peak) < 0.7 * FEWEST_RADIANS:
            continue
        band = distances < 1.2
        inside = spectra[:, band] * np.exp(-((distances[band] / 0.8) ** 4))
        energies, mixes = np.linalg.eigh(inside @ inside.conj().T / len(images))
        spectrum = np.zeros(cloud.shape, complex)
        spectrum[band] = mixes[:, -1].conj() @ inside / np.sqrt(len(images))
        wave = fft.ifft2(spectrum, norm="ortho")
        carrier = mean_wavevector(wave)
        # The atoms' own noise lies on the cloud too, but in all directions alike.
        noise = np.quantile(on_the_cloud[abs(lengths / np.linalg.norm(peak) - 1.1) < 0.3], 0.25)
        steady = abs(mixes[:, -1].sum()) ** 2 > STEADY * len(images)
        chance = (1 + np.sqrt(band.sum() / len(images))) ** 2
        if (
            outline.radians(carrier) > FEWEST_RADIANS
            and (steady or not (_standing(mixes[:, -1]) or _only_travels(images, carrier)))
            and energies[-1] > (CLEAR_FRINGES**2 + chance) * noise
            and 2 * np.sqrt(energies[-1]) > FAINTEST_FRINGES * np.linalg.norm(cloud)
            and np.sum(abs(wave) * cloud) ** 2 > LIKENESS * energies[-1] * np.sum(cloud**2)
        ):
            return carrier, wave
    return None


def _standing(amplitudes: Array) -> bool:
    return bool(abs(np.sum(amplitudes**2)) > STANDING * np.sum(abs(amplitudes) ** 2))


def _only_travels(images: Array, wavevector: Array) -> bool:
    """Whether, about each shot's own centre, the wave stands and is part of the cloud's spectrum, with no gap between."""
    lowest, wavevectors = 2 * np.pi / np.array(images.shape[1:]), np.outer([1, 0.7, 0.55, 0.4], wavevector)
    offsets = np.moveaxis(np.indices(images.shape[1:]), 0, -1) - np.array(images.shape[1:]) / 2
    sums = np.tensordot(images, np.exp(-1j * offsets @ np.vstack([np.diag(lowest), wavevectors]).T))
    amplitudes = sums[:, 2:] * np.exp(-1j * np.angle(sums[:, :2]) / lowest @ wavevectors.T)
    mean = amplitudes.mean(axis=0)
    return _standing(amplitudes[:, 0] - mean[0]) and bool(abs(mean[0]) < abs(mean[1:]).max())


def _first_pattern(
    outline: Outline, cell: Array, envelope: Array, carrier: Array, wave: Array
) -> FringePattern:
    step = max(1, int(min(RADIANS_A_PIXEL / abs(carrier).max(), outline.reach.min() / PIXELS_A_REACH)))
    pattern = FringePattern(
        corner=np.array([span.start for span in outline.box]),
        step=step,
        cell=binned(cell[outline.box], step) > 0.5,
        centre=outline.centre,
        widths=outline.widths,
        reach=outline.reach,
        carrier=carrier,
        envelope=np.empty(0),
        wavefront=np.empty(0),
        local_contrast=np.zeros(len(rings(CONTRAST_ORDER))),
    )
    wave = (binned(wave.real, step) + 1j * binned(wave.imag, step)) * pattern.cell
    cloud = binned(envelope[outline.box], step)
    pattern = replace(pattern, envelope=_smooth_fit((pattern.cosines(ENVELOPE_ORDER), cloud, pattern.cell)))
    carrier = carrier + _with_wavefront(pattern, wave).slope
    return _with_wavefront(replace(pattern, carrier=carrier), wave)


def _with_wavefront(pattern: FringePattern, wave: Array) -> FringePattern:
    """Fit the wavefront to the wave's slopes, which need no unwrapping."""
    wave, cosines = wave * pattern.plane_waves(-pattern.carrier[None])[0], pattern.cosines(WAVEFRONT_ORDER)
    turns = wave[1:] * wave[:-1].conj(), wave[:, 1:] * wave[:, :-1].conj()
    slopes = (
        replace(cosines, rows=np.diff(cosines.rows, axis=1)),
        replace(cosines, columns=np.diff(cosines.columns, axis=1)),
    )
    parts = ((terms, np.angle(turn), abs(turn)) for terms, turn in zip(slopes, turns, strict=True))
    return replace(pattern, wavefront=_smooth_fit(*parts))


def _smooth_fit(*parts: tuple[Cosines, Array, Array]) -> Array:
    """The coefficients that fit images with these weights, and leave no more detail than those call for."""
    information = np.sum([terms.products(terms, weight[None]) for terms, _, weight in parts], axis=0)
    pull = sum(terms.overlaps((image * weight)[None, None])[0, 0] for terms, image, weight in parts)
    stiffness = 1e-6 * np.mean(np.diag(information)) * (1 + rings(parts[0][0].order)) ** 4
    return np.asarray(np.linalg.solve(information + np.diag(stiffness), pull))
