"""eigenshot analyze"""

from pathlib import Path
from typing import Any

import eigenshot as es
from eigenshot.cli.arguments import Components, Method, Output, with_load_options
from eigenshot.cli.job import loaded, settings, write_report


@with_load_options
def analyze(
    loading: dict[str, Any],
    output: Output = Path("eigenshot-out"),
    n_components: Components = None,
    method: Method = None,
) -> None:
    """Report what varied between the shots."""
    chosen = settings("analyze", loading, n_components=n_components, method=method)
    write_report(output, loading, lambda _: es.analyze(loaded(loading), **chosen))
