"""Read an interferometer: tell its kind, turn what was measured into a phase, and test the result."""

from dataclasses import replace

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.imaging.pipeline import NOTABLE
from eigenshot.imaging.shots import Shots
from eigenshot.physics.clouds.view import mean_and_error
from eigenshot.physics.interference.arcsine import folded_phase
from eigenshot.physics.interference.circle import wrapped
from eigenshot.physics.interference.ends import Ends, ends_of_a_scan, ends_of_a_spread, ends_of_a_visibility
from eigenshot.physics.interference.fractions import read_fractions, read_fractions_as
from eigenshot.physics.interference.fringe import fit_fringe
from eigenshot.physics.interference.peaks import PeakFit
from eigenshot.physics.interference.phase import FEWEST_SHOTS, Phase
from eigenshot.physics.interference.phase_noise import allan_deviation, atoms_in, noise_budget
from eigenshot.physics.interference.ports import Reference
from eigenshot.physics.interference.readout import Readout, read_ports
from eigenshot.physics.interference.spatial.readout import read_fringes, read_fringes_as
from eigenshot.physics.interference.spatial.search import FEWEST_RADIANS, mean_wavevector
from eigenshot.progress import announce

CLEAR_EXCHANGE = 0.05  # of the atoms: two full fringes across a condensate move 0.03
MOST_OUTSIDE = 0.02  # of the shots: with more outside the fringe, its ends are in doubt
SLOPE = 0.7  # of the steepest: the half of the fringe that counts as its middle
LOCKED = 0.5  # radians rms: a phase that scatters by more was not held, so its scatter is no noise
FIT_TOLERANCE = 0.02  # in the fraction: a Gaussian fitted to a condensate is off by as much


def measure(
    shots: Shots, drawn: Array | None, reference: Reference | None, *, ports_known: bool = False
) -> Phase:
    """What the images show by themselves: populations, and the phase where it is written across the clouds.

    Args:
        ports_known: Ridges in the mean image are ports, and not fringes that stay put.
    """
    if shots.blocks.samples < FEWEST_SHOTS:
        raise EigenshotError(
            f"too few shots, {shots.blocks.samples}: telling the ports from the background takes at least {FEWEST_SHOTS}"
        )
    announce("Reading the ports")
    mean, error = mean_and_error(shots.blocks)
    blank = replace(Phase.blank(shots.run, mean), shots=shots)
    readout = read_ports(shots.blocks, mean, error, drawn)
    result = read_fractions(blank, readout, None)
    steady = drawn is None and not ports_known
    if not _are_ports(result, readout) and (fringes := read_fringes(shots, blank, reference, steady=steady)):
        return _with_imaging_doubts(fringes)
    return _with_imaging_doubts(result if reference is None else read_fractions(blank, readout, reference))


def _are_ports(result: Phase, readout: Readout | None) -> bool:
    """Whether the phase moves atoms between the clouds. Two fringes across each would leave the shares be."""
    if not result.detected or not readout:
        return False
    if readout.fringe is None:
        return bool(np.nanstd(result.shares, axis=0).max() > CLEAR_EXCHANGE)
    fringe = readout.fringe * (readout.regions == result.reference + 1)
    shape = np.cov(np.indices(fringe.shape).reshape(2, -1), aweights=abs(fringe).ravel())
    wavevector = mean_wavevector(fringe)
    return bool(wavevector @ shape @ wavevector < FEWEST_RADIANS**2 and result.visibility > CLEAR_EXCHANGE)


def measure_as(shots: Shots, basis: Phase) -> Phase:
    """The same, with the ports or the fringes of an earlier result."""
    if not basis.detected or not (basis.counter or basis.patterns):
        why = "is from a version that saved none" if basis.detected else "shows no interference"
        raise EigenshotError(f"the basis has no read-out, as it {why}: run phase on a scan, and give that")
    if shots.mask.shape != basis.mean.shape:
        raise EigenshotError(
            f"the shots have shape {shots.mask.shape}, and the basis {basis.mean.shape}: load them alike"
        )
    known = replace(
        basis,
        run=shots.run,
        shots=shots,
        doubts=tuple(f"in the basis, {doubt}" for doubt in basis.doubts),
        phase=(unknown := np.full(len(shots), np.nan)),
        phase_error=unknown,
        noise={},
        **dict.fromkeys(("scan", "fringe", "unfolded", "residual", "peaks", "allan")),  # type: ignore[arg-type]
    )
    result = read_fringes_as(shots, known) if basis.spatial else read_fractions_as(shots, known)
    return _with_imaging_doubts(replace(result, mean=mean_and_error(shots.blocks)[0]))


def with_phase(result: Phase, period: float | None, visibility: float | None, middle: float | None) -> Phase:
    """Add the fringe against the scan, the folded phase where there is no circle, and the noise."""
    if not result.detected or not np.isfinite(result.shares).any():
        return result
    if result.scan is not None:
        values = (
            result.middle + result.visibility / 2 * np.cos(result.phase)
            if result.spatial
            else result.fraction
        )
        known = np.isfinite(values) & np.isfinite(result.scan)
        result = replace(result, fringe=fit_fringe(result.scan[known], values[known], period))
    read_out = _on_the_circle(result) if result.full_circle else _folded(result, visibility, middle)
    return _with_noise(*read_out).doubting(
        {
            "the fraction swings further than the visibility allows: look at the shots that lie outside": (
                read_out[0].outside.sum() > MOST_OUTSIDE * np.isfinite(result.fraction).sum()
            )
        }
    )


def with_peaks(result: Phase, peaks: PeakFit) -> Phase:
    """Doubt the fractions if they differ from a fit's by more than its own misfit explains."""
    assert result.run.noise
    on_ports = (result.regions >= 0) & np.isfinite(peaks.residual)
    noise = np.nanmin([np.nanmedian(peaks.residual), np.nanmedian(peaks.misfit)])
    unexplained = np.sum(np.sqrt((peaks.residual[on_ports] ** 2 - noise**2).clip(0))) / np.nanmean(
        result.number
    )
    misses = abs(peaks.shares[:, result.reference] - result.fraction) - 4 * result.fraction_error
    differ = np.mean(misses > FIT_TOLERANCE + unexplained) > 0.25
    return replace(result, peaks=peaks).doubting(
        {
            "the fit of the peaks describes the images, yet gives other fractions: check the regions, or draw them": differ
        }
    )


def _ends(result: Phase, errors: Array, visibility: float | None, middle: float | None) -> Ends:
    if np.isfinite(result.middle):  # from a basis
        error = result.visibility_error / 2
        return Ends(middle or result.middle, (visibility or result.visibility) / 2, error)
    fringe = result.fringe if result.fringe and result.fringe.significant else None
    read = np.isfinite(result.fraction)
    if visibility and middle:
        return Ends(middle, visibility / 2)
    if visibility:
        return ends_of_a_visibility(visibility, result.fraction[read], errors[read], fringe)
    if fringe and result.scan is not None:
        read &= np.isfinite(result.scan)
        ends = ends_of_a_scan(fringe, result.scan[read], result.fraction[read], errors[read])
    else:
        swings = np.nanstd(result.shares, axis=0)
        ends = ends_of_a_spread(
            result.fraction[read], errors[read], even=swings[result.reference] > 0.9 * swings.max()
        )
    assert result.counter
    return replace(ends, error=float(np.hypot(ends.error, result.counter.bias * ends.swing)))


def _folded(
    result: Phase, visibility: float | None, middle: float | None
) -> tuple[Phase, Array, float, float]:
    """The result, each shot's own error, and the detection and projection noise at mid-fringe."""
    atoms = atoms_in(result.number, result.run).clip(1)
    split = np.sqrt((result.fraction * (1 - result.fraction)).clip(0) / atoms)
    errors = np.hypot(result.fraction_error, np.nan_to_num(split))
    ends = _ends(result, errors, visibility, middle)
    blur = np.sqrt(errors**2 + ends.error**2 + ends.scatter**2)
    outside = ends.exclude(result.fraction, blur)
    phase, phase_error = np.where(
        outside, np.nan, folded_phase(result.fraction, blur, ends.middle, ends.swing)
    )
    result = replace(
        result,
        phase=phase,
        phase_error=phase_error,
        middle=float(ends.middle),
        visibility=float(2 * ends.swing),
        visibility_error=0.0 if visibility else 2 * ends.error,
    ).doubting({ends.doubt: bool(ends.doubt)})
    projection = np.sqrt(
        abs(ends.middle * (1 - ends.middle)) / np.median(atoms[np.isfinite(result.fraction)])
    )
    own = folded_phase(result.fraction, errors, ends.middle, ends.swing)[1]
    return result, own, np.nanmedian(result.fraction_error) / ends.swing, projection / ends.swing


def _on_the_circle(result: Phase) -> tuple[Phase, Array, float, float]:
    """The same. These errors come from the images' scatter, so they hold the atoms' own noise already."""
    read = np.isfinite(result.phase)
    if not read.any():
        return result, result.phase_error, np.nan, np.nan
    # Half of the atoms sit on the slopes of fringes across a cloud, where each tells 1 / contrast of a radian.
    contrast = result.visibility if result.spatial else result.counter.contrast if result.counter else np.nan
    projection = np.sqrt(2 / atoms_in(result.number, result.run).clip(1)) / contrast
    errors = np.where(read, np.fmax(result.phase_error, projection), np.nan)
    detection = np.sqrt(np.median(errors[read] ** 2 - np.nan_to_num(projection[read]) ** 2))
    return replace(result, phase_error=errors), errors, detection, np.median(projection[read])


def _with_noise(result: Phase, errors: Array, detection: float, projection: float) -> Phase:
    """The noise is the scatter about the scan's fringe, or that of a phase that was held."""
    steep = np.isfinite(result.phase)
    if result.fringe and result.fringe.significant and result.scan is not None:
        angle = result.fringe.angle(result.scan)
        series = result.fringe.residuals(result.scan, result.phase, folded=not result.full_circle)
        result = replace(result, unfolded=angle + series, residual=series)
        # A folded phase that strays further is often put on the wrong branch, which hides its noise.
        held = result.full_circle or bool(steep.any() and np.std(series[steep]) < LOCKED)
    else:
        angle = np.full(len(steep), np.angle(np.nansum(np.exp(1j * result.phase))))
        series = wrapped(result.phase - angle)
        held = bool(steep.any() and np.std(series[steep]) < LOCKED)
    steep = np.isfinite(series) & (result.full_circle | (abs(np.sin(angle)) > SLOPE))
    budget = noise_budget(detection, projection, series[steep & held], errors[steep & held])
    return replace(
        result, noise=budget, allan=allan_deviation(np.where(steep | (not held), series, np.nan), result.run)
    )


def _with_imaging_doubts(result: Phase) -> Phase:
    """Name what hides atoms in the ports, and so bends the fractions."""
    checks = {
        "clipped_pixels": "the camera saturates under the ports: lower the probe's power or its duration",
        "opaque_pixels": "the ports are opaque: expand them for longer, or detune the probe",
    }
    table, least = result.run.table, NOTABLE * result.run.atom_mask.sum()
    return result.doubting(
        {
            doubt: np.mean(table[column] > least) > MOST_OUTSIDE
            for column, doubt in checks.items()
            if column in table
        }
    )
