"""The report on what varied between the shots."""

from eigenshot.physics.analysis import Analysis
from eigenshot.report.page import Page
from eigenshot.report.pages import decomposition, run


def page(result: Analysis) -> Page:
    parts = [(result.pca, result.pca_stability), (result.ica, result.ica_stability)]
    shown = parts[: max(1, len(result.pca.variances))]  # ICA has nothing to add to one component
    findings = [
        run.finding(result.run),
        *(finding for part in shown for finding in decomposition.findings(*part)),
    ]
    sections = [decomposition.overview(result.pca), *(decomposition.components(*part) for part in shown)]
    table = run.with_columns(
        result.run, decomposition.columns(result.pca) | decomposition.columns(result.ica)
    )
    numbers = {"pca": decomposition.numbers(*parts[0]), "ica": decomposition.numbers(*parts[1])}
    return Page(
        "What varied",
        findings,
        [*sections, run.section(result.run)],
        table,
        run.numbers(result.run) | numbers,
    )
