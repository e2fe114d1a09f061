"""`phase`: each shot's populations and phase."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from os import PathLike
from typing import Any, TypeAlias, Unpack

import numpy as np
from numpy.typing import ArrayLike

from eigenshot.arrays import Array
from eigenshot.compute.threads import one_blas_thread
from eigenshot.errors import EigenshotError
from eigenshot.imaging.shots import Shots
from eigenshot.options import ResourceOptions, number, spelled_out
from eigenshot.physics.interference import peaks
from eigenshot.physics.interference.interferometer import measure, measure_as, with_peaks, with_phase
from eigenshot.physics.interference.phase import Phase
from eigenshot.physics.interference.ports import MOST_PORTS, Reference
from eigenshot.reading.boxes import mask_of
from eigenshot.reading.source import Source
from eigenshot.reading.tables.selection import column_name
from eigenshot.workflow.apply import loaded_like, saved_result
from eigenshot.workflow.arguments import shots_for

Ports: TypeAlias = Sequence[Mapping[str, Any] | ArrayLike]


@one_blas_thread()
@spelled_out
def phase(
    shots: Shots | Source,
    *,
    scan: str | ArrayLike | None = None,
    period: float | None = None,
    visibility: float | None = None,
    middle: float | None = None,
    basis: Phase | str | PathLike[str] | None = None,
    reference: Reference | None = None,
    ports: Ports | None = None,
    fit: str | None = None,
    table: Any = None,
    **resources: Unpack[ResourceOptions],
) -> Phase:
    """Read each shot's phase from an interferometer's ports, or from the fringes across its clouds.

    Choose this over `fit_peaks` unless the clouds' shape is known: it assumes none, and removes halos and fringes.

    Args:
        shots: From `load`, or anything that `load` takes. At least 10, unless there is a `basis`.
        scan: A parameter's name, or one value a shot, to fit a fringe against.
        period: The fringe's period in the scan's unit, if known: 2π for an applied phase.
        visibility: If known. Needed only if the shots don't reach both ends of the fringe.
        middle: The fraction at mid-fringe, if known too.
        basis: An earlier result or its folder, whose ports and fringe read these shots, as for a lock to mid-fringe.
        reference: The port whose share is the fraction, as its index or a (row, column) near it.
            By default the one that swings most.
        ports: Regions in place of those found: boolean images, or {"rows": [a, b], "columns": [c, d]}.
        fit: "gaussian" or "thomas-fermi", to get the model-based result beside the model-free one.
        table: Parameters, as in `load`, for shots that are not loaded yet.
        **resources: `memory` is the most that the process may take, such as "1GB". `scheduler` is a Dask
            client or its address, and `device` a GPU such as "cuda", to run the passes over the data on.

    Returns:
        A `Phase`. Its `fraction`, and its `phase` and `phase_error` in radians, are `(shots,)`.

    Raises:
        EigenshotError: If there are too few shots, or the scan or the ports are wrong.

    Examples:
        >>> result = es.phase(es.simulate(60, visibility=0.8).images)
        >>> result.trusted, round(result.visibility, 1)
        (True, 0.8)
    """
    number(1e-300, 1e300).check("period", period)
    number(1e-6, 1).check("visibility", visibility)
    number(1e-6, 1).check("middle", middle)
    if middle and not (visibility or basis):
        raise EigenshotError("middle goes with a visibility or a basis: give that too")
    if basis and (ports is not None or reference is not None):
        raise EigenshotError("the basis fixes the ports and the reference: leave those out")
    settings = {
        "middle": middle,
        "basis": basis,
        "scan": scan,
        "period": period,
        "visibility": visibility,
        "reference": reference,
        "ports": ports,
        "fit": fit,
    }
    earlier = None if basis is None else saved_result(basis, Phase, "phase")
    if earlier and not isinstance(shots, Shots | np.ndarray):
        shots, table = loaded_like(earlier.run, shots, {"table": table, **resources}), None
    shots = shots_for("phase", shots, table, settings, **resources)
    values, name = (None, "scan") if scan is None else scan_values(shots, scan)
    if earlier:
        result = measure_as(shots, earlier)
    else:
        result = measure(shots, port_regions(shots, ports), reference, ports_known=visibility is not None)
    result = with_phase(replace(result, scan=values, scan_name=name), period, visibility, middle)
    if fit is not None and len(result.port_centres):
        result = with_peaks(result, peaks.fit_peaks(shots, fit, result.port_centres))
    return result


def scan_values(shots: Shots, scan: str | ArrayLike) -> tuple[Array, str]:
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


def port_regions(shots: Shots, ports: Ports | None) -> Array | None:
    """The user's regions, as numbers from 1 on an image."""
    if ports is None:
        return None
    if not isinstance(ports, list | tuple | np.ndarray) or not 2 <= len(ports) <= MOST_PORTS:
        raise EigenshotError(f"ports must be a list of 2 to {MOST_PORTS} regions: give one for each port")
    masks = np.array([mask_of(port, shots.mask.shape, "a region of ports") for port in ports])
    if masks.sum(axis=0).max() > 1 or not masks.any(axis=(1, 2)).all():
        raise EigenshotError("ports has regions that overlap or are empty: draw each around its own cloud")
    return np.asarray(masks.any(axis=0) * (masks.argmax(axis=0) + 1))
