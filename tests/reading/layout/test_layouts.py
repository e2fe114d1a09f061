import numpy as np
import pytest
import tifffile
from helpers import write_shots
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import eigenshot as es
from eigenshot.reading.tables.file_names import parameters_in


def assert_loads_as(source, frames, /, **options):
    found = es.load(source, **options)
    assert list(found.table["set_aside"]) == [""] * len(frames["atoms"])
    np.testing.assert_allclose(found.images, es.load(frames).images, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "words"),
    [
        ("{role}_2020_11_{shot:04}.tiff", ("Image", "Probe", "Background")),
        ("run {shot}; é {role}.TIF", ("with_atoms", "without_atoms", "dark")),
        ("image_{shot}_{role}.tif", ("pwa", "pwoa", "df")),
        ("{shot}{role}.tif", ("atoms", "background", "dark")),
        ("{role}/{shot}.tif", ("A", "R", "D")),
        ("{serial}_{role}.tif", ("atoms", "probe", "dark")),
        ("im_{serial}.tif", "abc"),
        ("Raw_2019-15{shot:02}30_{place}.tif", "abc"),
    ],
)
def test_triplets_of_files(tmp_path, frames, name, words):
    write_shots(tmp_path, frames, name, dict(zip(frames, words, strict=True)))
    (tmp_path / "notes.txt").write_text("1 2 3")
    assert_loads_as(tmp_path, frames)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.permutations(["atoms", "probe", "dark"]),
    st.booleans(),
    st.sampled_from(["{serial}.tif", "s{shot}-{place}.tif"]),
)
def test_the_counts_give_the_roles_in_any_order(tmp_path_factory, frames, order, with_dark, name):
    frames = {role: frames[role] for role in order if with_dark or role != "dark"}
    assert_loads_as(write_shots(tmp_path_factory.mktemp("run"), frames, name), frames)


def test_png_keeps_16_bits(tmp_path, frames):
    write_shots(
        tmp_path, frames, "im_{serial}.png", write=lambda path, frame: Image.fromarray(frame).save(path)
    )
    assert_loads_as(tmp_path, frames)


@pytest.mark.parametrize("missing", [0, 1, 4, 17, 35])
def test_a_missing_file_shifts_no_other_shot(tmp_path, frames, missing):
    (write_shots(tmp_path, frames, "im_{serial}.tif") / f"im_{missing}.tif").unlink()
    shots = es.load(tmp_path, defringe=False)
    others = np.arange(12) != missing // 3
    assert list(shots.run.used) == list(others)
    assert f"{list(frames)[missing % 3]} frame is missing" in shots.table["set_aside"][missing // 3]
    np.testing.assert_allclose(
        shots.images[others], es.load(frames, defringe=False).images[others], atol=1e-5
    )


def test_pages_of_one_file_a_shot(tmp_path, frames):
    for shot in range(12):
        for stack in frames.values():
            tifffile.imwrite(tmp_path / f"{shot}.tif", stack[shot], append=True)
    assert_loads_as(tmp_path, frames)


def test_all_frames_of_a_run_in_one_stack(tmp_path, frames):
    np.save(tmp_path / "run.npy", np.stack(list(frames.values()), axis=1).reshape(36, 48, 72))
    assert_loads_as(tmp_path / "run.npy", frames)


def test_named_stacks_with_one_dark_and_a_parameter(tmp_path, frames):
    frames["dark"] = frames["dark"][0]
    np.savez(tmp_path / "run.npz", **frames, tof=np.arange(12) / 2)
    assert_loads_as(tmp_path / "run.npz", frames)
    assert list(es.load(tmp_path, where={"TOF": [1, 2.5]}).table["file"]) == ["run.npz[2]", "run.npz[5]"]


def test_strips_with_one_dark_file(tmp_path, frames):
    for shot in range(12):
        tifffile.imwrite(tmp_path / f"{shot}.tif", np.vstack([frames["atoms"][shot], frames["probe"][shot]]))
    tifffile.imwrite(tmp_path / "99.tif", np.vstack(frames["dark"][:2]))
    strips = {"atoms": {"rows": [0, 48]}, "probe": {"rows": [48, 96]}, "dark": {"file": "99.tif"}}
    darks = dict(zip(("atoms_dark", "probe_dark"), frames.pop("dark"), strict=False))
    assert_loads_as(tmp_path, frames | darks, frames=strips)


@pytest.mark.parametrize("name", ["od_{shot}.npy", "scan{tens}_{ones}.npy"])
@pytest.mark.parametrize("scale", [1, 1000])
def test_finished_images_stay_single(tmp_path, cloud, name, scale):
    images = scale * cloud.images + 100 * (scale > 1)
    for shot, image in enumerate(images):
        np.save(tmp_path / name.format(shot=shot, tens=shot // 3, ones=shot % 3), image)
    np.testing.assert_array_equal(es.load(tmp_path).images, images)


def test_names_that_the_shadow_contradicts_are_refused_with_the_fix(tmp_path, frames):
    write_shots(tmp_path, frames, roles={"atoms": "probe", "probe": "atoms", "dark": "dark"})
    with pytest.raises(es.EigenshotError, match="--frames \"atoms='probe', probe='atoms'\""):
        es.load(tmp_path)
    assert_loads_as(tmp_path, frames, frames={"atoms": "probe", "probe": "atoms"})
    assert_loads_as(tmp_path, frames, frames={"atoms": "probe_*.tif", "probe": "atoms_*", "dark": "dark*"})


def test_without_names_or_a_shadow_the_roles_must_be_given(tmp_path):
    frames = es.simulate(6, shape=(32, 40), ports=[(0, 0)], peak=1e-9, halo=0).frames()
    write_shots(tmp_path, frames, "{serial}.tif")
    with pytest.raises(es.EigenshotError, match='--frames "atoms=0, probe=1"'):
        es.load(tmp_path)
    assert_loads_as(tmp_path, frames, frames={"atoms": 0, "probe": 1, "dark": 2})


def test_a_run_without_probes_is_refused(tmp_path, frames):
    with pytest.raises(es.EigenshotError, match="missing"):
        es.load(write_shots(tmp_path, frames, roles={"atoms": "atoms", "dark": "dark"}))


def test_globs_and_lists(tmp_path, frames):
    write_shots(tmp_path, frames)
    assert_loads_as(str(tmp_path / "*.tif"), frames)
    assert_loads_as(list(tmp_path.iterdir()), frames)


@pytest.mark.parametrize(
    ("damage", "reason"),
    [
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: path.write_bytes(path.read_bytes()[:900]), "can't be read"),
        (lambda path: tifffile.imwrite(path, np.ones((20, 30), "u2")), "wrong shape"),
    ],
)
@pytest.mark.parametrize("shot", [0, 5])
def test_a_damaged_file_sets_aside_one_shot(tmp_path, frames, damage, reason, shot):
    damage(write_shots(tmp_path, frames) / f"atoms_{shot}.tif")
    shots = es.load(tmp_path)
    assert list(np.flatnonzero(~shots.run.used)) == [shot]
    assert reason in shots.table["set_aside"][shot]
    assert list(np.flatnonzero(np.isnan(es.pca(shots, 1).weights))) == [shot]


def test_nothing_is_unpickled(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([{}], object))
    with pytest.raises(es.EigenshotError, match=r"objects\.npy"):
        es.load(tmp_path)


@pytest.mark.parametrize(
    "order",
    [
        ("junk", "atoms", "probe", "dark"),
        ("atoms", "atoms_dark", "probe", "probe_dark"),
        ("glare", "atoms", "probe", "dark"),
    ],
)
def test_junk_frames_and_a_dark_for_each_frame(tmp_path, frames, order):
    dark = frames["dark"]
    every = frames | {
        "junk": dark[::-1] + 300,
        "glare": frames["probe"][::-1] * 3,
        "atoms_dark": dark,
        "probe_dark": dark[::-1],
    }
    write_shots(tmp_path, {role: every[role] for role in order}, "{serial}.tif")
    assert_loads_as(tmp_path, {role: every[role] for role in order if role not in ("junk", "glare")})


@pytest.mark.parametrize("name", ["{role}_{shot}.tif", "im{serial}.tif"])
def test_one_dark_for_the_run_among_plots_and_thumbnails(tmp_path, frames, name):
    dark = frames.pop("dark")[0]
    write_shots(tmp_path, frames, name)
    for other, image in {"Dark.tif": dark, "overview.tif": dark[:20], "thumb_1.tif": dark[:9, :9]}.items():
        tifffile.imwrite(tmp_path / other, image)
    assert_loads_as(tmp_path, frames | {"dark": dark})


@pytest.mark.parametrize("order", [("atoms", "probe", "dark"), ("dark", "probe", "atoms")])
def test_strips_need_no_option(tmp_path, frames, order):
    for shot in range(12):
        tifffile.imwrite(tmp_path / f"{shot}.tif", np.hstack([frames[role][shot] for role in order]))
    assert_loads_as(tmp_path, frames)
    assert es.load(tmp_path, frames={"atoms": 0}).images.shape == (12, 48, 216)


def test_words_of_roles_that_are_run_together(tmp_path, frames):
    dark = frames.pop("dark")
    frames |= {"atoms_dark": dark, "probe_dark": dark[::-1]}
    roles = dict(zip(frames, ("atoms", "noatoms", "atomsbg", "noatomsbg"), strict=True))
    assert_loads_as(write_shots(tmp_path, frames, "{shot}{role}.tif", roles), frames)


@pytest.mark.parametrize(
    "name",
    [
        lambda shot, role: f"{role[0].upper()}/{role}_{shot}.tif",
        lambda shot, role: f"{['Bright', 'Dark'][shot // 6]}/{role}_{shot % 6}.tif",
        lambda shot, role: f"{ {'atoms': 'Dark', 'probe': 'Light', 'dark': 'Off'}[role] }/{shot}.tif",
        lambda shot, role: f"{28 + shot if shot < 4 else shot - 3:02}-{1 + (shot > 3):02}-2026_{role}.tif",
        lambda shot, role: f"{28 + shot if shot < 4 else shot - 3}{['Jan', 'Feb'][shot > 3]}2026_{role}.tif",
        lambda shot, role: f"{(shot + 5) % 12 + 1};05;00 {'AP'[shot > 5]}M {role}.tif",
        lambda shot, role: f"{role}_{shot}.img",
    ],
)
def test_folders_dates_and_suffixes_of_every_kind(tmp_path, frames, name):
    for role, stack in frames.items():
        for shot, frame in enumerate(stack):
            (path := tmp_path / name(shot, role)).parent.mkdir(exist_ok=True)
            tifffile.imwrite(path, frame)
    assert_loads_as(tmp_path, frames)


def test_a_cloud_that_darkens_half_of_the_frame(tmp_path):
    run = es.simulate(1, shape=(48, 64), ports=[(4, 12)], radii=(34, 36), peak=6, halo=0)
    write_shots(tmp_path, frames := run.frames(), "{serial}.tif")
    assert_loads_as(tmp_path, frames)


def test_shots_without_atoms_do_not_decide_the_roles(tmp_path, frames):
    frames = {
        "probe": frames["probe"],
        "atoms": np.concatenate([frames["probe"][:4:-1], frames["atoms"][7:]]),
    }
    shots = es.load(write_shots(tmp_path, frames, "{serial}.tif"))
    assert len(shots) == 12 and "atoms = frame 1, probe = frame 0" in shots.notes[0]


def test_fluorescence_on_a_large_offset(tmp_path, cloud):
    noise = np.random.default_rng(0).normal(2000, 1, (2, *cloud.clean.shape))
    frames = {"atoms": (noise[0] + 200 * cloud.clean).astype("u2"), "dark": noise[1].astype("u2")}
    assert_loads_as(write_shots(tmp_path, frames, roles={"atoms": "image", "dark": "background"}), frames)


def test_raw_frames_that_were_scaled_to_one_stay_raw(tmp_path, frames):
    np.save(
        tmp_path / "run.npy", np.stack(list(frames.values()), axis=1).reshape(36, 48, 72) / np.float32(65535)
    )
    np.testing.assert_allclose(
        es.load(tmp_path).table["summed_density"], es.load(frames).table["summed_density"], rtol=0.01
    )


@pytest.mark.parametrize(
    ("name", "parameter", "unit"),
    [
        ("img_pulse_time={}.npy", "pulse_time", None),
        ("0{}ms.npy", "time", "ms"),
        ("TOF{}/od.npy", "TOF", None),
    ],
)
def test_whole_names_and_units_of_parameters(tmp_path, cloud, name, parameter, unit):
    for value, image in zip((4, 5, 7), cloud.images, strict=False):
        (path := tmp_path / name.format(value)).parent.mkdir(exist_ok=True)
        np.save(path, image)
    shots = es.load(tmp_path)
    assert list(shots.table[parameter]) == [4, 5, 7] and shots.run.units.get(parameter) == unit


def test_parameters_in_file_names(tmp_path, cloud):
    for shot, image in enumerate(cloud.images[:3]):
        np.save(tmp_path / f"run{shot}_tof{5 * shot}.5ms_det=-{shot}_B_2.npy", image)
    table = es.load(tmp_path).table
    assert (
        table.iloc[:, 1:3].to_dict("list") == {"tof": [0.5, 5.5, 10.5], "det": [0, -1, -2]}
        and table.columns[3] == "set_aside"
    )


def stamp(seconds):
    return f"20240331_12{int(seconds) // 60:02}{int(seconds) % 60:02}"


@pytest.mark.parametrize(
    "name",
    [
        lambda i, j, role: f"V{0.25 * i}_{role}",
        lambda i, j, role: f"{role}_det={i - 6}",
        lambda i, j, role: f"tof_{[0.05, 0.5][i % 2] + i // 2}ms_{role}",
        lambda i, j, role: f"{stamp(20 * i + j)}_{role}",
        lambda i, j, role: f"{stamp(20.37 * i + 0.6 * j)}_{role}",
        lambda i, j, role: f"{round(1.7e9 + 20.37 * i + 0.31 * j, 3)}_{role}",
        lambda i, j, role: f"img{j + 1}_{i:03}",
    ],
)
@pytest.mark.parametrize("first_missing", [False, True])
def test_decimals_signs_and_times_in_names_keep_shots_whole_and_in_order(
    tmp_path, frames, name, first_missing
):
    for place, (role, stack) in enumerate(frames.items()):
        for shot in range(first_missing and not place, 12):
            tifffile.imwrite(tmp_path / f"{name(shot, place, role)}.tif", stack[shot])
    shots = es.load(tmp_path, defringe=False)
    assert list(shots.run.used) == [not first_missing] + [True] * 11
    np.testing.assert_allclose(shots.images[1:], es.load(frames, defringe=False).images[1:], atol=1e-5)


@pytest.mark.parametrize(
    ("parts", "values", "unit"),
    [
        (["x-6MHz", "x0MHz"], [-6, 0], "MHz"),
        (["x-6", "x-7"], [6, 7], ""),
        (["x900us", "x1ms"], [900, 1000], "us"),
        (["x=0,5ms", "x=+3ms"], [0.5, 3], "ms"),
    ],
)
def test_signs_and_units_of_parameters_in_names(parts, values, unit):
    assert parameters_in([f"{part}_atoms.tif" for part in parts]) == {"x": (pytest.approx(values), unit)}


@pytest.mark.parametrize(("odd", "value"), [("500us", 0.5), ("0.5ms", 0.5), ("0p5ms", 0.5), ("-1ms", -1)])
def test_a_rare_unit_sign_or_decimal_makes_no_stray(tmp_path, cloud, odd, value):
    for name in [odd, *(f"{tof}ms" for tof in range(1, 10))]:
        np.save(tmp_path / f"tof_{name}.npy", cloud.images[0])
    shots = es.load(tmp_path)
    scale = {"us": 1e-3, "ms": 1}[shots.run.units["tof"]]
    assert sorted(scale * shots.table["tof"]) == pytest.approx([value, *range(1, 10)])
