"""`es.pca` for 8 components of a Dask array, on a `LocalCluster` of two processes that hold the data.

The peers are Dask's `svd_compressed` of the centred array, and scikit-learn's `IncrementalPCA` of the
same numbers in one process. The error is the largest relative one of a variance. `svd_compressed`
runs at its default of no power steps, and with the fewest that bring its error under 1e-4.
"""

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster
from harness import Row, timed
from sklearn.decomposition import IncrementalPCA

import eigenshot as es

RANK = 8


def batch(shots, side, seed):
    patterns = np.random.default_rng(7).standard_normal((RANK, side**2), np.float32)
    rng = np.random.default_rng(seed)
    weights = rng.standard_normal((shots, RANK), np.float32) * np.geomspace(2, 0.1, RANK, dtype="f4")
    return weights @ patterns + rng.standard_normal((shots, side**2), np.float32) + 3


def compressed(array, steps):
    u, s, v = da.linalg.svd_compressed(array - array.mean(axis=0), RANK, "QR", steps, seed=0)
    return dask.compute(u, s, v)[1] ** 2 / (len(array) - 1)


def rows():
    settings = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with LocalCluster(**settings, silence_logs=50) as cluster, Client(cluster):
        for shots, side, chunk in ((400, 256, 50), (4000, 256, 250), (40_000, 128, 1000)):
            batches = [dask.delayed(batch)(chunk, side, seed) for seed in range(shots // chunk)]
            array = da.concatenate(
                [da.from_delayed(each, (chunk, side**2), "f4") for each in batches]
            ).persist()
            # Made anew, since gathering the array would copy all of it to one worker.
            data, case = np.vstack(dask.compute(*batches, scheduler="sync")), f"{shots:,} × {side}²"
            exact = es.pca(data.astype(float), RANK).variances

            def error(variances):
                return abs(variances / exact - 1).max()

            ours, result = timed(lambda: es.pca(array, RANK))
            for steps in range(6):
                theirs, variances = timed(lambda: compressed(array, steps), 2)
                if steps == 0 or error(variances) < 1e-4:
                    yield Row(case, ours, "ms", f"svd_compressed, {steps} steps", theirs)
                    yield Row(f"{case}, error", error(result.variances), "", "the same", error(variances))
                if error(variances) < 1e-4:
                    break
            theirs, fitted = timed(lambda: IncrementalPCA(RANK, batch_size=50).fit(data), 1)
            yield Row(case, ours, "ms", "IncrementalPCA", theirs)
            yield Row(
                f"{case}, error", error(result.variances), "", "the same", error(fitted.explained_variance_)
            )
