"""Time eigenshot beside its peers: `python benchmarks/run.py [NAME...]`, with the bench extra installed."""

import sys
import warnings
from importlib import import_module
from pathlib import Path

from harness import COMPARISON

if __name__ == "__main__":  # a cluster's workers import this file too
    warnings.simplefilter("ignore")  # the peers' complaints about convergence
    every = sorted(path.stem.removeprefix("bench_") for path in Path(__file__).parent.glob("bench_*.py"))
    for name in sys.argv[1:] or every:
        benchmark = import_module(f"bench_{name}")
        print(f"\n## {name}\n\n{benchmark.__doc__}\n\n{getattr(benchmark, 'HEAD', COMPARISON)}")
        for row in benchmark.rows():
            print(row, flush=True)
