import numpy as np
import pandas as pd
import pytest
from helpers import rms

import eigenshot as es
from eigenshot.physics.interference.fringe import fit_fringe

PORTS = {
    "shape": (48, 120),
    "ports": [(0, -26), (0, 26)],
    "halo": 0,
    "visibility": 0.6,
    "middle": 0.45,
    "peak": 1.0,
}
OPTICS = {"species": "Rb87", "pixel_size": 4.0, "magnification": 1.0}
ATOMS_PER_DENSITY = 16 / 0.2907


def shots_at(phase, seed=0, **options):
    run = es.simulate(len(phase), phase=phase, seed=seed, **PORTS)
    return es.load(run.frames(seed=seed, atoms_per_density=ATOMS_PER_DENSITY), **options), run


@pytest.fixture(scope="module")
def scan():
    rng = np.random.default_rng(0)
    applied, jitter = rng.permutation(np.linspace(0, 4 * np.pi, 240)), rng.normal(0, 0.03, 240)
    shots, run = shots_at(applied + jitter, **OPTICS)
    return (
        es.phase(shots, scan=applied, reference=0),
        applied,
        jitter,
        run.clean.sum() / 240 * ATOMS_PER_DENSITY,
    )


def test_the_residual_and_the_noise_budget(scan):
    result, applied, jitter, atoms = scan
    steep, noise = abs(np.sin(applied)) > 0.7, result.noise
    assert 0.7 < np.std((result.residual - jitter)[steep]) / rms(result.phase_error[steep]) < 1.3
    assert np.std((result.unfolded - applied - jitter)[steep]) < 0.02
    assert noise["projection"] == pytest.approx(np.sqrt(0.45 * 0.55 / atoms) / 0.3, rel=0.05)
    assert abs(noise["technical"] - 0.03) < 3 * noise["technical_error"] < 0.01
    assert noise["above_projection"] == pytest.approx(
        20 * np.log10(result.residual[steep].std() / noise["projection"]), abs=0.5
    )
    assert "from the projection limit" in result._repr_html_()


def test_a_run_locked_to_mid_fringe_is_read_with_the_scan_as_its_basis(scan, tmp_path):
    phase = np.pi / 2 + np.random.default_rng(1).normal(0, 0.05, 96)
    times = pd.date_range("2026-03-01", periods=96, freq="5s")
    result = es.phase(shots_at(phase, 1, table={"taken": times}, **OPTICS)[0], basis=scan[0].save(tmp_path))
    assert result.trusted and abs(np.mean(result.phase - phase)) < 0.01
    allan = result.allan.set_index("shots")
    assert allan["deviation"][1] == pytest.approx(rms(np.diff(result.phase)) / 2**0.5)
    assert (
        abs(allan["deviation"][8] - result.phase.std() / 8**0.5) < 3 * allan["error"][8]
        and allan["seconds"][8] == 40
    )


def test_a_basis_for_other_clouds_is_doubted_or_refused(scan):
    moved = es.simulate(12, **PORTS | {"shift": (0, 9)}).images
    assert "no longer look like" in es.phase(moved, basis=scan[0]).doubts[-1]
    with pytest.raises(es.EigenshotError, match="shape"):
        es.phase(es.load(moved[:, 1:]), basis=scan[0])


def test_a_basis_under_dephasing_gives_the_full_circle():
    basis, run = es.phase(es.simulate(dephasing=2).images), es.simulate(20, dephasing=2, seed=1)
    result = es.phase(run.images, basis=basis)
    assert rms(np.angle(np.exp(1j * (result.phase - run.truth["phase"])))) < 3 * rms(result.phase_error) < 0.1


def test_without_the_optics_the_error_says_what_it_lacks():
    result = es.phase(es.simulate(40).images)
    assert np.isnan(result.noise["projection"]) and "without projection noise" in result._repr_html_()


def test_a_clock_fringe_is_referred_to_the_middle_of_its_scan():
    detuning = np.linspace(-2, 2, 61)
    values = (
        0.5 + 0.4 * np.cos(2 * np.pi * detuning / 1.5 + 0.7) + np.random.default_rng(0).normal(0, 0.01, 61)
    )
    fringe = fit_fringe(6834682610.904 + detuning, values)
    assert abs(fringe.phase - 0.7) < 4 * fringe.phase_error < 0.02 and fringe.origin == pytest.approx(
        6834682610.904, abs=1e-5
    )


def test_finished_files_for_a_basis_of_raw_frames_are_named(scan, tmp_path):
    np.save(tmp_path / "od.npy", es.simulate(12, **PORTS).images)
    with pytest.raises(es.EigenshotError, match="made from raw frames"):
        es.phase(tmp_path / "od.npy", basis=scan[0])


APPLIED = np.linspace(0, 4 * np.pi, 50)
ROW, COLUMN = np.indices((56, 150))


def blob(column, width):
    return np.exp(-((ROW - 28) ** 2 + (COLUMN - column) ** 2) / (2 * width**2)) * 25 / width**2


def two_ports(fractions, first=None, second=None, extra=0):
    first, second = (
        blob(column, 5) if given is None else given for column, given in ((45, first), (105, second))
    )
    images = np.multiply.outer(fractions, first) + np.multiply.outer(1 - fractions, second) + extra
    return images + np.random.default_rng(0).normal(0, 0.015, images.shape)


@pytest.mark.parametrize(
    ("changes", "swing", "doubt"),
    [
        ({}, 0.4 * np.exp(-APPLIED / 10), "ends differ"),
        ({"first": 0.5 * blob(45, 3) + 0.5 * blob(45, 14), "second": blob(105, 3)}, 0.3, "uncounted"),
        (
            {
                "extra": np.multiply.outer(
                    np.random.default_rng(1).lognormal(-2, 0.3, 50), blob(15, 5) + blob(135, 5)
                )
            },
            0.3,
            "by themselves",
        ),
    ],
    ids=["a contrast that decays", "a pedestal under one port", "losses that vary"],
)
def test_what_bends_the_fraction_is_doubted(changes, swing, doubt):
    result = es.phase(two_ports(0.5 + swing * np.cos(APPLIED), **changes), scan=APPLIED)
    assert doubt in " ".join(result.doubts)


def test_ports_of_unequal_width():
    result = es.phase(two_ports(0.5 + 0.3 * np.cos(APPLIED), second=blob(105, 8)), scan=APPLIED)
    assert result.trusted and result.visibility == pytest.approx(0.6, abs=0.01)


def test_no_fringe_is_lost_between_two_windows_of_a_scan():
    scan = np.r_[np.linspace(0, 8, 25), np.linspace(300, 308, 25)]
    fringe = es.phase(two_ports(0.5 + 0.3 * np.cos(scan)), scan=scan).fringe
    assert abs(fringe.period - 2 * np.pi) < 4 * fringe.period_error < 0.01


def test_noise_that_a_folded_phase_hides_gets_no_number():
    shaken = APPLIED + np.random.default_rng(0).normal(0, 1, 50)
    assert np.isnan(es.phase(two_ports(0.5 + 0.3 * np.cos(shaken)), scan=APPLIED).noise["technical"])


def test_shots_that_a_basis_cannot_read_have_no_phase():
    images = two_ports(0.5 + 0.3 * np.cos(APPLIED))
    result = es.phase(np.roll(images[:20], 30, axis=2), basis=es.phase(images, scan=APPLIED))
    assert np.isnan(result.phase).tolist() == [True] * 20 and "Don't trust" in str(result)
