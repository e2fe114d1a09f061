import numpy as np
from helpers import write_shots
from matplotlib.figure import Figure

import eigenshot as es


def test_inspect_tells_what_it_found_and_its_recipe_runs(command, tmp_path, frames):
    write_shots(tmp_path, frames, "tof{shot}_{role}.tif")
    (tmp_path / "notes.md").touch()
    (tmp_path / "tof7_dark.tif").unlink()
    status, printed, _ = command("inspect", tmp_path, "-o", tmp_path / "look")
    assert status == 0 and (tmp_path / "look" / "contact-sheet.png").exists()
    for fact in (
        "TIFF, 48 × 72",
        "Shots: 12, of which 1 lacks a frame",
        "shadow is in atoms",
        "tof: 0 to 11",
        "skipped: notes.md",
    ):
        assert fact in printed
    assert command("analyze", "--recipe", tmp_path / "look" / "recipe.toml", "-o", tmp_path / "out")[0] == 0


def test_ranges_have_the_digits_that_tell_their_ends_apart(tmp_path, frames):
    write_shots(tmp_path, frames)
    text = str(es.inspect(tmp_path, table={"coil": np.linspace(1 / 3, np.pi, 12)}))
    assert "of which 1 varies in" in text and "coil: 0.3333 to 3.142\n" in text + "\n"
    text = str(es.inspect(tmp_path, table={"rf": 6834682610 + np.linspace(0, 10 / 3, 12)}))
    assert "rf: 6834682610 to 6834682613.333" in text


def test_the_contact_sheet_names_each_frames_own_file_and_has_pixel_axes(tmp_path, frames, monkeypatch):
    sheets = []
    monkeypatch.setattr(Figure, "savefig", lambda figure, _: sheets.append(figure))
    es.inspect(write_shots(tmp_path, frames)).save(tmp_path / "look")
    shown = {axes.get_title(): axes for axes in sheets[0].axes}
    assert {f"{role}_5.tif\n{role}" for role in frames} <= set(shown)
    assert all(axes.axison and axes.get_xlim() == (-0.5, 71.5) for axes in shown.values())
