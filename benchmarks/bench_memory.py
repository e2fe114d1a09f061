"""Runs of 2.5 GB with `--memory 1GB`: the whole process's time, and its peak resident memory.

The files are in the system's cache.
"""

from pathlib import Path
from shutil import rmtree
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import tifffile
import zarr
from harness import Process, timed

import eigenshot as es

HEAD = "| Case | Time | Peak memory |\n|---|--:|--:|"
OPEN = "import numpy, sys; stack = numpy.load(sys.argv[1], mmap_mode='r');"
OURS = OPEN + "import eigenshot; eigenshot.{}(stack, 4, memory='1GB')"


def parts(shots, side):
    ports, radii = np.outer([0, -1, 1], [0.1, 0.28]) * side, (side / 16, side / 14)
    for start in range(0, shots, shots // 20):
        yield (
            start,
            es.simulate(
                shots // 20, shape=(side, side), ports=ports, radii=radii, halo_noise=0.2, seed=start
            ),
        )


def write_stack(path, shots, side):
    stack = np.lib.format.open_memmap(path, "w+", np.float32, (shots, side, side))
    for start, run in parts(shots, side):
        stack[start : start + len(run.images)] = run.images
    return stack


def measured(case, process):
    spent, peak = timed(process.peak, 1)
    yield f"| {case} | {spent / 1000:.1f} s | {peak:,.0f} MB |"


def rows():
    with TemporaryDirectory() as folder:
        scratch = Path(folder)

        def command(name, source):
            return Process(
                ("-m", "eigenshot", name, scratch / source, "-o", scratch / "out", "--memory", "1GB")
            )

        for shots, side in ((600, 1024), (40_000, 128), (2400, 512)):
            stack, case = write_stack(scratch / "stack.npy", shots, side), f"{shots:,} × {side}², NPY"
            for name in ("analyze", "phase"):
                yield from measured(f"`{name}`, {case}", command(name, "stack.npy"))
        for name in ("pca", "ica"):
            yield from measured(
                f"`es.{name}`, memory map", Process(("-c", OURS.format(name), scratch / "stack.npy"))
            )
        with h5py.File(scratch / "stack.h5", "w") as file:
            file.create_dataset("images", data=stack, chunks=(1, side, side))
        yield from measured("`analyze`, the same as HDF5", command("analyze", "stack.h5"))
        (scratch / "stack.h5").unlink()
        zarr.create_array(scratch / "stack.zarr", data=stack, chunks=(10, side, side))
        yield from measured("`analyze`, the same as compressed Zarr", command("analyze", "stack.zarr"))
        rmtree(scratch / "stack.zarr")
        (scratch / "shots").mkdir()
        for start, run in parts(1600, 512):
            for role, frames in run.frames(seed=start).items():
                for shot, frame in enumerate(frames, start):
                    tifffile.imwrite(scratch / "shots" / f"{role}_{shot}.tif", frame)
        for name in ("analyze", "phase"):
            yield from measured(f"`{name}`, 1,600 TIFF triplets of 512²", command(name, "shots"))
