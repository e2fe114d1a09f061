"""What file names say: which files make one shot, and which role each claims."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache, reduce
from itertools import pairwise
from operator import and_
from pathlib import PurePosixPath
from statistics import median
from typing import TypeAlias

from eigenshot.errors import EigenshotError
from eigenshot.reading.formats.contents import MOST_FRAMES, position
from eigenshot.reading.layout.order import NUMBER, chronological, natural

# "background" is the dark frame in most labs but the probe in some: only the counts can tell.
ROLE_WORDS = {
    "dark": {"dark", "darks", "darkfield", "df", "nolight", "noprobe"},
    "background": {"background", "bg", "bkg", "bck", "bkgd"},
    "probe": {"probe", "prb", "pwoa", "woa", "withoutatoms", "noatom", "noatoms", "beam", "light", "flat"}
    | {"ref", "reference", "bright"},
    "atoms": {"atoms", "atom", "atm", "pwa", "wa", "withatoms", "image", "obj", "sig", "signal", "data"}
    | {"shadow", "abs", "absorption"},
}
KNOWN_WORDS = set().union(*ROLE_WORDS.values())
PARTS = re.compile(
    "|".join(sorted(KNOWN_WORDS | {"img", "frame", "pic"}, key=lambda word: (-len(word), word)))
)
PREFIXES = {"n": 1e-9, "u": 1e-6, "µ": 1e-6, "m": 1e-3, "k": 1e3, "M": 1e6, "G": 1e9}
DIMENSIONS = {"s": "time", "Hz": "frequency", "V": "voltage", "A": "current", "W": "power", "G": "field"}
UNIT = f"[{''.join(PREFIXES)}]?(?:{'|'.join(DIMENSIONS)})"
MAGNITUDE = r"\d+(?:[.,p]\d+)?(?:e-?\d+)?"

Bundle: TypeAlias = dict[str, str]  # the files of one shot, by the label of their place in it


def words(name: str) -> list[str]:
    """Lower-case words and numbers, with phrases such as without_atoms kept in one piece."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", name).casefold()
    joined = re.sub(r"(?<![a-z])(with|without|no)[\W_]+(?=atom|light|probe)", r"\1", spaced)
    return [part for word in re.findall(r"\d+|[^\W\d_]+", joined) for part in _parts(word)]


@cache
def _parts(word: str) -> list[str]:
    """The words of roles may be run together, as in noatomsbg."""
    parts = PARTS.findall(word)
    return parts if "".join(parts) == word else [word]


def claimed_role(label: str) -> str | None:
    """The role that a label names. Of several, the first in ROLE_WORDS: dark_image is a dark."""
    found = set(words(label))
    if found & {"withatoms", "pwa"} and not found & ROLE_WORDS["dark"]:
        return "atoms"
    return next((role for role, known in ROLE_WORDS.items() if found & known), None)


def by_words(names: Sequence[str]) -> list[Bundle] | None:
    """Shots of files that differ in a word, such as Image_12 and Probe_12 or A/12 and R/12.

    Words of roles in the files' own names count first: a folder may be called Dark for any reason.
    """
    stems = {
        name: str(PurePosixPath(dated).with_suffix(""))
        for name, dated in zip(names, chronological(names), strict=True)
    }
    whole = {name: words(stem) for name, stem in stems.items()}
    own = (
        {name: words(stem.rpartition("/")[2]) for name, stem in stems.items()}
        if "/" in "".join(names)
        else whole
    )
    for split, telling in (
        (own, KNOWN_WORDS.__contains__),
        (whole, KNOWN_WORDS.__contains__),
        (whole, str.isalpha),
    ):
        common = reduce(and_, (Counter(filter(telling, parts)) for parts in split.values()))
        labels = {
            name: "_".join((Counter(filter(telling, parts)) - common).elements()) or "plain"
            for name, parts in split.items()
        }
        if not 2 <= len(set(labels.values())) <= 2 * MOST_FRAMES:
            continue
        # A word that all files of one label have, such as its folder's, does not tell their shots apart.
        implied: dict[str, Counter[str]] = {}
        for name, label in labels.items():
            implied[label] = implied.get(label, Counter(whole[name])) & Counter(whole[name])
        keys = {
            name: _key(stems[name], Counter(whole[name]) - implied[label]) for name, label in labels.items()
        }
        named = sum(claimed_role(label) is not None for label in implied) >= 2
        if bundles := _bundled(labels, keys, in_turn=named):
            return bundles
    return None


def _key(text: str, kept: Iterable[str]) -> str:
    """What the files of one shot share: these words once each, and all numbers with their signs and decimals."""
    parts, left = [], Counter(kept)
    for word, dash, number in re.findall(rf"([^\W\d_]+)|(-??)({NUMBER})", text.casefold()):
        if number or left[word] > 0:
            parts.append(word or f"{float(number)}{'~' * bool(dash)}")
            left[word] -= 1
    return "_" + "_".join(parts)


def by_patterns(names: Sequence[str], patterns: Mapping[str, str]) -> list[Bundle]:
    """Shots of the files that match the user's name or glob for each role."""
    labels: dict[str, str] = {}
    for role, pattern in patterns.items():
        matching = [name for name in names if matches(name, pattern)]
        if not matching:
            raise EigenshotError(
                f"frames: {role} = {pattern!r} matches no file or frame, such as {names[0]!r}"
            )
        if twice := [name for name in matching if name in labels]:
            raise EigenshotError(
                f"frames: {twice[0]} matches both {labels[twice[0]]!r} and {pattern!r}: narrow them"
            )
        labels |= dict.fromkeys(matching, pattern)
    if patterns.keys() == {"atoms", "probe"}:  # darks need not be named to be used
        darks = ROLE_WORDS["dark"] | ROLE_WORDS["background"]
        labels = {name: word for name in names for word in darks.intersection(words(name))} | labels
    keys = {
        name: _key(rest, words(rest)) for name, label in labels.items() for rest in [_remainder(name, label)]
    }
    return _bundled(labels, keys, in_turn=True) or []


def matches(name: str, pattern: str) -> bool:
    """A glob fits the name or its last part. Plain text fits whole words of it."""
    name_, pattern_ = name.casefold(), pattern.casefold()
    if any(wildcard in pattern for wildcard in "*?["):
        return fnmatchcase(name_, pattern_) or fnmatchcase(name_.rpartition("/")[2], pattern_)
    return name_ == pattern_ or f" {' '.join(words(pattern))} " in f" {' '.join(words(name))} "


def _remainder(name: str, pattern: str) -> str:
    """What is left of a name without the pattern's own text."""
    suffix = PurePosixPath(name).suffix.casefold()
    name = name.casefold().removesuffix(suffix)
    for literal in re.split(r"[*?]+|\[.*?\]", pattern.casefold().removesuffix(suffix)):
        if literal:
            name = " ".join(name.rsplit(literal, 1))
    return name


def _bundled(labels: Mapping[str, str], keys: Mapping[str, str], *, in_turn: bool) -> list[Bundle] | None:
    """Join files of equal key or, where each has its own number or time, those that follow in turn."""
    counts = Counter(labels.values())
    largest = max(counts.values())
    # A rare label is a stray file, unless it names a role: then most shots lack that frame.
    kept = {
        label
        for label, count in counts.items()
        if 2 * count > largest or (in_turn and claimed_role(label) and (count > 1 or largest < 3))
    }
    ranks = {label: {"atoms": 0, "probe": 1}.get(claimed_role(label) or "", 2) for label in kept}
    names = sorted(
        (name for name in labels if labels[name] in kept),
        key=lambda name: (natural(keys[name]), ranks[labels[name]]),
    )
    groups: dict[Hashable, Bundle] = defaultdict(dict)
    for name in names:
        groups[keys[name]][labels[name]] = name

    def whole(bundles: Iterable[Bundle]) -> int:
        return sum(len(bundle) == len(kept) for bundle in bundles)

    bundles, most = list(groups.values()), min((counts[label] for label in kept), default=1)
    if in_turn and whole(bundles) < 0.8 * most:
        bundles = max(bundles, _in_turn(names, labels, keys), key=whole)
    elif not in_turn and (sum(map(len, bundles)) < len(names) or 2 * whole(bundles) < most):
        return None
    return bundles if len(kept) > 1 or in_turn else None


def _in_turn(names: Sequence[str], labels: Mapping[str, str], keys: Mapping[str, str]) -> list[Bundle]:
    """The first file may be missing, so a shot starts with the label after the longest pause, or with the atoms."""
    turn = [labels[name] for name in names]
    size = len(set(turn))
    cycles = [
        tuple(turn[i : i + size]) for i in range(len(turn) - size + 1) if len(set(turn[i : i + size])) == size
    ]
    cycle = list(Counter(cycles).most_common(1)[0][0] if cycles else dict.fromkeys(turn))
    times = [
        reduce(lambda high, low: 100 * high + low, map(float, re.findall(NUMBER, keys[name])), 0.0)
        for name in names
    ]
    pauses = {
        label: median(
            [abs(b - a) for (a, b), own in zip(pairwise(times), turn[1:], strict=True) if own == label] or [0]
        )
        for label in cycle
    }
    first = max(cycle, key=pauses.__getitem__)
    if pauses[first] <= 2 * min(pauses.values()):
        first = next(
            (label for label in cycle if claimed_role(label) == "atoms" and len(turn) % size), turn[0]
        )
    order = {label: (i - cycle.index(first)) % size for i, label in enumerate(cycle)}
    bundles: list[Bundle] = []
    previous = size
    for name in names:
        if order[labels[name]] <= previous:
            bundles.append({})
        bundles[-1][labels[name]] = name
        previous = order[labels[name]]
    return bundles


def by_digit(names: Sequence[str]) -> Iterator[list[Bundle]]:
    """Ways to take one digit for a file's place in its shot, as in run7_1 and run7_2, or img1_007 and img2_007."""
    split = {
        name: re.split(r"(\d+)", str(PurePosixPath(dated).with_suffix("")))
        for name, dated in zip(names, chronological(names), strict=True)
    }
    for field in range(-2, -int(median(map(len, split.values()))), -2):
        groups: dict[str, dict[int, str]] = defaultdict(dict)
        for name, parts in split.items():
            if len(parts) > max(3, -field):
                groups["|".join(parts[:field] + parts[field + 1 :])][int(parts[field])] = name
        places, placed = (
            sorted({place for group in groups.values() for place in group}),
            sum(map(len, groups.values())),
        )
        if (
            2 <= len(places) <= MOST_FRAMES
            and places[-1] < 10
            and placed >= max(0.8 * len(names), 0.51 * len(groups) * len(places))
        ):
            yield [
                {position(places.index(place)): name for place, name in groups[key].items()}
                for key in sorted(groups, key=natural)
            ]


def forms(names: Sequence[str]) -> list[int]:
    """For each name, how many differ from it only in their values, whatever their signs, decimals and units."""
    bare = [re.sub(rf"[-+]?{MAGNITUDE}(?:{UNIT}(?![^\W_]))?", "", name) for name in names]
    return list(map(Counter(bare).__getitem__, bare))


def without_strays(names: Sequence[str]) -> list[str]:
    """If nearly all names differ only in their numbers, the others are plots or notes."""
    most = max(counts := forms(chronological(names)))
    return [
        name for name, count in zip(names, counts, strict=True) if count == most or most < 0.8 * len(names)
    ]


def lone_frames(names: Sequence[str]) -> list[str]:
    """Find the one or two files among many that are named as a dark frame or as a probe."""
    if len(names) <= MOST_FRAMES:
        return []
    pattern = re.compile(
        "|".join(set().union(*(ROLE_WORDS[role] for role in ("dark", "background", "probe")))), re.IGNORECASE
    )
    claims = defaultdict(list)
    for name in filter(pattern.search, names):
        claims[claimed_role(name.rpartition("/")[2]) or claimed_role(name)].append(name)
    darks = claims["dark"] + claims["background"]
    lone = darks + claims["probe"]
    return lone if len(lone) <= 2 else darks if len(darks) == 1 else []


def serial_numbers(names: Sequence[str]) -> list[int]:
    """Each file's place in the row, with gaps where files are missing."""
    rows = [
        [int(number) for number in re.findall(r"\d+", str(PurePosixPath(name).with_suffix("")))]
        for name in names
    ]
    for column in zip(*rows, strict=False):
        steps = [after - before for before, after in pairwise(column)]
        if steps and min(steps) == 1 and steps.count(1) >= len(steps) / 2:
            return [number - column[0] for number in column]
    return list(range(len(names)))
