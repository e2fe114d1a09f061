import tracemalloc
from dataclasses import fields, is_dataclass

import h5py
import numpy as np
import pandas as pd
import tifffile


def write_shots(folder, frames, name="{role}_{shot}.tif", roles=None, write=tifffile.imwrite):
    """Write each frame to a file. `name` may use role, shot, place and serial."""
    roles = roles or {role: role for role in frames}
    for shot in range(len(frames["atoms"])):
        for place, (role, word) in enumerate(roles.items()):
            path = folder / name.format(
                role=word, shot=shot, place=place + 1, serial=len(roles) * shot + place
            )
            path.parent.mkdir(exist_ok=True)
            write(path, frames[role][shot])
    return folder


def agreement(candidates, truth):
    """|correlation| of the column that follows the truth best."""
    return max(abs(np.corrcoef(column, truth)[0, 1]) for column in np.reshape(candidates, (len(truth), -1)).T)


def rms(values):
    return np.sqrt(np.mean(np.square(values)))


def assert_same(first, second):
    assert type(first) is type(second)
    if is_dataclass(first):
        for field in fields(first):
            if field.metadata.get("saved", True):
                assert_same(getattr(first, field.name), getattr(second, field.name))
    elif isinstance(first, tuple):
        for pair in zip(first, second, strict=True):
            assert_same(*pair)
    elif isinstance(first, pd.DataFrame):
        pd.testing.assert_frame_equal(first, second, check_column_type=False)
    elif isinstance(first, np.ndarray):
        np.testing.assert_array_equal(first, second, strict=True)
    else:
        np.testing.assert_equal(first, second)


def write_labscript(path, shot, cameras, failed=False):
    """A shot file as runmanager and BLACS's camera worker write it. `cameras` has frames by name/frametype."""
    with h5py.File(path, "a") as file:
        file.require_group("globals/scan").attrs["tof"] = "linspace(0, 5.5, 12)"
        file["globals"].attrs.update(tof=shot / 2, species="Rb", ramp=np.arange(3))
        file.attrs.update({"run number": shot, "run time": f"20260102T1000{shot:02}.250000"})
        for camera, frames in cameras.items():
            file.require_group(f"images/{camera}").attrs["failed_shot"] = failed
            for name, frame in frames.items():
                file.create_dataset(f"images/{camera}/{name}", data=frame, dtype="uint16", compression="gzip")


def low_rank(shape, rank, seed=0):
    """Sources of falling strength in white noise, about an offset."""
    rng = np.random.default_rng(seed)
    weights = rng.laplace(size=(shape[0], rank)) * np.geomspace(2, 0.7, rank)
    signal = np.tensordot(weights, rng.standard_normal((rank, *shape[1:])), 1)
    return (signal + rng.standard_normal(shape) + 5).astype(np.float32)


def assert_alike(found, wanted, tolerance=3e-3):
    """Two decompositions agree, as far as an iteration's tolerance lets them."""
    np.testing.assert_allclose(found.variances, wanted.variances, rtol=tolerance / 30)
    for name in ("mean", "components", "weights", "noise_variance"):
        ours, theirs = getattr(found, name), getattr(wanted, name)
        assert type(ours) is np.ndarray and ours.shape == theirs.shape, name
        assert name == "noise_variance" or ours.dtype == theirs.dtype, name
        allowed = tolerance * np.nanmax(abs(theirs), initial=0) * (10 if name == "noise_variance" else 1)
        np.testing.assert_allclose(ours, theirs, atol=allowed + 1e-9, err_msg=name)


def traced_peak(call):
    """The most bytes that the call held at once."""
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
