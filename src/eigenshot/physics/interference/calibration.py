"""The pulse time at which the contrast is highest."""

from dataclasses import dataclass, replace

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Run
from eigenshot.physics.interference.arcsine import STRAY, log_likelihood
from eigenshot.physics.interference.fractions import CLEAR, LEAST_SWING
from eigenshot.physics.interference.phase import Phase
from eigenshot.progress import announce
from eigenshot.result import Result, along

ROUGH = 0.3  # relative scatter of the contrast about its peak, beyond which that is no peak
FLAT = 0.8  # of the peak: the contrast must surely fall below it within the scan
WALKERS, STEPS = 48, 500
# Uniform priors, with the scan running from −1 to 1: the best time, ln width, ln half-swing at the
# best time, the middle, and ln of the contrast's relative scatter.
LOWER = np.array([-3, np.log(0.02), np.log(1e-3), 0, np.log(1e-3)])
UPPER = np.array([3, np.log(6), np.log(0.55), 1, 0])


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Calibration(Result):
    """Contrast against the scanned time, in the scan's own unit.

    Attributes:
        best: Where a Gaussian contrast envelope peaks. NaN if no interference was `detected`.
        width: That envelope's σ, and `visibility` its height.
        doubts: The consistency checks that failed, each with what to do. `trusted` is True only without any.
        inside: Whether the contrast is seen to fall on both sides. If not, `best` is extrapolated.
        times: The different values of the scan, and `repeats` the shots at each.
        variances: Of the fraction at each time: Fig. 8 of Segal et al. (2010). 0 where it is only noise,
            and NaN for a single shot.
        readout: The ports, or the spatial fringes with each shot's contrast, that the fit rests on.
    """

    detected: bool
    best: float = np.nan
    best_error: float = np.nan
    width: float = np.nan
    width_error: float = np.nan
    visibility: float = np.nan
    visibility_error: float = np.nan
    middle: float = np.nan
    inside: bool = False
    doubts: tuple[str, ...] = ()
    times: Array = along("scanned")
    repeats: Array = along("scanned")
    variances: Array = along("scanned")
    scan: Array = along("shot")
    scan_name: str
    fraction: Array = along("shot")
    fraction_error: Array = along("shot")
    readout: Phase | None = None
    run: Run

    @property
    def trusted(self) -> bool:
        """Interference was detected, and there are no `doubts`."""
        return self.detected and not self.doubts

    def envelope(self, times: Array) -> Array:
        """The fitted visibility at these times."""
        return np.asarray(self.visibility * np.exp(-(((times - self.best) / self.width) ** 2) / 2))


def calibrate_timing(readout: Phase, scan: Array, scan_name: str) -> Calibration:
    """Unless the fringes are spatial, the phase must vary widely among the shots, by chance or on purpose."""
    if (count := len(np.unique(scan[readout.run.used & np.isfinite(scan)]))) < 3:
        raise EigenshotError(f"{scan_name} has only {count} different values: a peak takes at least 3")
    values, errors = readout.fraction, readout.fraction_error
    if readout.contrast is not None and readout.contrast_error is not None:
        values, errors = readout.contrast / 2, readout.contrast_error / 2
    known = np.isfinite(values) & np.isfinite(scan)
    x, values, errors = scan[known], values[known], errors[known]
    times, group, repeats = np.unique(x, return_inverse=True, return_counts=True)
    deviations = values - (np.bincount(group, values) / repeats)[group]
    variances = np.bincount(group, deviations**2) / np.where(repeats > 1, repeats - 1, np.nan)
    if readout.spatial:  # that of the density at one place
        variances = np.bincount(group, values**2) / repeats / 2
    noise = np.maximum(CLEAR**2 * np.bincount(group, errors**2) / repeats, LEAST_SWING**2)
    variances[variances < noise] = 0
    result = Calibration(
        detected=len(times) > 2
        and (readout.detected or bool(np.any((variances > 4 * noise) & (repeats > 3)))),
        doubts=readout.doubts,
        times=times,
        repeats=repeats,
        variances=variances,
        scan=scan,
        scan_name=scan_name,
        fraction=readout.fraction,
        fraction_error=readout.fraction_error,
        readout=readout,
        run=readout.run,
    )
    if not result.detected:
        return result

    announce("Fitting the contrast envelope")
    centre, half = (times[0] + times[-1]) / 2, (times[-1] - times[0]) / 2
    best, width, swing, middle, scatter = _posterior(
        (x - centre) / half, values, errors, spatial=readout.spatial
    ).T
    width, visibility = np.exp(width), 2 * np.exp(swing)
    bias = (
        readout.counter.bias
        if readout.counter
        else max(pattern.contrast_error for pattern in readout.patterns)
    )
    result = replace(
        result,
        best=float(centre + half * np.median(best)),
        best_error=float(half * best.std()),
        width=float(half * np.median(width)),
        width_error=float(half * width.std()),
        visibility=float(np.median(visibility)),
        visibility_error=float(np.hypot(visibility.std(), bias * np.median(visibility))),
        middle=np.nan if readout.spatial else float(np.median(middle)),
        inside=bool(np.mean(abs(best) < 1) > 0.95),
    )
    expected = result.envelope(times) ** 2 / 8
    hollow = (repeats > 3) & (expected > 10 * noise) & (variances < 0.01 * expected)
    lowest = np.exp(-((abs(best) + 1) ** 2 - (abs(best) - 1).clip(0) ** 2) / (2 * width**2))
    checks = {
        "the contrast does not follow a single peak, or the phase does not vary at every time: "
        "scan one peak, and step the phase": np.median(scatter) > np.log(ROUGH) or hollow.any(),
        "the contrast is not seen to fall within the scan: scan further": np.mean(lowest > FLAT) > 0.05,
        f"the fraction follows {scan_name} itself, where a random phase would scatter it: "
        "repeat each value, or fit a fringe with phase": not readout.spatial
        and _smooth(x, (values - result.middle) / np.hypot(result.envelope(x) / 2, CLEAR * errors)),
    }
    return replace(result, doubts=(*result.doubts, *(doubt for doubt, failed in checks.items() if failed)))


def _smooth(x: Array, values: Array) -> bool:
    """Whether neighbours in the scan are more alike than 1 run in 1,000 has them by chance (von Neumann, 1941)."""
    shuffled = np.random.default_rng(0).permutation(len(x))  # a phase may be stepped in order at each time
    ordered = values[shuffled][np.argsort(x[shuffled], kind="stable")]
    return bool(1 - np.mean(np.diff(ordered) ** 2) / (2 * ordered.var()) > 3.1 / np.sqrt(len(x)))


def _posterior(x: Array, values: Array, errors: Array, *, spatial: bool) -> Array:
    """Samples of the parameters, by differential-evolution Monte Carlo (ter Braak, 2006).

    The arcsine law's sharp edges give the likelihood many narrow peaks. They are blurred at first,
    and sharpened as the walkers gather. The values of `spatial` fringes are half-swings, and need no such law.
    """
    rng = np.random.default_rng(0)
    middle = 0 if spatial else np.median(values)
    power = (values - middle) ** 2
    centre = np.average(x, weights=power)
    guess = [
        centre,
        np.log(2 * np.average((x - centre) ** 2, weights=power) + 1e-3) / 2,
        np.log(abs(values - middle).max()),
        middle,
        -3,
    ]
    walkers = (guess + rng.standard_normal((WALKERS, 5)) * [0.2, 0.3, 0.2, 0.01, 1]).clip(LOWER, UPPER)

    def log_posterior(parameters: Array, blur: float) -> Array:
        best, width, peak, middle, scatter = parameters.clip(LOWER, UPPER).T[:, :, None]
        swing = np.exp(peak - ((x - best) / np.exp(width)) ** 2 / 2)
        # The scatter also covers an envelope that is not quite Gaussian, in its wings as at its peak.
        noise = np.sqrt(
            errors**2
            + (np.exp(2 * scatter) + blur**2) * swing * np.exp(peak)
            + (0.1 * blur * np.exp(peak)) ** 2
        )
        if spatial:  # noise adds to the length of a phasor
            misses = (values - np.hypot(swing, errors)) / noise
            logs = np.log(np.exp(-(misses**2) / 2) / noise + STRAY).sum(axis=1)
        else:
            logs = log_likelihood(values, middle, swing, noise, STRAY)
        return np.where(((parameters >= LOWER) & (parameters <= UPPER)).all(axis=1), logs, -np.inf)

    samples = []
    for step in range(STEPS):
        if step % 25 == 0 and step <= STEPS // 2:
            blur = 0.3 * (1 - 2 * step / STEPS) ** 2
            logs = log_posterior(walkers, blur)
            stuck = logs < logs.max() - 15
            walkers[stuck], logs[stuck] = walkers[logs.argmax()], logs.max()
        jumps = (walkers[rng.permutation(WALKERS)] - walkers[rng.permutation(WALKERS)]) * rng.uniform(
            0.1, 0.9, (WALKERS, 1)
        )
        trials = walkers + jumps + 1e-5 * rng.standard_normal(walkers.shape)
        trial_logs = log_posterior(trials, blur)
        taken = trial_logs - logs > -rng.exponential(size=WALKERS)
        walkers[taken], logs[taken] = trials[taken], trial_logs[taken]
        if step > 0.6 * STEPS:
            samples.append(walkers.copy())
    return np.concatenate(samples)
