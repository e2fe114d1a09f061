"""The report on what varied between the shots, and what drove it."""

from typing import Any

from eigenshot.physics.analysis import Analysis
from eigenshot.physics.causes.parameters import ORDER
from eigenshot.report.page import Finding, Page, Panel, Section, counted, listed, percent, with_error
from eigenshot.report.pages import decomposition, modes, run

MOST_SENTENCES = 7
SENTENCES = {
    "number": "Atom number varies by {amount}",
    "shift": "The cloud moves {amount} {detail}",
    "width": "The cloud's width varies by {amount} ({detail})",
    "rotation": "The cloud turns by {amount}",
    "population": "Population moves between {clouds} ports, by {amount}",
    "halo": "A halo varies by {amount}",
    "fringe": "Imaging fringes of {amount} remain",
    "offset": "The whole image's level varies by {amount}",
    "unknown": "A pattern that fits no known cause holds {share} of the variance",
}


def page(result: Analysis) -> Page:
    parts = [(result.pca, result.pca_stability), (result.ica, result.ica_stability)]
    shown = parts[: max(1, len(result.pca.variances))]  # ICA has nothing to add to one component
    weights = modes.columns(result) | decomposition.columns(result.pca) | decomposition.columns(result.ica)
    table = run.with_columns(result.run, weights)
    numbers = {name: getattr(result, name) for name in ("drivers", "oscillations", "budget")}
    numbers |= {
        "modes": result.mode_table,
        "pca": decomposition.numbers(*parts[0]),
        "ica": decomposition.numbers(*parts[1]),
    }
    return Page(
        "What varied",
        [
            *findings(result),
            *(finding for part in shown for finding in decomposition.findings(*part)),
            run.finding(result.run),
        ],
        [
            decomposition.overview(result.pca),
            modes.section(result, result.drivers, result.oscillations),
            _causes(result),
            *(decomposition.components(*part, plotted=False) for part in shown),
            run.section(result.run),
        ],
        table,
        run.numbers(result.run) | numbers,
        modes.explorer(result, table),
    )


def findings(result: Analysis) -> list[Finding]:
    """A sentence for each mode, but only one for a kind that repeats without a driver."""
    found: list[Finding] = []
    said = set()
    rows = result.mode_table.to_dict("records")
    for index, row in enumerate(rows[: modes.MOST_PANELS]):
        tail = _drivers(result, index)
        kind = row["label"], row["detail"]
        if row["stability"] < 0.6 and not tail:  # as good as noise
            continue
        if (
            row["secondary"]
            or (kind in said and not tail)
            or (len(found) >= MOST_SENTENCES and row["label"] != "unknown")
        ):
            continue
        text = SENTENCES[row["label"]].format(
            amount=modes.amount(row["rms"], row["unit"]),
            detail=modes.detail(row),
            clouds=result.clouds,
            share=percent(result.modes.variances[index] / result.modes.total_variance),
        )
        alike = sum((other["label"], other["detail"]) == kind for other in rows) - 1
        more = f" There {'is' if alike == 1 else 'are'} {counted(alike, 'more such mode')}." * (
            alike > 0 and kind not in said
        )
        found.append(Finding(f"{text}{tail}.{more}", f"mode{index}"))
        said.add(kind)
    return found


def _drivers(result: Analysis, mode: int) -> str:
    links = result.drivers[result.drivers["mode"] == mode].drop_duplicates(["p_value", "explained"])
    waves: dict[Any, Any] = {
        row["parameter"]: row for row in result.oscillations.to_dict("records") if row["mode"] == mode
    }
    clauses = []
    for name, together in zip(links["parameter"], links["together"], strict=True):
        clause = f"follows {name}"
        if name == ORDER:
            clause = (
                f"repeats every {1 / waves[name]['frequency']:.3g} shots"
                if name in waves
                else "drifts over the run"
            )
        elif wave := waves.get(name):
            frequency, damping = (
                with_error(wave[key], wave[f"{key}_error"]) for key in ("frequency", "damping")
            )
            clause = f"oscillates against {name} with frequency {frequency} and damping {damping}"
        clauses.append(clause + f" (scanned together with {together})" * bool(together))
    return f", and {listed(clauses)}" if clauses else ""


def _causes(result: Analysis) -> Section:
    budget = result.budget.set_index("cause").map(lambda share: f"{share:.1%}").reset_index()
    panels = [
        Panel(
            "Noise budget",
            "Shares of the total variance: what the parameters explain, and the rest.",
            table=budget,
        )
    ]
    if len(result.drivers):
        panels.insert(0, Panel("Drivers", table=result.drivers))
    if len(result.oscillations):
        text = "Frequency is in cycles, and damping in e-folds, for each unit of the parameter."
        panels.append(
            Panel(
                "Oscillations",
                text,
                table=result.oscillations.drop(columns=["origin", "offset", "offset_error"]),
            )
        )
    text = (
        f"Each mode was tested against the shot order and {counted(len(result.run.parameters), 'logged parameter')}, "
        "with a 1% chance of any false link."
    )
    return Section("Causes", text + " None was found." * result.drivers.empty, panels, "causes")
