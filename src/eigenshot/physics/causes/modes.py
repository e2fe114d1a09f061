"""Turn the principal components, within their span, until each mode is one cause."""

from dataclasses import dataclass, replace
from itertools import combinations_with_replacement

import numpy as np
import pandas as pd

from eigenshot.arrays import Array
from eigenshot.imaging.shots import Run
from eigenshot.physics.causes.templates import Family, families_of
from eigenshot.physics.interference.lowrank import flat
from eigenshot.physics.interference.view import View, blur, cloud_size
from eigenshot.separation.blocks import spread
from eigenshot.separation.decomposition import Decomposition, orientation
from eigenshot.separation.eigen import descending

LEAST_MATCH = 0.6
MOST_OVERLAP = 0.9  # of a new mode's weights with those of the modes named so far
BACKGROUNDS = ("halo", "offset", "fringe")
UNITS = {"number": "%", "width": "%", "population": "%", "halo": "%", "rotation": "rad", "offset": "OD"}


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


def name_modes(pca: Decomposition, run: Run) -> tuple[Decomposition, pd.DataFrame, int]:
    """The named basis, a row about each mode, and the number of clouds."""
    weights, count = pca.weights[pca.used].astype(float), len(pca.variances)
    size = cloud_size(pca.mean) if count else 1.0
    view = View.whole(pca.mean.shape, size / 1.5)
    size /= view.step
    modes: list[Mode] = []
    ports = 0
    if count:
        # A slight blur keeps pixel noise out of the derivatives and the comparisons.
        mean, patterns = blur(view.of(pca.mean), 0.7), flat(blur(view.of(pca.components), 0.7)).astype(float)
        noise = np.sqrt(view.of(pca.noise_variance) / len(weights)) / view.step
        error = blur(noise * np.random.default_rng(0).standard_normal(noise.shape), 0.7)
        lit = view.of(run.mask) > 0.5
        families, clouds = families_of(mean, error, lit, size)
        ports = int(clouds.max()) + 1
        modes = _named(families, patterns, weights)
        probes = None
        if run.darkroom and (library := run.darkroom.library) and library.weight.shape == run.mask.shape:
            probes = view.of(library.patterns[:12])
        modes += _fringes(modes, patterns, weights, (clouds < 0) & lit, probes)
        modes = _without_background(modes, weights)
        modes += [Mode("unknown", "", reading) for reading in _rest(modes, weights).T]
        modes = _mark_secondary(modes, weights)
    return *_assembled(pca, modes, view.step, run.pixel), ports


def _named(families: list[Family], patterns: Array, weights: Array) -> list[Mode]:
    """The best matches first, as long as each brings something new and its own pattern still fits."""
    candidates = [mode for family in families for mode in _candidates(family, patterns, weights)]
    modes: list[Mode] = []
    # Of two causes that always go together, the plainer one gives the name.
    for mode in sorted(candidates, key=lambda mode: -mode.match - 0.2 * (mode.label == "number")):
        if len(modes) < len(patterns) and _explained(weights @ mode.reading, _values(modes, weights)) < MOST_OVERLAP:
            modes.append(mode)
    while modes:
        images = np.linalg.lstsq(_values(modes, weights), weights)[0] @ patterns
        matches = [_cosine(image[mode.area], mode.template[mode.area]) for mode, image in zip(modes, images, strict=True)]  # type: ignore[index]
        if min(matches) >= LEAST_MATCH:
            return [replace(mode, match=match) for mode, match in zip(modes, matches, strict=True)]
        del modes[int(np.argmin(matches))]
    return []


def _candidates(family: Family, patterns: Array, weights: Array) -> list[Mode]:
    """As many modes as the family has directions in the components' span."""
    own, theirs = (np.linalg.qr(images[:, family.area].T)[0] for images in (family.templates, patterns))
    matches = np.linalg.svd(own.T @ theirs, compute_uv=False)
    count = int(np.sum(matches > LEAST_MATCH))
    readings = patterns @ family.filters.T
    amounts = weights @ readings
    if count == len(family.members) and family.name != "population":
        directions = np.eye(count)
    else:
        lengths = np.linalg.norm(family.templates, axis=1)
        directions = descending((amounts * lengths).T @ (amounts * lengths))[1][:, :count].T / lengths
    modes = []
    for direction, match in zip(directions, matches, strict=False):
        direction = direction / np.linalg.norm(direction) * np.sign(direction[abs(direction).argmax()])
        # The reading that gives 1 on this direction and 0 on the others found.
        dual = direction * np.linalg.norm(family.templates, axis=1) ** 2
        template, reading = direction @ family.templates, readings @ dual / (dual @ direction)
        detail = family.members[direction.argmax()] if direction.max() > 0.9 else "mixed"
        if family.name == "population":  # in shares of all atoms, toward the port that changes most
            moved = abs(template).sum() / (2 * family.atoms) * np.sign(template[abs(template).argmax()])
            template, reading, detail = template / moved, reading * moved, ""
        modes.append(Mode(family.name, detail, reading, float(match), template, family.area))
    return modes


def _fringes(named: list[Mode], patterns: Array, weights: Array, outside: Array, probes: Array | None) -> list[Mode]:
    """Mixes that fill the atom-free area with a wave, or with a pattern that the probe has."""
    rest, far = _rest(named, weights), outside.ravel()
    if not rest.size or outside.mean() < 0.15:
        return []
    images = np.linalg.lstsq(weights @ rest, weights)[0] @ patterns
    whitener = np.linalg.inv(np.linalg.cholesky(images @ images.T))
    shares, mixes = descending((whitener @ images[:, far]) @ (whitener @ images[:, far]).T)
    modes = []
    for image in (mixes.T @ whitener @ images)[shares > 0.4 * outside.mean()] * far:
        power = np.sort(abs(np.fft.rfft2(image.reshape(outside.shape))).ravel() ** 2)
        match = np.sqrt(power[-max(8, len(power) // 100) :].sum() / power.sum())
        if probes is not None and len(probes) > 1:
            ripples = flat(probes)[:, far] / probes[0].ravel()[far]
            match = max(match, np.sqrt(_explained(image[far], ripples.T)) if np.isfinite(ripples).all() else 0)
        reading = patterns @ image / np.sqrt(np.mean(image[far] ** 2)) / far.sum()
        known = _values(named + modes, weights)
        if match > 0.8 and _explained(weights @ reading, known) < MOST_OVERLAP:
            modes.append(Mode("fringe", "", reading, float(match)))
    return modes


def _without_background(modes: list[Mode], weights: Array) -> list[Mode]:
    """Take out of each cloud's weights what the backgrounds plainly put there, as the filters can't know their shapes."""
    backgrounds = [mode for mode in modes if mode.label in BACKGROUNDS]
    if not backgrounds or len(weights) < 3 * len(backgrounds) + 5:
        return modes
    design = _values(backgrounds, weights)
    inverse = np.linalg.pinv(design)

    def cleaned(mode: Mode) -> Mode:
        slopes = inverse @ (values := weights @ mode.reading)
        plain = abs(slopes) > 3.5 * np.std(values - design @ slopes) * np.linalg.norm(inverse, axis=1)
        return replace(mode, reading=mode.reading - (slopes * plain) @ [each.reading for each in backgrounds])

    return [mode if mode.label in BACKGROUNDS else cleaned(mode) for mode in modes]


def _rest(modes: list[Mode], weights: Array) -> Array:
    """Readings, as columns, of the principal components of what these modes leave."""
    readings = np.reshape([mode.reading for mode in modes], (len(modes), weights.shape[1])).T
    leftover = np.eye(weights.shape[1]) - readings @ np.linalg.lstsq(weights @ readings, weights)[0]
    axes = descending((weights @ leftover).T @ (weights @ leftover))[1]
    return np.asarray(leftover @ axes[:, : weights.shape[1] - len(modes)])


def _mark_secondary(modes: list[Mode], weights: Array) -> list[Mode]:
    """An image is not linear in its causes. A mode whose weights are products of others' is no cause of its own."""
    values = _values(modes, weights)
    values /= values.std(axis=0)
    strengths = np.linalg.norm(np.linalg.lstsq(values, weights)[0], axis=1)
    marked = list(modes)
    for index in np.argsort(-strengths):
        parents = [i for i, mode in enumerate(marked) if strengths[i] > strengths[index] and mode.label != "unknown" and not mode.secondary]
        terms = [term for degree in (2, 3) for term in combinations_with_replacement(parents[:6], degree)]
        if not terms or len(weights) < 15 or modes[index].label in ("number", "shift", *BACKGROUNDS):
            continue
        products = np.array([values[:, list(term)].prod(axis=1) for term in terms])
        base, chosen = np.column_stack([np.ones(len(values)), values[:, parents]]), []
        for _ in range(min(4, len(weights) // 15)):
            basis = np.linalg.qr(np.column_stack([base, *products[chosen]]))[0]
            left, others = (each - each @ basis @ basis.T for each in (values[:, index], products))
            chosen.append(int(np.argmax(abs(others @ left) / (np.linalg.norm(others, axis=1) + 1e-9))))
        if 1 - _explained(values[:, index], np.column_stack([base, *products[chosen]])) < 0.3 * (1 - _explained(values[:, index], base)):
            labels = [modes[i].label for i in terms[chosen[0]]]
            label = "shift" if "shift" in labels else labels[-1]
            marked[index] = replace(modes[index], label=label, detail=" × ".join(labels), secondary=True, match=np.nan)
    return marked


def _assembled(pca: Decomposition, modes: list[Mode], step: int, pixel: float | None) -> tuple[Decomposition, pd.DataFrame]:
    weights, count = pca.weights[pca.used].astype(float), len(modes)
    units = ["σ" if mode.secondary else UNITS.get(mode.label, "σ") for mode in modes]
    readings = np.reshape([mode.reading for mode in modes], (count, count))
    for index, mode in enumerate(modes):
        if not mode.secondary and mode.label in ("shift", "fringe"):
            units[index] = "OD" if mode.label == "fringe" else "µm" if pixel else "pixels"
        scale = {"%": 100, "pixels": step, "µm": step * (pixel or 1), "σ": 1 / np.std(weights @ mode.reading, ddof=1)}
        readings[index] *= scale.get(units[index], 1)
    components = np.linalg.inv(readings).T.astype(pca.components.dtype) @ pca.components.reshape(count, pca.mean.size)
    signs = np.where([mode.template is None or mode.secondary for mode in modes], orientation(components), 1)
    values = weights @ readings.T * signs
    variances = values.var(axis=0, ddof=1) * np.sum(np.square(components, dtype=float), axis=1)
    order = np.lexsort((-variances, [mode.secondary for mode in modes]))
    basis = replace(
        pca,
        method="named",
        components=(components * signs[:, None].astype(components.dtype))[order].reshape(pca.components.shape),
        filters=np.tensordot((readings * signs[:, None])[order].astype(components.dtype), pca.filters, 1),
        weights=spread(values[:, order], pca.used),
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


def _values(modes: list[Mode], weights: Array) -> Array:
    return weights @ np.reshape([mode.reading for mode in modes], (len(modes), weights.shape[1])).T


def _explained(values: Array, design: Array) -> float:
    """The share of Σ values² that the columns explain."""
    fit = design @ np.linalg.lstsq(design, values)[0]
    return float(fit @ fit / max(values @ values, 1e-300))


def _cosine(first: Array, second: Array) -> float:
    return float(first @ second / (np.linalg.norm(first) * np.linalg.norm(second) + 1e-300))
