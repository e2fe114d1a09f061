"""`analyze`: the main job in one call."""

from dataclasses import replace
from typing import Any, Unpack

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.compute.blocks import with_nan_rows
from eigenshot.compute.threads import one_blas_thread
from eigenshot.imaging.shots import Shots
from eigenshot.options import ResourceOptions, spelled_out
from eigenshot.physics.analysis import Analysis, names_of
from eigenshot.physics.causes.answers import Measurand, answer_scans
from eigenshot.physics.causes.building import Built, build_model
from eigenshot.physics.causes.drivers import Link, driver_table, links_where_known
from eigenshot.physics.causes.model import coordinates_of, reference_of
from eigenshot.physics.causes.modes import linear_basis, mode_rows
from eigenshot.physics.causes.odd_shots import MOST_ODD, flag_by_measures, odd_values
from eigenshot.physics.causes.parameters import Parameter, parameters_of
from eigenshot.physics.causes.partners import partners
from eigenshot.physics.causes.regression import evened
from eigenshot.physics.weighted import mean_image, weighted_ica, weighted_pca
from eigenshot.progress import announce
from eigenshot.reading.source import Source
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.ica.independent import FEWEST_SAMPLES_A_SOURCE
from eigenshot.separation.pca.principal import check_size
from eigenshot.separation.stability import stability_of
from eigenshot.workflow.arguments import shots_for

SHOTS_A_COMPONENT = 10  # that ICA needs to separate reliably
MOST_INDEPENDENT = 6

DRIVEN = 3.0  # standard errors, by which a parameter must move a measure that hides in its noise
SPOILED = 0.1  # the least scatter assumed in ln(misfit): an odd shot leaves about twice the usual
# Of a component: as a principal one, an independent one and a mode, their filters, and two pictures.
COPIES = 8
MAPS = 8  # images that every analysis and its page hold, such as the means and the noise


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
        n_components: How many principal and independent components to give. By default those above the noise.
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
    return analyze_shots(shots, n_components, method)


def analyze_shots(
    shots: Shots, n_components: int | None, method: str, after: Analysis | None = None
) -> Analysis:
    """Analyse loaded shots. The modes that `after` has too keep their order."""
    check_size(shots.blocks, n_components)
    available = shots.blocks.resources.less(MAPS * 4 * shots.blocks.features)
    size = COPIES * 4 * (shots.blocks.features + 2 * len(shots))
    available.require((n_components or 1) * size, "the components and modes", "give a lower n_components")
    most = available.how_many(min(shots.blocks.samples, shots.blocks.features), size, 1)
    flags, sound, pca, built = _fit_sound_shots(shots, n_components, most)
    if n_components is None and len(pca.variances) == most < len(pca.spectrum):
        caution = f"memory allows only {most} components and modes, and more may stand above the noise."
        shots = shots.with_run(cautions=(*shots.run.cautions, caution))

    announce("Testing the parameters")
    run, fitted, used = shots.run, built.fitted, shots.run.used & (flags == "")
    weights = built.model.all_weights(fitted.coordinates.values, fitted.patterns)
    errors = np.zeros_like(weights)
    for index, quantity in enumerate(built.model.quantities):
        errors[:, index] = quantity.errors(fitted.coordinates)
    links = links_where_known(weights, errors, run.table.loc[used, list(run.parameters)])
    driven = np.array([_driven(*each) for each in zip(weights.T, errors.T, links, strict=True)])
    table = mode_rows(built, weights, driven)
    # A measure that hides in its own noise is a mode all the same, if a parameter plainly moves it.
    measured = [
        each.varies or rms > max(each.accuracy, DRIVEN * noise / np.sqrt(len(weights)))
        for each, rms, noise in zip(built.model.quantities, driven, table["noise"], strict=False)
    ]
    chosen = np.flatnonzero(np.r_[measured, built.negligible < 1]).tolist()[:most]
    modes = linear_basis(
        replace(built.model, order=np.array(chosen, int)),
        weights[:, chosen],
        table["rms"].to_numpy()[chosen],
        sound,
        pca,
    )
    order = _order(table.iloc[chosen], modes.variances, after)
    chosen = [chosen[index] for index in order]
    model, table, links = (
        replace(built.model, order=np.array(chosen, int)),
        table.iloc[chosen].reset_index(drop=True),
        [links[index] for index in chosen],
    )
    modes = replace(
        modes,
        **{name: getattr(modes, name)[order] for name in ("components", "filters", "variances")},
        weights=modes.weights[:, order],
    )

    series = [
        Measurand(
            row["column"] or name,
            row["unit"],
            weights[:, index],
            errors[:, index],
            -100 if row["label"] == "number" else None,
        )
        for row, name, index in zip(table.to_dict("records"), names_of(table["label"]), chosen, strict=True)
    ]
    answers = answer_scans(series, list(table["label"]), links, run, used)

    announce("Finding the independent components")
    samples = len(weights)
    count = n_components or np.clip(samples // SHOTS_A_COMPONENT, 2, MOST_INDEPENDENT)
    ica = weighted_ica(pca, run, min(count, samples // FEWEST_SAMPLES_A_SOURCE), method)
    return Analysis(
        modes=modes,
        mode_table=table.assign(partner=partners(weights[:, chosen], answers.oscillations)),
        misfits=with_nan_rows(fitted.misfits, used),
        flags=tuple(flags),
        model=model,
        coordinates=with_nan_rows(fitted.coordinates.values, used),
        patterns=with_nan_rows(fitted.patterns, used),
        run=run,
        shots=shots,
        pca=pca,
        ica=ica,
        pca_stability=stability_of(pca),
        ica_stability=stability_of(ica, repeats=10),
        clouds=len(model.reference.shares) * bool(run.atom_mask.any()),
        drivers=driver_table(links),
        laws=answers.laws,
        curves=answers.curves,
        oscillations=answers.oscillations,
    )


def _fit_sound_shots(
    shots: Shots, n_components: int | None, most: int
) -> tuple[Array, Shots, Decomposition, Built]:
    """Flag the odd shots, by their measures and then by their patterns, and fit the others."""
    run, flags = shots.run, np.full(len(shots), "", object)

    def without_flagged() -> tuple[Shots, list[Parameter]]:
        flags[list(run.kept)] = ""
        used = run.used & (flags == "")
        return replace(shots, blocks=replace(shots.blocks, used=used)), parameters_of(
            run.table.loc[used, list(run.parameters)]
        )

    reference = reference_of(shots)
    if run.atom_mask.any():
        flags[run.used] = flag_by_measures(coordinates_of(shots, reference), reference, without_flagged()[1])
    for last in (False, True):
        sound, parameters = without_flagged()
        announce("Aligning the clouds")
        built = build_model(sound, mean := mean_image(sound.blocks))
        views = [*built.fitted.patterns.T, *np.log(built.fitted.misfits + 1e-30).T]
        noises = [*built.negligible, SPOILED, SPOILED]
        odd = np.any(
            [
                odd_values(values, noise, parameters)
                & ((values > np.median(values)) | (index < len(views) - 2))
                for index, (values, noise) in enumerate(zip(views, noises, strict=True))
            ],
            axis=0,
        )
        spoiled = np.setdiff1d(np.flatnonzero(run.used & (flags == ""))[odd], run.kept)
        if last or not len(spoiled) or len(spoiled) > max(1, MOST_ODD * len(odd)):
            break
        flags[spoiled] = "it has a pattern that no other shot has"
    announce("Finding the principal components")
    pca = weighted_pca(sound, mean, n_components and min(n_components, sound.blocks.samples - 1), most)
    return flags, sound, pca, built


def _driven(weights: Array, errors: Array, links: list[Link]) -> float:
    """The rms that the links explain."""
    known = np.isfinite(errors)
    return (
        float(evened(weights[known], errors[known]).std() * np.sqrt(sum(link.explained for link in links)))
        if links
        else 0.0
    )


def _order(table: pd.DataFrame, variances: Array, after: Analysis | None) -> list[int]:
    """Sort the modes by falling variance, behind those that an earlier analysis has, in its order."""
    earlier = (
        list(dict.fromkeys(zip(after.mode_table["label"], after.mode_table["detail"], strict=True)))
        if after
        else []
    )
    places = [
        earlier.index(kind) if kind in earlier else len(earlier)
        for kind in zip(table["label"], table["detail"], strict=True)
    ]
    return sorted(range(len(places)), key=lambda mode: (places[mode], -variances[mode]))
