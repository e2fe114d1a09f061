import json
import re
import shlex

import h5py
import numpy as np
import pytest
from helpers import write_shots
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import eigenshot as es
from eigenshot.cli.arguments import parsed

RUNS = {
    name: es.simulate(4, seed=seed, shape=(40, 56), ports=[(0, 0)], radii=(9, 11), peak=peak, halo=0)
    for seed, (name, peak) in enumerate({"Rb": 1, "K": 0.4}.items())
}
RB, K = (run.frames(seed=seed) for seed, run in enumerate(RUNS.values()))
GLOW = (200 + 900 * RUNS["K"].clean).astype("u2")


def labscript(folder, exposures, name="bec_{}.h5"):
    for shot in range(4):
        with h5py.File(folder / name.format(shot), "w") as file:
            file.create_group("globals").attrs["hold"] = shot
            for path, stack in exposures.items():
                file[f"images/side/{path}"] = stack[shot]
    return folder


def artiq(path, datasets, **others):
    with h5py.File(path, "w") as file:
        file.update({f"datasets/{name}": value for name, value in datasets.items()} | others)
        file.create_group("archive")
    return path


def named(pattern, frames):
    return {pattern.format(role): stack for role, stack in frames.items()}


def assert_reads(source, expected, **options):
    shots = es.load(source, **options)
    np.testing.assert_allclose(shots.images, es.load(expected).images, atol=1e-5)
    return shots


@pytest.mark.parametrize(
    "exposures",
    [
        named("absorption/{}", RB),
        named("{}/frame", RB),
        {"absorption/frame": np.stack([RB["atoms"], RB["probe"]], axis=1), "dark/frame": RB["dark"]},
        named("tof/{}", RB) | {"clean/a": K["dark"], "clean/b": K["dark"], "clean/c": K["dark"]},
    ],
)
def test_another_exposure_is_left_out_and_named(tmp_path, exposures):
    shots = assert_reads(labscript(tmp_path, {"MOT/picture": GLOW} | exposures), RB)
    assert "Left out of each shot: MOT/picture" in shots.notes[1]


def test_naming_two_frames_brings_their_own_dark(tmp_path):
    labscript(tmp_path, named("K/{}", K) | named("Rb/{}", RB | {"dark": RB["dark"] + 300}))
    assert_reads(tmp_path, K, frames={"atoms": "K/atoms", "probe": "K/probe"})


def test_the_scripts_name_is_no_parameter(tmp_path):
    labscript(tmp_path, named("absorption/{}", RB), "2026-01-02_0001_scan_power_{:02}.h5")
    assert es.load(tmp_path).run.parameters == ("hold",)


def suggestions(error):
    """The options in a message, as Python takes them."""
    for name, text in re.findall(r"""--(dataset|frames|camera) ("[^"]*"|'[^']*'|[^\s:]+)""", str(error)):
        yield {
            name: parsed(name, shlex.split(text)[0], {"dataset": list, "frames": dict, "camera": str}[name])
        }


AMBIGUOUS = {
    "groups": lambda a, b: named(a + "/{}", RB) | named(b + "/{}", K),
    "prefixes": lambda a, b: named(a + "_{}", RB) | named(b + "_{}", K),
    "four axes": lambda a, b: {a: np.stack(list(RB.values()), 1), b: np.stack(list(K.values()), 1)},
    "one stack each": lambda a, b: {
        name: np.stack(list(f.values()), 1).reshape(12, 40, 56) for name, f in ((a, RB), (b, K))
    },
    "finished": lambda a, b: {a: RUNS["Rb"].images, b: RUNS["K"].images},
    "two sizes": lambda a, b: {a: RUNS["Rb"].images, b: RUNS["K"].images[:, 2:]},
}


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(sorted(AMBIGUOUS)),
    st.permutations(["Rb", "K 40", "cam1", "cam2", "top_view", "top", "Δ"]),
)
def test_every_option_that_an_error_suggests_reads_its_own_set(tmp_path_factory, kind, names):
    path = artiq(tmp_path_factory.mktemp("run") / "scan.h5", AMBIGUOUS[kind](*names[:2]))
    with pytest.raises(es.EigenshotError, match="2 sets") as refusal:
        es.load(path)
    sums = sorted(
        es.load(path, **option).table["summed_density"].mean() for option in suggestions(refusal.value)
    )
    assert sums == pytest.approx([RUNS[name].clean.sum() / 4 for name in ("K", "Rb")], rel=0.05)


@pytest.mark.parametrize(
    ("frames", "roles"),
    [
        (RB, {"atoms": "probe", "probe": "atoms", "dark": "dark"}),
        (RB | {"atoms": K["probe"]}, {"atoms": "a", "probe": "b", "dark": "c"}),
        (RB, {"atoms": "atoms", "dark": "dark"}),
    ],
)
def test_every_choice_of_frames_that_an_error_suggests_works(tmp_path, frames, roles):
    with pytest.raises(es.EigenshotError) as refusal:
        es.load(write_shots(tmp_path, frames, roles=roles))
    assert {len(es.load(tmp_path, **option)) for option in suggestions(refusal.value)} == {4}


def test_a_long_trace_and_an_axis_of_one(tmp_path, monkeypatch):
    monkeypatch.setattr("eigenshot.reading.formats.contents.LARGE_STACK", 1000)
    trace = np.random.default_rng(0).random((9, 3000))
    assert_reads(
        artiq(tmp_path / "a.h5", {role: stack[:, None] for role, stack in RB.items()} | {"diode": trace}), RB
    )


@pytest.mark.parametrize(
    "datasets",
    [
        {"images": np.stack(list(RB.values()), 1).reshape(12, 40, 56), "tof": np.arange(4.0)},
        RB | {"tof": np.arange(9.0), "counts": np.random.default_rng(0).random(9)},
    ],
)
def test_scans_keep_their_parameters_and_arguments(tmp_path, datasets):
    path = artiq(
        tmp_path / "a.h5", datasets, expid=json.dumps({"arguments": {"power": 2.5, "scan": {"ty": "NoScan"}}})
    )
    table = assert_reads(path, RB).table
    assert (
        table[["tof", "power"]].to_numpy().tolist() == [[tof, 2.5] for tof in range(4)]
        and "counts" not in table
    )


def test_ndscan_runs_without_an_axis(tmp_path):
    for rid in range(4):
        points = {f"ndscan.rid_{rid}.point.{role}": stack[rid] for role, stack in RB.items()}
        artiq(tmp_path / f"{rid:09}-Shot.h5", points | {f"ndscan.rid_{rid}.axes": "[]"})
    assert_reads(tmp_path, RB)
