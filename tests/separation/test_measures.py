import numpy as np
import pytest

from eigenshot import measures

SIZE = 40_000
GAUSSIAN = np.log(2 * np.pi * np.e) / 2


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize(
    ("law", "kurtosis", "entropy", "variance"),
    [
        ("normal", 0, GAUSSIAN, 1),
        ("uniform", -1.2, 0, 1 / 12),
        ("laplace", 3, 1 + np.log(2), 2),
        ("exponential", 6, 1, 1),
    ],
)
def test_closed_forms_of_one_variable(rng, law, kurtosis, entropy, variance):
    samples = getattr(rng, law)(size=SIZE)
    assert measures.kurtosis(samples) == pytest.approx(kurtosis, rel=0.1, abs=0.05)
    assert measures.entropy(samples) == pytest.approx(entropy, abs=0.015)
    assert measures.entropy(np.round(100 * samples)) == pytest.approx(entropy + np.log(100), abs=0.02)
    assert measures.negentropy(7 * samples) == pytest.approx(
        GAUSSIAN + np.log(variance) / 2 - entropy, abs=0.015
    )


def test_complex_variables(rng):
    noncircular = rng.normal(size=SIZE) + 0.3j * rng.normal(size=SIZE)
    assert measures.kurtosis(noncircular) == pytest.approx(0, abs=0.06)
    assert measures.kurtosis(1j ** rng.integers(4, size=SIZE)) == pytest.approx(-1, abs=0.01)
    assert measures.entropy(noncircular) == pytest.approx(2 * GAUSSIAN + np.log(0.3), abs=0.02)


@pytest.mark.parametrize("correlation", [0, 0.5, 0.99])
def test_mutual_information_of_a_distorted_gaussian_pair(rng, correlation):
    pair = rng.multivariate_normal([0, 0], [[1, correlation], [correlation, 1]], SIZE)
    assert measures.mutual_information(np.exp(pair)) == pytest.approx(
        -np.log(1 - correlation**2) / 2, abs=0.02
    )


def test_uncorrelated_is_not_independent(rng):
    square = rng.uniform(-1, 1, (SIZE, 2))
    diamond = square @ [[1, 1], [1, -1]]
    assert measures.mutual_information(diamond) == pytest.approx(1 - np.log(2), abs=0.03)
    assert measures.nonlinear_correlation(diamond)[0, 1] == pytest.approx(-4 / 15, abs=0.01)
    assert measures.nonlinear_correlation(square, np.tanh, np.abs)[0, 1] == pytest.approx(0, abs=0.003)


def test_amari_index(rng):
    mixing = rng.standard_normal((5, 3))
    assert measures.amari_index(mixing[:, ::-1] * [2, -3j, 0.1], mixing) == pytest.approx(0, abs=1e-12)
    assert measures.amari_index(np.eye(2), [[1, 1], [1, -1]]) == pytest.approx(1)
    assert measures.amari_index(np.eye(2), [[1, 0.1], [0.1, 1]]) == pytest.approx(0.1)
