import ctypes
import struct
import sys
from types import SimpleNamespace

import imagecodecs
import numpy as np
import pandas as pd
import pytest
import tifffile
import xarray
import zarr
from astropy.io import fits
from PIL import Image
from scipy.io import savemat

import eigenshot as es
from eigenshot.compute import shared_files
from eigenshot.reading.formats import read_file

COUNTS = np.random.default_rng(0).integers(0, 4000, (3, 20, 30)).astype(np.uint16)


def only_image(path):
    (image,) = read_file(path).images.values()
    return image


def test_spe_with_regions_and_metadata_after_each_frame(tmp_path):
    regions, header = [COUNTS, COUNTS[:, :10, :12] + 1], bytearray(4100)
    body = b"".join(b"".join(region[frame].tobytes() for region in regions) + bytes(16) for frame in range(3))
    for place, kind, value in ((108, "h", 3), (678, "Q", 4100 + len(body)), (1992, "f", 3)):
        struct.pack_into(f"<{kind}", header, place, value)
    blocks = "".join(
        f'<DataBlock height="{r.shape[1]}" width="{r.shape[2]}" stride="{r[0].nbytes}"/>' for r in regions
    )
    footer = f'<SpeFormat xmlns="x"><DataFormat><DataBlock count="3" stride="{len(body) // 3}">{blocks}</DataBlock></DataFormat></SpeFormat>'
    (tmp_path / "a.spe").write_bytes(header + body + footer.encode())
    for found, region in zip(read_file(tmp_path / "a.spe").images.values(), regions, strict=True):
        np.testing.assert_array_equal(found, region)


@pytest.mark.parametrize(
    "content",
    [
        imagecodecs.png_encode(np.dstack([COUNTS[0]] * 3)),
        b"P6\n# grey\n30 20\n4095\n" + np.dstack([COUNTS[0]] * 3).astype(">u2").tobytes(),
        b"P2 30 20 4095\n" + " ".join(map(str, COUNTS[0].ravel())).encode(),
        pd.DataFrame(COUNTS[0]).to_csv().encode(),
        pd.DataFrame(COUNTS[0]).to_csv(index=False, sep=";").encode("utf-16"),
        (
            "Größe\n"
            + pd.DataFrame(COUNTS[0], index=range(1, 21)).to_csv(header=False)
            + "\nTemperature: -70\n"
        ).encode("cp1252"),
    ],
    ids=["PNG", "PPM", "PGM", "pandas", "UTF-16", "title and footer"],
)
def test_the_counts_and_nothing_else(tmp_path, content):
    (tmp_path / "a.dat").write_bytes(content)
    np.testing.assert_array_equal(only_image(tmp_path / "a.dat"), COUNTS[0])


def test_false_colours_are_refused(tmp_path):
    Image.fromarray((COUNTS // 16).astype("u1").transpose(1, 2, 0)).quantize(256).save(tmp_path / "a.png")
    with pytest.raises(es.EigenshotError, match="colour picture"):
        es.load(tmp_path)


def test_each_file_of_an_ome_series_gives_its_own_frames(tmp_path):
    planes = "".join(
        f'<TiffData FirstT="{t}" IFD="{t % 3}" PlaneCount="1"><UUID FileName="{t // 3}.ome.tif">urn:uuid:{t // 3}</UUID></TiffData>'
        for t in range(6)
    )
    pixels = (
        '<Pixels DimensionOrder="XYCZT" Type="uint16" SizeX="30" SizeY="20" SizeC="1" SizeZ="1" SizeT="6">'
    )
    for part in range(2):
        xml = f'<?xml version="1.0"?><OME UUID="urn:uuid:{part}"><Image ID="Image:0">{pixels}{planes}</Pixels></Image></OME>'
        tifffile.imwrite(
            tmp_path / f"{part}.ome.tif",
            COUNTS + part,
            description=xml,
            metadata=None,
            ome=False,
            photometric="minisblack",
        )
    np.testing.assert_array_equal(only_image(tmp_path / "1.ome.tif"), COUNTS + 1)


@pytest.mark.parametrize("shots", [5, 12, 48, 100])
@pytest.mark.parametrize("axes", [(1, 2, 0), (0, 1, 2)])
def test_matlab_stacks_of_any_shape(tmp_path, shots, axes):
    images = es.simulate(shots, shape=(40, 48), ports=[(3, -4)]).images
    savemat(tmp_path / "a.mat", {"od": images.transpose(axes)})
    np.testing.assert_array_equal(only_image(tmp_path / "a.mat"), images)


@pytest.mark.parametrize("axes", [(2, 3, 0, 1), (2, 3, 1, 0), (1, 0, 2, 3)])
def test_matlab_stacks_of_raw_frames(tmp_path, frames, axes):
    savemat(tmp_path / "a.mat", {"images": np.stack(list(frames.values())).transpose(axes)})
    np.testing.assert_array_equal(es.load(tmp_path).images, es.load(frames).images)


def test_matlab_doubles_that_are_stored_as_bytes_are_doubles(tmp_path):
    savemat(tmp_path / "a.mat", {"a": (COUNTS[0] // 16).astype("u1")})
    content = bytearray((tmp_path / "a.mat").read_bytes())
    content[144] = 6  # the array's class: mxDOUBLE_CLASS
    (tmp_path / "a.mat").write_bytes(content)
    assert only_image(tmp_path / "a.mat").dtype == float


def test_fits_cards_of_an_extension_and_with_a_decimal_comma(tmp_path):
    fits.HDUList([fits.PrimaryHDU(), fits.ImageHDU(COUNTS[0], fits.Header({"TOF": 3, "TEMP": 1.5}))]).writeto(
        path := tmp_path / "a.fits"
    )
    path.write_bytes(path.read_bytes().replace(b"  1.5", b"-70,5", 1))
    assert read_file(path).parameters.items() >= {"TOF": 3, "TEMP": -70.5}.items()


def test_packed_zarr(tmp_path, cloud):
    encoding = {"od": {"dtype": "i2", "scale_factor": 1e-3, "add_offset": 1, "_FillValue": -9999}}
    xarray.Dataset({"od": (("shot", "y", "x"), cloud.images)}).to_zarr(
        tmp_path / "a.zarr", encoding=encoding, consolidated=False
    )
    np.testing.assert_allclose(es.load(tmp_path / "a.zarr").images, cloud.images, atol=6e-4)


def test_a_missing_chunk_sets_its_shots_aside(tmp_path, cloud):
    zarr.create_array(tmp_path / "a.zarr", data=cloud.images, chunks=(2, 24, 72))
    (tmp_path / "a.zarr/c/2/1/0").unlink()
    shots = es.load(tmp_path / "a.zarr")
    assert list(np.flatnonzero(~shots.run.used)) == [4, 5] and "missing" in shots.table["set_aside"][4]


def test_on_windows_a_file_is_shared_for_renaming_and_deleting(tmp_path, monkeypatch, frames):
    import os

    import h5py

    modes = []

    def create(path, access, share, *_):
        modes.append((access, share))
        return os.open(path, os.O_RDONLY)

    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.update(frames)
    monkeypatch.setattr(shared_files, "WINDOWS", True)
    monkeypatch.setattr(ctypes, "WinDLL", lambda *_, **__: SimpleNamespace(CreateFileW=create), raising=False)
    monkeypatch.setitem(sys.modules, "msvcrt", SimpleNamespace(open_osfhandle=lambda handle, _: handle))
    np.testing.assert_array_equal(read_file(tmp_path / "a.h5").images["probe"], frames["probe"])
    assert modes == [(0x80000000, 1 | 2 | 4)] * 2


@pytest.mark.parametrize(("row", "column"), [(0, 0), (9, 3), (19, 0), (19, 25)])
@pytest.mark.parametrize("cell", ["n/a", "#VALUE!", ""])
def test_a_damaged_cell_of_a_text_image_drops_no_row(tmp_path, row, column, cell):
    cells = COUNTS[0].astype(object)
    cells[row, column] = cell
    np.savetxt(tmp_path / "a.csv", cells, "%s", ",")
    with pytest.raises(es.EigenshotError, match="correct it"):
        read_file(tmp_path / "a.csv")


def test_labelled_lines_about_a_text_image_are_no_rows(tmp_path):
    np.savetxt(
        tmp_path / "a.csv",
        COUNTS[0],
        "%d",
        ",",
        header="x" + ",0.5" * 30,
        footer="sum" + ",7" * 30,
        comments="",
    )
    np.testing.assert_array_equal(only_image(tmp_path / "a.csv"), COUNTS[0])


@pytest.mark.parametrize("turned", [False, True])
def test_a_matlab_cell_of_shots_and_frames(tmp_path, frames, turned):
    cells = np.empty((len(frames["atoms"]), 3), object)
    for shot, place in np.ndindex(cells.shape):
        cells[shot, place] = list(frames.values())[place][shot]
    savemat(tmp_path / "a.mat", {"imgs": cells.T if turned else cells})
    np.testing.assert_array_equal(es.load(tmp_path / "a.mat").images, es.load(frames).images)
