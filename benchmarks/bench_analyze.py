"""The whole command, with start-up and report, beside `benchmarks/notebook.py`."""

from pathlib import Path
from tempfile import TemporaryDirectory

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


def rows():
    yield Row("`eigenshot --help`", timed(lambda: python("-m", "eigenshot", "--help"))[0], "ms")
    with TemporaryDirectory() as scratch:
        cases = {"400 shots of 512²": simulated(Path(scratch, "shots"), 400, 512)}
        if (REAL_DATA / "ring-tiff").is_dir():
            cases["46 real shots of 512²"] = REAL_DATA / "ring-tiff"
        for case, folder in cases.items():
            ours = Process(("-m", "eigenshot", "analyze", folder, "-o", Path(scratch, "out")))
            theirs = Process((Path(__file__).with_name("notebook.py"), folder, Path(scratch, "figure.png")))
            yield Row(case, timed(ours)[0], "ms", "notebook", timed(theirs, 2)[0])
            yield Row(f"{case}, peak memory", ours.peak(), "MB", "notebook", theirs.peak())
