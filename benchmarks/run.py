"""Time eigenshot beside its peers: `python benchmarks/run.py [NAME...]`, with the bench extra installed."""

import sys
import warnings
from importlib import import_module
from pathlib import Path

warnings.simplefilter("ignore")  # the peers' complaints about convergence
names = sys.argv[1:] or sorted(
    path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py")
)
for name in names:
    benchmark = import_module(f"bench_{name}")
    print(
        f"\n## {name}\n\n{benchmark.__doc__}\n\n| Case | eigenshot | Peer | | Ratio |\n|---|--:|---|--:|--:|"
    )
    for row in benchmark.rows():
        print(row, flush=True)
