"""A made-up atom interferometer, whose truth is known."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError, unknown
from eigenshot.result import Brief

# Column density against the squared distance from a cloud's centre, in radii.
PROFILES: dict[str, Callable[[Array], Array]] = {
    "thomas-fermi": lambda r2: (1 - r2).clip(0) ** 1.5,
    "gaussian": lambda r2: np.exp(-2.5 * r2),
    "flat": lambda r2: np.exp(-((1.4 * r2).clip(max=5) ** 4)),
    "ring": lambda r2: np.exp(-(((np.sqrt(r2) - 0.6) / 0.22) ** 2)),
    "bimodal": lambda r2: 0.8 * (1 - 3 * r2).clip(0) ** 1.5 + 0.2 * np.exp(-2.5 * r2),
}


@dataclass(frozen=True, eq=False, repr=False)
class Simulation(Brief):
    """Simulated shots.

    Attributes:
        images: Optical densities with noise, `(shots, rows, columns)`.
        clean: The same without fringes and noise.
        truth: A row a shot: `phase`, `fraction` (of the coherent atoms in the first port), `number`,
            `shift_row`, `shift_column` and `halo`.
        port_centres: `(ports, 2)`, as row and column.
    """

    images: Array
    clean: Array
    truth: pd.DataFrame
    port_centres: Array

    def frames(
        self,
        *,
        counts: float = 4000,
        fringes: float = 0.1,
        seed: int = 0,
        waist: float | None = None,
        speckle: float = 0.0,
        flicker: float = 0.02,
        gain: float = 1.0,
        read_noise: float = 4.0,
        blur: float = 0.0,
        atoms_per_density: float | None = None,
        hits: float = 0.0,
        hot_pixels: int = 0,
        ceiling: int = 65535,
    ) -> dict[str, Array]:
        """Record the clean clouds as a camera does, in a beam whose fringes move between exposures.

        Args:
            counts: The light at the beam's centre.
            fringes: The relative depth of the moving fringes.
            seed: That of all the camera's noise.
            waist: The beam's 1/e² radius in pixels. By default it is 1.26 times the frame along each axis.
            speckle: The relative rms of the beam's fixed structure.
            flicker: The relative rms of the power, from one exposure to the next.
            gain: The counts for each photoelectron.
            read_noise: In counts.
            blur: The Gaussian width of the optics' blur, in pixels.
            atoms_per_density: The atoms in a pixel of density 1, to give the clouds their shot noise.
            hits: The mean number of cosmic rays in a frame.
            hot_pixels: How many pixels are always at the ceiling.
            ceiling: The counts at which the camera saturates.

        Returns:
            The "atoms", "probe" and "dark" frames, each `(shots, rows, columns)` in uint16.
        """
        rng, density = np.random.default_rng(seed), self.clean
        shots, rows, columns = density.shape
        row, column = np.indices((rows, columns))
        radii = (waist, waist) if waist else 1.6**0.5 * np.array([rows, columns])
        beam = counts * np.exp(
            -2 * (((row - 0.45 * rows) / radii[0]) ** 2 + ((column - 0.55 * columns) / radii[1]) ** 2)
        )
        if speckle:
            beam *= np.exp(_camera_noise(rng, (1, rows, columns), speckle, 2)[0])
        if atoms_per_density:
            density = rng.poisson(density * atoms_per_density) / atoms_per_density
        if blur:
            density = ndimage.gaussian_filter(density, (0, blur, blur))
        hot = rng.integers(rows * columns, size=hot_pixels)

        def light() -> Array:
            waves = (0.35 * column + 0.2 * row, 0.12 * column - 0.5 * row)
            ripple = sum(np.cos(wave + rng.normal(0, 0.7, (shots, 1, 1))) for wave in waves)
            return np.asarray(beam * rng.normal(1, flicker, (shots, 1, 1)) * (1 + fringes / 2 * ripple))

        def record(light: Array) -> Array:
            frames = gain * rng.poisson(light / gain) + rng.normal(200, read_noise, light.shape)
            for place in rng.integers(frames.size, size=rng.poisson(hits * shots)) if hits else []:
                track = place + np.arange(rng.integers(1, 5)) * rng.choice([1, columns, columns + 1])
                frames.flat[track % frames.size] += counts * rng.uniform(1, 10)
            frames.reshape(shots, -1)[:, hot] = ceiling
            return np.asarray(frames.round().clip(0, ceiling), np.uint16)

        exposures = {"atoms": light() * np.exp(-density), "probe": light(), "dark": np.zeros(density.shape)}
        return {role: record(exposure) for role, exposure in exposures.items()}


def simulate(
    shots: int = 100,
    *,
    seed: int = 0,
    shape: tuple[int, int] = (64, 192),
    ports: Sequence[tuple[float, float]] = ((0, 0), (0, -56), (0, 56)),
    radii: ArrayLike = (13, 18),
    angle: ArrayLike = 0.0,
    profile: str = "thomas-fermi",
    peak: float = 1.0,
    phase: ArrayLike | None = None,
    visibility: ArrayLike = 0.9,
    middle: float = 0.5,
    dephasing: float = 0.0,
    shear: ArrayLike = (0, 0),
    aberration: float = 0.0,
    parasite: tuple[float, float, float] | None = None,
    number_noise: float = 0.08,
    shift: ArrayLike = (0, 0),
    jitter: tuple[float, float] = (0.7, 0.0),
    halo: float = 0.08,
    halo_noise: float = 0.0,
    fringes: float = 0.0,
    fringe_period: float = 50.0,
    noise: float = 0.03,
    blur: float = 0.0,
) -> Simulation:
    """Simulate the Michelson interferometer of Segal et al. (2010), or one with other geometry.

    Choose this to try a call, or to test an analysis against a known truth.
    The first port holds `middle` + visibility × cos(φ) / 2 of the coherent atoms, and the others share the
    rest. A single port holds all, and shows fringes only under `shear`. Lengths are pixels, and pairs are
    (row, column). `radii`, `angle`, `phase`, `visibility`, `shear` and `shift` may have one value for each shot.

    Args:
        ports: Each cloud's place, from the frame's centre.
        radii: A cloud's radii, before it is turned by `angle` in radians.
        profile: "thomas-fermi", "gaussian", "flat", "ring" or "bimodal".
        peak: The optical density of a port that holds all atoms.
        phase: Drawn evenly from the circle by default.
        dephasing: The phase gained over one radius along the cloud.
        shear: The wavevector of fringes, in radians a pixel. They stay put when the clouds move.
        aberration: The radians by which a curved wavefront bends those fringes at one radius.
        parasite: The place of a cloud that does not interfere, and its atoms over the coherent ones.
        number_noise: The atom number's relative scatter.
        shift: Where the clouds are. `jitter` is the scatter about that.
        halo: The peak density of scattered atoms, and `halo_noise` its relative scatter.
        fringes: The rms amplitude of a wave of period `fringe_period`, left by the imaging.
        noise: A pixel's rms noise, correlated over a Gaussian of width `blur`.

    Returns:
        A `Simulation`, with optical densities `(shots, rows, columns)`, the `truth`, and raw `.frames()`.

    Raises:
        EigenshotError: If the profile is unknown, or a value for each shot has another length.

    Examples:
        >>> es.simulate(5, shape=(48, 160)).images.shape
        (5, 48, 160)
    """
    if profile not in PROFILES:
        raise unknown("profile", profile, PROFILES)
    if shots < 1:
        raise EigenshotError(f"shots is {shots}: give at least 1")
    rng = np.random.default_rng(seed)
    drawn = rng.uniform(0, 2 * np.pi, shots)
    phases = _per_shot(drawn if phase is None else phase, "phase", shots)
    contrasts, angles = _per_shot(visibility, "visibility", shots), _per_shot(angle, "angle", shots)
    sizes = _per_shot(radii, "radii", shots, 2)
    shifts = _per_shot(shift, "shift", shots, 2) + np.multiply(jitter, rng.standard_normal((shots, 2)))
    shears = _per_shot(shear, "shear", shots, 2)
    numbers = rng.normal(1, number_noise, shots).clip(0.05)
    halos = halo * rng.lognormal(0, halo_noise, shots)
    centres = np.add(ports, (np.array(shape) - 1) / 2)
    places = np.vstack([centres, np.add(parasite[:2], (np.array(shape) - 1) / 2)]) if parasite else centres
    grid = np.indices(shape, np.float32)
    scattered = _halo(grid, centres, sizes.mean(axis=0))

    clean, fractions = np.zeros((shots, *shape), np.float32), np.ones(shots)
    for shot, image in enumerate(clean):
        cos, sin = np.cos(angles[shot]), np.sin(angles[shot])
        height = peak * numbers[shot] * sizes.prod(axis=1).mean() / sizes[shot].prod()
        for port, centre in enumerate(places + shifts[shot]):
            reach = 2.5 * sizes[shot].max()
            box = tuple(slice(max(0, int(c - reach)), max(0, int(c + reach) + 2)) for c in centre)
            row, column = grid[:, *box] - centre[:, None, None]
            across, along = (
                (row * cos - column * sin) / sizes[shot, 0],
                (column * cos + row * sin) / sizes[shot, 1],
            )
            cloud = height * PROFILES[profile](across**2 + along**2)
            if parasite and port == len(ports):
                image[box] += cloud * parasite[2]
                continue
            row, column = row + shifts[shot, 0], column + shifts[shot, 1]
            u, v = row / sizes[0, 0], column / sizes[0, 1]
            turn = (
                dephasing * along
                + shears[shot] @ np.stack([row, column], axis=1)
                + aberration * (u * u + u * v - v**3)
            )
            share = middle + contrasts[shot] * np.cos(phases[shot] + turn) / 2
            if len(ports) == 1:
                image[box] += cloud * (share / middle if shears.any() else 1)
                continue
            image[box] += cloud * ((1 - share) / (len(ports) - 1) if port else share)
            if port == 0:
                fractions[shot] = np.sum(cloud * share) / cloud.sum()
        image += numbers[shot] * halos[shot] * scattered

    images = clean + _camera_noise(rng, clean.shape, noise, blur)
    if fringes:
        wave = 2 * np.pi / fringe_period * (0.45 * grid[0] + 0.89 * grid[1])
        amounts = rng.normal(0, fringes, (shots, 2)).astype(np.float32)
        images += np.tensordot(amounts, [np.cos(wave), np.sin(wave)], 1)
    truth = {"phase": phases, "fraction": fractions, "number": numbers}
    truth |= {"shift_row": shifts[:, 0], "shift_column": shifts[:, 1], "halo": halos}
    return Simulation(images, clean, pd.DataFrame(truth), centres)


def _per_shot(value: ArrayLike, name: str, *shape: int) -> Array:
    try:
        return np.broadcast_to(np.asarray(value, float), shape)
    except ValueError as error:
        raise EigenshotError(
            f"{name} has shape {np.shape(value)}: give {shape[1:] or 'one value'} or {shape}"
        ) from error


def _halo(grid: Array, centres: Array, radii: Array) -> Array:
    """A broad cloud of scattered atoms, stretched along the line of the ports."""
    offsets = np.moveaxis(grid, 0, -1) - centres.mean(axis=0)
    spread = 0.8 * np.cov(centres.T, bias=True) + np.eye(2) * radii.prod() * (0.6 if len(centres) > 1 else 3)
    return np.asarray(np.exp(-np.sum(offsets @ np.linalg.inv(spread) * offsets, axis=-1) / 2), np.float32)


def _camera_noise(rng: np.random.Generator, shape: tuple[int, ...], level: float, blur: float) -> Array:
    noise = rng.standard_normal(shape, np.float32)
    if blur:
        noise = ndimage.gaussian_filter(noise, (0, blur, blur), mode="wrap")
        noise /= noise.std()
    noise *= level
    return noise
