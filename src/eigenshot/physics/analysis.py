"""The results of `analyze`: shots in a named basis, and what drove each mode."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.blocks import with_nan_rows
from eigenshot.errors import EigenshotError, unknown
from eigenshot.imaging.shots import Run, Shots
from eigenshot.physics.causes.model import ShotModel
from eigenshot.result import Result, along
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.stability import Stability


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InModes(Result):
    """Shots, measured in a named basis.

    Attributes:
        modes: The basis, with these shots' weights in each mode's unit.
        mode_table: A row a mode: its `label` and `detail`; the true `rms` of its weights with `rms_error`, the
            `noise` of one shot's weight, and their `unit`; its `stability` from 0 to 1; the table's `column` that it
            stands for; its sine or cosine `partner` or −1; and in results of format 1 whether it is `secondary`.
        misfits: `(shots, 2)`: the rms and the peak of what the modes leave of each image.
        flags: For each shot, why it is odd, or "".
        model: How a shot follows from its measures and weights. None in results of format 1.
        coordinates: Each shot's measures, as the model takes them, and `patterns` its weights on the model's patterns.
        run: The table of shots, the masks and the recipe.
        shots: The images. They are not saved.
    """

    modes: Decomposition
    mode_table: pd.DataFrame
    misfits: Array
    flags: tuple[str, ...] = along("shot")
    model: ShotModel | None = None
    coordinates: Array | None = None
    patterns: Array | None = None
    run: Run
    shots: Shots | None = field(default=None, metadata={"saved": False})

    @property
    def flagged(self) -> Array:
        """True for each shot that has a flag."""
        return np.array([flag != "" for flag in self.flags])

    @property
    def labels(self) -> list[str]:
        """The cause that each mode is named after, such as "number" or "shift". Labels may repeat."""
        return list(self.mode_table["label"])

    @property
    def names(self) -> list[str]:
        """A column's name for each mode: its label, and a number from the second of that label on."""
        return names_of(self.labels)

    def denoised(self) -> Array:
        """Rebuild every shot from the modes, `(shots, rows, columns)`. A shot without weights holds NaN."""
        return self._rendered([]) if self.model else self.modes.reconstruct()

    def without(self, *modes: int | str) -> Array:
        """Subtract these modes, given by index or label, from every shot. All else stays, noise too."""
        if self.shots is None:
            raise EigenshotError("a saved result has no images: pass it to es.apply with the shots")
        if self.model and self.model.aligned:
            return np.asarray(self.shots.images - self._rendered([]) + self._rendered(self._indices(modes)))
        return np.asarray(
            self.shots.images - self.modes.reconstruct(self._indices(modes)) + self.modes.mean, np.float32
        )

    def _rendered(self, left_out: list[int]) -> Array:
        assert self.model and self.coordinates is not None and self.patterns is not None
        used = np.isfinite(self.coordinates[:, 0])
        change = -self.modes.weights[used] * np.isin(np.arange(len(self.labels)), left_out)
        drawn = self.model.render(*self.model.changed(self.coordinates[used], self.patterns[used], change))
        return with_nan_rows(drawn * self.run.mask, used)

    def _indices(self, modes: Iterable[int | str]) -> list[int]:
        for mode in modes:
            if mode not in self.labels and mode not in range(len(self.labels)):
                raise unknown("mode", mode, [*dict.fromkeys(self.labels), *range(len(self.labels))])
        return [index for index, label in enumerate(self.labels) if index in modes or label in modes]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis(InModes):
    """What varied between the shots. It has the attributes of `InModes` too.

    Attributes:
        pca: The principal components of the sound shots about the atoms, weighted by the noise and not aligned.
        ica: Independent components of as many leading ones as the number of shots allows.
        clouds: How many separate clouds the mean image has.
        drivers: A row for each significant link: `mode`, `parameter`, `kind`, `lag` in shots, `p_value` (corrected for all that
            was tried), the share of the mode's variance `explained`, and what was scanned `together` with it.
        laws: A row for each fitted value: what it is `of`, that `mode`, the `parameter`, the `law`, the `quantity`,
            and its `value`, `error` and `unit`.
        curves: Points `x` and `y` on each law.
        oscillations: A row for each damped wave. Frequency is in cycles, and damping in e-folds, a unit of the parameter.
    """

    pca: Decomposition
    ica: Decomposition
    pca_stability: Stability
    ica_stability: Stability
    clouds: int
    drivers: pd.DataFrame
    laws: pd.DataFrame
    curves: pd.DataFrame
    oscillations: pd.DataFrame

    @property
    def budget(self) -> pd.DataFrame:
        """The variance by cause, as shares of the total: all of it, what the parameters explain, and the rest."""
        links = self.drivers.drop_duplicates(["mode", "p_value", "explained"])
        explained = links.groupby("mode")["explained"].sum().reindex(range(len(self.labels)), fill_value=0)
        shares = self.modes.variances / self.modes.total_variance
        table = pd.DataFrame(
            {"cause": [*self.labels, "pixel noise"], "share": np.r_[shares, 1 - shares.sum()]}
        )
        table["explained"] = np.r_[shares * explained.to_numpy(), 0]
        return (
            table.assign(rest=table["share"] - table["explained"])
            .groupby("cause", sort=False, as_index=False)
            .sum()
        )


def names_of(labels: Iterable[str]) -> list[str]:
    listed = list(labels)
    return [f"{label}_{listed[:index].count(label)}".removesuffix("_0") for index, label in enumerate(listed)]
