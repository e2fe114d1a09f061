"""Find and repair cosmic rays and hot pixels, and recognise a saturated camera."""

from typing import NamedTuple

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import BLOCK_SIZE, even_slices
from eigenshot.compute.robust import GAUSSIAN_QUARTILES

SPIKE = 6.0  # standard deviations, which Gaussian noise passes in one pixel of 10⁹
REACH = 3  # pixels to each side that a spike is compared with
MOST_SPIKES = 0.002  # of a frame's pixels, which bounds the work: more are the light's own structure
SHARP = 0.25  # of a spike's height in the pixels beside it. Optics that a camera resolves put more there
LARGEST_SHARP_HIT = 4  # pixels: a longer ridge in a cloud may be a soliton
FEWEST_CLIPPED = 16  # pixels: more than a few cosmic rays and hot pixels saturate


def neighbourhoods(frames: Array, places: Array) -> Array:
    """Gather the pixels about each flat index into a stack of frames, `(places, side, side)`."""
    shot, row, column = np.unravel_index(places, frames.shape)
    offsets = np.arange(-REACH, REACH + 1)
    rows, columns = (
        (last - abs(last - abs(centre[:, None] + offsets))).clip(0)  # mirrored at the frame's edges
        for centre, last in ((row, frames.shape[1] - 1), (column, frames.shape[2] - 1))
    )
    return np.asarray(frames[shot[:, None, None], rows[:, :, None], columns[:, None, :]])


class Spikes(NamedTuple):
    """Pixels that stand out from those about them.

    Attributes:
        places: Flat indices into a stack of frames.
        heights: Each one's value less the median about it.
        sharp: Whether it is narrower than the optics could make it.
    """

    places: Array
    heights: Array
    sharp: Array


def spikes_among(near: Array, places: Array, noise: Array | float) -> Spikes:
    """Keep the candidates that stand out from the noise, and from the scatter in their neighbourhoods."""
    ordered = np.sort(near.reshape(len(near), (2 * REACH + 1) ** 2), axis=1)
    low, middle, high = (ordered[:, round(share * (ordered.shape[1] - 1))] for share in (0.25, 0.5, 0.75))
    near = near - middle[:, None, None]
    heights, sides = near[:, REACH, REACH], [REACH - 1, REACH + 1]
    beside = np.minimum(near[:, REACH, sides].max(axis=1), near[:, sides, REACH].max(axis=1))
    small = np.sum(near > SHARP * heights[:, None, None], axis=(1, 2)) <= LARGEST_SHARP_HIT
    sure = abs(heights) > SPIKE * np.maximum(noise, (high - low) / GAUSSIAN_QUARTILES)
    return Spikes(places[sure], heights[sure], (small & (beside < SHARP * heights))[sure])


def strongest(scores: Array, least: Array | float) -> Array:
    """Find the flat indices of the scores above `least`, but only the highest if they are too many."""
    places, most = np.flatnonzero(scores > least), max(50 * len(scores), int(MOST_SPIKES * scores.size))
    return places if len(places) <= most else places[np.argpartition(scores.flat[places], -most)[-most:]]


def find_hits(frames: Array, usual: Array, noise: Array) -> tuple[Array, Array]:
    """Give the flat indices of the pixels that are far brighter than the `usual` frame and than those about them, and by how much.

    Fringes and a change of power widen a frame's scatter about the usual one, so each frame sets its own scale.
    """
    some = np.divmod(np.arange(0, usual.size, usual.size // 997 + 1), usual.shape[1])
    sample = np.sort((frames[:, *some] - usual[some]) / noise[some], axis=1)
    middle, high = (sample[:, int(share * sample.shape[1]), None, None] for share in (0.6, 0.93))
    least, candidates = middle + SPIKE * np.maximum((high - middle) / 1.2, 1), []
    for band in even_slices(
        len(usual), frames.size // len(usual), BLOCK_SIZE // 2
    ):  # so that it stays in the cache
        scores = np.subtract(frames[:, band], usual[band], dtype=np.float32)
        scores /= noise[band]
        shots, pixels = np.divmod(strongest(scores, least), scores[0].size)
        candidates.append(shots * usual.size + band.start * usual.shape[1] + pixels)
    if not len(places := np.concatenate(candidates)):
        return places, np.empty(0, np.float32)
    level, scale = (neighbourhoods(image[None], places % usual.size) for image in (usual, noise))
    found = spikes_among((neighbourhoods(frames, places) - level) / scale, places, 1)
    return found.places, found.heights * noise.flat[found.places % usual.size]


def remove_hits_in_shadow(light: Array, beam: Array, noise: Array) -> None:
    """Repair, in place, the sharp hits inside a cloud, which may be no brighter than the beam."""
    scores, ridges = light / np.maximum(beam, noise), np.zeros_like(light)
    least = SPIKE * noise / np.maximum(beam, noise)
    across = np.maximum(scores[:, 1:-1, 2:], scores[:, 1:-1, :-2])
    np.minimum(across, np.maximum(scores[:, 2:, 1:-1], scores[:, :-2, 1:-1]), out=across)
    np.subtract(scores[:, 1:-1, 1:-1], across, out=ridges[:, 1:-1, 1:-1])
    places = strongest(ridges, least)
    found = spikes_among(neighbourhoods(scores, places), places, least.flat[places % beam.size] / SPIKE)
    hits = found.places[found.sharp]
    light.flat[hits] -= found.heights[found.sharp] * np.maximum(beam, noise).flat[hits % beam.size]


def fill(frames: Array, pixels: Array) -> None:
    """Give these flat indices of every frame, in place, the median of the pixels next to them."""
    places = (pixels + frames[0].size * np.arange(len(frames))[:, None]).ravel()
    if len(places):
        frames.flat[places] = np.median(neighbourhoods(frames, places)[:, 2:-2, 2:-2], axis=(1, 2))


def clipped_pixels(frame: Array) -> Array:
    """Find the flat indices at a camera's ceiling, whatever its level: the highest value, if it piles up."""
    places = np.flatnonzero(frame == (top := frame.max()))
    if not FEWEST_CLIPPED <= len(places) < frame.size:  # a few hits, or a frame without noise
        return places[:0]
    below = np.count_nonzero(frame == frame.max(where=frame < top, initial=frame.min()))
    # In the tail of any noise, each value is rarer than the one below it.
    return places if len(places) > 2 * below else places[:0]
