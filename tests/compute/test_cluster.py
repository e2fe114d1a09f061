import io
import os
import signal
import subprocess
import sys

import dask.array as da
import h5py
import numpy as np
import pytest
from distributed import Client, LocalCluster
from helpers import assert_alike, low_rank, write_shots
from typer.testing import CliRunner

import eigenshot as es
from eigenshot.cli.app import app
from eigenshot.compute import cluster


@pytest.fixture(scope="module")
def client():
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 60}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **settings) as local,
        Client(local) as client,
    ):
        yield client


def noting(folder, read=lambda block: block):
    """A reader that leaves a file named after its process. It is a closure, since workers can't import the tests."""
    return lambda what: ((folder / str(os.getpid())).touch(), read(what))[1]


def readers(folder):
    return {int(file.name) for file in folder.iterdir() if file.name.isdecimal()}


SHAPES = {"Gram": (80, 30, 40), "Lanczos": (2600, 50, 54), "tall": (20_000, 12)}


@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
def test_workers_read_a_dask_array_and_give_the_local_result(client, tmp_path, shape):
    data = low_rank(shape, 3)
    array = da.from_array(data, chunks=(len(data) // 8, -1, *shape[2:]))
    assert_alike(es.pca(array.map_blocks(noting(tmp_path), meta=data[:0])), es.pca(data))
    assert readers(tmp_path) and os.getpid() not in readers(tmp_path)


@pytest.mark.parametrize("shape", [SHAPES["Gram"], SHAPES["Lanczos"]], ids=["Gram", "Lanczos"])
def test_a_worker_may_die_on_the_way(client, tmp_path, shape):
    def fatal(block, block_id=None):
        if block_id[0] == 5 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), getattr(signal, "SIGKILL", signal.SIGTERM))
        return block

    client.wait_for_workers(2)
    data, before = low_rank(shape, 3), set(client.run(os.getpid).values())
    array = da.from_array(data, chunks=(len(data) // 8, -1, -1)).map_blocks(fatal, meta=data[:0])
    assert_alike(es.pca(array), es.pca(data))
    client.wait_for_workers(2)
    assert len(before - set(client.run(os.getpid).values())) == 1


def test_stored_and_held_arrays_go_to_a_scheduler(client, tmp_path):
    data = low_rank((60, 20, 30), 3)
    np.save(tmp_path / "stack.npy", data)
    mapped = np.load(tmp_path / "stack.npy", mmap_mode="r")
    with h5py.File(tmp_path / "stack.h5", "w") as file:
        file["stack"] = data
    with h5py.File(tmp_path / "stack.h5") as file:
        for array in (data, mapped, mapped[10:], file["stack"], da.from_array(data, chunks=9).persist()):
            assert_alike(es.ica(array, scheduler=client), es.ica(np.array(array)), 0.03)


def test_workers_read_the_files_of_a_run(client, tmp_path):
    run = es.simulate(40, shape=(48, 96), ports=[(0, 0), (0, -24), (0, 24)], radii=(6, 7), halo=0)
    folder = write_shots(tmp_path / "shots", run.frames(), "{role}_{shot}.npy", write=np.save)
    (folder / "probe_9.npy").unlink()
    local = es.load(folder)
    shots = es.load(folder, scheduler=client.scheduler.address, reader=noting(tmp_path, np.load))
    (tmp_path / str(os.getpid())).unlink()  # from the guess of the roles
    assert_alike(es.pca(shots), es.pca(local))
    np.testing.assert_allclose(es.phase(shots).fraction, es.phase(local).fraction, atol=1e-3)
    assert readers(tmp_path) and os.getpid() not in readers(tmp_path)

    words = ["analyze", str(folder), "-o", str(tmp_path / "out"), "--scheduler", client.scheduler.address]
    assert CliRunner().invoke(app, words, catch_exceptions=False).exit_code == 0
    assert_alike(es.open(tmp_path / "out").modes, es.analyze(local).modes, 0.1)


def test_dask_frames_are_developed_on_the_cluster(client):
    frames = es.simulate(300, shape=(32, 48), ports=[(0, 0)], radii=(5, 6), halo=0).frames()
    options = {"defringe": False, "table": {"tof": np.arange(300) % 20}, "where": {"tof": list(range(19))}}
    shots = es.load(
        {role: da.from_array(stack, chunks=(40, 16, 48)) for role, stack in frames.items()}, **options
    )
    np.testing.assert_allclose(shots.images, es.load(frames, **options).images, atol=1e-6)


def test_a_scheduler_that_is_gone_is_named(monkeypatch):
    with LocalCluster(n_workers=0, processes=True, host="127.0.0.1", dashboard_address="127.0.0.1:0") as gone:
        address = gone.scheduler_address
    monkeypatch.setattr(cluster, "PATIENCE", 0.2)
    with pytest.raises(es.EigenshotError, match=f"{address} does not answer"):
        es.pca(np.eye(4), scheduler=address)


def test_a_fresh_process_finds_the_scheduler(client, tmp_path, cloud):
    np.save(tmp_path / "stack.npy", cloud.images)
    words = [
        "analyze",
        tmp_path / "stack.npy",
        "-o",
        tmp_path / "out",
        "--scheduler",
        client.scheduler.address,
    ]
    assert subprocess.run([sys.executable, "-m", "eigenshot", *words], capture_output=True).stderr == b""
    assert_alike(es.open(tmp_path / "out").pca, es.analyze(cloud.images).pca)


def test_workers_see_what_the_caller_sees(client, tmp_path):
    data = low_rank((60, 20, 30), 3)
    np.save(tmp_path / "stack.npy", data)
    mapped = np.load(tmp_path / "stack.npy", mmap_mode="r")
    np.save(tmp_path / "other.npy", 2 * data)
    (tmp_path / "other.npy").replace(tmp_path / "stack.npy")
    with h5py.File(tmp_path / "stack.h5", "w") as unflushed, h5py.File(io.BytesIO(), "w") as fileless:
        for array in (
            mapped,
            *(file.create_dataset("x", data=data, chunks=True) for file in (unflushed, fileless)),
        ):
            assert_alike(es.pca(array, scheduler=client), es.pca(data))


def test_a_reader_that_the_workers_lack_is_named(client, tmp_path, monkeypatch, frames):
    folder = write_shots(tmp_path / "shots", frames, "{role}_{shot}.npy", write=np.save)
    (tmp_path / "our_lab.py").write_text("import numpy\n\ndef read(path):\n    return numpy.load(path)\n")
    monkeypatch.chdir(tmp_path)
    with pytest.raises(es.EigenshotError, match="workers can't import our_lab"):
        es.load(folder, reader="our_lab:read", scheduler=client)
