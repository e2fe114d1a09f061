"""Reading 60 triplets of 512² frames into stacks, guess included, beside a plain loop over the format's library."""

from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import numpy as np
import tifffile
from astropy.io import fits
from harness import Row, python, timed
from PIL import Image
from scipy.io import loadmat, savemat

import eigenshot as es
from eigenshot.workflow.options import Options
from eigenshot.workflow.sources import read


def write_hdf5(path, frame):
    with h5py.File(path, "w") as file:
        file.create_dataset("frame", data=frame, compression="gzip")


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["frame"][()]


FORMATS = {
    "tif": ("TIFF", tifffile.imwrite, tifffile.imread),
    "tiff": (
        "TIFF, deflated",
        lambda path, frame: tifffile.imwrite(path, frame, compression="zlib"),
        tifffile.imread,
    ),
    "png": (
        "PNG",
        lambda path, frame: Image.fromarray(frame).save(path),
        lambda path: np.asarray(Image.open(path)),
    ),
    "fits": ("FITS", fits.writeto, fits.getdata),
    "npy": ("NPY", np.save, np.load),
    "mat": (
        "MATLAB, compressed",
        lambda path, frame: savemat(path, {"a": frame}, do_compression=True),
        lambda path: loadmat(path)["a"],
    ),
    "h5": ("HDF5, gzip", write_hdf5, read_hdf5),
}


def rows():
    frames = es.simulate(60, shape=(512, 512), radii=(30, 20)).frames()
    for suffix, (name, write, peer) in FORMATS.items():
        with TemporaryDirectory() as folder:
            paths = {
                Path(folder, f"{role}_{i}.{suffix}"): frame
                for role, stack in frames.items()
                for i, frame in enumerate(stack)
            }
            for path, frame in paths.items():
                write(path, frame)
            theirs = timed(lambda: np.array([peer(path) for path in paths]))[0]
            yield Row(name, timed(lambda: read(folder, Options()))[0], "ms", "loop", theirs)
    with TemporaryDirectory() as folder:
        for shot in range(2000):
            for role, stack in frames.items():
                np.save(Path(folder, f"{role}_{shot}.npy"), stack[shot % 60, ::8, ::8])
        yield Row(
            "`eigenshot inspect`, 6,000 files",
            timed(lambda: python("-m", "eigenshot", "inspect", folder))[0],
            "ms",
        )
