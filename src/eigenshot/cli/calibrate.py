"""eigenshot calibrate"""

from pathlib import Path
from typing import Any

import eigenshot as es
from eigenshot.cli.arguments import Output, Ports, Reference, Scan, interferometer, with_load_options
from eigenshot.cli.job import loaded, settings, write_report
from eigenshot.errors import EigenshotError


@with_load_options
def calibrate(
    loading: dict[str, Any],
    output: Output = Path("eigenshot-out"),
    scan: Scan = None,
    reference: Reference = None,
    ports: Ports = None,
) -> None:
    """Find the pulse time with the highest contrast."""
    chosen = settings("calibrate", loading, scan=scan, **interferometer(reference, ports))
    if "scan" not in chosen:
        raise EigenshotError(
            "there is no --scan: name the parameter that was scanned, as in --scan pulse_time"
        )
    write_report(output, loading, lambda _: es.calibrate(loaded(loading), **chosen))
