"""Each shot's populations, and its phase where dephasing gives that over the full circle."""

from dataclasses import replace

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import with_nan_rows
from eigenshot.imaging.shots import Shots
from eigenshot.physics.causes.regression import residual
from eigenshot.physics.interference.circle import harmonics
from eigenshot.physics.interference.counter import Counter
from eigenshot.physics.interference.ends import Ends
from eigenshot.physics.interference.overlap import LOOSELY_UNMIXED
from eigenshot.physics.interference.phase import FEWEST_SHOTS, Phase
from eigenshot.physics.interference.populations import filled_shots, share_errors
from eigenshot.physics.interference.ports import Reference, chosen_port
from eigenshot.physics.interference.readout import Readout
from eigenshot.physics.interference.spatial.search import FAINTEST_FRINGES
from eigenshot.physics.lowrank import flat

CLEAR = 2.5  # times its error that the fraction must vary by
LEAST_SWING = 0.002  # rms: below it, a varying fraction may be the method's own doing
STRAY_SWING = 0.01  # rms: it passes for 0.01 rad of noise or more
MOST_NEW = 0.1  # of a shot, outside the patterns of a basis: a shift by a seventh of a width


def read_fractions(blank: Phase, readout: Readout | None, reference: Reference | None) -> Phase:
    """The ports and their shares."""
    if readout is None or readout.filled.sum() < FEWEST_SHOTS // 2:
        return blank
    view, found, filled = readout.view, readout.populations, readout.filled
    shares, centres = found.counts[filled] / found.number[filled, None], view.position(found.centres)
    port = chosen_port(reference, shares.std(axis=0), centres)
    errors = share_errors(found.counts[filled], found.covariance, port)
    result = replace(
        blank,
        detected=readout.circle is not None or _exchange(readout, shares[:, port], errors),
        reference=port,
        port_centres=centres,
        parasitic_centres=view.position(readout.parasites),
        overlap=readout.overlap.leak,
        regions=view.in_frame(readout.regions.astype(np.int8) - 1, -1),
        background=view.in_frame(readout.mean_background.astype(np.float32), 0),
        counter=Counter.of(readout),
    )
    result = _with_counts(result, found.counts * view.step**2, filled, errors).doubting(
        {
            "the ports overlap too much to be unmixed: let them fly apart for longer": readout.overlap.error
            > LOOSELY_UNMIXED
            and not readout.circle,
            "part of a port goes uncounted, which bends the fraction: widen the frame or the roi, or draw the ports": readout.unseen
            > 2 * LOOSELY_UNMIXED,
            "some clouds vary by themselves, as losses do, and bend the fraction: draw the ports that interfere": result.detected
            and _stray_swing(readout, shares, port) > STRAY_SWING,
        }
    )
    return result if readout.circle is None else _on_the_circle(result, readout)


def read_fractions_as(shots: Shots, known: Phase) -> Phase:
    """Read shots with the `counter` of an earlier result."""
    counter = known.counter
    assert counter
    values, excess, new = counter.read(shots.blocks)
    counts, turns = np.split(values, [len(known.port_centres)], axis=1)
    number = counts.sum(axis=1)
    filled = filled_shots(number, np.sqrt(counter.covariance.sum() * excess), counter.number)
    errors = share_errors(counts[filled], counter.covariance, known.reference) * np.sqrt(excess[filled])
    result = _with_counts(known, counts * counter.step**2, filled, errors).doubting(
        {
            "the clouds no longer look like those of the basis: read a new run without one": np.median(new)
            > MOST_NEW
        }
    )
    if not known.full_circle:
        return result
    read = np.isfinite(result.fraction)
    return replace(
        result,
        phase=with_nan_rows(np.angle(turns[filled] @ [1, 1j]) % (2 * np.pi), read),
        phase_error=with_nan_rows(
            counter.phase_error * counter.number * np.sqrt(excess[filled]) / number[filled], read
        ),
    )


def _with_counts(result: Phase, counts: Array, filled: Array, errors: Array) -> Phase:
    """`counts` has a row for each used shot, and `errors` the fraction's for those that are `filled`."""
    number, read = counts.sum(axis=1), with_nan_rows(filled, result.run.used) == 1
    shares = counts[filled] / number[filled, None]
    stray = np.maximum(-shares, shares - 1).max(axis=1) > 0.03 + 4 * errors
    return replace(
        result,
        fraction=with_nan_rows(shares[:, result.reference], read),
        fraction_error=with_nan_rows(errors, read),
        shares=with_nan_rows(shares, read),
        number=with_nan_rows(number, result.run.used),
    ).doubting(
        {
            "shares lie outside [0, 1], so the background under the ports was misjudged: "
            "draw the ports": stray.sum() > 0.05 * len(stray),
            "the atom number is negative in some shots: check the frames' roles with inspect": np.mean(
                number < -0.2 * np.median(abs(number))
            )
            > 0.02,
            "most shots have too few atoms to be read: choose the others with where": filled.mean() < 0.5,
        }
    )


def _stray_swing(readout: Readout, shares: Array, port: int) -> float:
    """The rms of the summed shares of the ports that vary well beyond their noise, and mostly not with the phase."""
    if len(shares) < 2 * FEWEST_SHOTS:
        return 0
    found, waves = readout.populations, [harmonics(readout.circle.phase)] if readout.circle else []
    left = residual(shares, np.vander(shares[:, port], 4), *waves)
    noise = found.share_variances(readout.filled)
    stray = left.var(axis=0) > np.maximum(CLEAR**2 * noise, shares.var(axis=0) / 2)
    return float(left[:, stray].sum(axis=1).std())


def _exchange(readout: Readout, fraction: Array, errors: Array) -> bool:
    """Whether the fraction varies beyond what noise and the background's changes could make it."""
    background, filled = readout.background, readout.filled
    ports = readout.regions.ravel()[:, None] == np.arange(1, readout.regions.max() + 1)
    under_ports = background.scores[filled] @ (flat(background.patterns) @ ports)
    most = np.linalg.norm(under_ports.std(axis=0)) / readout.populations.number[filled].mean()
    # A background can't leak into the ports much more than it has there.
    backgrounds = background.scores[filled, : len(fraction) // 4 * bool(fraction.std() < CLEAR * most)]
    design = np.column_stack([np.ones_like(fraction), backgrounds])
    left = fraction - design @ np.linalg.lstsq(design / errors[:, None], fraction / errors)[0]
    scale = np.sqrt(len(left) / (len(left) - design.shape[1]))
    # A high quantile, so that a signal in part of a scan counts and a few wild shots don't.
    swing = scale * np.quantile(abs(left) / np.maximum(CLEAR * errors, LEAST_SWING), 0.85)
    return bool(swing > 1.44)  # that quantile of a Gaussian


def _on_the_circle(result: Phase, readout: Readout) -> Phase:
    """Give the circle's phase its zero and its sign."""
    assert readout.circle and readout.fringe is not None
    circle, read = readout.circle, np.isfinite(result.fraction)
    fraction, errors = result.fraction[read], result.fraction_error[read]
    inverse = np.linalg.pinv(harmonics(circle.phase) / errors[:, None])
    middle, cosine, sine = fit = inverse @ (fraction / errors)
    swing, zero = np.hypot(cosine, sine), np.arctan2(sine, cosine)
    misses = fraction - harmonics(circle.phase) @ fit
    misfit = np.sqrt(np.mean((misses / errors) ** 2))
    # The circle's phase holds under a varying contrast, so the usual scatter counts as noise.
    outside = Ends(middle, swing).exclude(fraction, np.maximum(errors, 1.48 * np.median(abs(misses))))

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
    phase = sign * (circle.phase - zero) % (2 * np.pi)
    counter = Counter.of(readout, phase, circle.error)
    swing_error = np.hypot(max(1, misfit) * np.linalg.norm(inverse[1]), swing * counter.bias)
    return replace(
        result,
        full_circle=True,
        phase=with_nan_rows(np.where(outside, np.nan, phase), read),
        phase_error=with_nan_rows(np.where(outside, np.nan, circle.error), read),
        middle=float(middle),
        visibility=float(2 * swing),
        visibility_error=float(2 * swing_error),
        phase_map=readout.view.in_frame(
            np.where(visible, sign * np.angle(fringe), np.nan).astype(np.float32), np.nan
        ),
        counter=counter,
    ).doubting(
        {
            "the ports hardly exchange atoms, so whole fringes lie across them, which could not be fitted: "
            "load the raw frames, or narrow the roi to one cloud": 2 * swing < FAINTEST_FRINGES
        }
    )
