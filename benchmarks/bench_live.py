"""`es.Live`, and `eigenshot watch` on 512² TIFF triplets with fringe removal. Linux only."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pandas as pd
import tifffile
from harness import Row, timed

import eigenshot as es

SHOTS, KILLS = int(os.environ.get("WATCHED_SHOTS", 5000)), 20


class Watcher:
    def __init__(self, folder, output=None):
        words = [
            sys.executable,
            "-m",
            "eigenshot",
            "watch",
            folder,
            "-o",
            output or folder / "out",
            "--port",
            "0",
        ]
        self.process = subprocess.Popen(words, stdout=subprocess.PIPE, text=True)
        self.address = self.process.stdout.readline().split()[5]
        threading.Thread(target=self.process.stdout.read, daemon=True).start()

    def latest(self):
        with build_opener(ProxyHandler({})).open(self.address + "latest") as answer:
            return json.load(answer)

    def shots(self):
        return self.latest()["shots"]

    def until(self, count):
        while self.shots() < count:
            time.sleep(0.05)

    def peak(self):
        return int(Path(f"/proc/{self.process.pid}/status").read_text().split("VmHWM:")[1].split()[0]) / 1000

    def stop(self, how):
        self.process.send_signal(how)
        self.process.wait()


def link(stock, folder, shot):
    """Hard links spare the disk. Each shot's files still appear one after another."""
    for role in ("atoms", "probe", "dark"):
        (folder / f"{role}_{shot}.tif").hardlink_to(stock / f"{role}_{shot % 97}.tif")


def paced(stock, folder, count):
    """At 10 shots a second: each one's delay from its last file to the endpoint, whether it had a phase, and the peak memory."""
    watcher, written, seen, phased = Watcher(folder), [], [], []
    while len(seen) < count:
        if len(written) < count and (not written or time.perf_counter() > written[0] + 0.1 * len(written)):
            link(stock, folder, len(written))
            written.append(time.perf_counter())
        latest = watcher.latest()
        new = latest["shots"] - len(seen)
        seen += [time.perf_counter()] * new
        phased += [(latest["last"] or {}).get("phase") is not None] * new
        time.sleep(0.01)
    peak = watcher.peak()
    watcher.stop(signal.SIGKILL)
    return 1000 * np.subtract(seen, written), np.array(phased), peak


def refreshing(run):
    live, images = (
        es.Live(),
        iter(
            np.tile(run.clean, (4, 1, 1))
            + np.random.default_rng(1).normal(0, 0.03, (388, 512, 512)).astype("f4")
        ),
    )
    for _ in range(300):
        live.add(next(images))
    live.pca()
    ours = timed(lambda: (live.add(next(images)), live.pca()), 5)[0]
    window = live.shots().images
    return Row("Add a shot to 300 and refresh PCA", ours, "ms", "`es.pca`", timed(lambda: es.pca(window))[0])


def rows():
    run = es.simulate(97, shape=(512, 512), radii=(30, 20))
    yield refreshing(run)

    with TemporaryDirectory() as scratch:
        stock, steady, long = (Path(scratch, name) for name in ("stock", "steady", "long"))
        for folder in (stock, steady, long):
            folder.mkdir()
        for role, stack in run.frames().items():
            for shot, frame in enumerate(stack):
                tifffile.imwrite(stock / f"{role}_{shot}.tif", frame)
        delays, phased, peak = paced(stock, steady, 400)
        yield Row("Delay at 10 shots a second, 95th percentile of 400", np.quantile(delays, 0.95), "ms")
        yield Row("Of those, shots that had no phase on arrival", np.sum(~phased), "")
        yield Row("Peak memory meanwhile", peak, "MB")

        stops = np.sort(np.random.default_rng(0).integers(600, SHOTS - 600, KILLS))
        written, watcher = 0, Watcher(long)
        for stop in [300, 600, *stops, SHOTS - 300, SHOTS]:
            start = time.perf_counter()
            for shot in range(written, stop + 5 * (stop in stops)):
                link(stock, long, shot)
                written = shot + 1
            watcher.until(stop)
            if stop in (600, SHOTS):
                yield Row(
                    f"Shots a second in a burst, up to shot {stop:,}", 300 / (time.perf_counter() - start), ""
                )
                yield Row(f"Peak memory up to shot {stop:,}", watcher.peak(), "MB")
            if stop in stops:
                watcher.stop(signal.SIGKILL)
                watcher = Watcher(long)
        watcher.stop(signal.SIGINT)
        files = pd.read_csv(long / "out" / "shots.csv")["file"]
        yield Row(
            f"Shots lost or doubled, of {SHOTS:,} with {KILLS} kills",
            SHOTS - files.nunique() + files.duplicated().sum(),
            "",
        )
