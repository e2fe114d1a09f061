"""The whole command, with start-up and report, beside `benchmarks/notebook.py`.

The streamed run has a `--memory` in which its images don't fit.
"""

from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory

import numpy as np
import tifffile
from harness import REAL_DATA, Process, Row, python, timed

import eigenshot as es


def simulated(folder, shots, side):
    folder.mkdir()
    ports = [(side / 8, side / 8), (side / 8, side / 3), (side / 3, side / 8)]
    run = es.simulate(shots, shape=(side, side), ports=ports, radii=(side / 16, side / 12), halo=0)
    for word, stack in zip(("Image", "Probe", "Background"), run.frames().values(), strict=True):
        for shot, frame in enumerate(stack):
            tifffile.imwrite(folder / f"{word}_{shot:04}.tiff", frame)
    return folder


def on_a_large_camera(folder, shots, side):
    """One small cloud in a wide beam with drifting fringes."""
    folder.mkdir()
    rng, (row, column) = np.random.default_rng(0), np.indices((side, side), np.float32) - side / 2
    beam, wave = 1500 * np.exp(-2 * (row**2 + column**2) / side**2), 0.11 * column + 0.05 * row
    for shot in range(shots):
        radii = np.hypot((row - rng.normal(0, 2)) / 25, column / rng.normal(32, 0.6))
        passed = np.exp(-rng.normal(1, 0.08) * np.exp(-(radii**2) / 2))
        for word, share in {"Image": passed, "Probe": 1, "Background": 0}.items():
            light = share * beam * rng.normal(1, 0.02) * (1 + 0.03 * np.cos(wave + rng.uniform(0, 7)))
            frame = 200 + light + np.sqrt(light + 25) * rng.standard_normal(light.shape, np.float32)
            tifffile.imwrite(folder / f"{word}_{shot:04}.tiff", frame.astype(np.uint16))
    return folder


def compared(case, folder, scratch, streamed_in=None):
    ours = Process(("-m", "eigenshot", "analyze", folder, "-o", scratch / "out"))
    theirs = Process((Path(__file__).with_name("notebook.py"), folder, scratch / "figure.png"))
    yield Row(case, spent := timed(ours)[0], "ms", "notebook", timed(theirs, 2)[0])
    yield Row(f"{case}, peak memory", ours.peak(), "MB", "notebook", theirs.peak())
    yield Row(f"{case}, `result.h5`", (scratch / "out" / "result.h5").stat().st_size / 1e6, "MB")
    if streamed_in:
        streamed = Process((*ours.words, "--memory", streamed_in))
        slower, peak = timed(streamed.peak, 1)
        yield Row(f"{case}, streamed", slower, "ms", "in memory", spent)
        yield Row(f"{case}, streamed in {streamed_in}, peak memory", peak, "MB")


def rows():
    yield Row("`eigenshot --help`", timed(lambda: python("-m", "eigenshot", "--help"))[0], "ms")
    with TemporaryDirectory() as name:
        scratch, shots = Path(name), Path(name, "shots")
        if (REAL_DATA / "ring-tiff").is_dir():
            yield from compared("46 real shots of 512²", REAL_DATA / "ring-tiff", scratch)
        yield from compared("400 shots of 512²", simulated(shots, 400, 512), scratch, "700MB")
        rmtree(shots)
        yield from compared("100 shots of 2048²", on_a_large_camera(shots, 100, 2048), scratch, "1GB")
