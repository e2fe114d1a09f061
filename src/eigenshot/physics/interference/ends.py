"""The ends of the fringe, between which a fraction is a phase."""

from dataclasses import dataclass, replace

import numpy as np

from eigenshot.arrays import Array
from eigenshot.physics.interference.arcsine import evidence_of_ends, fit_arcsine, follows_arcsine
from eigenshot.physics.interference.circle import harmonics
from eigenshot.physics.interference.fringe import Fringe

# Log-likelihood ratios for a swing of half the room there is. In simulations under 1% of the runs that stay
# near mid-fringe reach them, and 9 in 10 of those with 30 shots all round the circle.
OVER_A_BELL, OVER_AN_EVEN_SPREAD = 7, 1
SOFT_ENDS = (0, 0.04, 0.1)  # of the swing, that a varying contrast or background may blur the ends by
SOFTNESS_COST = 1  # in log-likelihood, for one more value fitted (Akaike)
UNEVEN = 0.15  # of the fringe's middle from a half: part of a fringe can look like a whole one, but not there
STEADY_PHASE = 0.3  # radians rms about a scan's fringe: they lower its amplitude by 4%, which can be undone
CHANGE = 0.05  # of the swing, from one half of the run to the other: it costs 0.05 rad at mid-fringe
SLACK = 0.1  # of the swing, by which the contrast may vary from shot to shot

UNSEEN = (
    "the shots don't show both ends of the fringe, though the shares hold: give the scan, "
    "a basis from a scan, or the visibility and the middle"
)
NO_MIDDLE = "the shots don't show the fringe's middle, so it was taken as 0.5: give the middle, or a basis from a scan"
CHANGED = (
    "the fringe's ends differ between the halves of the run or of the scan: read each by itself, with where"
)


@dataclass(frozen=True)
class Ends:
    """The fraction runs over `middle` ± `swing`, each known to `error`. The ends `scatter` from shot to shot."""

    middle: float
    swing: float
    error: float = 0.0
    doubt: str = ""
    scatter: float = 0.0

    def exclude(self, fraction: Array, errors: Array) -> Array:
        """True where a fraction lies beyond the ends by more than noise and a little more contrast."""
        return np.asarray(abs(fraction - self.middle) > (1 + SLACK) * self.swing + 4 * errors)


def ends_of_a_scan(fringe: Fringe, scan: Array, values: Array, errors: Array) -> Ends:
    """From the fitted fringe, or from the extremes if the phase is too noisy to follow it."""
    jitter = 2 * max(0, fringe.scatter**2 - np.mean(errors**2)) / fringe.amplitude**2
    ends = Ends(
        fringe.offset,
        fringe.amplitude * np.exp(jitter / 2),
        float(np.hypot(fringe.amplitude_error, fringe.offset_error)),
    )
    if jitter > STEADY_PHASE**2:
        ends = ends_of_a_spread(values, errors, even=True)
        scanned = fringe.period < np.ptp(scan) and fringe.amplitude > 0.7 * ends.swing
        ends = replace(ends, doubt="") if scanned else ends
    elif ends.error > SLACK * ends.swing:
        return replace(ends, doubt=UNSEEN)
    change = max(_drift(fringe, scan, values, along) for along in (np.arange(len(scan)), scan))
    return replace(ends, doubt=CHANGED) if change > CHANGE * ends.swing else ends


def _drift(fringe: Fringe, scan: Array, values: Array, along: Array) -> float:
    """The least by which the fringe's middle or its swing differs between the halves of the shots, sorted `along` this."""
    waves = harmonics(fringe.angle(scan))
    design = np.hstack([waves, waves * ((along - along.mean()) / np.ptp(along))[:, None]])
    if (freedom := len(values) - design.shape[1]) < design.shape[1]:
        return 0
    inverse = np.linalg.pinv(design, rtol=1e-9)
    scatter = np.linalg.norm(values - design @ (amounts := inverse @ values)) / np.sqrt(freedom)
    return float(np.max((abs(amounts) - 4 * scatter * np.linalg.norm(inverse, axis=1))[3:5]) / 2)


def ends_of_a_spread(values: Array, errors: Array, *, even: bool) -> Ends:
    """From the arcsine law of a phase all round the circle. Unless `even`, the port may hold any part of the atoms."""
    first = None
    for scatter in np.std(values) * np.sqrt(2) * np.array(SOFT_ENDS):
        blurred = np.hypot(errors, scatter)
        middle, swing, error = fit_arcsine(values, blurred)
        over_bell, over_even = evidence_of_ends(values, blurred, middle, swing)
        # Ends further out are as likely as there is room for them between 0 and 1.
        room = np.log(max(2 - 4 * swing, 1e-3)) + (SOFTNESS_COST if scatter else 0)
        if (
            over_bell > OVER_A_BELL + room
            and over_even > OVER_AN_EVEN_SPREAD + room
            and not (even and abs(middle - 0.5) > UNEVEN)
            and follows_arcsine(values, blurred, middle, swing)
        ):
            return Ends(
                middle, swing, error, CHANGED * _a_half_falls_short(values, errors, middle, swing), scatter
            )
        first = first or Ends(middle, swing, error, UNSEEN)
    assert first
    return first


def ends_of_a_visibility(visibility: float, values: Array, errors: Array, fringe: Fringe | None) -> Ends:
    """The middle that goes with a known visibility."""
    if fringe and fringe.offset_error < CHANGE * visibility / 2:
        return Ends(fringe.offset, visibility / 2, fringe.offset_error)
    middle, swing, error = fit_arcsine(values, errors)
    shortfall = max(0, visibility / 2 - swing)
    if shortfall > SLACK * visibility / 2:
        return Ends(0.5, visibility / 2, doubt=NO_MIDDLE)
    return Ends(middle, visibility / 2, float(np.hypot(error, shortfall / 3**0.5)))


def _a_half_falls_short(values: Array, errors: Array, middle: float, swing: float) -> bool:
    """Whether one half of the run stays further from an end than 1 run in 1,000 would by chance."""
    reaches = np.outer([1, -1], values - middle) + 3 * errors
    chances = [
        (1 - np.arccos(np.clip(half.max(axis=1) / swing + CHANGE, -1, 1)) / np.pi) ** half.shape[1]
        for half in np.array_split(reaches, 2, axis=1)
    ]
    return bool(4 * np.min(chances) < 1e-3)
