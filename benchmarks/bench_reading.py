"""Reading 60 triplets of 512² frames into stacks, guess included, beside a plain loop over the format's library."""

import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import h5py
import imageio.v3 as imageio
import numpy as np
import sif_parser
import tifffile
from astropy.io import fits
from harness import REAL_DATA, Row, python, timed
from igor2 import binarywave
from PIL import Image
from scipy.io import loadmat, savemat

import eigenshot as es
from eigenshot.options import checked
from eigenshot.reading.source import open_source


def write_hdf5(path, frame):
    with h5py.File(path, "w") as file:
        file.create_dataset("frame", data=frame, compression="gzip")


def read_hdf5(path):
    with h5py.File(path) as file:
        return file["frame"][()]


def write_picture(path, frame):
    Image.fromarray(frame).save(path)


def read_picture(path):
    return np.asarray(Image.open(path))


# Formats that no library writes, timed on 180 copies of a real file.
SAMPLES = {
    "Igor": ("raman-ibw/PIXIS_12Jul2017_0004.ibw", lambda path: binarywave.load(path)["wave"]["wData"]),
    "Andor SIF": ("formats/sif/test.sif", lambda path: sif_parser.np_open(str(path))[0]),
    "Princeton SPE": ("formats/spe/spestack_test.spe", lambda path: imageio.imread(path, plugin="SPE")),
}
FORMATS = {
    "tif": ("TIFF", tifffile.imwrite, tifffile.imread),
    "tiff": (
        "TIFF, deflated",
        lambda path, frame: tifffile.imwrite(path, frame, compression="zlib"),
        tifffile.imread,
    ),
    "png": ("PNG", write_picture, read_picture),
    "bmp": (
        "BMP, 8 bits",
        lambda path, frame: Image.fromarray((frame // 32).astype(np.uint8)).save(path),
        read_picture,
    ),
    "pgm": ("PGM", write_picture, read_picture),
    "txt": (
        "Text",
        lambda path, frame: np.savetxt(path, frame, "%d"),
        lambda path: np.loadtxt(path, np.float32),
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
            yield Row(name, timed(lambda: open_source(folder, checked({})))[0], "ms", "loop", theirs)
    for name, (sample, peer) in SAMPLES.items() if REAL_DATA.exists() else ():
        with TemporaryDirectory() as folder:
            paths = [Path(folder, f"shot_{i}{Path(sample).suffix}") for i in range(180)]
            for path in paths:
                shutil.copyfile(REAL_DATA / sample, path)
            theirs = timed(lambda: np.array([peer(path) for path in paths]))[0]
            ours = timed(lambda: open_source(folder, checked({"frames": {"atoms": 0}})))[0]
            yield Row(f"{name}, 180 copies of a real file", ours, "ms", "loop", theirs)
    with TemporaryDirectory() as folder:
        for shot in range(2000):
            for role, stack in frames.items():
                np.save(Path(folder, f"{role}_{shot}.npy"), stack[shot % 60, ::8, ::8])
        yield Row(
            "`eigenshot inspect`, 6,000 files",
            timed(lambda: python("-m", "eigenshot", "inspect", folder))[0],
            "ms",
        )
