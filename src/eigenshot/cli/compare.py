"""eigenshot compare"""

from pathlib import Path
from typing import Any

import eigenshot as es
from eigenshot.cli.arguments import Output, with_load_options
from eigenshot.cli.job import settings, write_report
from eigenshot.errors import EigenshotError


@with_load_options
def compare(loading: dict[str, Any], output: Output = Path("eigenshot-compared")) -> None:
    """Say what changed between two runs. SOURCE is BEFORE and AFTER: folders of shots, or outputs of analyze."""
    from eigenshot.workflow.load import with_recipe

    sources = loading.pop("source")
    before, after = sources if isinstance(sources, list) and len(sources) == 2 else (None, None)
    runs = settings("compare", loading, before=before, after=after)
    if len(runs) < 2 or (sources and not before):
        raise EigenshotError("give two runs, as in: eigenshot compare monday/ tuesday/")
    options = with_recipe(None, loading.pop("recipe"), loading)
    options.pop("source", None)
    write_report(output, options | runs, lambda _: es.compare(**runs, **options))
