"""Every command as a whole process, with start-up and report, and its peak resident memory.

Small, usual and ten times are 20, 200 and 2,000 TIFF triplets of 256², and for `separate` 2,000, 50,000 and
500,000 samples of 12 channels. `watch` is timed until it has taken in all shots of the folder.
"""

import signal
from pathlib import Path

import numpy as np
from bench_analyze import simulated
from bench_ica import mixture
from bench_live import Watcher
from harness import SCALING, Case, Process, python, scaling

from eigenshot.cli.app import app

HEAD = SCALING


def of_commands(sizes, scratch):
    count, samples = sizes
    folder, table, recording = (
        simulated(scratch / "shots", count, 256),
        scratch / "log.csv",
        scratch / "signals.npy",
    )
    np.savetxt(table, np.arange(count) % 5, header="time", comments="")
    np.save(recording, mixture(12, samples)[0])
    python("-m", "eigenshot", "analyze", folder, "-o", scratch / "basis")

    def command(*words):
        return Process(("-m", "eigenshot", *words, "-o", scratch / "out"))

    def watch():
        (watcher := Watcher(folder, scratch / f"watch{len(list(scratch.iterdir()))}")).until(count)
        peak = watcher.peak()
        watcher.stop(signal.SIGKILL)
        return peak

    notebook = Process((Path(__file__).with_name("notebook.py"), folder, scratch / "figure.png"))
    return [
        Case("demo", command("demo")),
        Case("inspect", command("inspect", folder)),
        Case("analyze", command("analyze", folder), "notebook", notebook),
        Case("phase", command("phase", folder)),
        Case("calibrate", command("calibrate", folder, "--table", table, "--scan", "time")),
        Case("apply", command("apply", scratch / "basis", folder)),
        Case("compare", command("compare", scratch / "basis", folder)),
        Case("watch", watch, peak=watch),
        Case("separate", command("separate", recording)),
    ]


def rows():
    found = scaling(of_commands, ((20, 2000), (200, 50_000), (2000, 500_000)))
    assert {row.name for row in found} == {command.callback.__name__ for command in app.registered_commands}
    return found
