"""Settle, from a few files only, where the frames of every shot are and which role each has."""

from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import count
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from eigenshot.arrays import Array
from eigenshot.compute.file_arrays import chunk_shape
from eigenshot.compute.resources import Resources
from eigenshot.errors import EigenshotError, unknown
from eigenshot.reading.boxes import region_of
from eigenshot.reading.formats import SUFFIXES
from eigenshot.reading.formats.cache import Cache
from eigenshot.reading.formats.contents import Contents, position
from eigenshot.reading.layout import names
from eigenshot.reading.layout.datasets import Dataset, ambiguous, choose_dataset, holds_shots
from eigenshot.reading.layout.evidence import CLEAR_SHADOW, Evidence, look_like_densities
from eigenshot.reading.layout.grouping import (
    Address,
    Read,
    Shot,
    arrange,
    labels_of,
    lead_of,
    raw_evidence,
    sample,
    structure,
)
from eigenshot.reading.layout.listing import Listing
from eigenshot.reading.layout.roles import guess_roles
from eigenshot.reading.layout.strips import strips_of
from eigenshot.reading.tables.file_names import Column, parameters_in

MOST_NAMED = 8


@dataclass(frozen=True)
class Plan:
    """Shots by role. A lone role "atoms" means finished images."""

    listing: Listing
    shots: list[Shot]
    shape: tuple[int, ...]
    dtypes: dict[str, np.dtype]
    notes: list[str]
    read: Read
    group: Callable[[Listing], list[Shot]]
    chunk: int  # shots that are stored together
    typical: Contents

    @cached_property
    def places(self) -> list[tuple[int, int]]:
        """Each shot's index among those of its file, and their number."""
        paths = [lead_of(shot).path for shot in self.shots]
        totals, counters = Counter(paths), defaultdict[Path, "count[int]"](count)
        return [(next(counters[path]), totals[path]) for path in paths]

    @cached_property
    def names(self) -> Array:
        """Each shot's atoms file, with the place in it if the file has several shots."""
        leads = list(map(lead_of, self.shots))
        shots_in = Counter(lead.path for lead in leads)
        files = {path: self.listing.name(path) for path in shots_in}
        places = (lead.image if lead.page is None else lead.page for lead in leads)
        found = [
            files[lead.path] + f"[{place}]" * (shots_in[lead.path] > 1)
            for lead, place in zip(leads, places, strict=True)
        ]
        return np.array(found, object)

    @cached_property
    def in_names(self) -> dict[str, Column]:
        """The parameters that the names hold. A control system names its files after the script."""
        names = (
            [name.rpartition("/")[0] + "/" for name in self.names] if self.typical.controlled else self.names
        )
        return parameters_in(list(names), growing=self.listing.growing)

    @cached_property
    def units(self) -> dict[str, str]:
        """The parameters' units, as far as the names or the first file tell."""
        units = {name: column.unit for name, column in self.in_names.items() if column.unit}
        with suppress(EigenshotError):
            units |= self.read(lead_of(self.shots[0]).path).units
        return units

    def extended(self, listing: Listing) -> "Plan":
        """The same layout and roles, for a listing with further files."""
        return replace(self, listing=listing, shots=self.group(listing))


def make_plan(
    listing: Listing,
    frames: Mapping[str, Any],
    reader: Callable[[Path], ArrayLike] | None,
    camera: str | None,
    dataset: Sequence[str],
    resources: Resources,
) -> Plan:
    """`frames` is the user's word on where the roles are. Without it they are guessed."""
    everything = Cache(reader, camera, resources)
    typical = structure(listing.files, everything)
    wanted = [where for where in frames.values() if isinstance(where, str)]
    chosen = choose_dataset(typical, dataset, wanted, partial(_evidence_of, listing, everything))
    # The shots of a container have names of their own in each file.
    read = partial(_only, everything, () if holds_shots(typical) else chosen)
    frames = _with_shared_files(listing, frames, read)
    tables = {role: where for role, where in frames.items() if isinstance(where, Mapping)}
    shared = {role: _shared_file(listing, where["file"]) for role, where in tables.items() if "file" in where}
    strips = {role: where for role, where in tables.items() if role not in shared}
    patterns = {role: where for role, where in frames.items() if isinstance(where, str)}
    positions = [where for where in frames.values() if isinstance(where, int)]
    least_period = max(positions, default=0 if strips else -1) + 1

    def arranged(listing: Listing, least_period: int) -> list[Shot]:
        own = [path for path in listing.files if path not in shared.values()]
        if not own:
            raise EigenshotError(
                "frames: the file for all shots is the only file: point at the shots' folder"
            )
        return arrange(replace(listing, files=own), read, patterns, least_period)

    least_period = least_period or int("probe" in shared)
    shots = arranged(listing, least_period)
    labels = labels_of(shots)
    unnamed = "atoms" not in frames and not any(map(names.claimed_role, labels))
    if unnamed and (found := strips_of(listing, shots, read)):
        plan = make_plan(listing, found | dict(frames), reader, camera, dataset, resources)
        return replace(plan, notes=[note.replace("as given", "strips of one image") for note in plan.notes])
    if "atoms" in frames:
        roles = {role: _label(role, frames[role], labels) for role in frames if role not in shared}
        roles |= _remaining_dark(shots, read, roles) if not shared else {}
        reason = "as given"
    elif len(labels) == 1:
        roles, reason = {"atoms": labels[0]}, "by their names"
    elif len(chosen) > 1 and look_like_densities((found_frames := sample(shots, read))[0].values()):
        raise ambiguous("finished images", [(label,) for label in found_frames[0]], list(typical.images))
    else:
        roles, reason = guess_roles(Evidence.of(sample(shots, read)))

    regions = {role: region_of(strips.get(role, {})) for role in roles}
    common: Shot = {}
    for role, path in shared.items():
        whole = next(iter(sample(shots, read)[0].values())).shape
        common |= _shared_frames(role, path, read, whole, regions if strips else {})

    def by_role(shots: list[Shot]) -> list[Shot]:
        found = (
            {
                role: replace(shot[label], region=regions[role])
                for role, label in roles.items()
                if label in shot
            }
            for shot in shots
        )
        return [shot | common for shot in found if shot]

    planned = by_role(shots)
    example = sample(planned, read)
    shape = example[0]["atoms"].shape
    if 0 in shape:
        raise EigenshotError(f"frames: the strips {strips} lie outside the image")
    dtypes = {
        role: np.result_type(*(frames[role] for frames in example)).newbyteorder("=") for role in example[0]
    }
    places = {role: strips.get(role, label) for role, label in roles.items()} | {
        r: p.name for r, p in shared.items()
    }
    mapping = ", ".join(f"{role} = {place}" for role, place in places.items())
    notes = [f"Frames: {mapping} ({reason})." if len(places) > 1 else "One image a shot, used as it is."]
    placed = {address.path for shot in shots for address in shot.values()} | set(shared.values())
    if left := [listing.name(path) for path in listing.files if path not in placed]:
        notes.append(f"Image files that belong to no shot: {len(left)}, such as {left[0]}.")
    unused = [label for label in labels if label not in roles.values()] + [
        name for name in typical.images if name not in chosen
    ]
    if unused:
        notes.append(
            f"Left out of each shot: {', '.join(unused[:MOST_NAMED])}{', …' * (len(unused) > MOST_NAMED)}."
        )
    if others := [path for path in listing.skipped if SUFFIXES.get(path.suffix.lower(), "text") != "text"]:
        notes.append(
            f"Image files of another format, or previews: {len(others)}, such as {listing.name(others[0])}."
        )
    chunk = 1
    with suppress(EigenshotError, KeyError):  # the first shot may be a broken one
        chunk = chunk_shape(read((lead := lead_of(planned[0])).path).images[lead.image])[0]
    return Plan(
        listing,
        planned,
        shape,
        dtypes,
        notes,
        read,
        lambda more: by_role(arranged(more, len(labels))),
        chunk,
        typical,
    )


def _only(read: Read, chosen: Dataset, path: Path) -> Contents:
    return read(path).only(chosen)


def _evidence_of(listing: Listing, read: Read, dataset: Dataset) -> Evidence | None:
    own = partial(_only, read, dataset)
    with suppress(EigenshotError):
        return raw_evidence(arrange(listing, own, {}, 0), own)
    return None


def _with_shared_files(listing: Listing, frames: Mapping[str, Any], read: Read) -> Mapping[str, Any]:
    """Add the one dark frame or probe of a whole run. Their names say that they are special, and their counts which is which."""
    files = [listing.name(path) for path in listing.files]
    special = names.lone_frames(files)
    if not special or "dark" in frames or (len(special) > 1 and frames):
        return frames
    roles = {name: "probe" if names.claimed_role(name) == "probe" else "dark" for name in special}
    with suppress(EigenshotError, KeyError):
        shot = next(name for name in files if name not in special)
        evidence = Evidence.of(
            [
                {
                    name: Address(listing.root / name).fetch(read(listing.root / name))
                    for name in (*special, shot)
                }
            ]
        )
        for name in special:
            lit = name not in evidence.dark and evidence.shadow(shot, name) > CLEAR_SHADOW
            roles[name] = (
                "probe" if lit and not frames and names.claimed_role(name) != "dark" else roles[name]
            )
    if len(set(roles.values())) < len(roles) or (frames and "probe" in roles.values()):
        return frames
    return {**frames, **{role: {"file": name} for name, role in roles.items()}}


def _label(role: str, where: object, labels: list[str]) -> str:
    if isinstance(where, int):
        if where >= len(labels):
            raise EigenshotError(
                f"frames: {role} = {where}, but a shot has the positions 0 to {len(labels) - 1}"
            )
        return position(where) if position(where) in labels else labels[where]
    if not isinstance(where, str):
        return labels[0]
    found = [label for label in labels if names.matches(label, where)]
    if where in labels or len(found) == 1:
        return where if where in labels else found[0]
    raise unknown(f"{role} frame", where, labels)


def _remaining_dark(shots: list[Shot], read: Read, roles: dict[str, str]) -> dict[str, str]:
    """Naming only the atoms and the probe does not throw away an evident dark frame."""
    if roles.keys() != {"atoms", "probe"} or len(labels_of(shots)) < 3:
        return {}
    dark = [label for label in Evidence.of(sample(shots, read)).dark if label not in roles.values()]
    return {"dark": dark[-1]} if dark else {}


def _shared_file(listing: Listing, name: str) -> Path:
    for path in (listing.root / name, Path(name).expanduser().absolute()):
        if path.is_file():
            return path
    raise EigenshotError(f"frames: there is no file {name} in {listing.root}: check the name")


def _shared_frames(
    role: str, path: Path, read: Read, whole: tuple[int, ...], strips: Mapping[str, tuple[slice, slice]]
) -> Shot:
    """One file for all shots. A dark of the whole image's shape is cut into the same strips."""
    if role == "dark" and strips and Address(path).fetch(read(path)).shape == whole:
        return {f"{lit}_dark": Address(path, region=region) for lit, region in strips.items()}
    return {role: Address(path)}
