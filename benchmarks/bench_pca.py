"""`es.pca` for 8 components of float32 data, beside scikit-learn's `PCA`.

The Gram kernel's rate counts only the half of the symmetric product that is computed, n(n + 1)p operations, and its
time includes centring, means and variances. The machine's rate is that of a float32 product of two 4,000² matrices.
"""

import numpy as np
from harness import Row, timed
from sklearn.decomposition import PCA

import eigenshot as es
from eigenshot.compute.inputs import blocks_of
from eigenshot.separation.pca.centring import Centred


def stack(samples, features, rank=8):
    rng = np.random.default_rng(7)
    data = rng.standard_normal((samples, features), np.float32)
    weights = rng.standard_normal((samples, rank)) * np.geomspace(2, 0.1, rank)
    data += weights.astype("f4") @ rng.standard_normal((rank, features), np.float32)
    return data


def rows():
    for samples, features in ((30, 100**2), (100, 300**2), (100, 1000**2), (1000, 300**2), (200_000, 64)):
        data, case = stack(samples, features), f"{samples:,} × {features:,}"
        ours, result = timed(lambda: es.pca(data, 8))
        yield Row(
            case, ours, "ms", "default solver", timed(lambda: PCA(8, random_state=0).fit_transform(data))[0]
        )
        theirs, exact = timed(lambda: PCA(8, svd_solver="arpack").fit(data), 2)
        yield Row(case, ours, "ms", "ARPACK", theirs)
        assert abs(result.variances / exact.explained_variance_ - 1).max() < 1e-4
    square = stack(4000, 4000)
    other = square.copy()
    machine = 2 * 4000**3 / timed(lambda: square @ other)[0] / 1e6
    yield Row("The machine's rate", machine, "GFLOP/s")
    for samples, features in ((100, 500**2), (300, 500**2), (1000, 300**2), (2000, 300**2)):
        blocks = blocks_of(stack(samples, features))
        rate = samples * (samples + 1) * features / timed(lambda: Centred.of(blocks, gram=True))[0] / 1e6
        yield Row(f"The Gram kernel's share of it, {samples:,} × {features:,}", 100 * rate / machine, "%")
