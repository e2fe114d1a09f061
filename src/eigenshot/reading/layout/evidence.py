"""What the counts say: which frames are dark, and which hold the atoms' shadow."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np
from scipy import ndimage

from eigenshot.arrays import Array
from eigenshot.compute.binning import bin_factor, binned
from eigenshot.compute.robust import robust_std
from eigenshot.reading.counts import unwrapped

CLEAR_SHADOW = 4.0  # in standard deviations of the background
UNLIT = 0.02  # of the best shot's difference between its brightest and its dimmest frame
WITH_ATOMS = 0.25  # of the shots: a scan may have no atoms in most
BLANK = 0.3  # of a cloud's rms glow, which a background's own pattern stays below


def look_like_densities(frames: Iterable[Array]) -> bool:
    """Whether the values are too low for any camera, and scatter about 0. Counts that were scaled to 1 don't."""
    return all(np.nanmax(frame, initial=0) < 20 and np.mean(frame[::3, ::3] > 0) < 0.98 for frame in frames)


@dataclass(frozen=True)
class Evidence:
    """Thumbnails of a few shots, `(shots, rows, columns)` for each frame's label."""

    thumbnails: Mapping[str, Array]

    @classmethod
    def of(cls, shots: Sequence[Mapping[str, Array]]) -> "Evidence":
        def thumbnail(frame: Array) -> Array:
            # A cosmic ray in one frame would pass for a shadow in the other, so no pixel may outshine those nearby.
            frame = frame.astype(np.float32)
            inner = frame[3:-3, 2:-2]
            np.minimum(inner, 1.3 * np.maximum(frame[6:, 4:], frame[:-6, :-4]), out=inner)
            return np.nan_to_num(binned(frame, bin_factor(frame.shape, 64**2)), posinf=0, neginf=0)

        shots = [unwrapped(shot) for shot in shots]
        stacks = {label: np.array([thumbnail(shot[label]) for shot in shots]) for label in shots[0]}
        # A shot whose light failed says nothing of the roles, however many there are.
        levels = np.array([stack.mean(axis=(1, 2)) for stack in stacks.values()])
        spans = np.ptp(levels, axis=0)
        lit = (spans > UNLIT * spans.max()) | (spans.max() < levels.max() / 4)
        return cls({label: stack[lit] if lit.any() else stack for label, stack in stacks.items()})

    def level(self, label: str) -> float:
        return float(np.median(self.thumbnails[label].mean(axis=(1, 2))))

    @cached_property
    def dark(self) -> list[str]:
        """Frames that are much dimmer than the lit ones or, on a high pedestal, lack the beam's pattern."""
        ranked = sorted(self.thumbnails, key=self.level, reverse=True)
        lit = ranked[min(1, len(ranked) - 2)]  # the second brightest, since a junk frame may glare
        level, pattern = self.level(lit), self._pattern(lit)
        return [
            label
            for label in self.thumbnails
            if (self.level(label) < 0.5 * level and self._peak(label) < 0.5 * self._peak(lit))
            or (
                len(ranked) > 2
                and self._pattern(label) < 0.4 * pattern
                and self.level(label) < level - pattern / 4
            )
        ]

    def _peak(self, label: str) -> float:
        """The light that is left beside a cloud, however large."""
        return float(np.median(np.quantile(self.thumbnails[label], 0.99, axis=(1, 2))))

    def glows(self, image: str, background: str) -> bool:
        """Whether the first frame has a bright cloud where the second is blank. A shadow would mark the second."""
        first, second = (self.thumbnails[label].mean(axis=0) for label in (image, background))
        excess = first - second
        return bool(
            self._lopsidedness(excess - np.median(excess)) > CLEAR_SHADOW
            and second.std() < BLANK * excess.std()
        )

    def _pattern(self, label: str) -> float:
        return float(np.median(self.thumbnails[label], axis=0).std())

    def shadow(self, atoms: str, probe: str) -> float:
        """How clearly the first frame has a shadow that the second lacks. Negative if the reverse."""
        image = self._absorption(atoms, probe).mean(axis=0)
        # Small clouds show better once the broad differences between two exposures are gone.
        fine = (image - ndimage.uniform_filter(image, 7)) * ndimage.minimum_filter(image != 0, 5)
        shadow, eclipse = (
            max(self._lopsidedness(image), self._lopsidedness(fine), key=abs),
            self._eclipse(atoms, probe),
        )
        return shadow if shadow * eclipse >= eclipse**2 else eclipse

    def _eclipse(self, atoms: str, probe: str) -> float:
        """The same for a cloud that halves the light over much of the beam, and so passes for a weaker exposure."""
        first, second = (frames.mean(axis=0) for frames in self._lit(atoms, probe))
        brighter = np.maximum(first, second)
        beam = brighter > max(np.quantile(brighter, 0.99) / 4, 0)
        losses = (second - first)[beam] / brighter[beam]
        free, deep = abs(losses) < 0.25, abs(losses) > 0.5
        if min(free.sum(), deep.sum()) <= 0.1 * beam.sum() or abs(np.sign(losses[deep]).mean()) < 0.95:
            return 0.0
        return float(np.median(losses[deep]) / max(robust_std(losses[free]), 0.01))

    def _lit(self, *labels: str) -> list[Array]:
        pedestal = min((self.thumbnails[label] for label in self.dark), key=np.mean, default=0)
        return [self.thumbnails[label] - pedestal for label in labels]

    def _absorption(self, atoms: str, probe: str) -> Array:
        """What is missing from the first frame once the second is scaled to it, in units of shot noise."""
        first, second = self._lit(atoms, probe)
        light = (first + second).mean(axis=0)
        bright = light >= np.quantile(light, 0.99) / 4
        if not (light[bright] > 0).all():
            return np.zeros_like(first)
        total = (first + second).clip(1e-3 * light.max())
        balance = np.median(((second - first) / total)[:, bright], axis=1)[:, None, None]
        # Frame-transfer cameras smear light into the rows at the edge.
        rows, columns = np.array(light.shape) // 12
        inner = np.pad(np.ones((len(light) - 2 * rows, light.shape[1] - 2 * columns)), [[rows], [columns]])
        return np.asarray(
            (second - first - balance * total) / np.sqrt(total) * inner * (light > light.max() / 20)
        )

    @staticmethod
    def _lopsidedness(image: Array) -> float:
        smooth = image[1:, 1:] + image[1:, :-1] + image[:-1, 1:] + image[:-1, :-1]
        if not smooth.any():
            return 0.0
        noise = max(robust_std(smooth[smooth != 0]), 1e-3 * abs(smooth).max())
        # Only true peaks and pits count: a cloud that fills the frame leaves the corners brightest.
        inner = ndimage.minimum_filter(image[1:, 1:] != 0, 5, mode="constant")
        peak, pit = (
            side[inner & (side == ndimage.maximum_filter(side, 5))].max(initial=0)
            for side in (smooth, -smooth)
        )
        # Fringes swing both ways, so a shadow must clearly outdo the opposite swing.
        return float(peak - pit) / noise if abs(peak - pit) > 0.3 * max(peak, pit) else 0.0

    def look_like_shots(self) -> bool:
        """Whether these are raw absorption frames, as against images that merely come in groups."""
        lit = [label for label in self.thumbnails if label not in self.dark]
        if len(lit) < 2 or any(np.quantile(self.thumbnails[label], 0.02) < 0 for label in lit):
            return False
        means = {label: thumbnails.mean(axis=(1, 2)) for label, thumbnails in self.thumbnails.items()}
        if self.dark:
            dimmest_lit = np.min([means[label] for label in lit], axis=0)
            brightest_dark = np.max([means[label] for label in self.dark], axis=0)
            middle = (sorted(map(self.level, lit))[-2] + max(map(self.level, self.dark))) / 2
            steady = np.mean((dimmest_lit > middle) & (brightest_dark < middle)) >= 0.75
            return bool(
                steady
                and (len(lit) == 2 or any(self.shadow(*pair) > CLEAR_SHADOW for pair in permutations(lit, 2)))
            )
        return len(lit) == 2 and any(self._always_shadowed(*pair) for pair in permutations(lit, 2))

    def _always_shadowed(self, atoms: str, probe: str) -> bool:
        images = self._absorption(atoms, probe)
        shadows, absorption = np.array([self._lopsidedness(image) for image in images]), images.mean(axis=0)
        deepest = np.unravel_index(absorption.argmax(), absorption.shape)
        image = self.thumbnails[atoms].mean(axis=0)
        dips = image[deepest] < np.quantile(
            image, 0.98
        )  # a glowing cloud that dimmed is still the brightest spot
        return bool(dips and np.mean(shadows > CLEAR_SHADOW) >= WITH_ATOMS and shadows.min() > -CLEAR_SHADOW)
