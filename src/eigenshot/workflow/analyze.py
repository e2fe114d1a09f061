"""`analyze`: the main job in one call."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np

from eigenshot.compute.threads import one_blas_thread
from eigenshot.imaging.shots import Shots
from eigenshot.options import ResourceOptions, spelled_out
from eigenshot.physics.analysis import Analysis
from eigenshot.physics.causes.drivers import find_drivers
from eigenshot.physics.causes.modes import name_modes
from eigenshot.physics.causes.oscillations import fit_oscillations, partners
from eigenshot.physics.causes.parameters import parameters_of
from eigenshot.physics.causes.residuals import misfits_and_repeatability
from eigenshot.progress import announce
from eigenshot.reading.source import Source
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.ica.independent import FEWEST_SAMPLES_A_SOURCE, independent_components
from eigenshot.separation.pca.incremental import continued
from eigenshot.separation.pca.principal import check_size, principal_components
from eigenshot.separation.pca.whitening import whitened
from eigenshot.separation.stability import stability_of
from eigenshot.workflow.arguments import shots_for

SHOTS_A_COMPONENT = 10  # that ICA needs to separate reliably
MOST_INDEPENDENT = 6

COPIES = 6  # of the components: as principal ones, as modes and their filters, and in passing


@one_blas_thread()
@spelled_out
def analyze(
    shots: Shots | Source,
    *,
    n_components: int | None = None,
    method: str = "auto",
    table: Any = None,
    **resources: Unpack[ResourceOptions],
) -> Analysis:
    """Find what varied between the shots, name it, and test it against the logged parameters.

    Choose this to hunt for noise, or to see what a scan did. `pca` and `ica` give the unnamed components alone.

    Args:
        shots: From `load`, or anything that `load` takes.
        n_components: By default those that stand above the noise.
        method: That of the ICA, as in `ica`.
        table: Parameters, as in `load`, for shots that are not loaded yet.
        **resources: `memory` is the most that the process may take, such as "1GB". `scheduler` is a Dask
            client or its address, and `device` a GPU such as "cuda", to run the passes over the data on.

    Returns:
        An `Analysis`. Its `modes.weights` is `(shots, modes)`, in the units that `mode_table` gives.

    Raises:
        EigenshotError: If fewer than 3 shots are usable, or the results would not fit in memory.

    Examples:
        >>> run = es.simulate(60)
        >>> analysis = es.analyze(run.images, table={"coil": run.truth["shift_row"]})
        >>> analysis.labels[0], set(analysis.drivers["parameter"])
        ('population', {'coil'})
    """
    settings = {"n_components": n_components, "method": method}
    shots = shots_for("analyze", shots, table, settings, **resources)
    announce("Finding the principal components")
    available, size = shots.blocks.resources, COPIES * 4 * (shots.blocks.features + 2 * len(shots))
    check_size(shots.blocks, n_components)
    available.require((n_components or 1) * size, "the components and modes", "give a lower n_components")
    most = available.how_many(min(shots.blocks.samples, shots.blocks.features), size, 1)
    pca = principal_components(shots.blocks, n_components, most)
    if n_components is None and len(pca.variances) == most < len(pca.spectrum):
        caution = f"memory allows only {most} components, and more may stand above the noise."
        shots = shots.with_run(cautions=(*shots.run.cautions, caution))
    return analyze_components(shots, pca, method, all_independent=n_components is not None)


def analyze_components(
    shots: Shots,
    pca: Decomposition,
    method: str,
    *,
    all_independent: bool = False,
    after: Analysis | None = None,
) -> Analysis:
    """Work out all that follows from the shots' principal components. The modes keep the order of those in `after`."""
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
        misfits=shots.blocks.with_nan_rows(misfits),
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
