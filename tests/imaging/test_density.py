import numpy as np
import pytest

import eigenshot as es


def exposed(density, probe=1000.0, dark=100.0):
    return {
        "atoms": probe * np.exp(-density) + dark,
        "probe": probe + dark + 0 * density,
        "dark": dark + 0 * density,
    }


def test_the_formula_with_saturation_and_detuning():
    density = np.linspace(-0.2, 2, 24 * 30).reshape(24, 30)
    shots = es.load(
        exposed(density), saturation_counts=500, alpha=1.5, detuning=3, linewidth=6, defringe=False
    )
    expected = 1.5 * 2 * density + 1000 * (1 - np.exp(-density)) / 500
    np.testing.assert_allclose(shots.images[0], expected, atol=1e-5)
    assert "own probe" in " ".join(shots.notes)


def test_opaque_pixels_are_floored_and_unlit_ones_masked(frames):
    frames["atoms"][2, 27, 28] = 0
    for role in ("atoms", "probe"):
        frames[role][:, :, 60:] = frames["dark"][::-1, :, 60:]
    shots = es.load(frames)
    assert list(shots.table["opaque_pixels"]) == [0, 0, 1] + [0] * 9
    assert shots.images[2].argmax() == 27 * 72 + 28
    assert shots.mask[:, :60].all() and not shots.mask[:, 60:].any()
    assert not shots.images[:, :, 60:].any()


@pytest.mark.parametrize("options", [{}, {"binning": 2}, {"roi": {"rows": [4, 48], "columns": [2, 60]}}])
def test_atom_number_and_centre(cloud, frames, options):
    optics = {"species": "87Rb", "pixel_size": 13, "magnification": 2}
    table = es.load(frames, regions={"left": {"columns": [0, 28]}}, **optics, **options).table
    np.testing.assert_allclose(
        table["atom_number"], cloud.clean.sum(axis=(1, 2)) * 6.5**2 / 0.29067, rtol=0.04
    )
    np.testing.assert_allclose(table["centre_row"], 26.5 + cloud.truth["shift_row"], atol=0.2)
    np.testing.assert_allclose(table["width_column"], 11 / np.sqrt(7), rtol=0.15)
    assert np.mean(table["sum_left"] / table["summed_density"]) == pytest.approx(0.5, abs=0.02)


def test_fringe_removal_reaches_the_shot_noise(cloud, frames):
    def error(**options):
        return (es.load(frames, **options).images - cloud.clean).std()

    assert error() < 0.025 < 0.04 < error(defringe=False)


@pytest.mark.parametrize(
    ("profile", "radius", "counts"), [("gaussian", 20, 4000), ("bimodal", 25, 4000), ("flat", 30, 150)]
)
def test_faint_wings_and_dim_light_leave_the_number_right(profile, radius, counts):
    run = es.simulate(
        20, shape=(100, 130), ports=[(0, 0)], radii=(radius, radius), profile=profile, halo=0, peak=0.4
    )
    shots = es.load(run.frames(counts=counts))
    assert "Fringes were removed" in " ".join(shots.notes)
    assert shots.table["summed_density"].sum() == pytest.approx(run.clean.sum(), rel=0.025)


@pytest.mark.parametrize("profile", ["gaussian", "thomas-fermi"])
def test_a_cloud_that_fills_the_frame_keeps_its_own_probe(profile):
    run = es.simulate(20, shape=(60, 80), ports=[(0, 0)], radii=(55, 55), profile=profile, halo=0)
    shots = es.load(run.frames())
    assert "no atom-free area" in " ".join(shots.notes)
    assert shots.table["summed_density"].sum() == pytest.approx(run.clean.sum(), rel=0.05)


def test_a_cloud_in_one_shot_only_is_masked():
    shift = np.zeros((30, 2))
    shift[4] = 0, 45
    run = es.simulate(30, shape=(60, 140), ports=[(0, 0)], radii=(8, 8), shift=shift, halo=0, peak=0.5)
    np.testing.assert_allclose(
        es.load(run.frames()).table["summed_density"], run.clean.sum(axis=(1, 2)), rtol=0.08
    )


def test_real_ring(real_data):
    shots = es.load(real_data / "ring-tiff")
    assert shots.run.used.all()
    assert shots.images[:, 320:390, 315:385].std(axis=0).mean() < 0.08
