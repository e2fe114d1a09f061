import numpy as np

import eigenshot as es


def test_sources_of_equal_variance_come_back_as_a_span_and_noise_does_not():
    rng = np.random.default_rng(0)
    weights = np.linalg.qr(rng.standard_normal((100, 4)))[0] * [100, 30, 30, 30]
    data = weights @ np.linalg.qr(rng.standard_normal((500, 4)))[0].T + 0.05 * rng.standard_normal((100, 500))
    assert list(es.stability(es.pca(data, 5)).stable) == [True, True, True, True, False]


def test_gaussian_sources_are_unstable_beside_a_stable_one():
    rng = np.random.default_rng(0)
    sources = np.column_stack([np.cos(rng.uniform(0, 7, 600)), rng.standard_normal((600, 4))])
    result = es.ica(sources @ rng.standard_normal((5, 5)), 5)
    fringe = np.argmax([abs(np.corrcoef(weights, sources[:, 0])[0, 1]) for weights in result.weights.T])
    assert list(np.flatnonzero(es.stability(result).stable)) == [fringe]
