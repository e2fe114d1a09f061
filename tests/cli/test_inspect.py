from helpers import write_shots


def test_inspect_tells_what_it_found_and_its_recipe_runs(command, tmp_path, frames):
    write_shots(tmp_path, frames, "tof{shot}_{role}.tif")
    (tmp_path / "notes.md").touch()
    (tmp_path / "tof7_dark.tif").unlink()
    status, printed, _ = command("inspect", tmp_path, "-o", tmp_path / "look")
    assert status == 0 and (tmp_path / "look" / "contact-sheet.png").exists()
    for fact in (
        "TIFF, 48 × 72",
        "Shots: 12, of which 1 lack",
        "shadow is in atoms",
        "tof: 0.0 to 11.0",
        "skipped: notes.md",
    ):
        assert fact in printed
    assert command("analyze", "--recipe", tmp_path / "look" / "recipe.toml", "-o", tmp_path / "out")[0] == 0
