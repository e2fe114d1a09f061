import numpy as np
import pandas as pd
import pytest
import xarray as xr
from helpers import assert_alike, assert_same

import eigenshot as es


@pytest.fixture(scope="module")
def labelled():
    run = es.simulate(48, shape=(40, 96), ports=[(0, 0), (0, -28), (0, 28)], radii=(8, 10), halo=0)
    coordinates = {
        "run": 100 + np.arange(48),
        "coil": ("run", run.truth["shift_row"]),
        "taken": ("run", pd.date_range("2026-01-01", periods=48, freq="7s")),
        "x": 2.5 * np.arange(96),
    }
    return xr.DataArray(run.images, coordinates, ("run", "y", "x"))


def test_coordinates_are_parameters_and_come_back(labelled):
    analysis = es.analyze(labelled)
    assert analysis.labels[analysis.drivers.set_index("parameter").loc["coil", "mode"]] == "shift"
    dataset = analysis.to_xarray()
    assert dataset["components"].dims == ("mode", "y", "x") and dataset["pc_weights"].dims == ("run", "pc")
    for name in ("run", "coil", "taken", "x"):
        np.testing.assert_array_equal(dataset[name], labelled[name])
    chosen = dataset["weights"].sel(mode="shift", run=107)
    assert chosen == analysis.modes.weights[7, analysis.labels.index("shift")] and chosen["unit"] == "pixels"


@pytest.mark.parametrize("call", [es.pca, es.ica])
def test_a_labelled_decomposition_rebuilds_its_data(tmp_path, labelled, call):
    result = call(labelled)
    assert_same(es.open(result.save(tmp_path)).axes.samples, result.axes.samples)
    found = es.open(tmp_path).to_xarray()
    rebuilt = found["mean"] + xr.dot(found["weights"], found["components"])
    xr.testing.assert_allclose(
        rebuilt.transpose(*labelled.dims), labelled.copy(data=result.reconstruct()), atol=1e-5
    )


def test_the_shots_may_lie_along_any_axis_and_anywhere(tmp_path, labelled):
    labelled.to_dataset(name="od").to_zarr(tmp_path / "run.zarr", consolidated=False)
    with xr.open_zarr(tmp_path / "run.zarr", consolidated=False, chunks=None) as stored:
        for data in (labelled.transpose("y", "x", "run"), labelled.chunk(run=10), stored["od"]):
            assert_alike(es.pca(data, memory="4MB"), es.pca(labelled.values))
            assert list(es.load(data, memory="4MB").table["run"]) == list(range(100, 148))


def test_a_grid_of_scans_becomes_a_row_of_shots(labelled):
    grid = xr.DataArray(
        labelled.values.reshape(4, 12, 40, 96), {"tof": [5, 10, 15, 20]}, ("tof", "repeat", "y", "x")
    )
    shots = es.load(grid, where={"tof": 15})
    np.testing.assert_array_equal(shots.images, labelled[24:36])
    assert list(shots.table["repeat"]) == list(range(12))


def test_a_dataset_of_frames_is_cropped_and_binned_with_its_positions(frames):
    dataset = xr.Dataset(
        {role: (("shot", "y", "x"), stack) for role, stack in frames.items()}, {"x": np.arange(72.0)}
    )
    found = es.load(dataset, roi={"columns": [10, 61]}, binning=2).to_xarray()
    np.testing.assert_array_equal(found["x"], np.arange(10.5, 60, 2))
    np.testing.assert_array_equal(
        found["images"], es.load(frames, roi={"columns": [10, 61]}, binning=2).images
    )


def test_every_kind_of_result_has_a_dataset(labelled, analysis):
    rng = np.random.default_rng(0)
    angles, recording = rng.uniform(0, 7, 200), rng.laplace(size=(40_000, 2))
    results = {
        "phase": es.phase(labelled, fit="gaussian"),
        "counts": es.fit_peaks(labelled),
        "fraction": es.calibrate(labelled, np.arange(48) // 8),
        "novelty": es.apply(es.analyze(labelled), labelled),
        "scores": es.stability(analysis.pca),
        "sources": es.iva(recording),
        "weights": es.whiten(recording),
        "signals": es.differential_phase(np.cos(angles), np.cos(angles + 1) + rng.normal(0, 0.1, 200)),
        "mask": analysis.run,
    }
    for name, result in results.items():
        np.testing.assert_array_equal(result.to_xarray()[name], getattr(result, name))
    assert results["phase"].to_xarray().attrs["visibility"] == results["phase"].visibility


def test_arrays_are_matched_by_their_labels(frames):
    dataset = xr.Dataset({role: (("shot", "y", "x"), stack[..., :48]) for role, stack in frames.items()})
    dataset = dataset.assign_coords(shot=np.arange(12)).assign(power=("shot", np.arange(12.0)))
    shots = es.load(dataset)
    shuffled = {**dataset[["atoms", "dark"]], "probe": dataset["probe"].transpose("x", "shot", "y")[:, ::-1]}
    np.testing.assert_array_equal(
        es.load(shuffled, defringe=False).images, es.load(dataset, defringe=False).images
    )
    assert list(shots.table["power"]) == list(range(12))
    images, analysis = shots.to_xarray()["images"], es.analyze(shots)
    turned, result = images.transpose("x", "y", "shot"), es.pca(images)
    np.testing.assert_allclose(result.project(turned), result.weights, atol=1e-4)
    swapped = dataset.transpose("shot", "x", "y")
    np.testing.assert_allclose(es.apply(analysis, swapped).weights, analysis.modes.weights, atol=1e-3)


def test_every_verb_reads_a_grid_alike(labelled):
    grid = xr.DataArray(labelled.values.reshape(4, 12, 40, 96), dims=("tof", "repeat", "y", "x"))
    for data in (grid, grid.transpose("y", "x", "tof", "repeat")):
        assert_alike(es.pca(data), es.pca(labelled.values))
        np.testing.assert_array_equal(es.load(data).images, labelled)


def test_the_datas_names_for_axes_win(labelled):
    data = labelled.rename(run="time", y="component").assign_coords(time=np.arange(48) // 8)
    assert es.calibrate(data, "time").to_xarray()["fraction"].dims == ("time",)
    assert es.pca(data).to_xarray()["components"].dims == ("component_", "component", "x")
    assert es.pca(labelled.stack(pixel=("y", "x"))).to_xarray()["mean"].dims == ("pixel",)
