import subprocess
import sys

import numpy as np
import pytest
from helpers import write_shots

import eigenshot as es


def test_demo(command, tmp_path):
    status, printed, _ = command("demo", "-o", tmp_path)
    assert status == 0 and "Fringes were removed" in printed
    assert len(es.open(tmp_path).pca.weights) == 100


def test_options_reach_the_result_and_its_recipe(command, tmp_path, frames):
    options = ["--roi", "rows=[4,44]", "--no-defringe", "--exclude", "1,atoms_3.tif", "--n-components", 2]
    status, printed, _ = command("analyze", write_shots(tmp_path, frames), "-o", tmp_path / "first", *options)
    assert status == 0 and "atoms = atoms, probe = probe, dark = dark" in printed
    assert (
        command("analyze", "--recipe", tmp_path / "first" / "recipe.toml", "-o", tmp_path / "again")[0] == 0
    )
    for folder in ("first", "again"):
        result = es.open(tmp_path / folder)
        assert result.pca.components.shape == (2, 40, 72)
        assert list(np.flatnonzero(~result.run.used)) == [1, 3]


@pytest.mark.parametrize(
    ("images", "message"),
    [
        ([], "holds no image files"),
        ([np.eye(9)], "too few shots"),
        ([np.eye(9), 2 * np.eye(9)], "too few shots"),
        ([np.ones((9, 8))] * 5, "constant"),
        ([np.full((9, 8), np.nan)] * 5, "0.npy: NaN"),
        ([np.eye(9), np.eye(10), np.eye(11)], "1.npy: wrong shape"),
    ],
)
def test_bad_input_gets_one_line_and_no_output(command, tmp_path, images, message):
    for index, image in enumerate(images):
        np.save(tmp_path / f"{index}.npy", image)
    status, _, error = command("analyze", tmp_path, "-o", tmp_path / "out")
    assert status == 2 and message in error and error.count("\n") == 1
    assert not (tmp_path / "out").exists()


def test_an_output_folder_that_cannot_be_made(command, tmp_path):
    (tmp_path / "file").touch()
    status, _, error = command("demo", "-o", tmp_path / "file" / "out")
    assert status == 2 and "can't write" in error


def test_help_loads_no_numerical_library():
    words = [sys.executable, "-X", "importtime", "-m", "eigenshot", "analyze", "--help"]
    run = subprocess.run(words, capture_output=True, text=True, check=True)
    assert "--saturation-counts" in run.stdout and "numpy" not in run.stderr
