import json
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, Request, build_opener

import h5py
import numpy as np
import pandas as pd
import pytest
import tifffile
from helpers import write_labscript, write_shots

import eigenshot as es
from eigenshot.workflow.live.journal import Journal
from eigenshot.workflow.live.watch import Watch

WINDOWS = sys.platform == "win32"
LINK = {"Sec-Fetch-Mode": "navigate", "Sec-Fetch-Dest": "document"}
fetch = build_opener(ProxyHandler({})).open


class Running:
    def __init__(self, process):
        self.process, self.address = process, process.stdout.readline().split()[5]

    def latest(self):
        with fetch(self.address + "latest") as answer:
            return json.load(answer)

    def until(self, holds):
        deadline = time.monotonic() + 40
        while not holds(latest := self.latest()):
            assert time.monotonic() < deadline, latest
            time.sleep(0.02)
        return latest

    def interrupt(self):
        self.process.send_signal(signal.CTRL_BREAK_EVENT if WINDOWS else signal.SIGINT)
        assert self.process.wait(60) == 0


@contextmanager
def watching(folder, *options):
    words = [
        sys.executable,
        "-m",
        "eigenshot",
        "watch",
        folder,
        "-o",
        folder / "out",
        "--port",
        "0",
        *options,
    ]
    flags = subprocess.CREATE_NEW_PROCESS_GROUP if WINDOWS else 0
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, creationflags=flags) as process:
        try:
            yield Running(process)
        finally:
            process.kill()


@pytest.mark.parametrize("name", ["{role}_{shot}.tif", "im{serial}.tif"])
def test_half_written_shots_new_folders_and_ctrl_c(tmp_path, frames, name):
    late = tmp_path / name.format(role="probe", shot=5, serial=16)
    whole = (write_shots(tmp_path, frames, name) / late.name).read_bytes()
    late.write_bytes(whole[:2000])
    with watching(tmp_path) as watch:
        watch.until(lambda latest: latest["shots"] == 11)
        late.write_bytes(whole)
        watch.until(lambda latest: latest["shots"] == 12)
        (tmp_path / "day2").mkdir()
        frames["atoms"][9] = frames["dark"][9]
        write_shots(
            tmp_path / "day2", frames, name, write=lambda *both: (tifffile.imwrite(*both), time.sleep(0.03))
        )
        assert "no light" in str(watch.until(lambda latest: latest["shots"] == 24)["alerts"])
        watch.interrupt()
    table = pd.read_csv(tmp_path / "out" / "shots.csv")
    assert table["file"].nunique() == len(table) == 24 and table["set_aside"].count() == 1
    assert "number" in es.open(tmp_path / "out").labels


def test_killed_and_started_again_it_counts_each_shot_once(tmp_path):
    frames = es.simulate(150, shape=(48, 72), ports=[(0, 0)], radii=(8, 11), halo=0).frames()
    write_shots(tmp_path, frames)
    for least in (10, 70):
        with watching(tmp_path, "--window", "20") as watch:
            watch.until(lambda latest, least=least: latest["shots"] >= least)
    with watching(tmp_path, "--window", "20") as watch:
        watch.until(lambda latest: latest["shots"] == 150)
        watch.interrupt()
    table = pd.read_csv(tmp_path / "out" / "shots.csv")
    assert list(table["file"]) == [f"atoms_{shot}.tif" for shot in range(150)]
    np.testing.assert_allclose(
        table["summed_density"][8:], es.load(frames).table["summed_density"][8:], rtol=0.15
    )


def test_labscript_can_always_reopen_its_files(tmp_path, frames):
    paths = [tmp_path / f"shot_{shot:02}.h5" for shot in range(12)]
    for shot, path in enumerate(paths):
        write_labscript(path, shot, {})
    with watching(tmp_path) as watch:
        for shot, path in enumerate(paths):
            write_labscript(
                path, shot, {"side": {f"absorption/{role}": stack[shot] for role, stack in frames.items()}}
            )
            for attempt in range(40):
                with h5py.File(path, "r+") as file:  # fails at once if another process holds a lock
                    file.require_group("results/other").attrs["attempt"] = attempt
                time.sleep(0.002)
        assert watch.until(lambda latest: latest["shots"] == 12)["last"]["set_aside"] == ""


def test_the_server_is_read_only_and_for_this_site_alone(tmp_path):
    with watching(tmp_path) as watch:
        assert watch.address.startswith("http://127.0.0.1:")
        for path, options, status in [
            ("latest", {"headers": {"Host": "other.example"}}, 403),
            ("latest", {"headers": {"Origin": "http://other.example"}}, 403),
            ("", {"headers": {"Sec-Fetch-Site": "cross-site"}}, 403),
            ("history", {"headers": {"Sec-Fetch-Site": "cross-site", **LINK}}, 403),
            ("history?since=x", {}, 400),
            ("latest", {"method": "POST"}, 405),
            ("journal.sqlite", {}, 404),
        ]:
            with pytest.raises(HTTPError) as refusal:
                fetch(Request(watch.address + path, **options))
            refusal.value.close()
            assert refusal.value.code == status
        with fetch(Request(watch.address, headers={"Sec-Fetch-Site": "same-site", **LINK})) as answer:
            assert answer.status == 200


def test_the_page_changes_as_shots_arrive(tmp_path, browser_page):
    times = np.tile(np.linspace(0, 4, 5), 8)
    frames = es.simulate(40, shape=(80, 224), visibility=0.9 * np.exp(-((times - 2.2) ** 2) / 2)).frames()
    with watching(tmp_path, "--scan", "t") as watch:
        browser_page.goto(watch.address)
        browser_page.get_by_text("0 shots so far").wait_for()
        for shot, t in enumerate(times):
            np.savez(tmp_path / f"{shot}.npz", t=t, **{role: stack[shot] for role, stack in frames.items()})
        browser_page.get_by_text("40 shots so far").wait_for()
        browser_page.get_by_text("The contrast is highest").wait_for()
        browser_page.locator(".summary .hm").wait_for(state="attached")
        latest = watch.until(
            lambda latest: latest["analysed"] == 40 and abs(latest["calibration"]["best"] - 2.2) < 0.15
        )
        assert latest["phase"]["file"] == "39.npz"
        browser_page.goto("about:blank")


def test_a_full_disk_is_named_and_keeps_the_rows_so_far(tmp_path):
    journal = Journal(tmp_path, tmp_path)
    journal.put({"first": {"file": "first"}})
    journal._database.execute("PRAGMA max_page_count = 1")
    with pytest.raises(es.EigenshotError, match="disk is full"):
        journal.put({"second": {"file": "x" * 100_000}})
    journal.close()
    journal = Journal(tmp_path, tmp_path)
    assert journal.names() == ["first"]
    journal.close()


def watched(folder, count, **options):
    """A watch in this process, which ends once it has taken so many shots."""
    watch = Watch({"source": folder}, folder / "out", lambda _: None, **options)
    with ThreadPoolExecutor(1) as pool:
        running, deadline = pool.submit(watch.run), time.monotonic() + 40
        while watch.latest()["shots"] < count and time.monotonic() < deadline:
            time.sleep(0.02)
        watch.stopping.set()
        running.result()
    return watch, pd.read_csv(folder / "out" / "shots.csv")


def test_with_a_basis_all_weights_are_in_it_and_alerts_count_from_0(tmp_path, frames):
    basis = es.analyze(es.load(frames)).save(tmp_path / "basis")
    frames["atoms"][9, 20:30, 20:30] //= 4
    watch, table = watched(write_shots(tmp_path / "new", frames), 12, basis=str(basis), window=6)
    applied = es.apply(basis, frames)
    # A single shot takes the clouds' shape from the basis, and a run from itself.
    assert (
        abs(table[applied.names].to_numpy() - applied.weights) < es.open(basis).mode_table["noise"].to_numpy()
    ).all()
    assert list(table["flag"].dropna().index) == [9]
    assert ",9,atoms_9.tif is unusual" in watch.page().sections[-1].panels[0].table.to_csv()
    assert es.open(tmp_path / "new" / "out").run.recipe["apply"] == {"basis": str(basis)}


def test_a_round_is_not_announced_before_its_calibration(tmp_path, monkeypatch):
    watch, announced = Watch({"source": tmp_path}, tmp_path / "out", lambda _: None, scan="t"), []
    monkeypatch.setattr(
        "eigenshot.workflow.live.watch.calibrate",
        lambda *_, **__: announced.append(watch.latest()["analysed"]),
    )
    for shot, image in enumerate(es.simulate(20).images):
        watch._live.add(image, {"t": shot % 4})
    watch._analyse()
    watch._journal.close()
    assert announced == [0] and watch.latest()["analysed"] == 20
