"""Find the shots that failed. A shot with few atoms or none has not failed."""

from collections.abc import Callable
from functools import partial
from typing import Any
from zlib import crc32

import numpy as np
from numpy.typing import ArrayLike

from eigenshot.arrays import Array
from eigenshot.compute.batches import Stream
from eigenshot.compute.blocks import even_slices
from eigenshot.compute.robust import robust_std
from eigenshot.compute.threads import each
from eigenshot.imaging.exposure import Exposures

NO_LIGHT = 0.05  # of the run's usual light
MISMATCH = 3.0  # times the run's usual ratio of the two exposures


def not_finite(exposures: Exposures) -> Array:
    """The shots with NaN or infinity in any frame."""
    shots, rows, columns = exposures.shape
    found = np.zeros(shots, bool)

    def check(stack: Array, some: slice) -> None:
        found[some] |= ~np.isfinite(stack[some]).all(axis=(1, 2))

    for stack in exposures.frames.values():
        if stack.dtype.kind == "f":
            each(partial(check, stack), even_slices(shots, rows * columns))
    return found


def sound_pixels(frames: Stream[Exposures], few: Exposures) -> Array | None:
    """Where most finished images have a few NaN, the pixels that have none. Those shots need not be set aside."""
    if len(few.frames) > 1 or not_finite(few).mean() <= 0.5:
        return None

    def count_dead(exposures: Exposures, _: slice) -> Array:
        dead = ~np.isfinite(exposures.frames["atoms"])
        return np.asarray(dead[dead.mean(axis=(1, 2)) < 0.5].sum(axis=0))

    sound = np.asarray(frames.sweep(count_dead) == 0)
    return sound if 0.5 < sound.mean() < 1 else None


def screen(coarse: Exposures, readable: Array, usual: dict[str, Any]) -> Array:
    """Why each shot should be set aside, or "".

    Each is judged by what is `usual` in the run. What that lacks is taken from these shots, and added to it.
    """
    reasons = np.full(len(readable), "", object)

    def flag(shots: Array, reason: str) -> None:
        reasons[shots & readable & (reasons == "")] = reason

    def norm(name: str, measure: Callable[[], Any]) -> Any:
        return usual[name] if name in usual else usual.setdefault(name, measure())

    sound = readable
    if not coarse.absorption or not sound.any():
        return reasons

    atoms, probe = (np.nan_to_num(coarse.light(role), copy=False) for role in ("atoms", "probe"))
    beam = norm("beam", lambda: np.maximum(atoms[sound], probe[sound]).mean(axis=0))
    bright = beam >= 0.3 * np.quantile(beam, 0.99)
    lights = atoms, probe = atoms[:, bright], probe[:, bright]
    # An upper quantile, so that a cloud that covers most of the beam does not pass for darkness.
    levels = np.array([np.quantile(light, 0.9, axis=1) for light in lights])
    level = norm("level", lambda: np.quantile(levels.max(axis=0)[sound], 0.75))
    never_lit = norm("never lit", lambda: np.array([[_only_noise(light[sound])] for light in lights]))
    unlit = (levels <= max(NO_LIGHT * level, 0)) | never_lit
    if (dark := coarse.dark("probe")) is not None:
        darkness = np.nan_to_num(dark.reshape(len(dark), -1)[:, bright]).mean(axis=1)
        excess = darkness - norm("darkness", lambda: np.quantile(darkness[sound], 0.25))
        flag(excess > 0.3 * level, "missed trigger: light in its dark frame")
    flag(unlit[0] & unlit[1], "no light")
    flag(unlit[0], "missed trigger: no light in its atoms frame")
    flag(unlit[1], "missed trigger: no light in its probe frame")

    sound = readable & (reasons == "")
    if sound.sum() < 3 and "balance" not in usual:
        return reasons
    floor = NO_LIGHT * level / 10
    balance = np.log(levels[0].clip(floor) / levels[1].clip(floor))
    balance -= norm("balance", lambda: np.median(balance[sound]))
    flag(abs(balance) > np.log(MISMATCH), "missed trigger: its two exposures differ widely")
    noisy = norm("noisy", lambda: np.diff(probe[sound][:3], axis=0).any())  # simulated ones may be equal
    flag(noisy & (atoms == probe).all(axis=1), "missed trigger: its atoms and probe frames are the same")
    density = np.log(probe.clip(floor) / atoms.clip(floor))
    density -= np.median(density, axis=1, keepdims=True)
    cloud, least = norm("cloud", lambda: _usual_cloud(density[sound]))
    flag(density @ cloud < least, "missed trigger: the shadow is in its probe frame")
    return reasons


def fingerprints(coarse: Exposures) -> list[int]:
    return [crc32(frame.tobytes()) if coarse.absorption else 0 for frame in coarse.frames["atoms"]]


def with_repeats(reasons: Array, prints: ArrayLike, usual: dict[str, Any]) -> Array:
    """Also set aside a shot with the fingerprint of the one before."""
    repeats = np.r_[False, np.diff(prints) == 0] & usual.get("noisy", False) & (reasons == "")
    return np.where(repeats, "missed trigger: it repeats the shot before", reasons)


def _only_noise(light: Array) -> bool:
    """Whether no shot has light, so that the run's usual level is only noise about 0."""
    return bool(np.quantile(light.mean(axis=1), 0.75) < 0.2 * light[0].std())


def _usual_cloud(density: Array) -> tuple[Array, float]:
    """The mean cloud, and the overlap with it below which a shot shows it with the opposite sign."""
    mean = density.mean(axis=0)
    cloud = mean * (mean > 5 * robust_std(mean))
    noise = np.median(density.std(axis=1)) * np.linalg.norm(cloud)
    return cloud, -float(max(0.5 * np.median(abs(density @ cloud)), 5 * noise))
