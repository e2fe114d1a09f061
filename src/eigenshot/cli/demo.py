"""eigenshot demo"""

from pathlib import Path

import eigenshot as es
from eigenshot.cli.arguments import Output
from eigenshot.cli.job import loaded, write_report


def demo(output: Output = Path("eigenshot-demo")) -> None:
    """Simulate an atom interferometer and analyse its shots."""
    write_report(output, lambda _: es.analyze(loaded({"source": es.simulate(shape=(96, 256)).frames()})))
