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
