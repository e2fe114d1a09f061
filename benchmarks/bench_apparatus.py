"""`es.phase` on 200 apparatus and conditions drawn at random: five kinds, half of each as raw frames.

A fraction's error is that after a straight-line fit to the truth, over the truth's spread, and box sums are
told the geometry. A phase is off by its rms miss, over its rms error bar. A run at mid-fringe has a scan as its basis.
"""

import numpy as np
from harness import Row

import eigenshot as es

PROFILES = ("thomas-fermi", "gaussian", "flat", "ring", "bimodal")
KINDS = ("ports", "ports", "fringes", "overlap", "mid-fringe")


def draw(seed):
    """The arguments of `es.simulate` for one apparatus on one day."""
    rng = np.random.default_rng(seed)

    def sometimes(low, high, chance=0.5):
        return rng.uniform(low, high) * (rng.random() < chance)

    across = np.exp(rng.uniform(np.log(4), np.log(18)))
    radii = np.array([across, across * np.exp(rng.uniform(-0.4, 0.8))])
    tilt = sometimes(-np.pi / 2, np.pi / 2, 0.7)
    steps = [(-0.5, 0.5), (0, -1, 1), (0, -1, 1), (0, -1, 1, -2, 2)][rng.integers(4)]
    ports = np.outer(steps, [np.sin(tilt), np.cos(tilt)]) * radii[1] * rng.uniform(2.6, 5)
    room = 2 * abs(ports).max(axis=0) + radii.max() * rng.uniform(3.5, 8, 2)
    return {
        "shots": int(rng.choice([30, 60, 100, 200])),
        "seed": seed,
        "shape": tuple(int(side) for side in room),
        "ports": ports + rng.uniform(-0.3, 0.3, 2) * across,
        "radii": radii,
        "angle": tilt,
        "profile": PROFILES[rng.choice(5, p=[0.4, 0.3, 0.1, 0.1, 0.1])],
        "visibility": rng.uniform(0.4, 1),
        "dephasing": sometimes(0.2, 3.5, 0.4),
        "number_noise": rng.uniform(0.02, 0.2),
        "jitter": (across * rng.uniform(0, 0.15), radii[1] * sometimes(0, 0.1)),
        "halo": sometimes(0.02, 0.2, 0.7),
        "halo_noise": sometimes(0.1, 0.5),
        "fringes": sometimes(0.005, 0.04),
        "fringe_period": across * rng.uniform(2, 10),
        "noise": np.exp(rng.uniform(np.log(0.01), np.log(0.06))),
        "blur": sometimes(0.5, 1.2, 0.4),
    }


def box_sums(run, settings):
    offsets = np.indices(run.images.shape[1:]).transpose(1, 2, 0) - run.port_centres[:, None, None]
    sin, cos = np.sin(settings["angle"]), np.cos(settings["angle"])
    boxes = (abs(offsets @ [[cos, sin], [-sin, cos]]) < 1.3 * settings["radii"]).all(axis=-1)
    sums = np.array([run.images[:, box].sum(axis=1) for box in boxes])
    return sums[0] / sums.sum(axis=0)


def error(values, truth):
    return np.sqrt(1 - np.corrcoef(values, truth)[0, 1] ** 2) if np.isfinite(values).all() else 1.0


def of_kind(kind, seed):
    """The same, changed into an interferometer of this kind."""
    settings, rng = draw(seed), np.random.default_rng([seed, 1])
    radii, angle, shots = settings["radii"], settings["angle"], settings["shots"]
    if kind == "overlap":  # 3 to 5 widths apart, where a radius has 2.2
        steps = [(-0.5, 0.5), (0, -1, 1)][rng.integers(2)]
        ports = np.outer(steps, [np.sin(angle), np.cos(angle)]) * radii[1] * rng.uniform(3, 5) / 5**0.5
        settings |= {"ports": ports, "profile": "gaussian", "dephasing": 0}
    if kind == "mid-fringe":
        settings |= {"dephasing": 0, "middle": 0.5 + (1 - settings["visibility"]) * rng.uniform(-0.3, 0.3)}
    if kind == "fringes":
        radii, count = 2 * radii, rng.integers(1, 3)
        direction = np.array([np.sin(turn := rng.uniform(0, np.pi)), np.cos(turn)])
        along = np.linalg.norm(radii * [np.sin(turn - angle), np.cos(turn - angle)])
        along /= 3**0.5 if settings["profile"] == "bimodal" else 1  # its core
        # From 2.5 fringes across the cloud, or 4 if they stay put, to 4 pixels a period.
        steady = rng.random() < 0.3
        wavenumber = np.exp(rng.uniform(*np.log([min(1.5, np.pi * (4 if steady else 2.5) / along), 1.5])))
        ports = (
            np.outer([(0,), (-0.5, 0.5)][count - 1], [np.sin(angle), np.cos(angle)])
            * radii[1]
            * rng.uniform(2.6, 4)
        )
        settings |= {
            "radii": radii,
            "ports": ports,
            "shape": tuple((2 * abs(ports).max(axis=0) + radii.max() * rng.uniform(3.5, 5, 2)).astype(int)),
            "dephasing": 0,
            "visibility": np.exp(rng.uniform(np.log(0.15), 0)) * rng.normal(0.9, 0.05, shots).clip(0, 1),
            "shear": wavenumber * direction + rng.uniform(0, 0.5) / radii * rng.standard_normal((shots, 2)),
            "aberration": rng.uniform(0, 1.5),
            "phase": rng.normal(1, 0.2, shots) if steady else rng.uniform(0, 2 * np.pi, shots),
        }
    return settings


def images_of(run, seed):
    return es.load(run.frames(seed=seed, blur=0.6, speckle=0.05)) if seed // len(KINDS) % 2 else run.images


def phase_misses(result, run, settings):
    """The sign is free. Under fringes so are the zero and the point that the phase refers to."""
    truth, read = run.truth["phase"].to_numpy(), np.isfinite(result.phase)
    if not result.full_circle:
        turn = np.arccos(
            (run.truth["fraction"].to_numpy() - settings.get("middle", 0.5)).clip(-0.5, 0.5)
            / swing_of(run, settings)
        )
        return (result.phase - turn)[read]
    free = np.column_stack([np.ones(len(truth)), np.broadcast_to(settings.get("shear", 0), (len(truth), 2))])[
        read
    ]
    turns = (np.exp(1j * (sign * result.phase - truth))[read] for sign in (1, -1))
    misses = [np.angle(turn / turn.mean()) for turn in turns]
    return min((miss - free @ np.linalg.lstsq(free, miss)[0] for miss in misses), key=np.std)


def swing_of(run, settings):
    """That of the fraction, which dephasing lowers."""
    offsets = run.truth["fraction"] - settings.get("middle", 0.5)
    waves = np.column_stack([np.cos(run.truth["phase"]), np.sin(run.truth["phase"])])
    return max(np.linalg.norm(np.linalg.lstsq(waves, offsets)[0]), abs(offsets).max())


def compare(seed):
    """The kind, our result, the phase's miss in error bars, and the errors of our fraction and of box sums."""
    settings = of_kind(kind := KINDS[seed % len(KINDS)], seed)
    run = es.simulate(**settings)
    options = {"reference": tuple(run.port_centres[0])}
    if kind == "mid-fringe":
        applied = np.linspace(0, 4 * np.pi, settings["shots"])
        scan = es.simulate(**settings, phase=applied)
        options = {"basis": es.phase(images_of(scan, seed), scan=applied, **options)}
        held = np.random.default_rng(seed).normal(np.pi / 2, 0.1, settings["shots"])
        run = es.simulate(**settings | {"seed": seed + 1000}, phase=held)
    found = "basis" not in options or options["basis"].detected
    result = es.phase(images_of(run, seed), **options) if found else options["basis"]
    off = np.nan
    if result.trusted:
        off = np.sqrt(np.mean(phase_misses(result, run, settings) ** 2) / np.nanmean(result.phase_error**2))
    fractions = (result.fraction, box_sums(run, settings)) if kind == "ports" else ()
    return kind, result, off, [error(values, run.truth["fraction"]) for values in fractions]


def rows(first=1000):
    outcomes = [
        (kind, result.trusted, off, errors)
        for kind, result, off, errors in map(compare, range(first, first + 200))
    ]
    ours, boxes = np.array([errors for *_, errors in outcomes if errors]).T
    yield Row("Fraction, median error", np.median(ours), "", "box sums", np.median(boxes))
    yield Row(
        "Fraction, error that 9 in 10 stay below",
        np.quantile(ours, 0.9),
        "",
        "box sums",
        np.quantile(boxes, 0.9),
    )
    for name in (*dict.fromkeys(KINDS), "all"):
        trusted, offs = np.array(
            [(trusted, off) for kind, trusted, off, _ in outcomes if name in (kind, "all")]
        ).T
        yield Row(f"Worst trusted phase, {name}", np.nanmax(offs), "error bars")
        yield Row(f"Untrusted, {name}", 100 * np.mean(1 - trusted), "%")
