"""The measured modes: number, populations, shifts, widths and rotation, as linear functions of the clouds' measures."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from eigenshot.arrays import Array
from eigenshot.imaging.shots import Run
from eigenshot.physics.causes.regression import residual
from eigenshot.physics.causes.usual import FORM, GEOMETRY, LEVEL, SHARES, TOTAL, Coordinates, UsualClouds
from eigenshot.separation.linalg import eigh_descending
from eigenshot.separation.pca.rank import white_edge

ERROR_MARGIN = 1.5  # times the stated noise variance that a quantity must pass: errors are good to about 20%
ACCURACY = 0.003  # of a number or a width, and of a width for a centre: pixels and binning leave so much
ALONG_AN_AXIS = 0.97  # the cosine from which a direction is taken to be that axis


@dataclass(frozen=True)
class Quantity:
    """A named direction among the coordinates.

    Attributes:
        filter: Gives its weights from the coordinates, in `unit`.
        pattern: What a weight of 1 adds to the coordinates.
        accuracy: The smallest rms that it can be trusted to show.
        varies: Whether it varies by more than its noise.
        column: That of the table which it stands for, if there is one.
    """

    label: str
    detail: str
    unit: str
    filter: Array
    pattern: Array
    accuracy: float
    varies: bool
    column: str = ""

    def errors(self, found: Coordinates) -> Array:
        used = self.filter != 0
        parts = found.errors[:, used] * self.filter[used]
        # A cloud that a shot lacks adds nothing to it, unless it lacks them all.
        return np.where(
            np.isinf(parts).all(axis=1),
            np.inf,
            np.linalg.norm(np.nan_to_num(parts, posinf=0, neginf=0), axis=1),
        )


class Family(NamedTuple):
    """Quantities of one label. Each of the `members` has a name, a filter on the coordinates `columns`, and a table's column."""

    label: str
    unit: str
    scale: float
    accuracy: float
    columns: Array
    members: list[tuple[str, list[float], str]]


def find_quantities(reference: UsualClouds, found: Coordinates, run: Run) -> list[Quantity]:
    """List the quantities that vary, and the named ones that don't, which may still follow a parameter."""
    assert run.reduction and run.clouds
    clouds, index = len(reference.shares), np.arange(found.values.shape[1])
    length = ("µm", run.pixel) if run.pixel else ("pixels", float(run.reduction.binning))
    rows, columns = (float(side > 2) for side in run.mask.shape)
    shifts = [("vertically", [1.0, 0.0], "centre_row")] * int(rows) + [
        ("horizontally", [0.0, 1.0], "centre_column")
    ] * int(columns)
    widths: list[tuple[str, list[float], str]] = [
        ("breathing", [0.5, 0.5, 0], ""),
        ("quadrupole", [0.5, -0.5, 0], ""),
        ("diagonal quadrupole", [0, 0, 1], ""),
    ]
    widths = widths[: 3 - reference.elongated] if rows and columns else [("breathing", [1, 0, 0], "")]
    peak = abs(reference.total) / (2 * np.pi * reference.geometry[:, 2:4].prod(axis=1).sum())
    families = [
        Family(
            "offset",
            "OD",
            1,
            ACCURACY**2 * peak * run.atom_mask.any(),
            index[[LEVEL]],
            [("", [1], "background_density")],
        )
    ]
    if run.atom_mask.any():
        number = "atom_number" if "atom_number" in run.units else "summed_density"
        families.append(Family("number", "%", 100, ACCURACY, index[[TOTAL]], [("atom number", [1], number)]))
    if clouds > 1:
        families.append(Family("population", "%", 100, ACCURACY, index[SHARES : SHARES + clouds], []))
    if run.atom_mask.any() and run.clouds.whole:
        own = index[SHARES + clouds :].reshape(clouds, 5)
        # The boundary between two clouds cuts their wings, so their moments are less exact, and each one's own least.
        accuracy = ACCURACY * (5 if clouds > 1 else 1)
        families += [
            Family("shift", *length, accuracy * reference.size, index[GEOMETRY][:2], shifts),
            Family("width", "%", 100, accuracy, index[GEOMETRY][2:], widths),
            Family(
                "rotation",
                "rad",
                1,
                ACCURACY,
                index[GEOMETRY][4:],
                [("rotation", [1.0], "angle")] * int(reference.elongated * rows * columns),
            ),
            Family("shift", *length, 2 * accuracy * reference.size, own[:, :2].ravel(), []),
            Family("width", "%", 100, 2 * accuracy, own[:, 2:4].ravel(), []),
            Family("core" if clouds == 1 else "halo", "%", 100, 3 * ACCURACY, index[[FORM]], [("", [1], "")]),
        ]
    return _vetted(
        [each for each in families if each.members or (clouds > 1 and each.label != "rotation")], found
    )


def _vetted(families: list[Family], found: Coordinates) -> list[Quantity]:
    """Test each family beside the populations and the halo, since the boundaries between clouds cut through both."""
    by_label = {each.label: each for each in families}

    def weights(label: str, beside: list[Array]) -> list[Array]:
        quantities = _quantities(by_label[label], found, beside) if label in by_label else []
        return [found.values @ each.filter for each in quantities if each.varies]

    leading = [each**power for each in weights("population", [])[:1] for power in (1, 2, 3, 4)]
    halo = [residual(each, *leading[:1]) for each in weights("halo", leading)]
    both = [
        *weights("population", halo),
        *leading[1:],
        *halo,
        *(each * leading[0] for each in halo if leading),
    ]
    # A halo is wider than a port, so it changes a port's form by more than it changes in share.
    bent = 2 * max((each.std() / 100 for each in halo), default=0)
    families = [
        each._replace(accuracy=max(each.accuracy, bent * (each.label in ("width", "rotation"))))
        for each in families
    ]
    beside = {"offset": [], "number": [], "population": halo, "halo": leading}
    return [
        each for family in families for each in _quantities(family, found, beside.get(family.label, both))
    ]


def _quantities(family: Family, found: Coordinates, beside: list[Array]) -> list[Quantity]:
    """Find the directions in which a family varies, and name them after its members where they lie along one."""
    members = (
        np.array([member[1] for member in family.members], float)
        if family.members
        else np.eye(len(family.columns))
    )
    values = found.values[:, family.columns] @ members.T
    errors = np.hypot(
        np.sqrt(np.minimum(found.errors[:, family.columns], 1e100) ** 2 @ members.T**2),
        family.accuracy + 1e-100,
    )
    terms = [np.ones(len(values)), *beside]
    design = np.column_stack(terms if len(values) > 3 * len(terms) else terms[:1])
    design = design / abs(design).max(axis=0)
    # No shot counts for much more than the usual one, as errors differ by less than the scatter may.
    errors = np.maximum(errors, np.quantile(errors, 0.25, axis=0))
    if family.label == "population":  # weights that differ between the ports would bend one mode into two
        errors = np.broadcast_to(errors.max(axis=1, keepdims=True), errors.shape)
    left = np.column_stack(
        [
            y - design @ np.linalg.lstsq(design / e[:, None], y / e)[0]
            for y, e in zip(values.T, errors.T, strict=True)
        ]
    )
    freedom = max(1, int(np.sum(errors.min(axis=1) < 1e50)) - design.shape[1])
    scores = left / errors
    count = int(
        np.sum(
            np.linalg.eigvalsh(scores.T @ scores) / freedom > ERROR_MARGIN * white_edge(len(members), freedom)
        )
    )
    count = min(count, len(members) - (family.label == "population"))
    reliable = left * (np.median(errors, axis=0) / errors).clip(max=1)
    directions = eigh_descending(reliable.T @ reliable)[1].T[:count]
    along = np.linalg.norm(directions, axis=0) > ALONG_AN_AXIS
    if family.members and along.sum() == count:
        named = [
            (name, row, bool(varies), column)
            for (name, _, column), row, varies in zip(
                family.members, np.eye(len(members)), along, strict=True
            )
        ]
    else:
        detail = "" if family.label == "population" else "mixed" if family.members else "separately"
        named = [
            (detail, row * np.sign(row[np.argmax(abs(row) > 0.9 * abs(row).max())]), True, "")
            for row in directions
        ]

    quantities = []
    for detail, direction, varies, column in named:
        filter_, pattern = np.zeros((2, found.values.shape[1]))
        # A population's weight is the share of all atoms that have moved, a separate motion's that of the furthest
        # cloud, and a mixed change of the widths that of the axis that changes most.
        change = np.linalg.pinv(members) @ direction
        sizes = {
            "": abs(direction).sum() / 2 if family.label == "population" else 1,
            "separately": abs(direction).max(),
            "mixed": abs(change).max() if family.label == "width" else 1,
        }
        scale = family.scale * sizes.get(detail, 1)
        filter_[family.columns], pattern[family.columns] = (
            scale * direction @ members,
            change / scale,
        )
        quantities.append(
            Quantity(
                family.label,
                detail,
                family.unit,
                filter_,
                pattern,
                float(family.accuracy * scale),
                varies,
                column,
            )
        )
    return quantities
