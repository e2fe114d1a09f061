"""The report on an interferometer's phase."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.physics.interference.arcsine import density
from eigenshot.physics.interference.phase import Phase
from eigenshot.physics.interference.spatial.learning import USUAL_BLUR
from eigenshot.report.page import (
    COLOURS,
    Chart,
    Finding,
    Outline,
    Page,
    Panel,
    Picture,
    Section,
    Series,
    Value,
    by_shot,
    counted,
    histogram,
    listed,
    percent,
    with_error,
)
from eigenshot.report.pages import peaks, run, shots

PER_SHOT = (
    "fraction",
    "fraction_error",
    "phase",
    "phase_error",
    "unfolded",
    "residual",
    "contrast",
    "contrast_error",
)
NUMBERS = (
    "detected",
    "trusted",
    "doubts",
    "full_circle",
    "spatial",
    "visibility",
    "visibility_error",
    "middle",
    "reference",
    "port_centres",
    "parasitic_centres",
    "overlap",
    "noise",
)


def page(result: Phase) -> Page:
    sections = [readout(result)] if len(result.port_centres) else []
    if result.allan is not None and np.isfinite(result.noise["total"]):
        sections.append(_noise(result, result.allan))
    sections.append(ports(result))
    if result.peaks:
        sections.append(peaks.section(result.peaks, (result.reference, result.fraction)))
    numbers: dict[str, Any] = {name: getattr(result, name) for name in NUMBERS}
    numbers["fringe"] = asdict(result.fringe) if result.fringe else None
    numbers["allan"] = None if result.allan is None else result.allan.to_dict("records")
    table, found = run.with_columns(result.run, columns(result)), findings(result)
    return Page(
        "Interferometer phase",
        [
            *found[: len(result.doubts)],
            *run.cautions(result.run),
            *found[len(result.doubts) :],
            run.finding(result.run),
        ],
        [*marked(sections, bool(result.doubts)), run.section(result.run)],
        table,
        run.numbers(result.run) | numbers,
        shots.explorer(table, ["phase", "fraction"], result.shots, result.mean),
        [value for finding in found for value in finding.values],
        overview(result),
        run.origin(result.run, "phase"),
    )


def columns(result: Phase) -> dict[str, Array]:
    found = {name: values for name in PER_SHOT if (values := getattr(result, name)) is not None}
    if result.gradient is not None and result.gradient_error is not None:
        for axis, values, errors in zip(
            ("row", "column"), result.gradient.T, result.gradient_error.T, strict=True
        ):
            found |= {f"gradient_{axis}": values, f"gradient_{axis}_error": errors}
    found |= {"coherent_density": result.number} | {
        f"share_{i}": share for i, share in enumerate(result.shares.T)
    }
    found |= peaks.columns(result.peaks) if result.peaks else {}
    return found


def marked(sections: Sequence[Section], doubted: bool) -> list[Section]:
    """Mark each card of a result that is in doubt."""
    return [
        replace(each, panels=[replace(panel, doubt="in doubt" * doubted) for panel in each.panels])
        for each in sections
    ]


def overview(result: Phase) -> Picture:
    outlines = [
        Outline(result.regions == port, str(port), COLOURS[port % len(COLOURS)])
        for port in range(len(result.port_centres))
    ]
    return run.overview(
        result.run,
        result.mean,
        outlines,
        marks=[(row, column, "×") for row, column in result.parasitic_centres],
    )


def findings(result: Phase) -> list[Finding]:
    count, doubted = len(result.port_centres), bool(result.doubts)
    found = [Finding.doubting("Don't trust the phase", doubt, "readout") for doubt in result.doubts]
    if not result.detected:
        why = (
            f"the shares of the {count} ports don't vary beyond the noise"
            if count
            else "no cloud has fringes across it, and there are no two ports that share the atoms"
        )
        return [*found, Finding(f"No interference was detected, so there is no phase: {why}.", "ports")]

    def add(text: str, anchor: str, *values: Value) -> None:
        found.append(
            Finding(text, anchor, values=[replace(each, doubted=doubted) for each in values], doubted=doubted)
        )

    first, *others = _on_the_ports(result)
    add(
        first,
        "ports",
        Value("contrast" if result.spatial else "visibility", result.visibility, result.visibility_error),
    )
    found += [Finding(text, "ports") for text in others]
    if np.isfinite(result.phase).any():
        add(
            _on_the_phase(result),
            "readout",
            Value("error of one shot's phase", np.nanmedian(result.phase_error), unit="rad"),
        )
    if (fringe := result.fringe) and fringe.significant:
        text = (
            f"The fringe against {result.scan_name} has period {with_error(fringe.period, fringe.period_error)}, "
            f"phase {with_error(fringe.phase, fringe.phase_error)} rad at {fringe.origin:.12g}, amplitude "
            f"{with_error(fringe.amplitude, fringe.amplitude_error)} and offset {with_error(fringe.offset, fringe.offset_error)}."
        )
        period = Value(
            "fringe's period", fringe.period, fringe.period_error, result.run.units.get(result.scan_name, "")
        )
        found.append(Finding(text, "fringe", values=[period]))
    elif fringe:
        found.append(Finding(f"The shots show no clear fringe against {result.scan_name}.", "fringe"))
    if np.isfinite((noise := result.noise).get("total", np.nan)):
        add(
            _on_the_noise(noise),
            "noise",
            Value("noise at mid-fringe", noise["total"], noise["total_error"], "rad"),
        )
    if result.outside.any():
        text = f"The fraction lies far outside the fringe in {run.named(result.run, result.outside)}"
        found.append(Finding(f"{text}. Such a shot gets no phase.", "readout"))
    unknown = "the sign of φ, " + "which port is the bright one (R or 1 − R), " * (count == 2)
    last = f"{unknown}or a background that has a port's own shape"
    return [
        *found,
        Finding(f"The images can't tell {'the sign of φ' if result.spatial else last}.", severity="note"),
    ]


def _on_the_ports(result: Phase) -> list[str]:
    count, visibility = len(result.port_centres), with_error(result.visibility, result.visibility_error)
    texts = [
        f"Atoms move between {counted(count, 'port')}. Port {result.reference}, the reference, has a visibility of {visibility}."
    ]
    if result.gradient is not None:
        texts = [f"Fringes lie across {counted(count, 'cloud')}, with a mean contrast of {visibility}."]
        if len(periods := 2 * np.pi / np.hypot(*result.gradient[np.isfinite(result.phase)].T)) > 1:
            blurred = USUAL_BLUR / min(pattern.widths.min() for pattern in result.patterns) ** 2
            error = np.hypot(periods.std() / len(periods) ** 0.5, blurred * periods.mean())
            texts[0] += f" Their period is {with_error(periods.mean(), error)} pixels."
    if result.overlap > 0:
        texts.append(
            f"The ports overlap, and were unmixed: one has about {percent(result.overlap)} of its atoms in the others' regions."
        )
    if len(result.parasitic_centres):
        places = listed([f"({row:.0f}, {column:.0f})" for row, column in result.parasitic_centres])
        texts.append(f"The atoms at (row, column) {places} don't interfere, and are left out of the shares.")
    return texts


def _on_the_phase(result: Phase) -> str:
    extent = "folded into [0, π], as no dephasing tells φ from −φ"
    if result.full_circle:
        extent = "known over the full circle" + ("" if result.spatial else ", thanks to dephasing")
    included = result.spatial or np.isfinite(result.noise.get("projection", np.nan))
    projection = (
        "with projection noise"
        if included
        else "without projection noise, which takes the species and the optics"
    )
    return (
        f"The phase is {extent}. Its usual error is {np.nanmedian(result.phase_error):.2g} rad, {projection}."
    )


def _on_the_noise(noise: dict[str, float]) -> str:
    total, technical, above = (
        with_error(noise[name], noise[f"{name}_error"]) for name in ("total", "technical", "above_projection")
    )
    text = f"The noise at mid-fringe is {total} rad a shot"
    if np.isnan(noise["projection"]):
        return f"{text}. Detection explains {noise['detection']:.2g}, and the other {technical} is technical or projection noise."
    return (
        f"{text}, {above} dB from the projection limit. In quadrature, it has {noise['detection']:.2g} from detection, "
        f"{noise['projection']:.2g} from projection and {technical} of technical noise."
    )


def ports(result: Phase) -> Section:
    figures = [replace(overview(result), title="Mean image")]
    picture = partial(run.picture, result.run, result.mean)
    if result.phase_map is not None and result.wavefront is not None and result.wavefront_error is not None:
        maps = [
            picture("Phase across the clouds, rad", result.phase_map, signed=True),
            picture("Wavefront without the carrier, rad", result.wavefront, signed=True),
            picture("Its error, rad", result.wavefront_error),
        ]
        return Section("Wavefront", panels=[Panel(figures=maps, more=figures)], anchor="ports", plotted=True)
    if len(result.port_centres):
        regions = np.where(result.regions >= 0, result.mean - result.background, np.nan)
        figures += [
            picture("Regions, without background", regions),
            picture("Background that was subtracted", result.background),
        ]
    return Section(
        "Ports and background", panels=[Panel(figures=figures)], anchor="ports", plotted=True, folded=True
    )


def _noise(result: Phase, allan: pd.DataFrame) -> Section:
    along = "seconds" if "seconds" in allan else "shots"
    white = allan["deviation"].iloc[:1].to_numpy() / np.sqrt(allan["shots"].to_numpy())
    series = [
        Series(
            "points",
            allan[along].to_numpy(),
            allan["deviation"].to_numpy(),
            "measured",
            allan["error"].to_numpy(),
        ),
        Series("line", allan[along].to_numpy(), white, "white noise"),
    ]
    figures = [Chart("Allan deviation", f"{along} averaged", "rad", series, log=True, log_x=True)]
    if result.unfolded is not None and result.residual is not None:
        figures += [
            Chart(
                "Unfolded phase",
                result.scan_name,
                "φ in rad",
                [by_shot(result.unfolded, x=result.scan, error=result.phase_error)],
            ),
            Chart("Residual", "shot", "rad", [by_shot(result.residual, error=result.phase_error)]),
        ]
    text = "Detection and projection noise are calculated, the second from the atom number, so they have no statistical error."
    return Section("Noise", text, [Panel(figures=figures)], "noise", plotted=True)


def _spatial_readout(result: Phase, contrast: Array, gradient: Array, errors: Array) -> Section:
    x, label = result.scan, "shot" if result.scan is None else result.scan_name
    figures = [
        Chart("Phase", label, "φ in rad", [by_shot(result.phase, x=x, error=result.phase_error)]),
        Chart("Contrast", label, "contrast", [by_shot(contrast, x=x, error=result.contrast_error)]),
    ]
    tilts = [
        Chart(f"Gradient along the {axis}", label, "rad a pixel", [by_shot(values, x=x, error=error)])
        for axis, values, error in zip(("rows", "columns"), gradient.T, errors.T, strict=True)
    ]
    return Section(
        "Phase and contrast",
        panels=[Panel(figures=figures, anchor="fringe"), Panel(figures=tilts)],
        anchor="readout",
        plotted=True,
    )


def fraction_label(result: Phase | None) -> str:
    return f"R, the share in {f'port {result.reference}' if result else 'the reference port'}"


def readout(result: Phase) -> Section:
    if result.contrast is not None and result.gradient is not None and result.gradient_error is not None:
        return _spatial_readout(result, result.contrast, result.gradient, result.gradient_error)
    fraction = Chart(
        "Fraction", "shot", fraction_label(result), [by_shot(result.fraction, error=result.fraction_error)]
    )
    series = [bars := histogram(result.fraction, "shots")]
    first: list[Chart | Picture] = [fraction]
    if np.isfinite(result.phase).any():
        first.append(Chart("Phase", "shot", "φ in rad", [by_shot(result.phase, error=result.phase_error)]))
        step, count = bars.x[1] - bars.x[0], bars.y.sum()
        grid = np.linspace(bars.x[0] - step, bars.x[-1] + step, 200)
        blur = np.hypot(np.nanmedian(result.fraction_error), step / 3.5)  # as wide as a bin
        series.append(
            Series(
                "line",
                grid,
                count * step * density(grid - result.middle, result.visibility / 2, blur),
                "random phase",
            )
        )
    first.append(Chart("Histogram", "R", "shots", series))

    shares = [by_shot(share, f"port {port}", x=result.scan) for port, share in enumerate(result.shares.T)]
    second: list[Chart | Picture] = [
        Chart("Every port's share", "shot" if result.scan is None else result.scan_name, "share", shares)
    ]
    if result.fringe and result.scan is not None:
        grid = np.linspace(np.nanmin(result.scan), np.nanmax(result.scan), 400)
        points = by_shot(result.fraction, "shots", x=result.scan, error=result.fraction_error)
        fit = [Series("line", grid, result.fringe(grid), "fit")] * result.fringe.significant
        second.append(Chart("Fringe", result.scan_name, fraction_label(result), [points, *fit]))
    if result.phase_map is not None:
        second.append(
            run.picture(
                result.run, result.mean, "Phase across the clouds, rad", result.phase_map, signed=True
            )
        )
    panels = [Panel(figures=first), Panel(figures=second, anchor="fringe")]
    return Section("Fraction and phase", panels=panels, anchor="readout", plotted=True)
