import numpy as np
import pytest

import eigenshot as es


@pytest.mark.parametrize(
    ("sources", "reason"),
    [
        (("dark", "dark", "dark"), "no light"),
        (("dark", "probe", "dark"), "no light in its atoms frame"),
        (("atoms", "dark", "dark"), "no light in its probe frame"),
        (("dark", "atoms", "probe"), "light in its dark frame"),
        (("probe", "atoms", "dark"), "shadow is in its probe frame"),
        (("probe", "probe", "dark"), "are the same"),
    ],
)
def test_a_failed_shot_is_set_aside_and_spoils_no_other(frames, sources, reason):
    others = {role: np.delete(stack, 3, axis=0) for role, stack in frames.items()}
    for role, frame in zip(frames, [frames[source][3].copy() for source in sources], strict=True):
        frames[role][3] = frame
    shots = es.load(frames)
    assert reason in shots.table["set_aside"][3]
    assert np.isnan(shots.table["summed_density"][3]) and np.isfinite(shots.images).all()
    np.testing.assert_allclose(shots.images[shots.run.used], es.load(others).images, atol=1e-4)
    assert es.load(frames, keep=[3]).run.used.all()


def test_empty_shots_of_a_scan_stay(frames):
    frames["atoms"][:4] = frames["probe"][4:8]
    assert es.load(frames).run.used.all()


def test_nan_sets_aside_its_shot(cloud):
    images = cloud.images.copy()
    images[5, -1, -1] = np.nan
    assert list(np.flatnonzero(~es.load(images, exclude=[1]).run.used)) == [1, 5]


def test_nan_in_a_corner_that_coarse_pixels_miss():
    images = np.random.default_rng(0).standard_normal((4, 301, 403))
    images[2, -1, -1] = np.nan
    assert list(es.load(images).run.used) == [True, True, False, True]


def test_a_run_without_light_is_refused(frames):
    with pytest.raises(es.EigenshotError, match="no light"):
        es.load({"atoms": frames["dark"][:4], "probe": frames["dark"][4:8], "dark": frames["dark"][8:]})


def test_swapped_arrays_are_refused(frames):
    with pytest.raises(es.EigenshotError, match="swap"):
        es.load(frames | {"atoms": frames["probe"], "probe": frames["atoms"]})


def test_a_saturated_camera_is_told_on_the_first_screen(frames):
    assert "saturate" not in es.load(frames).run._repr_html_()
    assert (
        "saturate"
        in es.load({role: stack.clip(max=4095) for role, stack in frames.items()}).run._repr_html_()
    )


def test_a_dead_pixel_of_all_images_is_masked(cloud):
    dead = np.zeros(cloud.images.shape, bool)
    dead[:, 5, 7] = True
    shots = es.load(np.ma.array(cloud.images, mask=dead))
    assert shots.run.used.all() and list(np.flatnonzero(~shots.mask)) == [5 * 72 + 7]


def test_rows_that_a_frame_transfer_smears_do_not_upset_the_fit(cloud, frames):
    frames["atoms"][:, -3:] *= 3
    shots = es.load(frames)
    assert not shots.mask[-3:].any()
    np.testing.assert_allclose(shots.table["summed_density"], cloud.clean.sum(axis=(1, 2)), rtol=0.04)
