"""The report on an interferometer's phase."""

from dataclasses import asdict
from typing import Any

import numpy as np

from eigenshot.physics.interference.arcsine import density
from eigenshot.physics.interference.phase import Phase
from eigenshot.report.page import (
    Chart,
    Finding,
    Page,
    Panel,
    Picture,
    Section,
    Series,
    by_shot,
    counted,
    histogram,
    with_error,
)
from eigenshot.report.pages import peaks, run


def page(result: Phase) -> Page:
    sections = [_ports(result)]
    if len(result.port_centres):
        sections.append(readout(result))
    if result.peaks:
        sections.append(peaks.section(result.peaks, (result.reference, result.fraction)))
    columns = {name: getattr(result, name) for name in ("fraction", "fraction_error", "phase", "phase_error")}
    columns |= {"coherent_density": result.number} | {
        f"share_{i}": share for i, share in enumerate(result.shares.T)
    }
    columns |= peaks.columns(result.peaks) if result.peaks else {}
    names = (
        "detected",
        "trusted",
        "doubts",
        "full_circle",
        "visibility",
        "visibility_error",
        "reference",
        "port_centres",
    )
    numbers: dict[str, Any] = {name: getattr(result, name) for name in names}
    numbers["fringe"] = asdict(result.fringe) if result.fringe else None
    return Page(
        "Interferometer phase",
        [*run.cautions(result.run), *findings(result), run.finding(result.run)],
        [*sections, run.section(result.run)],
        run.with_columns(result.run, columns),
        run.numbers(result.run) | numbers,
    )


def findings(result: Phase) -> list[Finding]:
    ports = len(result.port_centres)
    if not result.detected:
        why = (
            f"the shares of the {ports} ports don't vary beyond the noise"
            if ports
            else "fewer than two ports were found"
        )
        return [Finding(f"No interference was detected, so there is no phase: {why}.", "ports")]
    found = [Finding(f"Don't trust the phase: {doubt}.", "readout") for doubt in result.doubts]
    if result.outside.any():
        text = f"The fraction lies far outside the fringe in {run.named(result.run, result.outside)}"
        found.append(Finding(f"{text}. Such a shot gets no phase.", "readout"))
    visibility = with_error(result.visibility, result.visibility_error)
    found.append(
        Finding(
            f"Atoms move between {counted(ports, 'port')}. Port {result.reference}, the reference, has a visibility of {visibility}.",
            "ports",
        )
    )
    extent = (
        "known over the full circle, thanks to dephasing"
        if result.full_circle
        else "folded into [0, π], as no dephasing tells φ from −φ, and takes the shots to reach both ends of the fringe"
    )
    if np.isfinite(result.phase).any():
        error = np.nanmedian(result.phase_error)
        found.append(Finding(f"The phase is {extent}. Its usual error is {error:.2g} rad.", "readout"))
    if fringe := result.fringe:
        text = f"The fraction shows no clear fringe against {result.scan_name}."
        if fringe.significant:
            text = (
                f"The fringe against {result.scan_name} has period {with_error(fringe.period, fringe.period_error)}, "
                f"phase {with_error(fringe.phase, fringe.phase_error)} rad, amplitude "
                f"{with_error(fringe.amplitude, fringe.amplitude_error)} and offset {with_error(fringe.offset, fringe.offset_error)}."
            )
        found.append(Finding(text, "fringe"))
    unknown = "the sign of φ, " + "which port is the bright one (R or 1 − R), " * (ports == 2)
    return [
        *found,
        Finding(f"The images can't tell {unknown}or a background that has a port's own shape."),
    ]


def _ports(result: Phase) -> Section:
    marks = [(row, column, str(port)) for port, (row, column) in enumerate(result.port_centres)]
    figures = [Picture("Mean image", result.mean, marks=marks)]
    if marks:
        figures.append(
            Picture(
                "Regions, without background",
                np.where(result.regions >= 0, result.mean - result.background, np.nan),
            )
        )
        figures.append(Picture("Background that was subtracted", result.background))
    return Section("Ports", panels=[Panel(figures=figures)], anchor="ports", plotted=True)


def readout(result: Phase) -> Section:
    fraction = Chart("Fraction", "shot", "R", [by_shot(result.fraction, error=result.fraction_error)])
    series = [bars := histogram(result.fraction, "shots")]
    first: list[Chart | Picture] = [fraction]
    if result.detected:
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
        second.append(Chart("Fringe", result.scan_name, "R", [points, *fit]))
    if result.phase_map is not None:
        second.append(Picture("Phase across the clouds, rad", result.phase_map, signed=True))
    panels = [Panel(figures=first), Panel(figures=second, anchor="fringe")]
    return Section("Fraction and phase", panels=panels, anchor="readout", plotted=True)
