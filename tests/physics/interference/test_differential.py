import numpy as np
import pytest
from helpers import assert_same, rms

import eigenshot as es


def pair(angle, noise, seed, shots=150):
    rng = np.random.default_rng(seed)
    common = rng.uniform(0, 2 * np.pi, shots)
    a, b = rng.normal(0, noise, (2, shots))
    return 0.5 + 0.4 * np.cos(common) + a, 0.45 + 0.3 * np.cos(common + angle) + b


@pytest.mark.parametrize("angle", [0.0, 0.3, 1.5, np.pi - 0.3, np.pi])
def test_no_bias_and_honest_errors_even_near_0_and_pi(angle):
    results = [es.differential_phase(*pair(angle, 0.03, seed)) for seed in range(6)]
    misses = np.array([result.value - angle for result in results])
    assert abs(misses.mean()) < (0.03 if 0 < angle < np.pi else 0.1)
    assert rms(misses) < 2 * rms([result.error for result in results]) < 0.4


def test_without_noise_and_with_nan(tmp_path):
    a, b = pair(0.7, 0, 0)
    a[3] = np.nan
    result = es.differential_phase(a, b)
    assert result.value == pytest.approx(0.7, abs=0.003)
    assert_same(es.open(result.save(tmp_path)), result)


@pytest.mark.parametrize(
    ("a", "b", "message"),
    [([1, 2], [1, 2], "too few"), (np.ones(20), np.ones(20), "constant"), ([1], [1, 2], "shape")],
)
def test_bad_input_is_named(a, b, message):
    with pytest.raises(es.EigenshotError, match=message):
        es.differential_phase(a, b)


def test_a_common_phase_that_does_not_fill_the_circle_is_doubted():
    common = np.random.default_rng(0).normal(1.5, 0.6, 100)
    assert es.differential_phase(np.cos(common), np.cos(common + 0.5)).doubts
    assert not es.differential_phase(*pair(0.5, 0.01, 0)).doubts
