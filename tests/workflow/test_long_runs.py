import h5py
import numpy as np
import pandas as pd
import pytest
import tifffile
import zarr
from astropy.io import fits
from helpers import agreement, traced_peak, write_shots

import eigenshot as es
from eigenshot.compute.file_arrays import FileArray
from eigenshot.compute.out_of_core import OutOfCore
from eigenshot.reading.formats import contents, npy, read_file


@pytest.fixture(scope="module")
def run():
    return es.simulate(450, shape=(64, 128), ports=[(0, 0), (0, -28), (0, 28)], radii=(6, 8), halo=0)


def write_hdf5(path, stack):
    with h5py.File(path, "w") as file:
        file.create_dataset("images", data=stack, chunks=(9, 16, 32), compression="gzip", compression_opts=1)


WRITERS = {
    "stack.npy": np.save,
    "stack.h5": write_hdf5,
    "stack.zarr": lambda path, stack: zarr.create_array(path, data=stack, chunks=(50, 64, 128)),
    "plain.tif": tifffile.imwrite,
    "deflated.tif": lambda path, stack: tifffile.imwrite(path, stack, compression="zlib", byteorder=">"),
    "stack.fits": fits.writeto,
}


@pytest.fixture
def small_stacks_stay_stored(monkeypatch):
    for module in (contents, npy):
        monkeypatch.setattr(module, "LARGE_STACK", 10**5)


@pytest.mark.parametrize("name", WRITERS)
def test_a_stack_is_read_in_parts(tmp_path, small_stacks_stay_stored, run, name):
    stack = (1000 * run.images[:120] + 5000).astype(np.uint16)
    WRITERS[name](tmp_path / name, stack)
    assert isinstance(read_file(tmp_path / name).images[""], FileArray)
    shots = es.load(tmp_path / name, memory="8MB", roi={"rows": [3, 60]})
    assert isinstance(shots.blocks, OutOfCore)
    np.testing.assert_array_equal(shots.images, stack[:, 3:60])
    np.testing.assert_array_equal(es.load(tmp_path).images, stack)


def test_stored_frames_keep_their_roles_and_parameters(tmp_path, small_stacks_stay_stored, run):
    frames, tof = {role: stack[:40] for role, stack in run.frames().items()}, np.arange(40) % 4
    with h5py.File(tmp_path / "scan.h5", "w") as file:
        file.update(frames=np.stack(list(frames.values()), axis=1), tof=tof)
    streamed = es.load(tmp_path / "scan.h5", memory="1MB", where={"tof": [1, 2]}, defringe=False)
    held = es.load(frames, table={"tof": tof}, where={"tof": [1, 2]}, defringe=False)
    np.testing.assert_allclose(streamed.images, held.images, atol=1e-6)
    assert list(streamed.table["tof"]) == [1, 2] * 10


@pytest.fixture(scope="module")
def folder(tmp_path_factory, run):
    frames = run.frames()
    frames["atoms"][7], frames["atoms"][301] = frames["dark"][7], frames["atoms"][300]
    folder = write_shots(tmp_path_factory.mktemp("shots"), frames, "{role}_{shot}.npy", write=np.save)
    (folder / "probe_420.npy").write_bytes(b"\x93NUMPY")
    return folder


def test_files_give_the_same_analysis_in_little_memory(tmp_path, folder, run):
    table = {"coil": run.truth["shift_row"]}
    held, streamed = (es.analyze(es.load(folder, table=table, memory=size)) for size in (None, "80MB"))
    assert isinstance(streamed.shots.blocks, OutOfCore) and not isinstance(held.shots.blocks, OutOfCore)
    assert list(np.flatnonzero(~streamed.run.used)) == [7, 301, 420]
    columns = ["file", "coil", "set_aside", "summed_density", "centre_column"]
    pd.testing.assert_frame_equal(streamed.run.table[columns], held.run.table[columns], rtol=0.02)
    assert streamed.labels[:3] == held.labels[:3] and "coil" in list(streamed.drivers["parameter"])
    np.testing.assert_allclose(streamed.pca.variances[:3], held.pca.variances[:3], rtol=0.01)
    saved = es.open(streamed.save(tmp_path))
    assert "memory" not in saved.run.recipe
    again = es.apply(saved, folder, memory="40MB")
    assert (np.nanmax(abs(again.weights - streamed.modes.weights), axis=0) < streamed.mode_table["noise"])[
        :3
    ].all()


def test_finished_images_give_the_same_results_in_little_memory(run):
    stored = zarr.array(run.images, chunks=(30, 64, 128))
    streamed, held = es.analyze(stored, memory="40MB"), es.analyze(run.images)
    assert streamed.labels == held.labels
    assert (abs(streamed.modes.weights - held.modes.weights).std(axis=0) < held.mode_table["noise"]).all()
    streamed, held = es.phase(stored, memory="40MB", fit="gaussian"), es.phase(run.images, fit="gaussian")
    np.testing.assert_allclose(streamed.fraction, held.fraction, atol=1e-4)
    np.testing.assert_allclose(streamed.peaks.counts, held.peaks.counts, rtol=1e-3)
    assert agreement(streamed.fraction, run.truth["fraction"]) > 0.999


def test_a_long_run_takes_less_memory_than_its_images(tmp_path):
    ports = [(0, 0), (0, -40), (0, 40)]
    images = es.simulate(150, shape=(256, 256), ports=ports, radii=(14, 14), halo=0).images
    np.save(tmp_path / "stack.npy", np.tile(images, (5, 1, 1)))
    assert traced_peak(lambda: es.phase(tmp_path / "stack.npy", memory="200MB")) < 0.5 * 5 * images.nbytes


def test_a_cloud_that_one_shot_of_many_has_is_in_the_mask(run):
    images = np.tile(run.images, (4, 1, 1))
    for shot, column in ((13, 8), (1001, 60), (1777, 115)):
        images[shot, 3:8, column : column + 5] += 0.8
    assert es.load(images).atom_mask[5, [10, 62, 117]].all()


def test_a_file_that_is_lost_between_passes_is_named(tmp_path, run):
    frames = {role: stack[:12] for role, stack in run.frames().items()}
    shots = es.load(write_shots(tmp_path, frames), memory="1MB", defringe=False)
    (tmp_path / "probe_3.tif").unlink()
    with pytest.raises(es.EigenshotError, match=r"changed since.*probe_3"):
        es.pca(shots)


def test_a_file_that_must_be_read_whole_is_refused_if_too_large(tmp_path, run):
    np.savez(tmp_path / "run.npz", run.images)
    with pytest.raises(es.EigenshotError, match=r"run\.npz would take 14\.7 MB.*Zarr"):
        es.load(tmp_path / "run.npz", memory="10MB")


@pytest.mark.parametrize("memory", [None, "8MB"])
def test_a_damaged_chunk_costs_only_its_own_shots(tmp_path, small_stacks_stay_stored, run, memory):
    zarr.create_array(tmp_path / "run.zarr", data=run.images[:100], chunks=(2, 64, 128), zarr_format=2)
    (tmp_path / "run.zarr" / "25.0.0").write_bytes(b"junk")
    assert list(np.flatnonzero(~es.load(tmp_path / "run.zarr", memory=memory).run.used)) == [50, 51]


@pytest.mark.filterwarnings("ignore:File may have been truncated")
@pytest.mark.parametrize("name", sorted(WRITERS.keys() - {"stack.zarr"}))
def test_a_stack_that_is_cut_short_is_refused(tmp_path, small_stacks_stay_stored, run, name):
    WRITERS[name](path := tmp_path / name, run.images[:60])
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(es.EigenshotError, match=f"{name} can't be read"):
        es.load(path)


def test_pages_may_differ_in_compression(tmp_path, small_stacks_stay_stored, run):
    with tifffile.TiffWriter(tmp_path / "run.tif") as file:
        for shot, image in enumerate(run.images[:30]):
            file.write(image, metadata=None, compression="zlib" if shot % 2 else None)
    np.testing.assert_array_equal(es.load(tmp_path / "run.tif", memory="2MB").images, run.images[:30])


def test_a_file_that_the_notebook_has_open_is_read(tmp_path, small_stacks_stay_stored, run):
    write_hdf5(tmp_path / "run.h5", run.images[:30])
    with h5py.File(tmp_path / "run.h5"):
        np.testing.assert_array_equal(es.load(tmp_path / "run.h5").images, run.images[:30])


def test_components_that_outgrow_the_memory_are_left_out_with_a_caution():
    rng = np.random.default_rng(0)
    images = np.tensordot(rng.normal(size=(80, 20)), rng.normal(size=(20, 100, 100)), 1) + rng.normal(
        size=(80, 100, 100)
    )
    analysis = es.analyze(zarr.array(images), memory="8MB")
    assert len(analysis.labels) == 5 and "memory allows only 5 components" in analysis.run.notes[-1]


def test_a_long_run_that_mostly_failed_is_reduced_from_its_sound_shots(run):
    frames = run.frames()
    sound = np.arange(450) % 9 < 3
    for role in ("atoms", "probe"):
        frames[role][~sound] = frames["dark"][::-1][~sound]
    shots = es.load(frames)
    assert list(shots.run.used) == list(sound) and shots.run.reduction.library.probes == sound.sum()
    assert shots.table["summed_density"].mean() == pytest.approx(
        run.clean[sound].sum() / sound.sum(), rel=0.01
    )


def test_clouds_are_told_apart_without_holding_whole_frames(tmp_path):
    images = es.simulate(32, shape=(512, 640), ports=[(0, 0)], halo=0).images
    np.save(tmp_path / "stack.npy", np.tile(images, (2, 1, 1)))
    assert traced_peak(lambda: es.load(tmp_path / "stack.npy", memory="100MB")) < images.nbytes
