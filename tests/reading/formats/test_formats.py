import json
import struct

import h5py
import numpy as np
import pandas as pd
import pytest
import tifffile
from astropy.io import fits
from helpers import write_labscript, write_shots
from PIL import Image
from scipy.io import savemat

import eigenshot as es

FRAME = np.random.default_rng(0).integers(0, 4096, (20, 30)).astype("u2")


def hdf5(path, **datasets):
    with h5py.File(path, "w") as file:
        file.update(datasets)


def gzipped(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("image", data=FRAME.astype(">u2"), chunks=(7, 8), compression="gzip")


def matlab_73(path, frame):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["image"] = frame.T
        file["image"].attrs["MATLAB_class"] = np.bytes_("uint16")
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.tif", lambda path: tifffile.imwrite(path, FRAME.astype("u4"), compression="lzw")),
        ("png.bmp", lambda path: Image.fromarray(FRAME).save(path, "PNG")),
        ("a.pgm", lambda path: path.write_bytes(b"P5\n30 20\n4095\n" + FRAME.astype(">u2").tobytes())),
        ("b.pgm", lambda path: path.write_bytes(b"P5\n30 20\n65535\n" + FRAME.astype(">u2").tobytes())),
        ("a.fits", lambda path: fits.writeto(path, FRAME)),
        ("a.mat", lambda path: savemat(path, {"image": FRAME, "note": "text"})),
        ("b.mat", lambda path: matlab_73(path, FRAME)),
        (
            "a.h5",
            lambda path: hdf5(
                path, **{"camera/raw": FRAME, "preview": FRAME[::2, ::2], "log": np.ones((99, 3))}
            ),
        ),
        ("b.h5", gzipped),
        ("a.txt", lambda path: np.savetxt(path, FRAME, header="Image 1 of 1")),
        ("a.csv", lambda path: np.savetxt(path, FRAME, "%d", ",")),
        (
            "b.csv",
            lambda path: pd.DataFrame(FRAME * 1.0).to_csv(
                path, sep=";", decimal=",", header=False, index=False
            ),
        ),
    ],
)
def test_counts_survive_each_format(tmp_path, name, write):
    write(tmp_path / name)
    (tmp_path / "notes.txt").write_text("Cloud at 3, 4")
    np.testing.assert_array_equal(es.load(tmp_path).images, [FRAME])


@pytest.mark.parametrize("layout", ["groups", "four axes", "matlab"])
def test_a_whole_run_in_one_container(tmp_path, frames, layout):
    if layout == "groups":
        hdf5(
            tmp_path / "run.h5",
            **{f"shot_{i}/{role}": stack[i] for role, stack in frames.items() for i in range(12)},
        )
    elif layout == "four axes":
        hdf5(tmp_path / "run.h5", images=np.stack(list(frames.values()), axis=1))
    else:
        savemat(tmp_path / "run.mat", {role: np.moveaxis(stack, 0, 2) for role, stack in frames.items()})
    np.testing.assert_array_equal(es.load(tmp_path).images, es.load(frames).images)


@pytest.mark.parametrize("naming", ["absorption/{role}", "{role}/frame"])
def test_labscript_with_two_cameras_and_failed_shots(tmp_path, frames, naming):
    for shot in range(12):
        own = {naming.format(role=role): stack[shot][None] for role, stack in frames.items()}
        cameras = {} if shot == 11 else {"side": own, "top": {"mot/frame": FRAME}}
        write_labscript(tmp_path / f"2026-01-02_0001_scan_{shot:02}.h5", shot, cameras, failed=shot == 4)
    with pytest.raises(es.EigenshotError, match="--camera side"):
        es.load(tmp_path)
    shots = es.load(tmp_path, camera="side")
    assert "failed shot" in shots.table["set_aside"][4] and "has not run" in shots.table["set_aside"][11]
    np.testing.assert_allclose(shots.images[:4], es.load(frames, exclude=[4, 11]).images[:4], atol=1e-5)
    assert shots.table["tof"][3] == 1.5 and shots.table["run time"][3] == pd.Timestamp(
        "2026-01-02 10:00:03.25"
    )


def test_an_ndscan_result(tmp_path, frames):
    prefix, holds = "datasets/ndscan.rid_7.", np.arange(13) / 10
    axes = json.dumps([{"param": {"fqn": "lab.bec.Evaporate.hold_time", "description": "Hold"}, "path": "*"}])
    points = {f"{prefix}points.channel_{role}": stack for role, stack in frames.items()}
    hdf5(
        tmp_path / "000000007-Scan.h5",
        artiq_version="8.0",
        rid=7,
        **points,
        **{prefix + "axes": axes, prefix + "points.axis_0": holds},
    )
    shots = es.load(tmp_path)
    np.testing.assert_array_equal(shots.images, es.load(frames).images)
    assert shots.run.parameters == ("hold_time",) and list(shots.table["hold_time"]) == list(holds[:12])


def test_a_reader_for_a_labs_own_format(tmp_path, frames, monkeypatch):
    write_shots(tmp_path, frames, "{role}_{shot}.bin", write=lambda path, frame: frame.tofile(path))
    (tmp_path / "mylab.py").write_text(
        "import numpy\nread = lambda path: numpy.fromfile(path, 'u2').reshape(48, 72)"
    )
    monkeypatch.chdir(tmp_path)
    np.testing.assert_array_equal(es.load(tmp_path, reader="mylab:read").images, es.load(frames).images)


@pytest.mark.parametrize("name", ["a.fits", "a.h5", "a.tif"])
def test_an_absurd_size_is_refused_from_the_header(tmp_path, name):
    path = tmp_path / name
    if name == "a.h5":
        with h5py.File(path, "w") as file:
            file.create_dataset("image", (10**6, 10**6), "u2", chunks=(8, 8))
    elif name == "a.fits":
        fits.writeto(path, FRAME)
        path.write_bytes(path.read_bytes().replace(b"      30", b"30000000", 1))
    else:
        tifffile.imwrite(path, FRAME, metadata=None)
        path.write_bytes(
            path.read_bytes().replace(
                struct.pack("<HHII", 256, 4, 1, 30), struct.pack("<HHII", 256, 4, 1, 2**30)
            )
        )
    with pytest.raises(es.EigenshotError, match=r"past the limit|truncated"):
        es.load(path)


@pytest.mark.parametrize(
    ("source", "shape"),
    [
        ("helium-png", (13, 256, 320)),
        ("formats/andor-fits", (1, 512, 512)),
        ("formats/png-named-bmp", (1, 964, 1292)),
        ("formats/dense-cloud", (1, 482, 646)),
        ("formats/uint32-tiff", (2, 476, 476)),
        ("formats/319bec_avg.txt", (1, 231, 224)),
        ("formats/sif/test.sif", (1, 256, 256)),
        ("formats/sif/measurement.sif", (20, 1, 1024)),
        ("formats/spe/small_roi.spe", (1, 638, 705)),
    ],
)
def test_real_files(real_data, source, shape):
    shots = es.load(real_data / source)
    assert shots.images.shape == shape and shots.run.used.all()


def test_real_spe_igor_and_artiq(real_data):
    spe = real_data / "formats" / "spe"
    np.testing.assert_array_equal(
        es.load(spe / "spestack_test.spe").images[1], np.load(spe / "spestack_test_frame1.npy")
    )
    strips = {
        "atoms": {"rows": [0, 512]},
        "probe": {"rows": [512, 1024]},
        "dark": {"file": "PIXIS_10Apr2017_10003.ibw"},
    }
    shots = es.load(real_data / "raman-ibw")
    np.testing.assert_array_equal(shots.images, es.load(real_data / "raman-ibw", frames=strips).images)
    assert list(shots.table["pulseDelay"]) == [0.0005, 0.0031, 0.0013] and shots.mask.mean() < 0.8
    with pytest.raises(es.EigenshotError, match="holds no image"):
        es.load(real_data / "formats" / "artiq")


@pytest.mark.parametrize("order", "<>")
def test_files_are_read_like_the_first_only_where_just_their_pixels_differ(tmp_path, order):
    images = np.random.default_rng(0).integers(0, 4000, (12, 16, 24)).astype(np.uint16)
    images[0] = 257
    for shot, image in enumerate(images):
        tifffile.imwrite(tmp_path / f"im_{shot}.tif", image.T.copy() if shot == 9 else image, byteorder=order)
    (cut := tmp_path / "im_10.tif").write_bytes(cut.read_bytes()[:-10])
    shots = es.load(tmp_path, frames={"atoms": 0})
    assert list(np.flatnonzero(~shots.run.used)) == [9, 10]
    np.testing.assert_array_equal(shots.images[shots.run.used], images[shots.run.used])
