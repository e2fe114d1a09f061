"""Which of a file's images make its shots: list the sets that could, and let the pixels choose."""

import re
import shlex
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Sequence
from math import prod
from typing import TypeAlias

from eigenshot.errors import EigenshotError, unknown
from eigenshot.reading.formats.contents import MOST_FRAMES, Contents
from eigenshot.reading.layout.evidence import Evidence
from eigenshot.reading.layout.names import KNOWN_WORDS, claimed_role, matches, words

Dataset: TypeAlias = tuple[str, ...]  # the names of its images

PREVIEW = 1 / 3  # of the largest set's values: a smaller one is a preview or a trace


def choose_dataset(
    typical: Contents,
    wanted: Sequence[str],
    patterns: Collection[str],
    test: Callable[[Dataset], Evidence | None],
) -> Dataset:
    """The one set of images that stands out.

    Args:
        wanted: The user's `dataset`, and `patterns` the names in their `frames`.
        test: Gives the evidence, if a set's images are raw frames.
    """
    every = list(typical.images)
    names = [name for name in every if not wanted or any(_picks(choice, name, every) for choice in wanted)]
    if not names:
        raise unknown("dataset", ", ".join(wanted), every)
    if holds_shots(typical):
        levels = [_grouped(names, lambda name: typical.images[name].shape)]
    else:
        levels = [
            _grouped(names, lambda name: (typical.images[name].shape[-2:], key(name)))  # noqa: B023
            for key in (lambda name: _family(name, names), _group, lambda _: "")
        ]
    named = [pattern for pattern in patterns if any(matches(name, pattern) for name in names)]
    levels = [
        [found for found in level if all(any(matches(name, p) for name in found) for p in named)]
        for level in levels
    ]
    sets = levels[-1] or [tuple(names)]
    if len({found for level in levels for found in level}) <= 1:
        return sets[0]

    for level in levels:
        # A frame by itself is no shot if others of its shape lie beside it.
        possible = [
            found for found in level if len(found) > 1 or typical.images[found[0]].ndim > 2 or found in sets
        ]
        raw = {found: evidence for found in possible if (evidence := test(found))}
        if len(raw) > 1:
            raise ambiguous("raw frames", list(raw), every)
        for found, evidence in raw.items():
            alike = next(
                each
                for each in _grouped(every, lambda name: typical.images[name].shape[-2:])
                if found[0] in each
            )
            return (
                found
                if evidence.dark
                else _with_dark(found, alike, by_name=bool(wanted) or typical.controlled)
            )
    sizes = {found: sum(prod(typical.images[name].shape) for name in found) for found in sets}
    large = [found for found in sets if sizes[found] > PREVIEW * max(sizes.values())]
    if len(large) > 1:
        raise ambiguous("images", large, every)
    return large[0]


def ambiguous(kind: str, sets: Sequence[Dataset], every: Sequence[str]) -> EigenshotError:
    options = " or ".join(
        f"--dataset {shlex.quote(_shortest(found, every))}" for found in sets[: 2 * MOST_FRAMES]
    )
    return EigenshotError(f"the files hold {len(sets)} sets of {kind}: choose one with {options}")


def holds_shots(contents: Contents) -> bool:
    """Whether the file is a container of many shots, whose images are numbered like files."""
    forms = {re.sub(r"\d+", "", name) for name in contents.images}
    return len(contents.images) > max(MOST_FRAMES, 2 * len(forms)) and not any(
        "/frame " in form for form in forms
    )


def _picks(choice: str, name: str, every: Sequence[str]) -> bool:
    exact = [each for each in every if each == choice or each.startswith(f"{choice}/")]
    return name in exact if exact else matches(name, choice)


def _shortest(found: Dataset, every: Sequence[str]) -> str:
    """The option that picks this set."""
    for choice in (_group(found[0]), *words(found[0])):
        if (
            choice
            and not choice.isdecimal()
            and tuple(name for name in every if _picks(choice, name, every)) == found
        ):
            return choice
    return ",".join(found)


def _grouped(names: Sequence[str], key: Callable[[str], Hashable]) -> list[Dataset]:
    groups = defaultdict(list)
    for name in names:
        groups[key(name)].append(name)
    return list(map(tuple, groups.values()))


def _group(name: str) -> str:
    return name.rpartition("/")[0]


def _family(name: str, names: Sequence[str]) -> Hashable:
    """What a name says besides a role and a place, such as the species. A group counts unless it is there for one frame."""
    siblings = sum(_group(other) == _group(name) for other in names) > 1
    return _group(name) * siblings, tuple(
        word for word in words(re.sub(r"frame \d+$", "", name)) if word not in KNOWN_WORDS
    )


def _with_dark(found: Dataset, alike: Dataset, *, by_name: bool) -> Dataset:
    """Add a dark frame that lies outside the set. Another exposure's frames are left alone unless they are named so."""
    own = {_family(name, alike) for name in alike if claimed_role(name) not in ("dark", "background")}
    darks = [
        name
        for name in alike
        if claimed_role(name) in ("dark", "background")
        and (_family(name, alike) not in own or not _group(name))
    ]
    return tuple(name for name in alike if name in found or name in darks or not (darks or by_name))
