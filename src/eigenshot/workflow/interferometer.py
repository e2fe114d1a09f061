"""The verbs for an interferometer: `phase`, `calibrate` and `fit_peaks`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Shots
from eigenshot.physics.interference import peaks
from eigenshot.physics.interference.calibration import Calibration, calibrate_timing
from eigenshot.physics.interference.phase import Phase, read_fractions, with_phase
from eigenshot.physics.interference.ports import MOST_PORTS
from eigenshot.separation.threads import one_blas_thread
from eigenshot.workflow.options import number
from eigenshot.workflow.selection import column_name
from eigenshot.workflow.shots import shots_for
from eigenshot.workflow.sources import Source, mask_of

Ports: TypeAlias = Sequence[Mapping[str, Any] | ArrayLike]
Reference: TypeAlias = int | tuple[float, float]


@one_blas_thread()
def phase(
    shots: Shots | Source,
    *,
    scan: str | ArrayLike | None = None,
    period: float | None = None,
    visibility: float | None = None,
    reference: Reference | None = None,
    ports: Ports | None = None,
    fit: str | None = None,
    table: Any = None,
    memory: str | int | None = None,
    scheduler: Any = None,
) -> Phase:
    """Find the ports, and read each shot's populations and phase, with no model of the clouds.

    Args:
        shots: From `load`, or anything that `load` takes. At least 10.
        scan: A parameter's name, or one value a shot, to fit a fringe against.
        period: The fringe's period in the scan's unit, if known: 2π for an applied phase.
        visibility: If known. Needed only if the shots don't reach both ends of the fringe.
        reference: The port whose share is the fraction, as its index or a (row, column) near it.
            By default the one that swings most.
        ports: Regions in place of those found: boolean images, or {"rows": [a, b], "columns": [c, d]}.
        fit: "gaussian" or "thomas-fermi", to get the model-based result beside the model-free one.
        table: Parameters, as in `load`, for shots that are not loaded yet.
        memory: As in `pca`, and so is `scheduler`.
    """
    number(1e-300, 1e300).check("period", period)
    number(1e-6, 1).check("visibility", visibility)
    settings = {
        "scan": scan,
        "period": period,
        "visibility": visibility,
        "reference": reference,
        "ports": ports,
        "fit": fit,
    }
    shots = shots_for("phase", shots, table, settings, memory=memory, scheduler=scheduler)
    values, name = (None, "scan") if scan is None else _scan(shots, scan)
    result = read_fractions(shots, _drawn(shots, ports), reference)
    result = with_phase(replace(result, scan=values, scan_name=name), period, visibility)
    if fit is not None and len(result.port_centres):
        result = replace(result, peaks=peaks.fit_peaks(shots.blocks, fit, result.port_centres))
    return result


@one_blas_thread()
def calibrate(
    shots: Shots | Source,
    scan: str | ArrayLike,
    *,
    reference: Reference | None = None,
    ports: Ports | None = None,
    table: Any = None,
    memory: str | int | None = None,
    scheduler: Any = None,
) -> Calibration:
    """Find the pulse time with the highest contrast, from one likelihood over all shots.

    The scan may be shuffled and its repeats uneven. The phase must vary widely from shot to shot.

    Args:
        scan: A parameter's name, or one value a shot. The other arguments are those of `phase`.
    """
    settings = {"scan": scan, "reference": reference, "ports": ports}
    shots = shots_for("calibrate", shots, table, settings, memory=memory, scheduler=scheduler)
    values, name = _scan(shots, scan)
    return calibrate_timing(read_fractions(shots, _drawn(shots, ports), reference), values, name)


@one_blas_thread()
def fit_peaks(shots: Shots | Source, model: str = "thomas-fermi") -> peaks.PeakFit:
    """Fit a "gaussian" or "thomas-fermi" cloud to every port of every shot.

    Choose this when the model is known to hold and you want radii, or to check `phase` against.
    """
    return peaks.fit_peaks(shots_for("phase", shots, None, {}).blocks, model)


def _scan(shots: Shots, scan: str | ArrayLike) -> tuple[Array, str]:
    name = column_name(shots.table[list(shots.run.parameters)], scan) if isinstance(scan, str) else "scan"
    try:
        values = np.array(shots.table[name] if isinstance(scan, str) else scan, float)
    except (TypeError, ValueError) as error:
        raise EigenshotError(f"{name} must be numbers, one a shot: {error}") from error
    if values.shape != (len(shots),):
        raise EigenshotError(f"scan has shape {values.shape} for {len(shots)} shots: give one value a shot")
    if len(np.unique(values[shots.run.used & np.isfinite(values)])) < 2:
        raise EigenshotError(f"{name} has only one value: choose the parameter that was scanned")
    return values, name


def _drawn(shots: Shots, ports: Ports | None) -> Array | None:
    """The user's regions, as numbers from 1 on an image."""
    if ports is None:
        return None
    if not isinstance(ports, list | tuple | np.ndarray) or not 2 <= len(ports) <= MOST_PORTS:
        raise EigenshotError(f"ports must be a list of 2 to {MOST_PORTS} regions: give one for each port")
    masks = np.array([mask_of(port, shots.mask.shape, "a region of ports") for port in ports])
    if masks.sum(axis=0).max() > 1 or not masks.any(axis=(1, 2)).all():
        raise EigenshotError("ports has regions that overlap or are empty: draw each around its own cloud")
    return np.asarray(masks.any(axis=0) * (masks.argmax(axis=0) + 1))
