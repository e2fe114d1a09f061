import edfio
import numpy as np
import pandas as pd
import pytest
import soundfile
from helpers import agreement

import eigenshot as es
from eigenshot.reading.recordings import read_recording

RNG = np.random.default_rng(0)
SOURCES = np.column_stack([RNG.laplace(size=4000), RNG.uniform(-1, 1, 4000)])
MIXING = np.array([[0.05, 0.03], [0.02, -0.03]])
DATA = SOURCES @ MIXING
TIMED = np.column_stack([np.arange(4000) / 100, DATA])

WRITERS = {
    "a.wav": lambda path: soundfile.write(path, DATA, 100),
    "a.flac": lambda path: soundfile.write(path, DATA, 100),
    "a.edf": lambda path: edfio.Edf(
        [*(edfio.EdfSignal(c, 100) for c in DATA.T), edfio.EdfSignal(np.arange(40.0), 1)]
    ).write(path),
    "a.bdf": lambda path: edfio.Bdf([edfio.BdfSignal(column, 100) for column in DATA.T]).write(path),
    "a.npy": lambda path: np.save(path, TIMED.T),
    "a.dat": lambda path: np.savetxt(path, TIMED, "%12.6f"),
    "bare.csv": lambda path: np.savetxt(path, TIMED, delimiter=","),
    "a.csv": lambda path: pd.DataFrame(TIMED, columns=["Zeit", "a", "b"]).to_csv(
        path, sep=";", decimal=",", index=False
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_sources_and_the_cleaned_recording_keep_the_format(command, tmp_path, name):
    path, out = tmp_path / name, tmp_path / "out"
    WRITERS[name](path)
    assert command("separate", path, "-o", out, "--drop", 0)[0] == 0
    sources, cleaned = (read_recording(out / f"{stem}{path.suffix}") for stem in ("sources", "cleaned"))
    assert sources.rate == cleaned.rate == es.open(out).rate == pytest.approx(100)
    assert min(agreement(found, true) for found, true in zip(sources.data.T, SOURCES.T, strict=True)) > 0.999
    np.testing.assert_allclose(cleaned.data, np.outer(SOURCES[:, 1], MIXING[1]), atol=0.005)
    np.testing.assert_allclose(pd.read_csv(out / "mixing.csv")["source_0"], MIXING[0] * 2**0.5, rtol=0.05)


def test_convolutive_and_its_recipe(command, tmp_path):
    np.save(tmp_path / "a.npy", DATA)
    assert command("separate", tmp_path / "a.npy", "-o", tmp_path / "out", "--convolutive")[0] == 0
    assert command("separate", "--recipe", tmp_path / "out" / "recipe.toml", "-o", tmp_path / "again")[0] == 0
    np.testing.assert_allclose(
        np.load(tmp_path / "again" / "sources.npy").sum(axis=1), DATA[:, 0] - DATA[:, 0].mean(), atol=1e-5
    )


def test_bad_input(command, tmp_path):
    np.save(tmp_path / "a.npy", DATA)
    soundfile.write(tmp_path / "mono.wav", DATA[:, 0], 100)
    for words, message in (
        ("a.npy --drop 5", "0 to 1"),
        ("mono.wav", "one channel"),
        ("none.edf", "can't be read"),
    ):
        name, *options = words.split()
        status, _, error = command("separate", tmp_path / name, "-o", tmp_path / "out", *options)
        assert status == 2 and message in error and not (tmp_path / "out").exists()
