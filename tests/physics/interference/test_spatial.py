import numpy as np
import pytest
from helpers import assert_same, rms

import eigenshot as es

CLOUD = {
    "shape": (72, 88),
    "ports": [(0, 0)],
    "radii": (22, 27),
    "visibility": 0.5,
    "jitter": (1.5, 1.5),
    "halo": 0.05,
}
SHEAR = np.array([0.15, 0.5])
KINDS = {
    "two fringes": {"shear": (0, 0.27)},
    "four pixels a period": {"shear": (1.1, 1.1), "radii": (11, 13), "jitter": (0.5, 0.5)},
    "faint": {"visibility": 0.06, "noise": 0.02},
    "steady": {"phase": np.random.default_rng(0).normal(1, 0.1, 40)},
    "a flat cloud on a halo": {"profile": "flat", "halo": 0.15, "halo_noise": 0.4},
    "a ring": {"profile": "ring"},
    "two ports": {"shape": (72, 160), "ports": [(0, -38), (0, 38)], "aberration": 1},
}


def fringes(shots=40, **changes):
    return es.simulate(shots, **CLOUD | {"shear": SHEAR} | changes)


def turns(phase, truth):
    return np.angle(np.exp(1j * (phase - truth)))


@pytest.mark.parametrize("name", KINDS)
def test_the_phase_is_right_within_its_errors(name):
    run = fringes(**KINDS[name])
    result = es.phase(run.images)
    misses = turns(result.phase, run.truth["phase"])
    assert result.trusted and result.spatial and result.full_circle
    assert len(result.port_centres) == len(run.port_centres)
    assert 0.4 < misses.std() / rms(result.phase_error) < 2 and rms(result.phase_error) < 0.05
    assert result.visibility == pytest.approx((CLOUD | KINDS[name])["visibility"], rel=0.1)


def test_contrast_gradient_and_wavefront_from_raw_frames(tmp_path):
    rng = np.random.default_rng(0)
    contrast, shear = rng.uniform(0.3, 0.7, 40), SHEAR + rng.normal(0, 0.02, (40, 2))
    run = fringes(visibility=contrast, shear=shear, aberration=1, halo=0)
    result = es.phase(es.load(run.frames()))
    assert rms(result.contrast - contrast) < 3 * rms(result.contrast_error) < 0.02
    tilts = result.gradient - shear
    assert 0.5 < rms(tilts.std(axis=0)) / rms(result.gradient_error) < 2 and np.isnan(result.fraction).all()

    row, column = np.indices((72, 88)) - run.port_centres[0][:, None, None]
    u, v = row / 22, column / 27
    core = u**2 + v**2 < 0.6
    true = shear.mean(axis=0) @ np.stack([row, column], axis=1) + u * u + u * v - v**3
    miss = (result.unwrapped_map - true)[core]
    assert miss.std() < min(0.02, 3 * rms(result.wavefront_error[core]))
    np.testing.assert_allclose(
        np.exp(1j * result.phase_map[core]), np.exp(1j * result.unwrapped_map[core]), atol=1e-4
    )
    plane = np.column_stack([np.ones(core.sum()), row[core], column[core]])
    slope = np.linalg.lstsq(plane, (result.unwrapped_map - result.wavefront)[core])[0][1:]
    assert slope == pytest.approx(result.gradient.mean(axis=0), abs=1e-3)
    assert_same(es.open(result.save(tmp_path)), result)


def test_a_cloud_that_moves_under_the_fringes_does_not_move_the_phase():
    run = fringes(jitter=(0, 4), halo=0)
    misses = turns(es.phase(run.images).phase, run.truth["phase"])
    assert abs(np.polyfit(run.truth["shift_column"], misses, 1)[0]) < 0.002 * SHEAR[1]


@pytest.mark.parametrize(
    "day",
    [
        {"fringes": 0.1, "fringe_period": 9},
        {"profile": "ring"},
        {"profile": "flat", "jitter": (3, 3)},
        {"blur": 1.5},
    ],
)
def test_no_fringes_are_claimed_without_any(day):
    assert not es.phase(fringes(visibility=0, **day).images).detected


@pytest.mark.parametrize("light", [0.02, 0.04, 0.08])
@pytest.mark.parametrize(("seed", "halo"), [(0, 0), (1, 0.18)])
def test_the_lights_fringes_give_no_trusted_phase_of_their_own(light, seed, halo):
    pair = {"shape": (66, 115), "ports": [(0, -23), (0, 23)], "radii": (8.6, 14.3), "jitter": (0.4, 0.6)}
    day = {"fringes": light, "fringe_period": 20, "noise": 0.037, "halo": halo, "halo_noise": 0, "seed": seed}
    run = fringes(profile="gaussian", visibility=0.14, shear=(1.27, 0.48), **pair, **day)
    result = es.phase(run.images)
    assert result.trusted or light > 0.02 or halo
    if result.trusted:
        assert result.gradient[np.isfinite(result.phase)].mean(axis=0) == pytest.approx(
            [1.27, 0.48], abs=0.05
        )
        assert np.nanstd(turns(result.phase, run.truth["phase"])) < 2 * np.nanmedian(result.phase_error)


def test_the_atoms_own_noise_is_no_fringe():
    assert not es.phase(es.load(fringes(visibility=0).frames(atoms_per_density=10))).detected


def test_fringes_that_change_their_shape_are_doubted():
    images = np.concatenate([fringes(20, aberration=bend, seed=bend).images for bend in (0, 2)])
    assert any("halves" in doubt for doubt in es.phase(images).doubts)


def test_separate_interferometers_are_doubted():
    images = np.dstack([fringes(seed=seed).images for seed in (0, 1)])
    assert any("separate interferometers" in doubt for doubt in es.phase(images).doubts)


def test_a_scan_and_then_a_single_shot_with_it_as_the_basis():
    applied = np.linspace(0, 12, 40)
    scan = es.phase(fringes(phase=applied).images, scan=applied)
    assert scan.fringe.period == pytest.approx(2 * np.pi, abs=0.01) and np.std(scan.unfolded - applied) < 0.01
    one = es.phase(fringes(1, phase=2.0, seed=1).images, basis=scan)
    assert one.trusted and abs(one.phase[0] - 2 - turns(scan.phase, applied).mean()) < 4 * one.phase_error[0]


def test_calibrate_on_the_contrast():
    times = np.linspace(238, 242, 40)
    run = fringes(visibility=0.7 * np.exp(-(((times - 240.3) / 0.7) ** 2) / 2))
    result = es.calibrate(run.images, times)
    assert result.trusted and result.inside and abs(result.best - 240.3) < 4 * result.best_error < 0.04
    assert (
        result.visibility == pytest.approx(0.7, abs=0.03) and "highest at scan = 240." in result._repr_html_()
    )


def test_a_wavevector_that_is_scanned_over_a_factor_of_three():
    shear = np.outer(np.linspace(0.3, 0.9, 40), [0, 1])
    result = es.phase(fringes(shear=shear, profile="gaussian", halo=0).images)
    assert result.trusted and abs(result.gradient - shear).max() < 0.005
    assert np.all(abs(result.contrast - 0.5) < 5 * result.contrast_error)


@pytest.mark.parametrize("seed", range(3))
def test_fringes_that_leave_a_ripple_in_the_mean_are_found(seed):
    phase = np.random.default_rng(seed).vonmises(0, 0.4, 30)
    run = fringes(30, phase=phase, shear=(0, 0.8), profile="gaussian", halo=0, noise=0.01, jitter=(0, 0))
    assert es.phase(run.images).trusted


def test_a_basis_finds_no_phase_where_the_contrast_is_lost():
    result = es.phase(fringes(10, visibility=0, seed=1).images, basis=es.phase(fringes(20).images))
    assert not result.trusted and np.isnan(result.phase).all()


def test_a_real_cloud_in_flight_has_no_fringes(real_data):
    assert not es.phase(real_data / "caesium-tof").detected


def test_steady_fringes_that_move_with_their_cloud():
    shifts = np.random.default_rng(0).normal(0, 3, 30)
    run = fringes(30, shift=np.outer(shifts, [0, 1]), jitter=(0, 0), phase=1 - SHEAR[1] * shifts, halo=0)
    result = es.phase(run.images)
    assert result.trusted and turns(result.phase, run.truth["phase"]).std() < 0.02


@pytest.mark.parametrize("wavenumber", [0.5, 0.9])
def test_the_errors_hold_for_a_gaussian_cloud_that_drifts_by_three_widths(wavenumber):
    rng, (row, column) = np.random.default_rng(0), np.mgrid[-48:48, -80:80]
    shift, phase = np.linspace(-15, 15, 50)[:, None, None], rng.uniform(0, 2 * np.pi, 50)
    clouds = np.exp(-((column - shift) ** 2 + row**2) / 200)
    images = clouds * (1 + 0.5 * np.cos(wavenumber * column + phase[:, None, None]))
    result = es.phase(images + rng.normal(0, 0.03, images.shape))
    misses = turns(result.phase, phase + np.nanmedian(turns(result.phase, phase)))
    assert result.trusted and np.nanstd(misses / result.phase_error) < 2
