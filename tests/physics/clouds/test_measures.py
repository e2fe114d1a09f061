import json

import numpy as np
import pytest
from benches import pulls, random_bench, true_measures
from hypothesis import given, settings
from hypothesis import strategies as st

import eigenshot as es

benches = st.integers(0, 10**6).map(lambda seed: random_bench(seed, shots=12))
few = settings(max_examples=6)


def table_of(frames, change=lambda stack: stack, **options):
    return es.load({role: change(stack) for role, stack in frames.items()}, **options).table


def assert_agree(table, wanted, bench, errors=1):
    """Two measurements of the same frames differ by less than so many of their errors."""
    assert (pulls(table, wanted[bench.truth.columns]).abs().median() < errors).all()


@few
@given(benches)
def test_errors_cover_the_truth(bench):
    found = pulls(table_of(bench.frames), bench.truth).abs()
    assert (found.median() < 2).all() and (found.max() < 5).all()


@few
@given(benches, st.integers(0, 5), st.integers(0, 5))
def test_moving_the_frame_moves_only_the_centre(bench, rows, columns):
    moved = table_of(bench.frames, lambda stack: stack[:, rows:, columns:])
    moved[["centre_row", "centre_column"]] += np.array([rows, columns])
    assert_agree(moved, table_of(bench.frames), bench)


@few
@given(benches)
def test_unlit_padding_changes_nothing(bench):
    def padded(role):
        return np.concatenate([bench.frames[role], np.roll(bench.frames["dark"], len(role), axis=0)], axis=1)

    # The larger frame has other cells, and so other pixels in its masks and fits.
    assert_agree(table_of({role: padded(role) for role in bench.frames}), table_of(bench.frames), bench, 2)


@few
@given(benches, st.floats(0.01, 100))
def test_the_unit_of_the_counts_changes_nothing(bench, factor):
    assert_agree(table_of(bench.frames, lambda stack: stack * factor), table_of(bench.frames), bench)


@few
@given(benches)
def test_binning_keeps_the_cameras_pixels_as_the_unit(bench):
    assert_agree(table_of(bench.frames, binning=2), table_of(bench.frames), bench)


@pytest.mark.parametrize("profile", ["gaussian", "ring", "flat", "bimodal"])
@pytest.mark.parametrize("side", [80, 400])
def test_neither_an_offset_nor_the_empty_area_counts(profile, side):
    run = es.simulate(
        12, shape=(side, side), ports=[(4, -6)], radii=(7, 11), angle=0.4, peak=3, profile=profile, halo=0
    )
    table = es.load(run.images + np.linspace(-0.3, 0.5, 12)[:, None, None]).table
    assert (pulls(table, true_measures(run.clean)).abs() < 4.5).all(axis=None)
    assert (table["summed_density_error"] < 0.04 * table["summed_density"]).all()


def test_each_separate_cloud_has_its_columns_and_each_column_its_unit(tmp_path):
    run = es.simulate(20, shape=(48, 120), ports=[(0, -30), (5, 30)], radii=(8, 10), halo=0, visibility=0.4)
    shots = es.load(run.frames(), species="Rb87", pixel_size=5, magnification=1)
    table = shots.table
    np.testing.assert_allclose(
        table["cloud_0_atom_number"] / table["atom_number"], run.truth["fraction"], atol=0.02
    )
    np.testing.assert_allclose(table["cloud_1_centre_row"], 28.5 + run.truth["shift_row"], atol=0.3)
    assert set(shots.run.units) == set(table) - {"file", "set_aside"}
    summary = json.loads((shots.run.save(tmp_path) / "summary.json").read_text("utf-8"))
    assert (
        summary["units"]["cloud_1_atom_number"] == shots.to_xarray()["atom_number"].attrs["units"] == "atoms"
    )


@pytest.mark.parametrize(("profile", "radius"), [("thomas-fermi", 26), ("flat", 30), ("gaussian", 23)])
def test_a_large_cloud_is_not_taken_for_stray_light(profile, radius):
    run = es.simulate(20, shape=(60, 80), ports=[(0, 0)], radii=(radius, radius), profile=profile, halo=0)
    table, truth = es.load(run.frames()).table, true_measures(run.clean)
    assert abs(table["summed_density"] / truth["summed_density"] - 1).median() < 0.02
    assert (pulls(table, truth)["summed_density"].abs() < 4).all()
