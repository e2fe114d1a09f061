"""`es.pca` for 8 components of float32 data, beside scikit-learn's `PCA`."""

import numpy as np
from harness import Row, timed
from sklearn.decomposition import PCA

import eigenshot as es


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
