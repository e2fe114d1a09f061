import numpy as np
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from eigenshot.sklearn import ICA, PCA


@parametrize_with_checks([PCA(), ICA()])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_pipeline():
    rng = np.random.default_rng(0)
    sources = rng.laplace(size=(1000, 3))
    data = sources @ rng.standard_normal((3, 10)) + 0.01 * rng.standard_normal((1000, 10))
    pipeline = make_pipeline(PCA("auto"), ICA(), LinearRegression()).fit(data, sources[:, 0])
    assert pipeline.score(data, sources[:, 0]) > 0.999
    assert np.sort(abs(pipeline[-1].coef_))[-2] < 0.1
    np.testing.assert_allclose(pipeline[:2].inverse_transform(pipeline[:2].transform(data)), data, atol=0.06)
