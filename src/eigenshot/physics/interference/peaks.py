"""The model-based baseline: Gaussian or Thomas-Fermi fits of every port in every image."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple, TypeAlias

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.batches import accumulate
from eigenshot.compute.blocks import InMemory, even_slices
from eigenshot.compute.threads import each
from eigenshot.errors import EigenshotError, unknown
from eigenshot.imaging.shots import Shots
from eigenshot.physics.causes.model import coordinates_of, reference_of
from eigenshot.physics.causes.usual import GEOMETRY, SHARES, TOTAL
from eigenshot.physics.clouds.view import View, cloud_size, mean_and_error
from eigenshot.physics.fitting import least_squares
from eigenshot.physics.interference.ports import find_centres
from eigenshot.progress import announce
from eigenshot.result import Result, along

TOLERANCE = 1e-5  # of the sum of squares, which float32 hardly resolves
PORT_COST = 0.1  # of the squared residuals, that fixed ports must gain over clouds that are followed
Profile: TypeAlias = Callable[[Array], tuple[Array, Array]]


def _gaussian(q: Array) -> tuple[Array, Array]:
    profile = np.exp(-np.minimum(q, 100) / 2)
    return profile, -profile / 2


def _thomas_fermi(q: Array) -> tuple[Array, Array]:
    root = np.sqrt((1 - q).clip(0))
    return root * root * root, -1.5 * root


# The profile and its derivative against the squared distance q in radii, its area, and its radius over its rms width.
MODELS: dict[str, tuple[Profile, float, float]] = {
    "gaussian": (_gaussian, 2 * np.pi, 1.0),
    "thomas-fermi": (_thomas_fermi, 2 * np.pi / 5, np.sqrt(7)),
}


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class PeakFit(Result):
    """Fits of one cloud a port and an offset. In a shot the clouds share their shape and move together.

    Attributes:
        counts: `(shots, ports)`: each cloud's summed density.
        centres: `(shots, ports, 2)`, as row and column.
        radii: `(shots, 2)`, the long one first. The Gaussian's σ, or the Thomas-Fermi radius.
        angle: `(shots,)`, of the long axis from the direction of the columns toward that of the rows.
        misfit: `(shots,)`: the rms residual.
        residual: An image: each pixel's rms residual over the shots. NaN outside the fitted area.
    """

    model: str
    counts: Array = along("shot port")
    centres: Array = along("shot port axis")
    radii: Array = along("shot radius")
    angle: Array = along("shot")
    offset: Array = along("shot")
    misfit: Array = along("shot")
    converged: Array = along("shot")
    residual: Array = along("*")

    @property
    def shares(self) -> Array:
        """`(shots, ports)`: each port's share of the fitted atoms."""
        return np.asarray(self.counts / self.counts.sum(axis=1, keepdims=True))


class Fits(NamedTuple):
    """The fits of some batches of shots, and each pixel's sum of squared residuals."""

    parameters: list[Array]
    converged: list[Array]
    misfits: list[Array]
    squares: Array


class Start(NamedTuple):
    """The ports' places in a view, and each shot's first parameters."""

    places: Array
    parameters: Array


def fit_peaks(shots: Shots, model: str, centres: Array | None = None) -> PeakFit:
    """Fit each shot, from the blobs in the mean image or from `centres`. Clouds that travel are followed."""
    name = model.casefold().replace("_", "-")
    if name not in MODELS:
        raise unknown("model", model, MODELS)
    profile, area, radius = MODELS[name]
    announce("Fitting the peaks")
    blocks, (mean, error) = shots.blocks, mean_and_error(shots.blocks)
    track = _track(shots) if centres is None else None
    size = min(cloud_size(mean), track.widths.min() if track else np.inf)
    view = View.whole(mean.shape, size / 1.5)
    coarse = view.of(mean)
    if centres is None:
        places = find_centres(coarse, view.of(error), size / view.step)
    else:
        places = (centres + 0.5) / view.step - 0.5
    if not len(places) and not track:
        raise EigenshotError(
            "no cloud stands out in the mean image, so there is nothing to fit: check the shots"
        )
    seeds = np.ones(coarse.shape, bool)
    seeds[*places.round().astype(int).clip(0, np.array(seeds.shape) - 1).T] = False
    near = ndimage.distance_transform_edt(seeds) < 6 * size / view.step
    near = (near | bool(track)) & (view.of(shots.mask) > 0.99)
    points, inverse = np.argwhere(near).astype(np.float32), view.step / (size * radius)
    clouds = blocks.reduced(lambda some: view.of(some)[:, near])
    few = clouds.subsample(step := clouds.samples // 16 + 1).gather()

    starts = [track.start(view.step, area, radius)] if track else []
    if len(places):
        fitted = np.r_[0, 0, inverse, 0, inverse, 0, [coarse[~seeds].mean()] * len(places)][None]
        # The mean gives a start. A few shots then fix the ports' places, which the mean blurs.
        for some in [coarse[near][None]] * 3 + [few] * 2:
            trial, _, left = _least_squares(some, points, places, fitted.repeat(len(some), 0), profile)
            places += _place_step(trial, left, points, places, profile)
            fitted = np.median(trial, axis=0, keepdims=True)
        starts.append(Start(places, fitted.repeat(clouds.samples, 0)))

    def cost(start: Start) -> float:
        left = _least_squares(few, points, start.places, start.parameters[::step], profile)[2]
        return float(np.sum(left**2) * (1 + PORT_COST * (start is not starts[0])))

    # Atoms that pass between ports which overlap look like one cloud that travels.
    places, first = min(starts, key=cost) if len(starts) > 1 else starts[0]

    def fit(images: Array, start: Array) -> Fits:
        found, converged, left = _least_squares(images, points, places, start, profile)
        return Fits(
            [found], [converged], [np.sqrt(np.mean(left**2, axis=1))], np.sum(left**2, axis=0, dtype=float)
        )

    def kernel(batch: InMemory, rows: slice) -> Fits:
        pieces = even_slices(batch.samples, len(points) * (6 + len(places)))
        return reduce(accumulate, each(lambda piece: fit(batch.read(piece), first[rows][piece]), pieces))

    fits = clouds.sweep(kernel)
    fitted, converged, misfit = map(np.concatenate, (fits.parameters, fits.converged, fits.misfits))

    a, b, c = fitted[:, 2:5].T
    curvatures, axes = np.linalg.eigh(np.array([[a * a, a * b], [a * b, b * b + c * c]]).T)
    radii = view.step / np.sqrt(curvatures.clip(1e-12))
    found = view.position(places + fitted[:, None, :2])
    # A fit that has run away stops changing too.
    converged &= np.all((found > -1) & (found < mean.shape), axis=(1, 2)) & (fitted[:, 6:].sum(axis=1) > 0)
    converged &= np.all((radii > view.step / 3) & (radii < radius * max(mean.shape)), axis=1)
    residual = np.full(near.shape, np.nan, np.float32)
    residual[near] = np.sqrt(fits.squares / blocks.samples)
    return PeakFit(
        model=name,
        counts=blocks.with_nan_rows(fitted[:, 6:] * area * radii.prod(axis=1, keepdims=True)),
        centres=blocks.with_nan_rows(found),
        radii=blocks.with_nan_rows(radii),
        angle=blocks.with_nan_rows(
            (np.arctan2(axes[:, 0, 0], axes[:, 1, 0]) + np.pi / 2) % np.pi - np.pi / 2
        ),
        offset=blocks.with_nan_rows(fitted[:, 5]),
        misfit=blocks.with_nan_rows(misfit),
        converged=blocks.with_nan_rows(converged) == 1,
        residual=view.in_frame(residual, np.nan),
    )


class Track(NamedTuple):
    """The usual clouds, and each shot's shift, rms width and summed density in each cloud, in pixels."""

    places: Array
    shifts: Array
    widths: Array
    counts: Array

    def start(self, step: int, area: float, radius: float) -> Start:
        """Express it as parameters in a view that is binned by `step`."""
        radii, zeros = radius * self.widths, np.zeros(len(self.widths))
        heights = self.counts / (area * radii[:, None] ** 2)
        parameters = np.column_stack([self.shifts / step, step / radii, zeros, step / radii, zeros, heights])
        return Start((self.places + 0.5) / step - 0.5, parameters)


def _track(shots: Shots) -> Track | None:
    """Read the clouds' paths off their measures, if they move or grow too much for one start to serve all."""
    usual = reference_of(shots)
    found = coordinates_of(shots, usual).values
    shifts, growth = found[:, GEOMETRY][:, :2], (1 + found[:, GEOMETRY][:, 2:4].mean(axis=1)).clip(0.05)
    if np.linalg.norm(shifts, axis=1).max() < usual.size and growth.max() < 2 * growth.min():
        return None
    shares = usual.shares + found[:, SHARES : SHARES + len(usual.shares)]
    return Track(
        usual.geometry[:, :2], shifts, usual.size * growth, usual.total * (1 + found[:, [TOTAL]]) * shares
    )


def _model(parameters: Array, points: Array, places: Array, profile: Profile) -> tuple[Array, Array]:
    """Images and their derivatives. The parameters are the shift, a, b, c, the offset and the heights.

    The squared distance from a centre is q = (a × row + b × column)² + (c × column)².
    """
    columns = parameters.T[:, :, None].astype(np.float32)
    shift_row, shift_column, a, b, c, offset = columns[:6]
    slopes = np.zeros((len(parameters), len(columns), len(points)), np.float32)
    slopes[:, 5] = 1
    for port, (place, height) in enumerate(zip(places.astype(np.float32), columns[6:], strict=True)):
        row, column = points[:, 0] - place[0] - shift_row, points[:, 1] - place[1] - shift_column
        u, v = a * row + b * column, c * column
        slopes[:, 6 + port], derivative = profile(u * u + v * v)
        u, v = 2 * height * derivative * u, 2 * height * derivative * v
        for index, slope in enumerate((-a * u, -b * u - c * v, u * row, u * column, v * column)):
            slopes[:, index] += slope
    return offset + np.sum(slopes[:, 6:] * np.moveaxis(columns[6:], 0, 1), axis=1), slopes


def _place_step(fitted: Array, left: Array, points: Array, places: Array, profile: Profile) -> Array:
    """A Gauss-Newton step for the ports' places, with each image's own parameters projected out."""
    own = _model(fitted, points, places, profile)[1]
    singles = (
        _model(fitted[:, [*range(6), 6 + port]], points, places[[port]], profile)
        for port in range(len(places))
    )
    moves = np.concatenate([slopes[:, :2] for _, slopes in singles], axis=1)
    moves -= moves @ np.linalg.pinv(own) @ own
    step = (
        np.linalg.lstsq(np.hstack(list(moves)).T, left.ravel(), rcond=1e-3)[0]
        if len(places) > 1
        else np.zeros(2)
    )
    return np.asarray(step.reshape(-1, 2).clip(-1, 1))


@np.errstate(over="ignore", invalid="ignore")  # a fit may run away, and is then marked
def _least_squares(
    images: Array, points: Array, places: Array, start: Array, profile: Profile
) -> tuple[Array, Array, Array]:
    return least_squares(lambda fitted: _model(fitted, points, places, profile), start, images, TOLERANCE)
