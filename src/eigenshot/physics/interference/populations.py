"""Count the atoms in each port of images without background, nearly as quietly as a fit of the true shape."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np
from scipy import fft, ndimage

from eigenshot.arrays import Array
from eigenshot.compute.blocks import Blocks, even_slices
from eigenshot.compute.inputs import blocks_of
from eigenshot.compute.threads import each
from eigenshot.physics.clouds.view import blur
from eigenshot.physics.interference.ports import rim_of
from eigenshot.physics.lowrank import SKETCH, LowRank, Noise, flat

FEWEST_ATOMS = 0.03  # of the usual number: a shot with fewer has failed
CORE = 0.1  # of a port's mean height: further out are its wings


@dataclass(frozen=True)
class Populations:
    """Summed densities.

    Attributes:
        counts: `(shots, ports)`.
        covariance: `(ports, ports)`, of one shot's counts.
        centres: `(ports, 2)`.
        coordinates: `(shots, k)`: the aligned images in an orthonormal basis.
        scatter: The noise of a coordinate.
        excess: The noise's variance behind the atoms, over that in the frame as a whole.
    """

    counts: Array
    covariance: Array
    centres: Array
    coordinates: Array
    scatter: float
    excess: float

    @property
    def number(self) -> Array:
        return np.asarray(self.counts.sum(axis=1))

    def share_variances(self, filled: Array) -> Array:
        """What the noise of its own count gives each port's share, on average over these shots."""
        return np.asarray(np.diag(self.covariance) * np.mean(self.number[filled] ** -2))

    def of_ports(self, kept: Array) -> Populations:
        return replace(
            self,
            counts=self.counts[:, kept],
            covariance=self.covariance[kept][:, kept],
            centres=self.centres[kept],
        )


def share_errors(counts: Array, covariance: Array, port: int) -> Array:
    number = counts.sum(axis=1, keepdims=True)
    slopes = (np.eye(counts.shape[1])[port] - counts[:, [port]] / number) / number
    return np.asarray(np.sqrt(np.sum(slopes @ covariance * slopes, axis=1).clip(0)))


def filled_shots(number: Array, error: Array | float, usual: float) -> Array:
    """Those with enough atoms to be read."""
    return np.asarray(number > np.maximum(5 * error, max(FEWEST_ATOMS * usual, 0)))


def count_atoms(
    stack: Blocks, background: LowRank, regions: Array, noise: Noise, envelope: Array | None
) -> Populations:
    """`envelope` is the clouds' shape, where dephasing makes the mean image lopsided."""
    (masks,), corners = _cut_out(regions[None], regions)
    masks, pixels = masks > 0, int(np.count_nonzero(regions))
    patches = _patches(stack, background, regions, masks, noise)
    shape = patches.mean(axis=0) if envelope is None else _cut_out(envelope[None], regions)[0][0]
    edge = noise.edge(len(patches), pixels)
    shifts, centres = _motion(LowRank.of(blocks_of(patches), edge), masks, shape)
    each(lambda some: _move(patches[some], -shifts[some]), even_slices(len(patches), masks.size))

    # Photon noise is higher behind the atoms than in the frame as a whole.
    aligned = LowRank.of(blocks := blocks_of(patches), edge)
    left, freedom = aligned.above(1.5 * edge).residuals(blocks)
    excess = max(1.0, float(np.sum(left**2) / (len(left) * pixels * freedom * noise.variance)))
    low = aligned.above(1.2 * excess * edge)

    smooth = blur(low.patterns[0] * np.sign(low.scores[:, 0].sum()), 1)
    cores = masks & (smooth > CORE * smooth.max(axis=(1, 2), keepdims=True))
    energies = np.sum(flat(low.patterns) ** 2, axis=1)
    score_noise = excess * noise.of_filters(low.patterns) / np.outer(energies, energies)
    sums, covariance = _sums(
        patches, low, np.stack([cores, masks & ~cores]), score_noise, noise, excess, len(background.patterns)
    )
    combination = _wings_from_cores(sums, covariance)
    return Populations(
        counts=sums @ combination,
        covariance=combination.T @ covariance @ combination,
        centres=centres + corners,
        coordinates=low.scores * np.sqrt(energies),
        scatter=float(np.sqrt(np.median((np.diag(score_noise) * energies)[:3]))),
        excess=excess,
    )


def _sums(
    patches: Array,
    low: LowRank,
    zones: Array,
    score_noise: Array,
    noise: Noise,
    excess: float,
    backgrounds: int,
) -> tuple[Array, Array]:
    """Each shot's sums over `zones`, `(kinds, ports, rows, columns)`, side by side; and their covariance."""

    def over_zones(images: Array) -> Array:
        return np.hstack([np.einsum("sprc,prc->sp", images, zone.astype(images.dtype)) for zone in zones])

    # Summing only the low-rank part of each image lets through only the noise that looks like a cloud.
    parts = over_zones(low.patterns)
    sums = low.scores @ parts
    # If the rest of a sum varies by more than its noise, the cloud has shapes that the patterns lack.
    plain = excess * np.diag(noise.of_filters(np.concatenate(list(zones))))
    rest = over_zones(patches) - sums
    trust = _beyond_noise(rest, plain)
    in_patterns = min(1, (len(parts) + 4 * backgrounds) / len(patches))
    return sums + trust * rest, parts.T @ score_noise @ parts + np.diag(
        plain * np.maximum(trust, in_patterns)
    )


def _wings_from_cores(sums: Array, covariance: Array) -> Array:
    """The matrix from sums over cores and wings to counts.

    Wings hold few atoms in much noise, so they are taken to follow the core unless they clearly don't.
    """
    cores, wings = np.split(sums, 2, axis=1)
    slopes = (np.sum(wings * cores, axis=0) / np.sum(cores**2, axis=0).clip(1e-300)).clip(0)
    trust = _beyond_noise(wings - slopes * cores, np.split(np.diag(covariance), 2)[1])
    return np.vstack([np.diag(1 + slopes * (1 - trust)), np.diag(trust)])


def _patches(stack: Blocks, background: LowRank, regions: Array, masks: Array, noise: Noise) -> Array:
    """Each port of each shot without background, `(shots, ports, rows, columns)`.

    The level on a port's rim is taken off as far as it exceeds the noise: it is background too varied for a few patterns.
    """
    stack.resources.require(
        stack.samples * (4 * masks.size + 4 * 8 * SKETCH),
        "the ports of all shots",
        "split the run with where",
    )
    rims = np.array([rim_of(regions, port).ravel() for port in range(len(masks))])
    sizes = rims.sum(axis=1).clip(1)
    averaging, patterns = (rims.T / sizes).astype(np.float32), background.patterns.astype(np.float32)

    def cut(images: Array, scores: Array) -> Array:
        clouds = images - np.tensordot(scores.astype(np.float32), patterns, 1)
        return np.hstack([flat(_cut_out(clouds, regions)[0]), flat(clouds) @ averaging])

    patches, levels = np.split(stack.mapped(cut, background.scores), [masks.size], axis=1)
    patches = patches.reshape(len(patches), *masks.shape)
    offsets = levels * _beyond_noise(levels, noise.covariance.sum() / sizes).astype(np.float32)
    for port in np.flatnonzero(offsets.any(axis=0)):
        np.subtract(patches[:, port], offsets[:, port, None, None], out=patches[:, port], where=masks[port])
    return patches


def _beyond_noise(values: Array, variance: Array | float) -> Array:
    """The share of the values to believe. It is 0 unless they vary by clearly more than the noise."""
    return np.asarray(1 - 2.5 * variance / np.mean(values**2, axis=0, dtype=float).clip(1e-300)).clip(0)


def _cut_out(images: Array, regions: Array) -> tuple[Array, Array]:
    """Each port in a patch of its own, `(images, ports, rows, columns)`, and the patches' corners."""
    boxes = ndimage.find_objects(regions)
    shape = [
        fft.next_fast_len(max(box[axis].stop - box[axis].start for box in boxes) + 2, real=True)
        for axis in (0, 1)
    ]
    patches = np.zeros((len(images), len(boxes), *shape), np.float32)
    for port, box in enumerate(boxes):
        mask = regions[box] == port + 1
        patches[:, port, 1 : 1 + mask.shape[0], 1 : 1 + mask.shape[1]] = images[:, *box] * mask
    return patches, np.array([[span.start - 1 for span in box] for box in boxes])


def _motion(low: LowRank, masks: Array, shape: Array) -> tuple[Array, Array]:
    """Each shot's centre of mass, and the ports' centres.

    Every port is taken about its own centre. A phase gradient moves atoms one way in one port and the
    other way in the others, so it cancels.
    """
    grid = np.indices(masks.shape[1:])
    weight = (shape - 0.2 * shape.max(axis=(1, 2), keepdims=True)).clip(0) + 1e-30 * masks
    centres = np.tensordot(weight, grid, ((1, 2), (1, 2))) / weight.sum(axis=(1, 2))[:, None]
    lever = (grid[:, None] - centres.T[:, :, None, None]) * masks
    moments = low.scores @ (flat(low.patterns) @ flat(lever).T)
    number = low.scores @ flat(low.patterns).sum(axis=1)
    shifts = moments / np.maximum(number, 0.1 * abs(number).mean())[:, None]
    reach = np.array(masks.shape[1:]) / 4
    return (shifts - np.median(shifts, axis=0)).clip(-reach, reach), centres


def _move(patches: Array, shifts: Array) -> None:
    """In place, by the Fourier shift theorem, which keeps every sum as it is."""
    rows, columns = patches.shape[-2:]
    spectra = fft.rfft2(patches)
    spectra *= np.exp(-2j * np.pi * shifts[:, :1] * fft.fftfreq(rows))[:, None, :, None].astype(spectra.dtype)
    spectra *= np.exp(-2j * np.pi * shifts[:, 1:] * fft.rfftfreq(columns))[:, None, None].astype(
        spectra.dtype
    )
    patches[:] = fft.irfft2(spectra, (rows, columns))
