"""Each image's summed density, centre and widths, with no fit."""

from collections.abc import Mapping

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.blocks import even_slices
from eigenshot.compute.threads import each


def measure(images: Array, inside: Array, regions: Mapping[str, tuple[slice, slice]]) -> dict[str, Array]:
    """Sums over `inside` and each region. Centres and rms widths are in pixels, and NaN without atoms."""

    def profiles(piece: slice) -> tuple[Array, Array]:
        cloud = images[piece] * inside
        return cloud.sum(axis=2), cloud.sum(axis=1)

    with np.errstate(invalid="ignore", divide="ignore"):
        rows, columns = zip(*each(profiles, even_slices(len(images), inside.size)), strict=True)
        summed = np.concatenate(rows).sum(axis=1, dtype=float)
        found = {"summed_density": summed}
        for axis, parts in (("row", rows), ("column", columns)):
            share = np.concatenate(parts) / np.where(summed > 0, summed, np.nan)[:, None]
            position = np.arange(share.shape[1])
            centre = share @ position
            width = np.sqrt(share @ position**2 - centre**2)
            sensible = (centre >= 0) & (centre <= position[-1]) & (width < len(position) / 2)
            found[f"centre_{axis}"] = np.where(sensible, centre, np.nan)
            found[f"width_{axis}"] = np.where(sensible, width, np.nan)
        return found | {
            f"sum_{name}": images[:, *box].sum(axis=(1, 2), dtype=float) for name, box in regions.items()
        }
