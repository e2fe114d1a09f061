import numpy as np
import pytest

import eigenshot as es


@pytest.mark.parametrize("gain", [0.5, 3])
def test_the_variance_is_that_of_the_pixels(cloud, gain):
    shots = es.load(cloud.frames(gain=gain, waist=45))
    scores = ((shots.images - cloud.clean) / np.sqrt(shots.variance + 1e-30))[:, shots.mask]
    dim = shots.variance[0][shots.mask] > np.median(shots.variance[0][shots.mask])
    assert [scores[:, dim].std(), scores[:, ~dim].std()] == pytest.approx([1, 1], abs=0.1)
    assert shots.run.reduction.camera.gain == pytest.approx(gain, rel=0.15)


def test_finished_images_show_their_own_noise(cloud):
    assert np.median(es.load(cloud.images).variance) == pytest.approx(0.03**2, rel=0.1)


@pytest.mark.parametrize("role", ["atoms", "probe", "dark"])
def test_cosmic_rays_change_no_shot(frames, role):
    clean = es.load(frames).table["summed_density"]
    frames[role][3, 5, 50:53] = frames[role][7, 27, 28] = 60000
    np.testing.assert_allclose(es.load(frames).table["summed_density"], clean, rtol=0.005)


def test_hot_pixels_are_filled(cloud):
    assert abs(es.load(cloud.frames(hot_pixels=8)).images - cloud.clean).max() < 0.4


@pytest.mark.parametrize("ceiling", [2900, 3900])
def test_saturation_is_recognised_at_any_level(cloud, ceiling):
    shots = es.load(cloud.frames(ceiling=ceiling))
    assert "saturates" in " ".join(shots.run.cautions) and shots.table["clipped_pixels"].median() > 0
    assert not es.load(cloud.frames()).table["clipped_pixels"].any()


def test_counts_that_wrapped_in_int16_are_restored(cloud):
    frames = cloud.frames(counts=40000)
    wrapped = es.load({role: stack.view(np.int16) for role, stack in frames.items()})
    np.testing.assert_allclose(wrapped.images, es.load(frames).images, atol=1e-5)


@pytest.mark.parametrize("kind", ["one shot", "one probe", "no fringe removal"])
def test_the_probes_power_is_always_matched(cloud, kind):
    frames = cloud.frames(flicker=0.1, fringes=0)
    frames = {
        "one shot": {role: stack[:1] for role, stack in frames.items()},
        "one probe": frames | {"probe": frames["probe"][[0] * 12]},
    }.get(kind, frames)
    sums = es.load(frames, defringe=kind != "no fringe removal").table["summed_density"]
    np.testing.assert_allclose(sums, cloud.clean.sum(axis=(1, 2))[: len(sums)], rtol=0.05)


def test_the_detuning_may_be_a_column(cloud, frames):
    detuning = np.linspace(-6, 6, 12)
    table = es.load(frames, table={"delta": detuning}, detuning="delta", linewidth=6).table
    wanted = cloud.clean.sum(axis=(1, 2)) * (1 + 4 * detuning**2 / 36)
    np.testing.assert_allclose(table["summed_density"], wanted, rtol=0.04)


def test_another_line_does_not_inherit_the_species_linewidth(frames):
    with pytest.raises(es.EigenshotError, match="linewidth"):
        es.load(frames, species="Rb87", wavelength=420, detuning=3)
