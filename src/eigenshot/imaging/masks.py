"""Where there is light, and where there are atoms."""

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.robust import robust_std

LEAST_SIGNAL_TO_NOISE = 4.0  # of a lit pixel, against the dark noise
LEAST_BRIGHTNESS = 0.01  # of a lit pixel, against the beam's peak
SURE, FAINT = 5.5, 1.5  # standard deviations: a cloud has a part above the first and ends at the second
SMEAR = 0.08  # optical density, along half of a row
NEGLIGIBLE = 2e-3  # of the peak: wings below it are not followed, however low the noise


def lit_pixels(beam: Array, dark_noise: float) -> Array:
    """Pixels where the mean probe is bright enough for the logarithm to mean something."""
    peak = np.quantile(beam[::2, ::2], 0.999)
    return np.asarray(beam > max(LEAST_SIGNAL_TO_NOISE * dark_noise, LEAST_BRIGHTNESS * peak, 0))


def find_atoms(density: Array, weight: Array, known: Array | None = None) -> Array:
    """The pixels that hold atoms in any shot, out to the faint wings.

    Args:
        density: Coarse images, `(shots, rows, columns)`.
        weight: Each pixel's inverse noise, up to a factor. 0 where there is no light.
        known: The mask of an earlier round, which is kept out of the noise estimates.
    """
    lit = weight > 0
    free = lit & ~known if known is not None and (lit & ~known).sum() > 0.05 * lit.sum() else lit
    offsets = np.median(density[:, free][:, :: max(1, free.sum() // 2000)], axis=1)
    scaled = (density - offsets[:, None, None]) * weight
    mean = ndimage.gaussian_filter(scaled.mean(axis=0), 1)
    height = np.ptp(mean[lit])
    excess = _excess(mean, free, NEGLIGIBLE * height, max(4 * _scatter(scaled, lit), 0.01 * height))
    found = ndimage.binary_propagation(excess > SURE, mask=excess > FAINT)
    # A wider blur shows fainter wings. Bright parts are capped first, or they would be smeared out.
    excess = _excess(ndimage.gaussian_filter(excess.clip(max=SURE), 3), free, 0.2, 1)
    found |= ndimage.binary_propagation(found | (excess > 2 * SURE), mask=excess > FAINT)
    if len(density) > 1:  # a cloud that only one shot has in that place
        highest = ndimage.uniform_filter(scaled, (1, 3, 3)).max(axis=0)
        excess = _excess(highest, free, NEGLIGIBLE * np.ptp(highest[lit]), np.inf)
        found |= ndimage.binary_propagation(excess > 2 * SURE, mask=excess > 2 * FAINT)
    if not found.any() or found.all():
        return np.asarray(found)
    # Wings go on below the noise, for a distance that grows with the cloud's thickness.
    depth = ndimage.distance_transform_edt(found).max()
    return np.asarray(ndimage.distance_transform_edt(~found) <= 2 + 0.15 * depth)


def _scatter(images: Array, lit: Array) -> float:
    """The noise of the smoothed mean, from the difference of two halves of the shots."""
    if len(images) < 2:
        return np.inf
    difference = images[::2].mean(axis=0) - images[1::2].mean(axis=0)
    return robust_std(ndimage.gaussian_filter(difference, 1)[lit]) / 2


def _excess(view: Array, free: Array, least_noise: float, most_noise: float) -> Array:
    """Height above the background in units of its noise, both found by clipping the high side.

    Without `most_noise`, the slopes of a cloud that fills the frame would pass for noise.
    """
    values = view[free]
    for _ in range(30):
        level, noise = np.median(values), max(min(robust_std(values), most_noise), least_noise, 1e-30)
        kept = values <= level + 2.5 * noise
        if kept.mean() > 0.98:
            break
        values = values[kept]
    return np.asarray((view - level) / noise)


def enlarged(mask: Array, shape: tuple[int, ...]) -> Array:
    """A coarse mask at the frame's own resolution."""
    factor = min(full // small for full, small in zip(shape, mask.shape, strict=True))
    rows, columns = (
        np.minimum(np.arange(full) // factor, small - 1)
        for full, small in zip(shape, mask.shape, strict=True)
    )
    return np.asarray(mask[np.ix_(rows, columns)])


def smeared_edges(density: Array, lit: Array) -> Array:
    """Narrow strips along the frame's edge in which the two exposures always differ, as after a frame transfer."""
    smeared = np.zeros_like(lit)
    for turns in range(4):
        lines, kept = np.rot90(density, turns), np.rot90(lit, turns)
        widest = len(lines) // 8
        levels = np.array(
            [
                np.median(line[on]) if on.any() else np.nan
                for line, on in zip(lines[: 2 * widest + 1], kept, strict=False)
            ]
        )
        excess = abs(levels - levels[widest])
        # The slope of a wide cloud goes on further in. A smear ends.
        if excess[0] > max(SMEAR, 5 * excess[-1]):
            np.rot90(smeared, turns)[: np.argmin(excess > SMEAR) + 2] = True
    return smeared
