"""The table's measures on 200 benches drawn at random, in their stated errors from the truth.

Gaussian errors would put 68.3% within one error, and 95.4% within two.
"""

import pandas as pd
from benches import pulls, random_bench
from harness import Row

import eigenshot as es


def rows():
    benches = map(random_bench, range(1000, 1200))
    found = abs(pd.concat([pulls(es.load(bench.frames).table, bench.truth) for bench in benches]))
    yield Row("Shots", len(found), "")
    for name, values in found.items():
        yield Row(f"`{name}` within one error", 100 * (values < 1).mean(), "%")
        yield Row(f"`{name}` within two errors", 100 * (values < 2).mean(), "%")
        yield Row(f"`{name}` at worst", values.max(), "errors")
    yield Row("Values over 5 errors off", (found > 5).sum().sum(), "")
    yield Row("Values that are missing", found.isna().sum().sum(), "")
