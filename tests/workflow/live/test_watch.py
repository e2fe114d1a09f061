import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import numpy as np
import pandas as pd
import pytest
import tifffile
from helpers import rms, write_shots

import eigenshot as es
from eigenshot.physics import alerts
from eigenshot.reading import formats
from eigenshot.workflow.live.watch import Watch

PORTS = {"shape": (32, 80), "ports": [(0, -18), (0, 18)], "radii": (8, 10), "halo": 0}


@contextmanager
def watching(folder, given=(), **options):
    """A watch in this process. `until` waits for so many shots, and `said` has what it printed."""
    said = []
    watch = Watch({"source": folder, **dict(given)}, folder.parent / "out", said.append, **options)

    def until(holds):
        deadline = time.monotonic() + 40
        while not (holds(watch.latest()) if callable(holds) else watch.latest()["shots"] >= holds):
            assert time.monotonic() < deadline and not running.done(), (
                said,
                running.done() and running.result(),
            )
            time.sleep(0.01)
        return watch.latest()

    watch.until, watch.said = until, said
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(watch.run)
        try:
            yield watch
        finally:
            watch.stopping.set()
        running.result()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "shots").mkdir()
    return tmp_path / "shots"


def write(folder, frames, shot, name="{role}_{shot:03}.tif", roles=("atoms", "probe", "dark"), **fields):
    for role in roles:
        tifffile.imwrite(folder / name.format(role=role, shot=shot, **fields), frames[role][shot])


def table_of(folder):
    return pd.read_csv(folder.parent / "out" / "shots.csv", dtype={"set_aside": str}).fillna(
        {"set_aside": ""}
    )


@pytest.mark.parametrize("seed", [0, 2])
def test_any_history_ends_in_the_batch_runs_table(folder, seed):
    rng, count, log = np.random.default_rng(seed), 54, folder.parent / "log.csv"
    frames = es.simulate(count, seed=seed, shift=np.outer(np.linspace(-2, 2, count), [1, 0]), **PORTS).frames(
        seed=seed
    )
    for shot in rng.choice(count, 4, replace=False):
        frames[["atoms", "probe"][shot % 2]][shot] = frames["dark"][shot - 1]
    rows = pd.DataFrame({"run": np.arange(count) + seed % 2, "coil": rng.normal(size=count)})[
        [["coil"], ["run", "coil"]][seed > 0]
    ]
    rows[:0].to_csv(log, index=False)
    for part in np.split(np.arange(count), np.sort(rng.choice(np.arange(8, count - 2), 2, replace=False))):
        with watching(folder, {"table": log}, window=30) as watch:
            late = rng.choice(part)
            for shot in part:
                rows[: shot + rng.integers(2)].to_csv(log, index=False)
                write(folder, frames, shot, roles=("atoms", "probe", "dark")[: 2 + (shot != late)])
                time.sleep(0.02 * rng.random())
            write(folder, frames, late, roles=["dark"])
            rows[: part[-1] + 1].to_csv(log, index=False)
            watch.until(part[-1] + 1)
    table, shots = table_of(folder), es.load(folder, table=log)
    assert (
        table[["file", "set_aside"]].to_numpy().tolist()
        == shots.table[["file", "set_aside"]].to_numpy().tolist()
    )
    np.testing.assert_allclose(table["coil"], shots.table["coil"])
    np.testing.assert_allclose(table["summed_density"], shots.table["summed_density"], rtol=0.03)
    np.testing.assert_allclose(table["fraction"], es.phase(shots, reference=0).fraction, atol=0.015)
    assert (table["shift"] - shots.table["centre_row"]).std() < 0.1


def test_a_lock_to_mid_fringe_gets_each_shots_phase_on_arrival(folder):
    fringe = es.phase(es.load(es.simulate(60, **PORTS).frames())).save(folder.parent / "fringe")
    held = np.random.default_rng(0).normal(np.pi / 2, 0.1, 6)
    frames, seen = es.simulate(6, phase=held, seed=1, **PORTS).frames(seed=1), []
    with watching(folder, interferometer={"basis": str(fringe)}) as watch:
        for shot in range(6):
            write(folder, frames, shot)
            seen.append(watch.until(shot + 1)["phase"]["phase"])
        assert [row["file"] for row in watch.history(4)] == ["atoms_004.tif", "atoms_005.tif"]
    assert rms(seen - held) < 0.04
    with pytest.raises(es.EigenshotError, match="another phase"):
        Watch({"source": folder}, folder.parent / "out", print)


def test_a_long_darkness_is_one_alert_that_ends_and_outlasts_a_restart(folder):
    frames = es.simulate(30, **PORTS).frames()
    for role in ("atoms", "probe"):
        frames[role][4:26] = frames["dark"][5:27]
    write_shots(folder, frames)
    with watching(folder, window=12) as watch:
        watch.until(30)
    with watching(folder, window=12) as watch:
        alert = watch.latest()["alerts"][0]
    assert (
        alert["text"] == "Every shot since atoms_4.tif has failed: no light."
        and alert["time"] <= alert["ended"]
    )
    assert list(table_of(folder)["set_aside"]) == [""] * 4 + ["no light"] * 22 + [""] * 4


def test_another_region_starts_a_segment_and_overwritten_files_are_new_shots(folder):
    frames = es.simulate(12, **PORTS).frames()
    cropped = {role: stack[:, 4:] for role, stack in frames.items()}
    with watching(folder) as watch:
        for shot in range(9):
            write(folder, cropped if shot > 3 else frames, shot)
            watch.until(shot + 1 if shot < 4 else 0)
        watch.until(9)
        write(folder, {role: stack[3:] for role, stack in cropped.items()}, 8)
        assert watch.until(10)["last"]["file"] == "atoms_008.tif (2)"
    table = table_of(folder)
    assert table["summed_density"].notna().all() and table["segment"].count() == 6
    assert all(any(word in text for text in watch.said) for word in ("new segment", "overwriting"))


def test_frames_that_are_appended_one_by_one_keep_their_dark(folder):
    frames = es.simulate(4, **PORTS).frames()
    with watching(folder) as watch:
        for shot in range(4):
            for stack in frames.values():
                tifffile.imwrite(
                    folder / f"x{[800, 900, 1, 2][shot]}{'uumm'[shot]}s.tif", stack[shot], append=True
                )
                time.sleep(0.3 * (shot == 0))
            watch.until(shot + 1)
    assert "dark = frame 2" in watch.said[0] and sorted(table_of(folder)["x"]) == pytest.approx(
        [800, 900, 1000, 2000]
    )


def test_a_read_that_fails_once_is_tried_again(folder, monkeypatch):
    frames, real, failures = es.simulate(3, **PORTS).frames(), formats.format_of, [1] * 4

    def flaky(path):
        if path.name == "probe_2.tif" and failures and failures.pop():
            raise OSError(5, "Input/output error")
        return real(path)

    monkeypatch.setattr(formats, "format_of", flaky)
    with watching(write_shots(folder, frames)) as watch:
        watch.until(3)
    assert not failures


def test_a_stop_with_a_backlog_and_a_failing_table_says_so(folder):
    write_shots(folder, es.simulate(200, **PORTS).frames())
    with watching(folder, {"table": folder.parent / "none.csv"}) as watch:
        watch.until(8)
    table, said = table_of(folder), " ".join(watch.said)
    assert len(table) == 200 and "stopped before" in table["set_aside"].iloc[-1]
    assert (
        "not read" in said
        and "table can't be joined" in said
        and (folder.parent / "out/report.html").exists()
    )


def alerts_on(amounts):
    rows, texts = [], []
    for shot, amount in enumerate(amounts):
        rows.append({"file": f"s{shot}", "set_aside": "", "summed_density": amount})
        faults = alerts.of_shots(rows)
        rows[-1]["flag"] = alerts.NO_ATOMS * (alerts.NO_ATOMS in faults)
        texts += [(shot, text) for text in faults.values()]
    return texts


def test_each_loss_of_the_atoms_is_told_within_three_shots_but_no_scan_through_zero():
    texts = alerts_on([100] * 10 + [1] * 40 + [100] * 5 + [0] * 3)
    assert (texts[0], len(texts), texts[-1]) == ((12, "No atoms since s10."), 39, (57, "No atoms since s55."))
    assert not alerts_on(np.tile([0, 1, 3, 8, 20, 50, 70, 100, 100, 100], 3))


def test_a_sound_real_run_gives_no_alert(real_data, tmp_path):
    watch = Watch(
        {"source": real_data / "ring-tiff", "roi": {"rows": [200, 500], "columns": [200, 500]}},
        tmp_path,
        lambda _: None,
        window=33,
    )
    with ThreadPoolExecutor(1) as pool:
        running = pool.submit(watch.run)
        while watch.latest()["shots"] < 46 and not running.done():
            time.sleep(0.05)
        watch.stopping.set()
    assert not watch.latest()["alerts"]
