"""The report on what varied between the shots, and what drove it."""

import numpy as np

from eigenshot.physics.analysis import Analysis
from eigenshot.physics.causes.modes import SHAKY
from eigenshot.physics.causes.parameters import ORDER
from eigenshot.report.page import Finding, Page, Panel, Section, counted, listed, percent, with_error
from eigenshot.report.pages import decomposition, modes, run

MOST_SENTENCES = 7
SENTENCES = {
    "number": "Atom number{where} varies by {amount}",
    "shift": "{subject} {amount} {detail}",
    "width": "The width varies by {amount} ({detail})",
    "rotation": "The cloud turns by {amount}",
    "population": "Population moves between {clouds} ports, by {amount} of all atoms",
    "core": "A dense core grows at the expense of its surroundings: its share of the atoms varies by {amount}",
    "halo": "The share of the atoms in a halo varies by {amount}",
    "fringe": "A pattern of imaging fringes remains, of {amount}",
    "offset": "The whole image's level varies by {amount}",
    "unknown": "A pattern that fits no known cause holds {share} of the variance",
}
LAW_PHRASES = {
    "line": "follows a line",
    "parabola": "follows a parabola",
    "exponential": "is exponential",
    "peak": "has a peak or dip",
    "step": "has a step",
    "ballistic": "expands freely",
    "oscillation": "oscillates",
}


def page(result: Analysis) -> Page:
    parts = [(result.pca, result.pca_stability), (result.ica, result.ica_stability)]
    shown = parts[: max(1, len(result.pca.variances))]  # ICA has nothing to add to one component
    weights = modes.columns(result) | decomposition.columns(result.pca) | decomposition.columns(result.ica)
    table = run.with_columns(result.run, {"flag": result.flags} | weights)
    numbers = {name: getattr(result, name) for name in ("drivers", "laws", "oscillations", "budget")}
    numbers["flags"] = dict(
        zip(result.run.table["file"][result.flagged], filter(None, result.flags), strict=True)
    )
    numbers |= {
        "modes": result.mode_table,
        "pca": decomposition.numbers(*parts[0]),
        "ica": decomposition.numbers(*parts[1]),
    }
    return Page(
        "What varied",
        [
            *run.cautions(result.run),
            *(findings(result) or [Finding("Nothing varied by more than the noise.", "overview")]),
            *_odd_shots(result),
            *(
                finding
                for part in shown
                if len(result.pca.variances)
                for finding in decomposition.findings(*part)
            ),
            run.finding(result.run),
        ],
        [
            decomposition.overview(result.pca),
            modes.section(result, result.drivers, result.curves),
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
        tail = _drivers(result, index, ", and this " if row["label"] == "shift" else ", and ")
        kind = row["label"], row["detail"]
        if row["stability"] < SHAKY and not tail:  # as good as noise
            continue
        if (
            row["secondary"]
            or (kind in said and not tail)
            or (len(found) >= MOST_SENTENCES and row["label"] != "unknown")
        ):
            continue
        text = SENTENCES[row["label"]].format(
            amount=modes.amount(row["rms"], row["unit"], row["rms_error"]) + " rms",
            detail=modes.detail(row),
            clouds=result.clouds,
            where=" within the frame" * bool(result.run.clouds and not result.run.clouds.whole),
            subject="The clouds move" if result.clouds > 1 else "The centre of mass moves",
            share=percent(result.modes.variances[index] / result.modes.total_variance),
        )
        alike = sum((other["label"], other["detail"]) == kind for other in rows) - 1
        more = f" There {'is' if alike == 1 else 'are'} {counted(alike, 'more such mode')}." * (
            alike > 0 and kind not in said
        )
        found.append(Finding(f"{text}{tail}.{more}{_laws(result, index)}", f"mode{index}"))
        said.add(kind)
    return found


def _odd_shots(result: Analysis) -> list[Finding]:
    reasons = dict.fromkeys(filter(None, result.flags))
    return [
        Finding(
            f"Left out as odd, since {reason}: {run.named(result.run, np.array(result.flags) == reason)}.",
            "shots",
        )
        for reason in reasons
    ]


def _drivers(result: Analysis, mode: int, start: str) -> str:
    links = result.drivers[result.drivers["mode"] == mode].drop_duplicates(["p_value", "explained"])
    clauses = []
    for link in links.to_dict("records"):
        name, later = link["parameter"], f" of {counted(link['lag'], 'shot')} before" * bool(link["lag"])
        clause = f"depends on {name}{later}"
        if name == ORDER:
            clause = "repeats over the run" if link["kind"] == "periodic" else "changes over the run"
        clauses.append(clause + f" (scanned together with {link['together']})" * bool(link["together"]))
    return start + listed(clauses) if clauses else ""


def _laws(result: Analysis, mode: int) -> str:
    """Word each law of a mode, with its values."""
    text = ""
    for (of, parameter, law), rows in result.laws[result.laws["mode"] == mode].groupby(
        ["of", "parameter", "law"], sort=False
    ):
        values = [
            f"{row['quantity'].replace('_', ' ')} {with_error(row['value'], row['error'])} {row['unit']}"
            for row in rows.to_dict("records")
        ]
        text += f" Against {parameter}, {of} {LAW_PHRASES[str(law)]}: {', '.join(values)}."
    return text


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
    if len(result.laws):
        panels.append(Panel("Laws", "A law is named only if its residuals pass a test.", table=result.laws))
    text = (
        f"Each mode was tested against the shot order and {counted(len(result.run.parameters), 'logged parameter')}, "
        "with a 1% chance of any false link."
    )
    return Section("Causes", text + " None was found." * result.drivers.empty, panels, "causes")
