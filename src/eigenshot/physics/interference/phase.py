"""The interferometer's phase in every shot, and how far it can be trusted."""

from dataclasses import dataclass, replace

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import with_nan_rows
from eigenshot.errors import EigenshotError
from eigenshot.imaging.pipeline import NOTABLE
from eigenshot.imaging.shots import Run, Shots
from eigenshot.physics.interference.arcsine import fit_arcsine, folded_phase, follows_arcsine
from eigenshot.physics.interference.circle import harmonics
from eigenshot.physics.interference.fringe import Fringe, fit_fringe
from eigenshot.physics.interference.peaks import PeakFit
from eigenshot.physics.interference.readout import Readout, read_ports
from eigenshot.progress import announce
from eigenshot.result import Result, along

FEWEST_SHOTS = 10
CLEAR = 2.5  # times its error that the fraction must vary by
LEAST_SWING = 0.002  # rms: below it, a varying fraction may be the method's own doing
BACKGROUND_DOUBT = 0.02  # the part of the background under the ports that may have been misjudged
MOST_OUTSIDE = 0.02  # of the shots: with more outside the fringe, its ends are in doubt


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Phase(Result):
    """The read-out of an interferometer. Per-shot values are NaN where a shot was set aside or is empty.

    Attributes:
        detected: Atoms move between the ports by clearly more than the noise. If not, `phase` is NaN.
        full_circle: The phase covers [0, 2π). Otherwise it is folded into [0, π].
        doubts: The consistency checks that failed, in words. `trusted` is True only without any.
        fraction: The reference port's share of the coherent atoms.
        phase: In radians, 0 where the fraction peaks. Its overall sign can't be known. NaN where `outside`.
        visibility: The fraction's full swing, about `middle`.
        shares: `(shots, ports)`.
        number: The summed density of the coherent atoms.
        reference: The index of the reference port.
        port_centres: `(ports, 2)`, as row and column.
        regions: An image with each port's index on its region, and −1 elsewhere.
        background: The mean image of what was subtracted: halo, fringes and offset.
        phase_map: With `full_circle`, the phase across the clouds, relative to `phase`.
        fringe: The fit against `scan`, if one was given.
        peaks: The model-based fit, if one was asked for.
    """

    detected: bool
    full_circle: bool = False
    doubts: tuple[str, ...] = ()
    fraction: Array = along("shot")
    fraction_error: Array = along("shot")
    phase: Array = along("shot")
    phase_error: Array = along("shot")
    visibility: float = np.nan
    visibility_error: float = np.nan
    middle: float = np.nan
    shares: Array = along("shot port")
    number: Array = along("shot")
    reference: int = 0
    port_centres: Array = along("port axis")
    regions: Array = along("*")
    mean: Array = along("*")
    background: Array = along("*")
    phase_map: Array | None = along("*", default=None)
    scan: Array | None = along("shot", default=None)
    scan_name: str = "scan"
    fringe: Fringe | None = None
    peaks: PeakFit | None = None
    run: Run

    @property
    def trusted(self) -> bool:
        """Interference was detected, and there are no `doubts`."""
        return self.detected and not self.doubts

    @property
    def outside(self) -> Array:
        """True for each shot whose fraction lies so far outside the fringe that no phase explains it."""
        return np.asarray(self.detected & np.isfinite(self.fraction) & np.isnan(self.phase))


def read_fractions(shots: Shots, drawn: Array | None, reference: int | tuple[float, float] | None) -> Phase:
    """The ports and their shares, and the phase only where dephasing gives it over the full circle."""
    if shots.blocks.samples < FEWEST_SHOTS:
        raise EigenshotError(
            f"too few shots, {shots.blocks.samples}: telling the ports from the background takes at least {FEWEST_SHOTS}"
        )
    announce("Reading the ports")
    mean, readout = read_ports(shots.blocks, drawn)
    blank = np.full(len(shots), np.nan)
    nothing = Phase(
        detected=False,
        **dict.fromkeys(("fraction", "fraction_error", "phase", "phase_error", "number"), blank),  # type: ignore[arg-type]
        shares=np.empty((len(shots), 0)),
        port_centres=np.empty((0, 2)),
        regions=np.full(mean.shape, -1, np.int8),
        mean=mean,
        background=np.zeros_like(mean),
        run=shots.run,
    )
    if readout is None or readout.filled.sum() < FEWEST_SHOTS // 2:
        return nothing

    view, found, filled = readout.view, readout.populations, readout.filled
    read = shots.run.used.copy()
    read[read] = filled
    shares = found.counts[filled] / found.number[filled, None]
    centres = view.position(found.centres)
    port = _reference(reference, shares, centres)
    errors = found.share_error(port)[filled]
    background = np.tensordot(readout.background.scores.mean(axis=0), readout.background.patterns, 1)
    result = replace(
        nothing,
        detected=readout.circle is not None or _exchange(readout, shares[:, port], errors),
        doubts=_doubts(readout, shares, errors) + _imaging_doubts(shots.run),
        fraction=with_nan_rows(shares[:, port], read),
        fraction_error=with_nan_rows(errors, read),
        shares=with_nan_rows(shares, read),
        number=shots.blocks.with_nan_rows(found.number * view.step**2),
        reference=port,
        port_centres=centres,
        regions=view.in_frame(readout.regions.astype(np.int8) - 1, -1),
        background=view.in_frame(background.astype(np.float32), 0),
    )
    return result if readout.circle is None else _on_the_circle(result, readout, read)


def with_phase(result: Phase, period: float | None, visibility: float | None) -> Phase:
    """Add the fringe against the scan, and the folded phase where there is no circle."""
    if not result.detected:
        return result
    read = np.isfinite(result.fraction)
    values, errors, fringe, doubts = result.fraction[read], result.fraction_error[read], None, result.doubts
    covered = False  # whether a scan went through the whole fringe
    if result.scan is not None:
        known = read & np.isfinite(result.scan)
        fringe = fit_fringe(result.scan[known], result.fraction[known], period)
        covered = fringe.significant and fringe.period < np.ptp(result.scan[known])
    if result.full_circle:
        return _checked(replace(result, fringe=fringe))

    if visibility is not None:
        middle, swing, swing_error = 0.5, visibility / 2, 0.0
    elif fringe and fringe.significant and fringe.scatter < 2 * np.sqrt(np.mean(errors**2)):
        middle, swing, swing_error = fringe.offset, fringe.amplitude, fringe.amplitude_error
    else:  # phase noise would wash out a fringe's amplitude, but not the edges of the histogram
        middle, swing, swing_error = fit_arcsine(values, errors)
        scanned = covered and fringe is not None and fringe.amplitude > 0.7 * swing
        if not scanned and _ends_in_doubt(result, values, errors, middle, swing):
            doubts += (
                "the fractions may not reach both ends of the fringe, as those of a random phase would: "
                "the shares hold, but for the phase give the scan or the visibility",
            )
    ends = 0.0 if visibility else _visibility_error(result, swing, swing_error)
    blur = np.hypot(result.fraction_error, ends / 2)
    outside = _outside(result.fraction, blur, middle, swing)
    phase, phase_error = np.where(outside, np.nan, folded_phase(result.fraction, blur, middle, swing))
    result = replace(
        result,
        doubts=doubts,
        phase=phase,
        phase_error=phase_error,
        middle=middle,
        visibility=2 * swing,
        visibility_error=ends,
        fringe=fringe,
    )
    return _checked(result)


def _outside(fraction: Array, errors: Array, middle: float, swing: float) -> Array:
    """Beyond the fringe's ends by more than noise and a tenth more contrast."""
    return np.asarray(abs(fraction - middle) > 1.1 * swing + 4 * errors)


def _checked(result: Phase) -> Phase:
    if result.outside.sum() <= MOST_OUTSIDE * np.isfinite(result.fraction).sum():
        return result
    return replace(result, doubts=(*result.doubts, "the fraction swings further than the visibility allows"))


def _reference(given: int | tuple[float, float] | None, shares: Array, centres: Array) -> int:
    """The user's choice, or the first of the ports whose share swings most."""
    if given is None:
        return int(np.argmax(shares.std(axis=0) > 0.9 * shares.std(axis=0).max()))
    if np.shape(given) == (2,) and np.asarray(given).dtype.kind in "iuf":
        return int(np.linalg.norm(centres - given, axis=1).argmin())
    if not isinstance(given, int | np.integer) or not 0 <= given < len(centres):
        raise EigenshotError(
            f"reference is {given!r}: give a port from 0 to {len(centres) - 1}, or a row and a column"
        )
    return int(given)


def _exchange(readout: Readout, fraction: Array, errors: Array) -> bool:
    """Whether the fraction varies beyond what noise and the background's changes could make it."""
    backgrounds = readout.background.scores[readout.filled, : len(fraction) // 4]
    design = np.column_stack([np.ones_like(fraction), backgrounds])
    left = fraction - design @ np.linalg.lstsq(design / errors[:, None], fraction / errors)[0]
    scale = np.sqrt(len(left) / (len(left) - design.shape[1]))
    # A high quantile, so that a signal in part of a scan counts and a few wild shots don't.
    swing = scale * np.quantile(abs(left) / np.maximum(CLEAR * errors, LEAST_SWING), 0.85)
    return bool(swing > 1.44)  # that quantile of a Gaussian


def _doubts(readout: Readout, shares: Array, errors: Array) -> tuple[str, ...]:
    number = readout.populations.number
    stray = np.maximum(-shares, shares - 1).max(axis=1) > 0.03 + 4 * errors
    checks = {
        "shares lie outside [0, 1], so the background under the ports was misjudged": stray.mean() > 0.05,
        "the atom number is negative in some shots": np.mean(number < -0.2 * np.median(abs(number))) > 0.02,
        "most shots have too few atoms to be read": readout.filled.mean() < 0.5,
    }
    return tuple(doubt for doubt, failed in checks.items() if failed)


def _ends_in_doubt(result: Phase, values: Array, errors: Array, middle: float, swing: float) -> bool:
    """Part of a fringe can look like a whole one, but then not about an even split."""
    swings = np.nanstd(result.shares, axis=0)
    uneven = abs(middle - 0.5) > 0.15 and swings[result.reference] > 0.9 * swings.max()
    return bool(uneven) or not follows_arcsine(values, errors, middle, swing)


def _visibility_error(result: Phase, swing: float, swing_error: float) -> float:
    under_ports = abs(result.background[result.regions >= 0].sum()) / np.nanmean(result.number)
    return float(2 * np.hypot(swing_error, BACKGROUND_DOUBT * under_ports * swing))


def _on_the_circle(result: Phase, readout: Readout, read: Array) -> Phase:
    """The phase is known better than the shares, so the shares are taken from it."""
    assert readout.circle and readout.fringe is not None
    circle, shares, errors = readout.circle, result.shares[read], result.fraction_error[read]
    inverse = np.linalg.pinv(harmonics(circle.phase) / errors[:, None])
    fits = inverse @ (shares / errors[:, None])
    middle, cosine, sine = fits[:, result.reference]
    swing, zero = np.hypot(cosine, sine), np.arctan2(sine, cosine)
    smooth = harmonics(circle.phase) @ fits
    misses = (shares - smooth)[:, result.reference]
    misfit = np.sqrt(np.mean((misses / errors) ** 2))
    # The circle's phase holds under a varying contrast, so the usual scatter counts as noise.
    scatter = np.maximum(errors, 1.48 * np.median(abs(misses)))
    outside = _outside(shares[:, result.reference], scatter, middle, swing)

    fringe = readout.fringe * np.exp(1j * zero)
    own = readout.regions == result.reference + 1
    fringe = np.where(own, fringe, -fringe)  # the other ports swing the other way
    # The sign can't be known. By our rule the phase across the reference port grows along the frame.
    slopes = [np.sum((own * fringe * np.roll(fringe, 1, axis).conj()).imag) for axis in (0, 1)]
    sign = np.sign(max(slopes, key=abs)) or 1.0
    strengths = np.array(
        [abs(fringe[readout.regions == name]).max() for name in range(1, readout.regions.max() + 1)]
    )
    visible = abs(fringe) > 0.15 * np.r_[np.inf, strengths][readout.regions]
    result = replace(
        result,
        full_circle=True,
        phase=with_nan_rows(np.where(outside, np.nan, sign * (circle.phase - zero) % (2 * np.pi)), read),
        phase_error=with_nan_rows(np.where(outside, np.nan, circle.error), read),
        middle=float(middle),
        visibility=float(2 * swing),
        visibility_error=_visibility_error(result, swing, max(1, misfit) * np.linalg.norm(inverse[1])),
        phase_map=readout.view.in_frame(
            np.where(visible, sign * np.angle(fringe), np.nan).astype(np.float32), np.nan
        ),
    )
    if misfit > 2:  # the contrast itself varies, which the phase does not tell
        return result
    fraction_error = np.hypot(
        swing * np.sin(circle.phase - zero) * circle.error, errors * np.sqrt(3 / len(errors))
    )
    smooth[outside], fraction_error[outside] = shares[outside], errors[outside]
    return replace(
        result,
        shares=with_nan_rows(smooth, read),
        fraction=with_nan_rows(smooth[:, result.reference], read),
        fraction_error=with_nan_rows(fraction_error, read),
    )


def _imaging_doubts(run: Run) -> tuple[str, ...]:
    """Name what hides atoms in the ports, and so bends the fractions."""
    checks = {
        "clipped_pixels": "the camera saturates under the ports: lower the probe's power or its duration",
        "opaque_pixels": "the ports are opaque: expand them for longer, or detune the probe",
    }
    least = NOTABLE * run.atom_mask.sum()
    return tuple(
        doubt
        for column, doubt in checks.items()
        if column in run.table and np.mean(run.table[column] > least) > MOST_OUTSIDE
    )
