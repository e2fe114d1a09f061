"""Find the shots that failed. A shot with few atoms or none has not failed."""

import numpy as np

from eigenshot.arrays import Array
from eigenshot.imaging.exposure import Exposures
from eigenshot.reading.counts import robust_spread
from eigenshot.separation.threads import each

NO_LIGHT = 0.05  # of the run's usual light
MISMATCH = 3.0  # times the run's usual ratio of the two exposures


def not_finite(exposures: Exposures) -> Array:
    """The shots with NaN or infinity in any frame."""
    floats = [stack for stack in exposures.frames.values() if stack.dtype.kind == "f"]
    shots = range(exposures.shape[0]) if floats else []
    found = each(lambda shot: not all(np.isfinite(stack[shot]).all() for stack in floats), shots)
    return np.array(found or [False] * exposures.shape[0])


def without_dead_pixels(exposures: Exposures) -> tuple[Exposures, Array]:
    """Where most finished images have a few NaN, those pixels are masked and the shots kept. Also returns the mask."""
    images, sound = exposures.frames["atoms"], np.ones(exposures.shape[1:], bool)
    if len(exposures.frames) == 1 and not_finite(exposures).mean() > 0.5:
        finite = np.isfinite(images)
        sound = finite[finite.mean(axis=(1, 2)) > 0.5].all(axis=0)
        if 0.5 < sound.mean() < 1:
            return Exposures({"atoms": np.where(sound, images, 0)}), sound
    return exposures, np.ones_like(sound)


def cautions(exposures: Exposures) -> list[str]:
    """What makes all optical densities too low, and can't be undone."""
    if not exposures.absorption:
        return []
    probes = exposures.frames["probe"][:: exposures.shape[0] // 8 + 1, ::2, ::2]
    top = float(np.nanmax(probes, initial=1))
    clipped = (
        np.mean(probes == top) if top >= 255 and 0 <= -np.log2(top) % 1 < 0.01 and top != probes.min() else 0
    )
    found = {
        f"Caution: {clipped:.1%} of the probe's pixels saturate the camera, so densities there are too low.": clipped
        > 0.001,
        "Caution: there is no dark frame, so densities are too low if the camera adds an offset.": exposures.dark(
            "probe"
        )
        is None,
    }
    return [text for text, holds in found.items() if holds]


def screen(coarse: Exposures, readable: Array) -> Array:
    """Why each shot should be set aside, or "". Each is judged against the rest of the run."""
    reasons = np.full(len(readable), "", object)

    def flag(shots: Array, reason: str) -> None:
        reasons[shots & readable & (reasons == "")] = reason

    sound = readable
    if not coarse.absorption or not sound.any():
        return reasons

    atoms, probe = (np.nan_to_num(coarse.light(role)) for role in ("atoms", "probe"))
    beam = np.maximum(atoms[sound], probe[sound]).mean(axis=0)
    bright = beam >= 0.3 * np.quantile(beam, 0.99)
    atoms, probe = atoms[:, bright], probe[:, bright]
    # An upper quantile, so that a cloud that covers most of the beam does not pass for darkness.
    levels = [np.quantile(light, 0.9, axis=1) for light in (atoms, probe)]
    usual = np.quantile(np.maximum(*levels)[sound], 0.75)
    unlit = [
        (level <= NO_LIGHT * usual) | (level <= _unlit_level(light, sound))
        for level, light in zip(levels, (atoms, probe), strict=True)
    ]
    if (dark := coarse.dark("probe")) is not None:
        darkness = np.nan_to_num(dark.reshape(len(dark), -1)[:, bright]).mean(axis=1)
        flag(
            darkness - np.quantile(darkness[sound], 0.25) > 0.3 * usual,
            "missed trigger: light in its dark frame",
        )
    flag(unlit[0] & unlit[1], "no light")
    flag(unlit[0], "missed trigger: no light in its atoms frame")
    flag(unlit[1], "missed trigger: no light in its probe frame")

    sound = readable & (reasons == "")
    if sound.sum() < 3:
        return reasons
    floor = NO_LIGHT * usual / 10
    balance = np.log(levels[0].clip(floor) / levels[1].clip(floor))
    flag(
        abs(balance - np.median(balance[sound])) > np.log(MISMATCH),
        "missed trigger: its two exposures differ widely",
    )
    noisy = np.diff(probe[sound][:3], axis=0).any()  # simulated frames without noise are rightly equal
    flag(noisy & (atoms == probe).all(axis=1), "missed trigger: its atoms and probe frames are the same")
    flag(
        noisy & np.r_[False, (atoms[1:] == atoms[:-1]).all(axis=1)],
        "missed trigger: it repeats the shot before",
    )
    flag(
        _swapped(np.log(probe.clip(floor) / atoms.clip(floor)), sound),
        "missed trigger: the shadow is in its probe frame",
    )
    return reasons


def _unlit_level(light: Array, sound: Array) -> float:
    """Nothing, unless no shot has light: then the run's usual level is only noise about 0."""
    return float(np.inf if np.quantile(light[sound].mean(axis=1), 0.75) < 0.2 * light[sound][0].std() else 0)


def _swapped(density: Array, sound: Array) -> Array:
    """Shots that show the run's mean cloud with the opposite sign."""
    density = density - np.median(density, axis=1, keepdims=True)
    mean = density[sound].mean(axis=0)
    cloud = mean * (mean > 5 * robust_spread(mean))
    amounts = density @ cloud
    noise = np.median(density[sound].std(axis=1)) * np.linalg.norm(cloud)
    return np.asarray(amounts < -max(0.5 * np.median(abs(amounts[sound])), 5 * noise))
