"""Turn the principal components, within their span, until each mode is one cause."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd
from scipy import linalg

from eigenshot.arrays import Array
from eigenshot.compute.blocks import with_nan_rows
from eigenshot.imaging.shots import Run
from eigenshot.physics.causes.scene import Scene, scene_of
from eigenshot.physics.causes.templates import Family, families_of, softened
from eigenshot.physics.lowrank import flat
from eigenshot.separation.decomposition import Decomposition
from eigenshot.separation.linalg import eigh_descending, orientation

LEAST_MATCH = 0.68
MOST_OVERLAP = 0.9  # of a new mode's weights with those of the modes named so far
BACKGROUNDS = ("halo", "offset", "fringe")
UNITS = {"number": "%", "width": "%", "population": "%", "halo": "%", "rotation": "rad", "offset": "OD"}
LABELS = (*UNITS, "shift", "fringe", "unknown")


@dataclass(frozen=True)
class Mode:
    """`reading` gives its weights from the principal ones. `template` is what a weight of 1 should look like."""

    label: str
    detail: str
    reading: Array
    match: float = np.nan
    template: Array | None = None
    area: Array | None = None
    secondary: bool = False

    def match_with(self, mix: Array, patterns: Array) -> float:
        """The cosine between the template and this mix of the patterns."""
        assert self.template is not None
        image, template = (mix @ patterns)[self.area], self.template[self.area]
        return float(image @ template / (np.linalg.norm(image) * np.linalg.norm(template) + 1e-300))


def name_modes(pca: Decomposition, run: Run) -> tuple[Decomposition, pd.DataFrame, int]:
    """The named basis, a row about each mode, and the number of clouds."""
    weights, count = pca.weights[pca.used].astype(float), len(pca.variances)
    if not count:
        return *_assembled(pca, [], 1, None), 0
    scene = scene_of(pca, run.mask)
    modes = _named(families_of(scene), softened(scene.clouds[1:] + scene.backgrounds[1:]), weights)
    modes += _fringes(modes, scene, weights, _probe_ripples(run, scene))
    modes = _without_fringes(modes, weights, ("halo", "offset") if scene.exact else (*UNITS, "shift"))
    modes += [Mode("unknown", "", reading) for reading in _rest(modes, weights).T]
    return *_assembled(pca, _mark_secondary(modes, weights), scene.view.step, run.pixel), int(
        scene.regions.max()
    )


def _named(families: list[Family], patterns: Array, weights: Array) -> list[Mode]:
    """The best matches first, as long as each brings something new and its own pattern still fits."""
    candidates = [mode for family in families for mode in _candidates(family, weights)]
    # Of two causes that always go together, the plainer one gives the name.
    candidates.sort(key=lambda mode: -mode.match - 0.2 * (mode.label == "number"))
    while True:
        modes: list[Mode] = []
        for mode in candidates:
            if (
                len(modes) < len(patterns)
                and _explained(weights @ mode.reading, _values(modes, weights)) < MOST_OVERLAP
            ):
                modes.append(mode)
        mixes = np.linalg.lstsq(_values(modes, weights), weights)[0]
        matches = [mode.match_with(mix, patterns) for mode, mix in zip(modes, mixes, strict=True)]
        if min(matches, default=1) >= LEAST_MATCH:
            return [replace(mode, match=match) for mode, match in zip(modes, matches, strict=True)]
        candidates = [mode for mode in candidates if mode is not modes[np.argmin(matches)]]


def _candidates(family: Family, weights: Array) -> list[Mode]:
    """As many modes as the family has directions in the components' span."""
    own, theirs = (
        linalg.orth(images[:, family.area].T, 1e-6) for images in (family.templates, family.patterns)
    )
    axes, matches, _ = np.linalg.svd(own.T @ theirs)
    count = int(np.sum(matches > LEAST_MATCH))
    if count == len(family.members) and family.name != "population":
        directions = duals = np.eye(count)
        members = family.templates[:, family.area]
        matches = np.linalg.norm(members @ theirs, axis=1) / np.linalg.norm(members, axis=1)
    else:  # the mixes of templates that lie in the span, turned until their amounts are uncorrelated
        coordinates = family.templates[:, family.area] @ own
        amounts = weights @ family.readings @ coordinates @ axes[:, :count]
        axes = axes[:, :count] @ eigh_descending(amounts.T @ amounts)[1]
        directions, duals = axes.T @ np.linalg.pinv(coordinates), (coordinates @ axes).T
    modes = []
    for direction, dual, match in zip(directions, duals, matches, strict=False):
        direction = direction / np.linalg.norm(direction) * np.sign(direction[abs(direction).argmax()])
        template, reading = direction @ family.templates, family.readings @ dual / (dual @ direction)
        if family.name == "population":  # in shares of all atoms, toward the brightest change
            moved = abs(template).sum() / (2 * family.atoms) * np.sign(template[abs(template).argmax()])
            template, reading = template / moved, reading * moved
        detail = (
            family.members[direction.argmax()] if direction.max() > 0.9 or not family.members[0] else "mixed"
        )
        modes.append(Mode(family.name, detail, reading, float(match), template, family.area))
    return modes


def _probe_ripples(run: Run, scene: Scene) -> Array | None:
    """The leading ways in which the probe varies, relative to its usual pattern."""
    library = run.reduction and run.reduction.library
    if not library or library.weight.shape != run.mask.shape or len(library.patterns) < 2:
        return None
    usual, *others = flat(scene.view.of(library.patterns[:12]))
    return np.asarray(others / np.where(usual == 0, np.inf, usual))


def _fringes(named: list[Mode], scene: Scene, weights: Array, ripples: Array | None) -> list[Mode]:
    """Backgrounds that are a wave, or a pattern that the probe has."""
    patterns = flat(scene.backgrounds[1:] * scene.lit)
    smooth = np.reshape(
        [mode.template for mode in named if mode.label in BACKGROUNDS], (-1, patterns.shape[1])
    )
    patterns = patterns - patterns @ np.linalg.pinv(smooth) @ smooth
    rest = _rest(named, weights)
    images = (
        np.linalg.lstsq(weights @ rest, weights)[0]
        * np.linalg.norm(weights @ rest, axis=0)[:, None]
        @ patterns
    )
    modes: list[Mode] = []
    for image in np.linalg.svd(images, full_matrices=False)[2]:
        power = np.sort(abs(np.fft.rfft2(image.reshape(scene.lit.shape))).ravel() ** 2)
        match = np.sqrt(power[-max(8, len(power) // 100) :].sum() / power.sum())
        match = match if ripples is None else max(match, np.sqrt(_explained(image, ripples.T)))
        everywhere = np.sum(image[scene.regions.ravel() == 0] ** 2) > 0.5 * np.mean(scene.regions == 0)
        waving = abs(image.sum()) < 0.5 * abs(image).sum()
        reading = patterns @ image / np.sqrt(scene.lit.sum())
        if (
            match > 0.8
            and everywhere
            and waving
            and _explained(weights @ reading, _values(named + modes, weights)) < MOST_OVERLAP
        ):
            modes.append(Mode("fringe", "", reading, float(match)))
    return modes


def _without_fringes(modes: list[Mode], weights: Array, labels: tuple[str, ...]) -> list[Mode]:
    """Take out of the weights of modes with these labels what fringes plainly put there."""
    fringes = [mode for mode in modes if mode.label == "fringe"]
    if not fringes or len(weights) < 3 * len(fringes) + 5:
        return modes
    design = _values(fringes, weights)
    inverse = np.linalg.pinv(design)

    def cleaned(mode: Mode) -> Mode:
        slopes = inverse @ (values := weights @ mode.reading)
        plain = abs(slopes) > 3 * np.std(values - design @ slopes) * np.linalg.norm(inverse, axis=1)
        return replace(mode, reading=mode.reading - (slopes * plain) @ [each.reading for each in fringes])

    return [cleaned(mode) if mode.label in labels else mode for mode in modes]


def _rest(modes: list[Mode], weights: Array) -> Array:
    """Readings, as columns, of the principal components of what these modes leave."""
    readings = _readings(modes, weights.shape[1]).T
    leftover = np.eye(weights.shape[1]) - readings @ np.linalg.lstsq(weights @ readings, weights)[0]
    axes = eigh_descending((weights @ leftover).T @ (weights @ leftover))[1]
    return np.asarray(leftover @ axes[:, : weights.shape[1] - len(modes)])


def _mark_secondary(modes: list[Mode], weights: Array) -> list[Mode]:
    """An image is not linear in its causes. A mode whose weights are products of others' is no cause of its own."""
    values = _values(modes, weights)
    values /= values.std(axis=0)
    strengths = np.linalg.norm(np.linalg.lstsq(values, weights)[0], axis=1)
    marked = list(modes)
    for index in np.argsort(-strengths):
        parents = [
            i
            for i, mode in enumerate(marked)
            if strengths[i] > strengths[index] and mode.label != "unknown" and not mode.secondary
        ]
        terms = [term for degree in (2, 3) for term in combinations_with_replacement(parents[:6], degree)]
        if not terms or len(weights) < 8 or modes[index].label in ("number", "shift", *BACKGROUNDS):
            continue
        products = np.array([values[:, list(term)].prod(axis=1) for term in terms])
        base = np.column_stack([np.ones(len(values)), values[:, parents]])
        chosen: list[int] = []
        for _ in range(np.clip(len(weights) // 12, 1, 4)):
            basis = np.linalg.qr(np.column_stack([base, *products[chosen]]))[0]
            left, others = (each - each @ basis @ basis.T for each in (values[:, index], products))
            chosen.append(int(np.argmax(abs(others @ left) / (np.linalg.norm(others, axis=1) + 1e-9))))
        if 1 - _explained(values[:, index], np.column_stack([base, *products[chosen]])) < 0.3 * (
            1 - _explained(values[:, index], base)
        ):
            labels = [modes[i].label for i in terms[chosen[0]]]
            label = "shift" if "shift" in labels else labels[-1]
            marked[index] = replace(
                modes[index], label=label, detail=" × ".join(labels), secondary=True, match=np.nan
            )
    return marked


def _assembled(
    pca: Decomposition, modes: list[Mode], step: int, pixel: float | None
) -> tuple[Decomposition, pd.DataFrame]:
    weights, count = pca.weights[pca.used].astype(float), len(modes)
    units = ["σ" if mode.secondary else UNITS.get(mode.label, "σ") for mode in modes]
    readings = _readings(modes, count)
    for index, mode in enumerate(modes):
        if not mode.secondary and mode.label in ("shift", "fringe"):
            units[index] = "OD" if mode.label == "fringe" else "µm" if pixel else "pixels"
        scale = {
            "%": 100,
            "pixels": step,
            "µm": step * (pixel or 1),
            "σ": 1 / np.std(weights @ mode.reading, ddof=1),
        }
        readings[index] *= scale.get(units[index], 1)
    mixing, principal = (
        np.linalg.inv(readings).T.astype(pca.components.dtype),
        pca.components.reshape(count, pca.mean.size),
    )
    components = mixing @ principal
    signs = np.where([mode.template is None or mode.secondary for mode in modes], orientation(components), 1)
    values = weights @ readings.T * signs
    variances = values.var(axis=0, ddof=1) * np.vecdot(components, components)
    order = np.lexsort((-variances, [mode.secondary for mode in modes]))
    np.matmul((mixing * signs[:, None].astype(mixing.dtype))[order], principal, out=components)
    basis = replace(
        pca,
        method="named",
        components=components.reshape(pca.components.shape),
        filters=np.tensordot((readings * signs[:, None])[order].astype(components.dtype), pca.filters, 1),
        weights=with_nan_rows(values[:, order], pca.used),
        variances=variances[order],
    )
    table = pd.DataFrame(
        {
            "label": pd.Series([mode.label for mode in modes], dtype=str),
            "detail": pd.Series([mode.detail for mode in modes], dtype=str),
            "rms": values.std(axis=0, ddof=1),
            "unit": pd.Series(units, dtype=str),
            "match": np.array([mode.match for mode in modes], float),
            "secondary": np.array([mode.secondary for mode in modes], bool),
        }
    )
    return basis, table.iloc[order].reset_index(drop=True)


def _readings(modes: list[Mode], components: int) -> Array:
    return np.reshape([mode.reading for mode in modes], (len(modes), components))


def _values(modes: list[Mode], weights: Array) -> Array:
    return np.asarray(weights @ _readings(modes, weights.shape[1]).T)


def _explained(values: Array, design: Array) -> float:
    """The share of Σ values² that the columns explain."""
    fit = design @ np.linalg.lstsq(design, values)[0]
    return float(fit @ fit / (values @ values + 1e-300))
