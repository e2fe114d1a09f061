"""`calibrate`: the pulse time with the highest contrast."""

from typing import Any, Unpack

from numpy.typing import ArrayLike

from eigenshot.compute.threads import one_blas_thread
from eigenshot.imaging.shots import Shots
from eigenshot.options import ResourceOptions, spelled_out
from eigenshot.physics.interference.calibration import Calibration, calibrate_timing
from eigenshot.physics.interference.interferometer import measure
from eigenshot.physics.interference.ports import Reference
from eigenshot.reading.source import Source
from eigenshot.workflow.arguments import shots_for
from eigenshot.workflow.phase import Ports, port_regions, scan_values


@one_blas_thread()
@spelled_out
def calibrate(
    shots: Shots | Source,
    scan: str | ArrayLike,
    *,
    reference: Reference | None = None,
    ports: Ports | None = None,
    table: Any = None,
    **resources: Unpack[ResourceOptions],
) -> Calibration:
    """Find the pulse time with the highest contrast, from one likelihood over all shots.

    Choose this for spatial fringes, or a phase that varies widely from shot to shot. The scan may be shuffled, and
    its repeats uneven.

    Args:
        shots: From `load`, or anything that `load` takes.
        scan: A parameter's name, or one value a shot.
        reference: The port whose share is the fraction, as its index or a (row, column) near it.
            By default the one that swings most.
        ports: Regions in place of those found: boolean images, or {"rows": [a, b], "columns": [c, d]}.
        table: Parameters, as in `load`, for shots that are not loaded yet.
        **resources: `memory` is the most that the process may take, such as "1GB". `scheduler` is a Dask
            client or its address, and `device` a GPU such as "cuda", to run the passes over the data on.

    Returns:
        A `Calibration`, whose `best` and `best_error` are in the scan's unit.

    Raises:
        EigenshotError: If the scan has fewer than 3 values, or there are fewer than 10 shots.

    Examples:
        >>> times = np.repeat(np.arange(236, 245), 8)
        >>> run = es.simulate(72, visibility=0.9 * np.exp(-(((times - 241) / 3) ** 2)))
        >>> round(es.calibrate(run.images, times).best)
        241
    """
    settings = {"scan": scan, "reference": reference, "ports": ports}
    shots = shots_for("calibrate", shots, table, settings, **resources)
    values, name = scan_values(shots, scan)
    return calibrate_timing(measure(shots, port_regions(shots, ports), reference), values, name)
