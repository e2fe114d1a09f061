import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import h5py
import numpy as np
import pytest
from helpers import write_shots

import eigenshot as es

FILES = {"report.html", "shots.csv", "summary.json", "recipe.toml", "result.h5"}


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def names(folder):
    return {path.name for path in folder.iterdir()}


@pytest.fixture
def recording(tmp_path):
    np.savetxt(tmp_path / "eeg.csv", np.random.default_rng(0).laplace(size=(500, 2)) @ [[1, 2], [1, -1]])
    return tmp_path / "eeg.csv"


def test_inputs_named_like_the_output_are_left_alone(command, tmp_path, frames, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with h5py.File("result.h5", "w") as file:
        file.update(frames)
    Path("shots.csv").write_text("coil\n" + "\n".join(map(str, range(12))))
    before = contents(tmp_path)
    status, printed, message = command("analyze", "result.h5", "--table", "shots.csv", "-o", ".")
    assert (status, printed) == (2, "") and "shots.csv is an input" in message
    assert contents(tmp_path) == before


@pytest.mark.parametrize("name", sorted(FILES))
def test_a_foreign_file_is_named_and_kept(tmp_path, analysis, name):
    (tmp_path / name).write_text('{"eigenshot": "my notes"}')
    before = contents(tmp_path)
    with pytest.raises(es.EigenshotError, match=f"{name} would be replaced"):
        analysis.pca.save(tmp_path)
    assert contents(tmp_path) == before


def test_an_edited_table_is_the_users(tmp_path, analysis):
    analysis.pca.save(tmp_path)
    analysis.ica.save(tmp_path)
    with (tmp_path / "shots.csv").open("a") as table:
        table.write("the laser unlocked here\n")
    with pytest.raises(es.EigenshotError, match=r"shots\.csv would be replaced"):
        analysis.pca.save(tmp_path)


def test_own_output_that_is_an_input_is_not_replaced(command, tmp_path, recording):
    assert command("separate", recording, "-o", tmp_path / "out")[0] == 0
    before = contents(tmp_path)
    status, _, message = command("separate", tmp_path / "out/sources.csv", "-o", tmp_path / "out")
    assert status == 2 and "sources.csv is an input" in message and contents(tmp_path) == before


def test_a_second_run_removes_stale_parts_and_nothing_else(command, tmp_path, recording):
    out = tmp_path / "out"
    assert command("separate", recording, "-o", out, "--drop", "0")[0] == 0
    for scratch, file in {".writing-k1ll3d_x": "result.h5", ".writing-paper": "draft.tex"}.items():
        (out / scratch).mkdir()
        (out / scratch / file).touch()
    (out / "denoised.txt").write_text("mine")
    shutil.copytree(out, copy := tmp_path / "copy", copy_function=shutil.copyfile)
    assert command("separate", "--recipe", copy / "recipe.toml", "-o", copy)[0] == 0
    assert "cleaned.csv" in names(copy)
    assert command("separate", recording, "-o", out)[0] == 0
    assert names(out) == FILES | {"sources.csv", "mixing.csv", "denoised.txt", ".writing-paper"}


def test_a_stale_part_that_is_the_input_stays(command, tmp_path, frames):
    shots, basis, out = write_shots(tmp_path, frames), tmp_path / "basis", tmp_path / "out"
    assert command("analyze", shots, "-o", basis)[0] == 0
    assert command("apply", basis, shots, "-o", out, "--denoise")[0] == 0
    assert command("analyze", out, "-o", out)[0] == 0
    assert names(out) == FILES | {"denoised.tif"}


def test_a_run_that_was_killed_between_two_files_can_be_repeated(tmp_path, analysis):
    out, scratch = analysis.pca.save(tmp_path / "out"), analysis.ica.save(tmp_path / "out/.writing-k1ll3d_x")
    (scratch / "shots.csv").replace(out / "shots.csv")
    analysis.pca.save(out)
    assert names(out) == FILES


def test_output_without_checksums_is_known_by_its_age(tmp_path, analysis):
    def save_as_format_1():
        summary = analysis.pca.save(tmp_path) / "summary.json"
        summary.write_text(json.dumps({"eigenshot": "0.1.0", "findings": []}))

    save_as_format_1()
    save_as_format_1()
    os.utime(tmp_path / "shots.csv", (2e9, 2e9))
    with pytest.raises(es.EigenshotError, match=r"shots\.csv would be replaced"):
        analysis.pca.save(tmp_path)


def test_images_and_contact_sheets_replace_only_their_own(tmp_path, frames):
    shots = write_shots(tmp_path, frames)
    for scale in (1, 2):
        es.save_images(scale * frames["atoms"], tmp_path / "out/clean.npy")
        es.inspect(shots).save(tmp_path / "out")
    es.analyze(shots).save(tmp_path / "out")
    np.testing.assert_array_equal(np.load(tmp_path / "out/clean.npy"), 2 * frames["atoms"])
    with pytest.raises(es.EigenshotError, match=r"atoms_3\.tif would be replaced"):
        es.save_images(frames["atoms"], tmp_path / "atoms_3.tif")


@pytest.mark.parametrize("name", ["journal.sqlite", "report.html"])
def test_a_watch_refuses_before_it_starts(command, tmp_path, name):
    (tmp_path / "shots").mkdir()
    (tmp_path / "out").mkdir()
    with closing(sqlite3.connect(tmp_path / "out" / name)) as database:
        database.execute("CREATE TABLE notes (text)")
    before = contents(tmp_path)
    status, _, message = command("watch", tmp_path / "shots", "-o", tmp_path / "out")
    assert status == 2 and name in message and contents(tmp_path) == before
