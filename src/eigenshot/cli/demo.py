"""eigenshot demo"""

from pathlib import Path

import eigenshot as es
from eigenshot.cli.arguments import Output
from eigenshot.cli.job import loaded, write_report


def demo(output: Output = Path("eigenshot-demo")) -> None:
    """Simulate an atom interferometer and analyse its shots."""
    run = es.simulate(shape=(96, 256))
    # The log has the cause of the clouds' jitter.
    table = {"coil_current": 2 + 0.01 * run.truth["shift_row"]}
    write_report(output, {}, lambda _: es.analyze(loaded({"source": run.frames(), "table": table})))
