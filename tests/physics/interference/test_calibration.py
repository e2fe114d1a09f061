import numpy as np
import pytest
from helpers import assert_same

import eigenshot as es


def scanned(best, peak=0.9, seed=0):
    rng = np.random.default_rng(seed)
    times = rng.permutation(np.repeat(np.linspace(119, 121, 11), rng.integers(4, 14, 11)))
    contrast = peak * np.exp(-(((times - best) / 0.3) ** 2) / 2)
    return es.simulate(len(times), visibility=contrast, halo_noise=0.2, seed=seed).images, times


@pytest.mark.parametrize("seed", range(3))
def test_the_best_time_of_a_shuffled_uneven_scan(seed, tmp_path):
    result = es.calibrate(*scanned(120.13, seed=seed))
    assert result.inside and abs(result.best - 120.13) < 3.5 * result.best_error < 0.03
    assert result.width == pytest.approx(0.3, rel=0.1)
    assert result.variances[0] == 0 < result.variances[6]
    assert_same(es.open(result.save(tmp_path)), result)


def test_a_best_time_outside_the_scan_is_marked():
    result = es.calibrate(*scanned(121.25))
    assert result.detected and not result.inside
    assert abs(result.best - 121.25) < 3 * result.best_error < 0.6


def test_no_interference_gives_no_best_time():
    result = es.calibrate(*scanned(120, peak=0))
    assert not result.detected and np.isnan(result.best) and not result.variances.any()
    assert "No interference" in result._repr_html_()


def test_two_times_are_too_few():
    with pytest.raises(es.EigenshotError, match="at least 3"):
        es.calibrate(es.simulate(12).images, [1, 2] * 6)


def test_two_peaks_are_doubted():
    times = np.repeat(np.linspace(0, 10, 9), 8)
    assert es.calibrate(es.simulate(72, visibility=0.9 * np.sin(times * np.pi / 5) ** 2).images, times).doubts
    assert not es.calibrate(*scanned(120.13)).doubts


def test_the_visibility_has_an_error_and_the_page_shows_the_ports():
    result = es.calibrate(*scanned(120.13))
    assert (
        abs(result.visibility - 0.9) < 3 * result.visibility_error < 0.15
        and "Mean image" in result.panel_names()
    )


def test_a_rabi_oscillation_is_no_contrast_peak():
    times = np.linspace(0, 10, 40)
    result = es.calibrate(
        es.simulate(40, phase=times, visibility=0.9 * np.exp(-((times - 5) ** 2) / 18)).images, times
    )
    assert "follows scan itself" in result.doubts[-1] and "highest" not in result._repr_html_()


def test_a_contrast_that_stays_level_has_no_best_time():
    assert not es.calibrate(es.simulate(60).images, np.repeat(np.arange(6), 10)).trusted


def test_real_shots_with_one_a_time_claim_no_peak(real_data):
    assert not es.calibrate(es.load(real_data / "raman-cropped.npz"), "pulse_delay").trusted
