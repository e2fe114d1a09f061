"""`compare`: what changed between two runs."""

from collections import Counter
from os import PathLike
from typing import Any, Unpack

import numpy as np

from eigenshot.compute.threads import one_blas_thread
from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Shots
from eigenshot.options import Options, spelled_out, stated
from eigenshot.physics.analysis import Analysis
from eigenshot.physics.causes.modes import SHAKY
from eigenshot.physics.comparison import Comparison, compare_light, compare_tables, significant
from eigenshot.reading.source import Source
from eigenshot.workflow.analyze import analyze
from eigenshot.workflow.apply import saved_analysis
from eigenshot.workflow.load import load
from eigenshot.workflow.saving import hdf5
from eigenshot.workflow.saving.recipe import recorded


@one_blas_thread()
@spelled_out
def compare(
    before: Analysis | Shots | Source, after: Analysis | Shots | Source, **options: Unpack[Options]
) -> Comparison:
    """Say what changed between two runs: in the atoms' means and spreads, in the modes, and in the light.

    Choose this for two days, or for before and after a change to the apparatus. Odd shots take no part.

    Args:
        before: Shots, anything that `load` takes, a result of `analyze`, or the folder that one was saved in.
        after: The same for the later run.
        **options: Those of `load`, for runs that are not loaded yet.

    Returns:
        A `Comparison`. Its `changes` has a row for each significant one, in the units of the table of shots.

    Raises:
        EigenshotError: If the images differ in shape, a run has under 3 shots, or a result is of format 1.

    Examples:
        >>> days = [es.simulate(40, seed=seed, ports=[(row, 0)], halo=0).images for seed, row in ((0, 0), (1, 2))]
        >>> es.compare(*days).changes[["quantity", "statistic"]].values.tolist()
        [['centre_row', 'mean']]
    """
    first, second = (_analysed(run, options) for run in (before, after))
    if first.run.mask.shape != second.run.mask.shape:
        raise EigenshotError(
            f"the runs have images of shapes {first.run.mask.shape} and {second.run.mask.shape}: give them one roi"
        )
    tested = compare_tables(
        first.run, first.run.used & ~first.flagged, second.run, second.run.used & ~second.flagged
    )
    earlier, later = (
        Counter(each.mode_table["label"][each.mode_table["stability"] > SHAKY]) for each in (first, second)
    )
    before_image, after_image = (
        (each.pca.mean - np.float32(np.nanmean(each.run.table["background_density"]))) * each.run.mask
        for each in (first, second)
    )
    return Comparison(
        changes=significant(tested),
        tested=tested,
        light=compare_light(first.run, second.run),
        new_modes=tuple(label for label in later if label not in first.labels),
        lost_modes=tuple(label for label in earlier if label not in second.labels),
        before=before_image,
        after=after_image,
        recipe=recorded(stated(options)) | {"compare": recorded({"before": before, "after": after})},
    )


def _analysed(run: Any, options: Options) -> Analysis:
    if isinstance(run, str | PathLike) and hdf5.is_result(run):
        run = saved_analysis(run)
    if isinstance(run, Analysis) and run.model is None:
        raise EigenshotError("a result of format 1 has no errors on its measures: give its shots instead")
    if isinstance(run, Analysis):
        return run
    return analyze(run if isinstance(run, Shots) else load(run, **options))
