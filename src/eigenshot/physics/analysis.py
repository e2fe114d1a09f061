"""The main job: what varied between the shots, and what drove it."""

from collections.abc import Iterable
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError, unknown
from eigenshot.imaging.shots import Run, Shots
from eigenshot.physics.causes.drivers import find_drivers
from eigenshot.physics.causes.modes import name_modes
from eigenshot.physics.causes.oscillations import fit_oscillations, partners
from eigenshot.physics.causes.parameters import parameters_of
from eigenshot.physics.causes.residuals import misfits_and_repeatability
from eigenshot.progress import announce
from eigenshot.result import Result
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.independent import FEWEST_SAMPLES_A_SOURCE, independent_components
from eigenshot.separation.running import continued
from eigenshot.separation.stability import Stability, stability_of
from eigenshot.separation.whitening import whitened

SHOTS_A_COMPONENT = 10  # that ICA needs to separate reliably
MOST_INDEPENDENT = 6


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
        held = self.pca.variances.sum() / self.pca.total_variance
        shares = (
            self.modes.variances * held / max(self.modes.variances.sum(), 1e-300)
        )  # modes may be correlated
        table = pd.DataFrame({"cause": [*self.labels, "pixel noise"], "share": np.r_[shares, 1 - held]})
        table["explained"] = np.r_[shares * explained.to_numpy(), 0]
        return (
            table.assign(rest=table["share"] - table["explained"])
            .groupby("cause", sort=False, as_index=False)
            .sum()
        )


def analyse(
    shots: Shots,
    pca: Decomposition,
    method: str,
    *,
    all_independent: bool = False,
    after: Analysis | None = None,
) -> Analysis:
    """All that follows from the shots' principal components. The modes keep the order of those in `after`."""
    announce("Finding the independent components")
    samples, run, pca = shots.blocks.samples, shots.run, replace(pca, axes=shots.run.labelled())
    count = (
        len(pca.variances) if all_independent else np.clip(samples // SHOTS_A_COMPONENT, 2, MOST_INDEPENDENT)
    )
    ica = independent_components(whitened(pca, min(count, samples // FEWEST_SAMPLES_A_SOURCE)), method)

    announce("Naming the modes")
    modes, table, clouds = name_modes(pca, run)
    modes, order = continued(modes, after.modes if after else None)
    table = table.iloc[order].reset_index(drop=True)
    weights, primary = modes.weights[run.used], list(table.index[~table["secondary"]])
    parameters = parameters_of(run.table.loc[run.used, list(run.parameters)])
    drivers = find_drivers(weights, primary, parameters)
    oscillations = fit_oscillations(weights, drivers, parameters)

    announce("Testing their stability")
    misfits, repeatability = misfits_and_repeatability(shots.blocks, modes, weights)
    return Analysis(
        modes=modes,
        mode_table=table.assign(
            stability=repeatability,
            partner=partners(weights, primary, oscillations),
        ),
        misfits=shots.blocks.spread(misfits),
        run=run,
        shots=shots,
        pca=pca,
        ica=ica,
        pca_stability=stability_of(pca),
        ica_stability=stability_of(ica, repeats=10),
        clouds=clouds,
        drivers=drivers,
        oscillations=oscillations,
    )
