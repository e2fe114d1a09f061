import datetime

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
    mixing = pd.read_csv(out / "mixing.csv", index_col=0).to_numpy()
    np.testing.assert_allclose(sources.data @ mixing.T, DATA, atol=1e-4)
    np.testing.assert_allclose(mixing[:, 0] * sources.data[:, 0].std(), MIXING[0] * 2**0.5, rtol=0.05)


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
    (tmp_path / "a.mp3").write_bytes(bytes(range(256)))
    for words, message in (
        ("a.npy --drop 5", "0 to 1"),
        ("mono.wav", "one channel"),
        ("none.edf", "can't be read"),
        ("a.mp3", "one of .wav, .flac"),
        ("a.npy --channels 0,Cz", "unknown channel"),
    ):
        name, *options = words.split()
        status, _, error = command("separate", tmp_path / name, "-o", tmp_path / "out", *options)
        assert status == 2 and message in error and not (tmp_path / "out").exists()


def test_float_sound_is_not_rescaled(command, tmp_path):
    soundfile.write(tmp_path / "a.wav", 300 * DATA + 2, 100, "FLOAT")
    assert command("separate", tmp_path / "a.wav", "-o", tmp_path / "out", "--drop", 0)[0] == 0
    sources, cleaned = (soundfile.read(tmp_path / f"out/{stem}.wav")[0] for stem in ("sources", "cleaned"))
    np.testing.assert_allclose(
        sources @ pd.read_csv(tmp_path / "out/mixing.csv", index_col=0).T, 300 * DATA + 2, atol=1e-3
    )
    assert cleaned.std(axis=0) == pytest.approx(300 * abs(MIXING[1]) / 3**0.5, rel=0.05)


def test_times_counters_and_triggers_in_any_place_are_passed_through(command, tmp_path):
    steps = np.arange(4000)
    others = {"packet": steps % 256, "code": (steps % 500 < 5) * 3, "clock": steps / 100, "note": "x"}
    table = pd.DataFrame({"a": DATA[:, 0], **others, "b": DATA[:, 1]})
    table.to_csv(tmp_path / "a.csv", index=False)
    assert command("separate", tmp_path / "a.csv", "-o", tmp_path / "out", "--drop", 0, "--drop", 1)[0] == 0
    cleaned, result = pd.read_csv(tmp_path / "out/cleaned.csv"), es.open(tmp_path / "out")
    assert result.channels == ("a", "b") and result.dropped == (0, 1) and result.rate == pytest.approx(100)
    assert list(cleaned) == list(table) and cleaned[list(others)].equals(table[list(others)])


def test_an_edf_of_mixed_rates_keeps_its_start_and_its_annotations(command, tmp_path):
    slow = [edfio.EdfSignal(RNG.laplace(size=400), 10, label=f"slow {index}") for index in range(3)]
    fast = [edfio.EdfSignal(column, 100, label=f"EEG {index}") for index, column in enumerate(DATA.T)]
    notes, start = [edfio.EdfAnnotation(3, None, "blink")], datetime.datetime(2026, 3, 4, 22, 5, 6)
    recording = edfio.Recording(startdate=start.date())
    edfio.Edf([*slow, *fast], recording=recording, starttime=start.time(), annotations=notes).write(
        tmp_path / "a.edf"
    )
    assert command("separate", tmp_path / "a.edf", "-o", tmp_path / "out", "--drop", 0)[0] == 0
    assert es.open(tmp_path / "out").channels == ("EEG 0", "EEG 1")
    for stem in ("sources", "cleaned"):
        file = edfio.read_edf(tmp_path / f"out/{stem}.edf")
        assert (file.startdate, file.starttime, list(file.annotations)) == (start.date(), start.time(), notes)
    assert command("separate", tmp_path / "a.edf", "-o", tmp_path / "slow", "--channels", "slow 0,2")[0] == 0
    assert es.open(tmp_path / "slow").channels == ("slow 0", "slow 2")


def test_a_coarse_clock_with_a_gap_and_a_blank_column_are_no_channels(tmp_path):
    clock = np.where(np.arange(4000) == 7, np.nan, np.arange(4000) // 4)
    pd.DataFrame({"ms": clock, "a": DATA[:, 0], "spare": np.nan, "b": DATA[:, 1]}).to_csv(
        tmp_path / "a.csv", index=False
    )
    recording = read_recording(tmp_path / "a.csv")
    assert recording.names == ("a", "b") and recording.rate == pytest.approx(4, rel=0.01)
