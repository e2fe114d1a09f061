"""The results of `analyze`: shots in a named basis, and what drove each mode."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError, unknown
from eigenshot.imaging.shots import Run, Shots
from eigenshot.result import Result
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.stability import Stability


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class InModes(Result):
    """Shots, measured in a named basis.

    Attributes:
        modes: The basis, with these shots' weights in each mode's unit.
        mode_table: A row a mode: its `label` and `detail`, the `rms` and `unit` of its weights, its `match` with
            the name's template and its `stability` from 0 to 1, its sine or cosine `partner` or −1, and
            whether it is only `secondary`, a product of other modes.
        misfits: `(shots, 2)`: the rms and the peak of what the basis leaves of each binned image.
        run: The table of shots, the masks and the recipe.
        shots: The images. They are not saved.
    """

    modes: Decomposition
    mode_table: pd.DataFrame
    misfits: Array
    run: Run
    shots: Shots | None = field(default=None, metadata={"saved": False})

    @property
    def labels(self) -> list[str]:
        """The cause that each mode is named after, such as "number" or "shift". Labels may repeat."""
        return list(self.mode_table["label"])

    @property
    def names(self) -> list[str]:
        """A column's name for each mode: its label, and a number from the second of that label on."""
        return [
            label + f"_{n}" * (n > 0)
            for i, label in enumerate(self.labels)
            for n in [self.labels[:i].count(label)]
        ]

    def denoised(self) -> Array:
        """Every shot, rebuilt from the modes."""
        return self.modes.reconstruct()

    def without(self, *modes: int | str) -> Array:
        """Every shot with these modes, given by index or label, subtracted. All else stays, noise too."""
        if self.shots is None:
            raise EigenshotError("a saved result has no images: pass it to es.apply with the shots")
        return np.asarray(
            self.shots.images - self.modes.reconstruct(self._indices(modes)) + self.modes.mean, np.float32
        )

    def _indices(self, modes: Iterable[int | str]) -> list[int]:
        for mode in modes:
            if mode not in self.labels and mode not in range(len(self.labels)):
                raise unknown("mode", mode, [*dict.fromkeys(self.labels), *range(len(self.labels))])
        return [index for index, label in enumerate(self.labels) if index in modes or label in modes]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Analysis(InModes):
    """What varied between the shots. It has the attributes of `InModes` too.

    Attributes:
        pca: The principal components that stand above the noise. `modes` spans the same images.
        ica: Independent components of as many leading ones as the number of shots allows.
        clouds: How many separate clouds the mean image has.
        drivers: A row for each significant link: `mode`, `parameter`, `kind`, `p_value` (corrected for all that
            was tried), the share of the mode's variance `explained`, and what was scanned `together` with it.
        oscillations: A row for each damped wave. Frequency is in cycles, and damping in e-folds, a unit of the parameter.
    """

    pca: Decomposition
    ica: Decomposition
    pca_stability: Stability
    ica_stability: Stability
    clouds: int
    drivers: pd.DataFrame
    oscillations: pd.DataFrame

    @property
    def budget(self) -> pd.DataFrame:
        """The variance by cause, as shares of the total: all of it, what the parameters explain, and the rest."""
        links = self.drivers.drop_duplicates(["mode", "p_value", "explained"])
        explained = links.groupby("mode")["explained"].sum().reindex(range(len(self.labels)), fill_value=0)
        in_modes = self.pca.variances.sum() / self.pca.total_variance
        shares = (
            self.modes.variances * in_modes / max(self.modes.variances.sum(), 1e-300)
        )  # modes may be correlated
        table = pd.DataFrame({"cause": [*self.labels, "pixel noise"], "share": np.r_[shares, 1 - in_modes]})
        table["explained"] = np.r_[shares * explained.to_numpy(), 0]
        return (
            table.assign(rest=table["share"] - table["explained"])
            .groupby("cause", sort=False, as_index=False)
            .sum()
        )
