"""The report on what varied between the shots, and what drove it."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy import ndimage

from eigenshot.physics.analysis import Analysis
from eigenshot.physics.causes.parameters import ORDER
from eigenshot.physics.clouds.view import blur
from eigenshot.report.page import (
    Finding,
    Outline,
    Page,
    Panel,
    Section,
    Value,
    counted,
    listed,
    percent,
    readable,
    with_error,
)
from eigenshot.report.pages import decomposition, modes, run, shots

MOST_SENTENCES, MOST_HEADLINES = 5, 4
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
    "loss": "falls by one-body and two-body loss",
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
    found = findings(result)
    cards, weak = modes.sections(
        result,
        result.drivers,
        result.curves,
        {index: _finding(result, index).text for index in modes.promoted(result)},
    )
    components = [
        replace(
            decomposition.components(*part, plotted=False),
            text=decomposition.findings(*part)[0].text,
            folded=True,
        )
        for part in shown
    ]
    return Page(
        "What varied",
        [*run.cautions(result.run), *found, *_odd_shots(result), run.finding(result.run)],
        [
            cards,
            _causes(result),
            weak,
            replace(decomposition.overview(result.pca), folded=True),
            *components,
            run.section(result.run),
        ],
        table,
        run.numbers(result.run) | numbers,
        shots.explorer(table, result.names, result.shots, result.modes.mean, result.modes),
        _headlines(result, found),
        run.overview(result.run, result.modes.mean, _clouds(result)),
        run.origin(result.run, "analyze"),
    )


def findings(result: Analysis) -> list[Finding]:
    """A sentence for each of the strongest modes, and for each that has a driver."""
    driven = set(result.drivers["mode"])
    found = [
        _finding(result, index)
        for rank, index in enumerate(modes.promoted(result))
        if rank < MOST_SENTENCES or index in driven
    ]
    return found or [Finding("Nothing varied by clearly more than the noise.", "overview")]


def _finding(result: Analysis, index: int) -> Finding:
    row, name = result.mode_table.to_dict("records")[index], result.names[index]
    text = SENTENCES[row["label"]].format(
        amount=modes.amount(row["rms"], row["unit"], row["rms_error"]) + " rms",
        detail=modes.detail(row),
        clouds=result.clouds,
        where=" within the frame" * bool(result.run.clouds and not result.run.clouds.whole),
        subject="The clouds move" if result.clouds > 1 else "The centre of mass moves",
        share=percent(result.modes.variances[index] / result.modes.total_variance),
    )
    text += f" [{name}]" * (result.labels.count(row["label"]) > 1)
    text += _drivers(result, index, ", and this " if row["label"] == "shift" else ", and ")
    doubted = row["label"] in run.doubted_labels(result.run)
    laws = result.laws[result.laws["mode"] == index].to_dict("records")
    values = [
        Value(f"{name}, rms", row["rms"], row["rms_error"], row["unit"], doubted),
        *(
            Value(
                f"{law['quantity'].replace('_', ' ')} of {law['of']}",
                law["value"],
                law["error"],
                _unit(law["unit"]),
                doubted,
            )
            for law in laws
        ),
    ]
    return Finding(f"{text}.{_laws(result, index)}", f"mode{index}", values=values, doubted=doubted)


def _headlines(result: Analysis, found: list[Finding]) -> list[Value]:
    """The atoms, and the first value of each law or else the spread of the strongest modes."""
    column = run.amount(result.run)
    amounts = result.run.table[column][result.run.used & ~result.flagged].astype(float)
    doubted = "number" in run.doubted_labels(result.run)
    unit = "" if column == "atom_number" else "OD × pixels"
    mean = Value(
        f"mean {column.replace('_', ' ')}", amounts.mean(), amounts.std() / len(amounts) ** 0.5, unit, doubted
    )
    leading = [
        next((each for each in values if each.unit == "µK"), values[:2][-1])
        for values in (finding.values for finding in found)
        if values
        and (len(values) > 1 or values[0].unit != "σ")  # an unnamed pattern's rms is 1 by definition
    ]
    return [mean, *leading][:MOST_HEADLINES]


def _clouds(result: Analysis) -> list[Outline]:
    """Each cloud, where it is a third as dense as at its peak."""
    if not result.run.clouds or result.run.clouds.regions.shape != result.modes.mean.shape:
        return []
    regions, smooth = result.run.clouds.regions, blur(result.modes.mean * result.run.atom_mask, 1)
    peaks = np.array(ndimage.maximum(smooth, regions, range(regions.max() + 1)))
    cores = np.where((smooth > peaks[regions] / 3) & result.run.atom_mask, regions, -1)
    return [Outline(cores == index, str(index) * (len(peaks) > 1)) for index in range(len(peaks))]


def _unit(unit: str) -> str:
    """A parameter whose unit is unknown stands in brackets."""
    return (
        re.sub(
            r"^1/|/(?=\[|shot)",
            " per ",
            re.sub(r"\[(.*?)\]", r"[unit of \1]", unit.replace("/shots", "/shot")),
        )
        .replace("[", "")
        .replace("]", "")
        .strip()
    )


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
            f"{row['quantity'].replace('_', ' ')} {with_error(row['value'], row['error'])} {_unit(row['unit'])}"
            for row in rows.to_dict("records")
        ]
        text += f" Against {parameter}, {of} {LAW_PHRASES[str(law)]}: {', '.join(values)}."
    shapes = result.run.clouds.shapes if "expands freely" in text else ()
    return text + " A cloud is not Gaussian, as with a condensate, so its widths give no temperature." * any(
        shape and not shape.gaussian for shape in shapes
    )


def _causes(result: Analysis) -> Section:
    def named(table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(mode=[result.names[index] for index in table["mode"]])

    budget = result.budget.set_index("cause").map(lambda share: f"{share:.1%}").reset_index()
    shares = readable(
        budget, share="Share of the variance", explained="Explained by parameters", rest="Unexplained"
    )
    panels = [Panel("Noise budget", table=shares)]
    if len(result.laws):
        laws = readable(named(result.laws).assign(unit=result.laws["unit"].map(_unit)), of="Measure")
        panels.insert(0, Panel("Laws", "A law is named only if its residuals pass a test.", table=laws))
    if len(result.drivers):
        links = named(result.drivers).assign(
            explained=result.drivers["explained"].map(percent),
            p_value=result.drivers["p_value"].map("{:.1g}".format),
        )
        headings = {"lag": "Shots later", "p_value": "Chance of a fluke", "together": "Scanned together with"}
        panels.insert(0, Panel("Drivers", table=readable(links, **headings)))
    text = (
        f"Each mode was tested against the shot order and {counted(len(result.run.parameters), 'logged parameter')}, "
        "with a 1% chance of any false link."
    )
    return Section(
        "Drivers, laws and noise budget",
        text + " None was found." * result.drivers.empty,
        panels,
        "causes",
        folded=True,
    )
