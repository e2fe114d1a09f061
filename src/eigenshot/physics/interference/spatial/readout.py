"""From images to each shot's phase, contrast and gradient, and to the run's wavefront."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from eigenshot.arrays import Array
from eigenshot.compute.blocks import Blocks, even_slices, with_nan_rows
from eigenshot.compute.threads import each
from eigenshot.imaging.shots import Shots
from eigenshot.physics.interference.circle import wrapped
from eigenshot.physics.interference.phase import Phase
from eigenshot.physics.interference.populations import filled_shots
from eigenshot.physics.interference.ports import Reference, chosen_port, reading_order
from eigenshot.physics.interference.spatial.learning import learn
from eigenshot.physics.interference.spatial.pattern import (
    CONTRAST_ORDER,
    NUMBER,
    PHASOR,
    SHIFT,
    TILT,
    WAVEFRONT_ORDER,
    FringePattern,
    phasors,
)
from eigenshot.physics.interference.spatial.search import (
    FAINTEST_FRINGES,
    SHOTS_TO_SEARCH,
    find_fringes,
    ripple_beside,
)
from eigenshot.physics.interference.spatial.shot_fits import PROBES, ShotFits, fit_shots
from eigenshot.physics.interference.spatial.surfaces import Cosines
from eigenshot.progress import announce

MOST_SHOTS_TO_LEARN, FEWEST_SHOTS_TO_LEARN = 128, 32  # their pattern adds under 1% and 3% to a shot's error
PIXELS_TO_LEARN = 1_000_000  # of all those shots, so that a large cloud takes seconds
VISIBLE = 0.03  # of a cloud's peak, down to which its wavefront is given
MOST_MISFIT = 0.1  # radians that the model may leave unexplained: a twentieth of that goes into the phase
SPOILED = 3  # times the usual misfit: shots with twice the atoms stay below it
CLEAR_SHOT = 4  # errors of contrast, which noise gives a free phasor and tilt in 3 shots of 1,000
FEWEST_CLEAR = 0.1  # of the shots: a scan of the timing may leave the others without fringes
UNLUCKY = 3.3  # times its mean, which the χ² of eight probes exceeds once in 1,000 shots


@dataclass(frozen=True)
class Cloud:
    """One cloud's shots. `values` has the phase, the contrast, two gradients and the summed density."""

    pattern: FringePattern
    values: Array
    errors: Array
    fits: ShotFits

    @property
    def clear(self) -> Array:
        """The shots whose fringes stand out."""
        return np.asarray(_clear(self.values, self.errors))


def _clear(values: Array, errors: Array) -> Array:
    return np.asarray(values[:, 1] > np.maximum(CLEAR_SHOT * errors[:, 1], FAINTEST_FRINGES))


def read_fringes(shots: Shots, blank: Phase, reference: Reference | None, *, steady: bool) -> Phase | None:
    """The read-out, if any cloud has fringes across it. They count in the mean image too if `steady`."""
    count = shots.blocks.resources.how_many(SHOTS_TO_SEARCH, 32 * shots.blocks.features, 8)
    few = _some(shots, count).subsample(1).gather()
    starts, parasites = find_fringes(blank.mean, few, steady=steady)
    if not starts:
        return None
    announce("Fitting the fringes")
    starts = [starts[index] for index in reading_order(np.array([start.centre for start in starts]))]
    patterns, covariances = zip(*each(lambda start: _learned(shots, blank.mean, start), starts), strict=True)
    clouds = [_cloud(*_as_usual(pattern, _fitted(shots, blank.mean, pattern))) for pattern in patterns]
    centres = np.array([pattern.centre + pattern.middle for pattern in patterns])
    heights = np.array([np.median(cloud.values[:, -1]) for cloud in clouds])
    port = chosen_port(reference, heights, centres)
    clouds = [_cloud(_following(cloud, clouds[port]), cloud.fits) for cloud in clouds]
    result = replace(
        blank, reference=port, port_centres=centres, parasitic_centres=np.reshape(parasites, (-1, 2))
    )
    result = _combined(_with_maps(result, [cloud.pattern for cloud in clouds], covariances), clouds)
    if np.isfinite(result.phase).sum() < FEWEST_CLEAR * shots.blocks.samples:
        return None
    pattern = clouds[port].pattern
    own = result.visibility * np.sum(pattern.atoms * pattern.cloud)
    return result.doubting(
        {
            "the fringes go on beside the clouds, so they may be the light's: load the raw frames, "
            "from which those are removed": ripple_beside(blank.mean, few[:8], pattern) > own / 2
        }
    )


def read_fringes_as(shots: Shots, known: Phase) -> Phase:
    """Read shots with the `patterns` of an earlier result."""
    clouds = [_cloud(pattern, _fitted(shots, known.mean, pattern)) for pattern in known.patterns]
    changed = any(np.median(cloud.fits.misfit) > 4 * cloud.pattern.excess for cloud in clouds)
    result = _combined(known, clouds)
    return result.doubting(
        {
            "the clouds no longer look like those of the basis: read a new run without one": changed,
            "most shots show no fringes: check the interferometer's contrast": np.isfinite(result.phase).sum()
            < shots.blocks.samples / 2,
        }
    )


def _weight(shots: Shots, mean: Array, pattern: FringePattern) -> Array:
    assert shots.run.noise
    view = pattern.view(mean.shape)
    variance = view.of(shots.run.noise.variance(mean)) / view.step**2
    return np.asarray(pattern.cell * (view.of(shots.mask) > 0.99) / variance.clip(1e-30), float)


def _some(shots: Shots, count: int) -> Blocks:
    """Drawn by chance, since every nth shot of a scan may have the same phase."""
    chosen = np.random.default_rng(0).permutation(shots.blocks.samples) < count
    return replace(shots.blocks, used=with_nan_rows(chosen, shots.run.used) == 1)


def _learned(shots: Shots, mean: Array, start: FringePattern) -> tuple[FringePattern, Array]:
    count = np.clip(PIXELS_TO_LEARN // start.cell.size, FEWEST_SHOTS_TO_LEARN, MOST_SHOTS_TO_LEARN)
    images = _some(shots, count).mapped(start.view(mean.shape).of)
    return learn(start, images.astype(float), _weight(shots, mean, start))


def _fitted(shots: Shots, mean: Array, pattern: FringePattern) -> ShotFits:
    view, weight = pattern.view(mean.shape), _weight(shots, mean, pattern)

    def rows(images: Array) -> Array:
        pieces = even_slices(len(images), 8 * weight.size)
        return np.concatenate(
            [fit_shots(pattern, view.of(images[some]).astype(float), weight) for some in pieces]
        )

    return ShotFits.of(shots.blocks.mapped(rows))


def _as_usual(pattern: FringePattern, fits: ShotFits) -> tuple[FringePattern, ShotFits]:
    """Give the pattern the run's mean tilt, and its noise: the probes show the atoms' own and a blurred one too."""
    excess = np.median(np.sum(fits.scores**2, axis=1)) / special.chdtri(PROBES, 0.5)
    variances = fits.covariance[:, TILT.start, TILT.start]
    tilt = np.average(fits.values[:, TILT], axis=0, weights=1 / np.maximum(variances, 10 * variances.min()))
    values = fits.values.copy()
    values[:, TILT] -= tilt
    return replace(pattern, carrier=pattern.carrier + tilt, band_excess=float(excess)), replace(
        fits, values=values
    )


def _cloud(pattern: FringePattern, fits: ShotFits) -> Cloud:
    phasor, at_middle = phasors(fits.values), [offset[None] for offset in pattern.middle]
    size, outward = abs(phasor) + 1e-12, np.exp(1j * np.angle(phasor))
    wavevector = pattern.carrier + pattern.slope
    angle = pattern.cosines(WAVEFRONT_ORDER, at_middle).image(pattern.wavefront).item()
    phase = np.angle(phasor) + angle + (pattern.carrier + fits.values[:, TILT]) @ pattern.middle
    binning = np.prod(special.diric(wavevector + fits.values[:, TILT], pattern.step), axis=1)
    scale = (
        np.exp(np.sum(pattern.cosines(CONTRAST_ORDER).image(pattern.local_contrast) * pattern.atoms))
        / binning
    )

    slopes = np.zeros((len(phasor), 5, fits.values.shape[1]))
    slopes[:, 0, PHASOR], slopes[:, 0, TILT] = (
        np.c_[-outward.imag, outward.real] / size[:, None],
        pattern.middle,
    )
    slopes[:, 1, PHASOR], slopes[:, 2:4, TILT] = scale[:, None] * np.c_[outward.real, outward.imag], np.eye(2)
    slopes[:, 4] = fits.sum_slopes
    excess = np.maximum(pattern.band_excess, np.mean(fits.scores**2, axis=1) / UNLUCKY)
    # What a shot leaves far beyond the usual may be fringes that the fit has missed, so all of it counts as error.
    usual = min(pattern.excess, np.median(fits.misfit))
    excess = np.maximum(excess, (fits.misfit - SPOILED * usual) * pattern.cell.sum())
    covariance = fits.covariance * excess[:, None, None] + np.diag(
        pattern.uncertainty**2 * np.ones(slopes.shape[2])
    )
    values = [
        pattern.sign * phase - pattern.lag,
        scale * size,
        pattern.sign * (wavevector + fits.values[:, TILT]),
        fits.values[:, NUMBER] * fits.sum_slopes[:, NUMBER],
    ]
    errors = np.sqrt(np.sum(slopes @ covariance * slopes, axis=2))
    errors[:, 0] = np.hypot(errors[:, 0], _carried(pattern, fits.values[:, SHIFT]))
    return Cloud(pattern, np.column_stack(values), errors, fits)


def _carried(pattern: FringePattern, shifts: Array) -> Array:
    """The phase that the blur carries along with a shifted cloud. A Gaussian one can't show that the blur is real."""
    sides = pattern.atoms.sum(axis=1), pattern.atoms.sum(axis=0)
    squares = [
        2 * side @ (along - middle) ** 2
        for side, along, middle in zip(sides, pattern.offsets, pattern.middle, strict=True)
    ]
    return np.asarray(pattern.blur * shifts @ ((pattern.carrier + pattern.slope) / squares))


def _following(cloud: Cloud, reference: Cloud) -> FringePattern:
    """Give the pattern the sign and the lag at which its phase is the reference's."""
    own, its = cloud.pattern.carrier, reference.pattern.carrier
    rule = np.sign(max(its, key=abs))  # the phase grows along the frame
    along = rule * np.sign(own @ its or 1)
    weights = 1 / (cloud.errors[:, 0] ** 2 + reference.errors[:, 0] ** 2)
    turns = {
        sign: np.average(
            np.exp(1j * (sign * cloud.values[:, 0] - rule * reference.values[:, 0])), weights=weights
        )
        for sign in (along, -along)
    }
    # A steady phase agrees in either sense, and then the ports' fringes are taken to be parallel.
    sign = along if 1 - abs(turns[along]) < 4 * (1 - abs(turns[-along])) + 1e-9 else -along
    return replace(cloud.pattern, sign=int(sign), lag=float(np.angle(turns[sign])))


def _combined(result: Phase, clouds: list[Cloud]) -> Phase:
    """Average over the ports. Where they differ by more than their errors, the errors grow."""
    values, errors = (np.stack([getattr(cloud, name) for cloud in clouds]) for name in ("values", "errors"))
    counts, noise, number = values[..., 4], errors[..., 4], values[..., 4].sum(axis=0)
    filled = filled_shots(number, np.linalg.norm(noise, axis=0), float(np.median(number)))
    values, weights = values[..., :4], errors[..., :4] ** -2
    values[..., 0] = values[result.reference, :, 0] + wrapped(values[..., 0] - values[result.reference, :, 0])
    mean, error = np.average(values, axis=0, weights=weights), weights.sum(axis=0) ** -0.5
    clear = filled & _clear(mean, error)
    apart = np.zeros(4)
    if len(clouds) > 1 and clear.any():
        misses = (values - mean)[:, clear]
        misses[..., 1:] -= np.median(
            misses[..., 1:], axis=1, keepdims=True
        )  # each port has its own contrast and tilt
        squares = np.sum(weights[:, clear] * misses**2, axis=0).mean(axis=0) / (len(clouds) - 1)
        error, apart = (
            error * np.sqrt(squares.clip(1)),
            np.sqrt((squares - 2).clip(0)) * np.median(error[clear], axis=0),
        )

    def by_shot(values: Array, known: Array = filled) -> Array:
        return with_nan_rows(with_nan_rows(values[known], known), result.run.used)

    shares, own = counts / number, np.arange(len(clouds))[:, None] == result.reference
    split = filled & (len(clouds) > 1)
    contrasts, shared = mean[filled, 1], max(cloud.pattern.contrast_error for cloud in clouds)
    visibility, spread = _mean_contrast(contrasts, error[filled, 1])
    misfit, change = np.max([_unexplained(cloud) for cloud in clouds], axis=0)
    return replace(
        result,
        detected=True,
        full_circle=True,
        fraction=by_shot(shares[result.reference], split),
        fraction_error=by_shot(
            np.linalg.norm((own - shares[result.reference]) * noise / number, axis=0), split
        ),
        phase=by_shot(mean[:, 0] % (2 * np.pi), clear),
        phase_error=by_shot(error[:, 0], clear),
        contrast=by_shot(mean[:, 1]),
        contrast_error=by_shot(error[:, 1]),
        gradient=by_shot(mean[:, 2:], clear),
        gradient_error=by_shot(error[:, 2:], clear),
        visibility=visibility,
        visibility_error=float(np.hypot(spread, shared * visibility)),
        middle=0.5,
        shares=by_shot(shares.T),
        number=with_nan_rows(number, result.run.used),
        patterns=tuple(cloud.pattern for cloud in clouds),
    ).doubting(
        {
            "the fringes change their shape from shot to shot, so no single phase describes them: "
            "look for a second set of fringes, or narrow the roi": misfit > MOST_MISFIT,
            "the wavefront differs between the halves of the run: read each by itself, with where": change
            > MOST_MISFIT,
            "the clouds' phases differ from shot to shot, as those of separate interferometers do: "
            "read each by itself, with a roi": apart[0] > MOST_MISFIT / 2,
            "the fringes are too few to be told from the cloud's own shape: vary the phase, or shear it more": shared
            > MOST_MISFIT,
        }
    )


def _mean_contrast(contrasts: Array, errors: Array) -> tuple[float, float]:
    """The mean and its error. All shots count alike, but for those that were read far worse than the others."""
    if not len(contrasts):
        return np.nan, np.nan
    weights = np.maximum(errors, SPOILED * np.median(errors)) ** -2
    mean = np.average(contrasts, weights=weights)
    return float(mean), float(np.linalg.norm(weights * (contrasts - mean)) / weights.sum())


def _unexplained(cloud: Cloud) -> tuple[float, float]:
    """What the probes hold beyond the noise, in radians: in a usual shot, and between the halves of the run."""
    scores, fits = cloud.fits.scores[cloud.clear], cloud.fits
    if len(scores) < 2:
        return 0, 0
    unit = np.median(
        np.sqrt(fits.covariance[:, PHASOR.start, PHASOR.start]) / (abs(phasors(fits.values)) + 1e-12)
    )
    misfit = np.median(np.sum(scores**2, axis=1)) - UNLUCKY * PROBES * np.median(fits.misfit)
    halves = np.array_split(scores, 2)
    variance = sum(half.var(axis=0).sum() / len(half) for half in halves)
    change = np.sum((halves[0].mean(axis=0) - halves[1].mean(axis=0)) ** 2) - UNLUCKY * variance
    return unit * np.sqrt(max(misfit, 0)), unit * np.sqrt(max(change, 0))


def _with_maps(result: Phase, patterns: list[FringePattern], covariances: tuple[Array, ...]) -> Phase:
    maps, regions = np.full((3, *result.mean.shape), np.nan, np.float32), result.regions.copy()
    for port, (pattern, covariance) in enumerate(zip(patterns, covariances, strict=True)):
        view = pattern.view(result.mean.shape)
        offsets = [
            np.arange(span.start, span.stop) - centre
            for span, centre in zip(view.box, pattern.centre, strict=True)
        ]
        cosines = pattern.cosines(WAVEFRONT_ORDER, offsets)
        origin = pattern.cosines(WAVEFRONT_ORDER, [offset[None] for offset in pattern.middle])
        rows, columns = np.ix_(
            *(along - middle for along, middle in zip(offsets, pattern.middle, strict=True))
        )
        bends = pattern.sign * (cosines.image(pattern.wavefront) - origin.image(pattern.wavefront))[0]
        carrier, slope = (
            pattern.sign * (k[0] * rows + k[1] * columns) for k in (pattern.carrier, pattern.slope)
        )
        error = np.sqrt(_variance(cosines, origin, covariance) * pattern.band_excess / pattern.excess)
        visible = view.in_frame(pattern.cloud > VISIBLE * pattern.cloud.max(), False)
        maps[:, visible] = np.stack([bends + carrier + pattern.lag, bends - slope, error])[
            :, visible[view.box]
        ]
        regions[visible] = port
    return replace(
        result,
        regions=regions,
        phase_map=wrapped(maps[0]),
        unwrapped_map=maps[0],
        wavefront=maps[1],
        wavefront_error=maps[2],
    )


def _variance(cosines: Cosines, origin: Cosines, covariance: Array) -> Array:
    """That of a surface's difference from its value at the origin."""
    variances, axes = np.linalg.eigh(covariance)
    modes = (axes * np.sqrt(variances.clip(0))).T
    return np.asarray(sum((cosines.image(mode) - origin.image(mode))[0] ** 2 for mode in modes))
