import json
import os
import zipfile
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from helpers import assert_same, write_shots

import eigenshot as es
from eigenshot.result import KINDS
from eigenshot.workflow.saving import files

FILES = {"report.html", "shots.csv", "summary.json", "recipe.toml", "result.h5"}


@pytest.mark.parametrize("part", [None, "pca", "ica", "ica_stability", "run"])
def test_results_come_back_whole(tmp_path, analysis, part):
    result = getattr(analysis, part) if part else analysis
    result.save(tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == FILES
    assert_same(es.open(tmp_path), result)


def test_the_table_and_the_summary(tmp_path, analysis):
    analysis.save(tmp_path)
    table = pd.read_csv(tmp_path / "shots.csv")
    np.testing.assert_allclose(table["pc_0"], analysis.pca.weights[:, 0], rtol=1e-6)
    assert table["'=note <b>"][1] == "'@é"
    assert list(json.loads((tmp_path / "summary.json").read_text("utf-8"))["set_aside"]) == ["shot 7"]


def test_the_recipe_makes_the_result_again(tmp_path, frames):
    options = {"roi": {"rows": [2, 46]}, "saturation_counts": 9e3, "exclude": np.array([4])}
    first = es.load(write_shots(tmp_path, frames), **options)
    es.analyze(first).save(tmp_path / "out")
    again = es.load(recipe=tmp_path / "out" / "recipe.toml")
    np.testing.assert_array_equal(again.images, first.images)
    assert_same(again.table, first.table)


def test_a_recipe_does_not_silently_lose_a_python_object(tmp_path, frames):
    es.load(write_shots(tmp_path, frames), atom_mask=np.ones((48, 72), bool)).run.save(tmp_path / "out")
    with pytest.raises(es.EigenshotError, match="pass atom_mask again"):
        es.load(recipe=tmp_path / "out" / "recipe.toml")


def test_a_failed_save_leaves_earlier_output_whole(tmp_path, analysis, monkeypatch):
    analysis.save(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}

    def full_disk(*_):
        raise OSError(28, os.strerror(28))

    monkeypatch.setattr(files, "write_result", full_disk)
    for folder in (tmp_path, tmp_path / "new" / "deeper"):
        with pytest.raises(es.EigenshotError, match="No space"):
            analysis.pca.save(folder)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_newer_format_is_refused(tmp_path, analysis):
    analysis.pca.save(tmp_path)
    with h5py.File(tmp_path / "result.h5", "r+") as file:
        file.attrs["format_version"] = 99
    with pytest.raises(es.EigenshotError, match="upgrade"):
        es.open(tmp_path)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"defring": False}, "did you mean 'defringe'"),
        ({"pixel_size": 13e-6}, "in µm"),
        ({"roi": {"rows": [0, 99]}}, "48 rows"),
        ({"species": "Xx"}, "unknown species"),
        ({"detuning": 2}, "linewidth"),
        ({"exclude": [12]}, "no shot 12"),
    ],
)
def test_bad_options_are_named(frames, options, message):
    with pytest.raises(es.EigenshotError, match=message):
        es.load(frames, **options)


def test_files_of_format_1_keep_opening():
    """Never write these files again: they stand for what users have saved."""
    folder = Path(__file__).with_name("format_1")
    result = es.open(folder)
    assert result.labels[:2] == ["shift", "number"] and list(result.run.table["state"][:2]) == ["a", "b"]
    frames = es.simulate(12, shape=(24, 32), ports=[(0, 0)], radii=(4, 5), halo=0, number_noise=0.2).frames()
    np.testing.assert_allclose(es.apply(result, frames).weights[:, 0], result.modes.weights[:, 0], atol=3)
    assert es.load(frames, recipe=folder / "recipe.toml").images.shape == (12, 20, 32)


def test_a_labelled_phase_of_format_1_keeps_opening():
    dataset = es.open(Path(__file__).with_name("format_1") / "phase").to_xarray()
    assert dataset["shares"].dims == ("run", "port") and list(dataset["x"][:2]) == [0, 2.5]
    np.testing.assert_allclose(dataset["shares"].sum("port"), 1, atol=1e-5)
    assert np.corrcoef(dataset["fraction"], np.cos(dataset["applied"]))[0, 1] ** 2 > 0.99


@pytest.mark.parametrize("version", [1, 2])
def test_every_kind_of_result_keeps_opening(version, tmp_path):
    """Never write these files again either."""
    with zipfile.ZipFile(Path(__file__).with_name(f"kinds_of_format_{version}.zip")) as archive:
        archive.extractall(tmp_path)
    for name in {name for name, kind in KINDS.items() if kind.page} - (
        {"Comparison"} if version == 1 else set()
    ):
        result = es.open(tmp_path / name)
        assert type(result).__name__ == name
        assert_same(es.open(result.save(tmp_path / "again" / name)), result)
