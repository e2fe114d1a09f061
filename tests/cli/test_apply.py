import re
import tomllib

import numpy as np
from helpers import write_shots

import eigenshot as es


def test_apply_writes_cleaned_images_and_spares_the_saved_result(command, tmp_path, frames):
    shots, first, second = write_shots(tmp_path, frames), tmp_path / "first", tmp_path / "second"
    assert command("analyze", shots, "-o", first)[0] == 0
    assert (
        command("apply", first, shots, "-o", second, "--denoise", "--remove", "number", "--images", "npy")[0]
        == 0
    )
    np.testing.assert_allclose(np.load(second / "denoised.npy"), es.open(first).denoised(), atol=1e-3)
    assert np.load(second / "cleaned.npy").shape == (12, 48, 72)
    assert command("apply", first, shots, "-o", first)[0] == 2


def test_apply_names_the_shots_that_it_flags(command, tmp_path, frames):
    es.analyze(es.load(frames)).save(tmp_path / "first")
    frames["atoms"][5, 20:30, 20:30] //= 4
    shots = write_shots(tmp_path / "new", frames)
    printed = command("apply", tmp_path / "first", shots, "-o", tmp_path / "second")[1]
    assert "no longer describes 1 shot: atoms_5.tif." in printed


def test_the_recipe_names_the_basis_and_runs_again(command, tmp_path, frames):
    shots, first, second = write_shots(tmp_path / "new", frames), tmp_path / "first", tmp_path / "second"
    analysis = es.analyze(es.load(shots, roi={"rows": [2, 46]}))
    assert command("apply", analysis.save(first), shots, "-o", second)[0] == 0
    recipe = second / "recipe.toml"
    assert tomllib.loads(recipe.read_text("utf-8"))["apply"] == {"basis": str(first)}
    assert command("apply", "--recipe", recipe, "-o", tmp_path / "third")[0] == 0
    np.testing.assert_array_equal(es.open(tmp_path / "third").weights, es.open(second).weights)
    assert es.load(recipe=recipe).mask.shape == (44, 72)

    edited = tmp_path / "edited.toml"
    edited.write_text("source = 'new'\nroi = {rows = [0, 44]}\n[apply]\nbasis = 'first'")
    assert "roi is fixed" in command("apply", "--recipe", edited, "-o", tmp_path / "third")[2]
    es.apply(analysis, shots).save(second)
    assert "pass basis again" in command("apply", "--recipe", recipe, "-o", tmp_path / "third")[2]


def test_options_that_would_be_refused_are_not_offered(command):
    apply, watch = (set(re.findall(r"--([\w-]+)", command(name, "--help")[1])) for name in ("apply", "watch"))
    assert {"table", "memory"} <= apply and not apply & {"roi", "species", "binning", "camera", "defringe"}
    assert {"table", "roi"} <= watch and not watch & {"memory", "scheduler", "device"}
