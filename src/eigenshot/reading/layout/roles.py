"""Which frame is which: guessed from the labels, and checked against the counts."""

import re
from collections.abc import Sequence
from itertools import permutations

from eigenshot.errors import EigenshotError
from eigenshot.reading.formats.contents import MOST_FRAMES
from eigenshot.reading.layout.evidence import CLEAR_SHADOW, Evidence
from eigenshot.reading.layout.names import ROLE_WORDS, claimed_role, words

POSITION = r"frame \d+"


def guess_roles(evidence: Evidence) -> tuple[dict[str, str], str]:
    """The label of each role's frame, and the evidence in words."""
    labels, dark = list(evidence.thumbnails), evidence.dark
    lit = [label for label in labels if label not in dark]
    if len(labels) == 2:
        for image, background in permutations(labels):
            claimed = _claims(labels)[background] in ("dark", "background")
            if claimed and background not in dark and evidence.glows(image, background):
                return {"atoms": image, "dark": background}, f"the cloud glows in {image}"
        named = [label for label in _named(labels, "dark") if not _has_shadow(evidence, label)]
        dark, lit = dark or named, [label for label in lit if label not in named]
    if len(lit) < 2:
        raise EigenshotError(
            f"only one of the frames {_listed(labels)} has light, so the probe or the atoms frame is missing: "
            f"add it or, for fluorescence images, pass {option(atoms=(lit or labels)[0], dark=dark[-1])}"
        )
    atoms, probe = _atoms_and_probe(evidence, lit)
    roles = {"atoms": atoms, "probe": probe} | _darks(labels, dark, atoms, probe)
    shadow = evidence.shadow(atoms, probe)
    reasons = [
        f"the shadow is in {atoms} ({shadow:.0f} σ)" if shadow > CLEAR_SHADOW else "no clear shadow to check"
    ]
    reasons.append("mean counts " + ", ".join(f"{evidence.level(label):.4g}" for label in roles.values()))
    return roles, "; ".join(reasons)


def _has_shadow(evidence: Evidence, label: str) -> bool:
    """Some labs call the frame with the shadow the dark one."""
    return any(
        evidence.shadow(label, other) > CLEAR_SHADOW for other in evidence.thumbnails if other != label
    )


def _atoms_and_probe(evidence: Evidence, lit: Sequence[str]) -> tuple[str, str]:
    atoms, probes = _named(lit, "atoms"), _named(lit, "probe") or _named(lit, "background")
    pairs = [(a, p) for a, p in permutations(lit, 2) if a in (atoms or lit) and p in (probes or lit)]
    # Of several probes, the next frame is the likeliest, then the one before.
    pairs.sort(key=lambda pair: abs(lit.index(pair[1]) - lit.index(pair[0]) - 0.25))
    shadows = {pair: evidence.shadow(*pair) for pair in pairs or permutations(lit, 2)}
    best = max(shadows, key=shadows.__getitem__)
    best = next(
        pair for pair in shadows if pair[0] == best[0] and shadows[pair] >= min(shadows[best], CLEAR_SHADOW)
    )
    if len(shadows) == 1 and shadows[best] < -CLEAR_SHADOW:
        raise EigenshotError(
            f"by their names {best[0]!r} has the atoms and {best[1]!r} is the probe, but the shadow is in "
            f"{best[1]!r}: if so, pass {option(atoms=best[1], probe=best[0])}"
        )
    shadowed = {pair[0] for pair, shadow in shadows.items() if shadow > CLEAR_SHADOW}
    if len(shadows) > 1 and (not shadowed or (len(shadowed) > 1 and len(atoms) > 1)):
        raise EigenshotError(
            f"can't tell which of the frames {_listed(lit)} has the atoms: "
            f"say so, with {' or '.join(option(atoms=a, probe=p) for a, p in list(shadows)[:MOST_FRAMES])}"
        )
    return best


def _darks(labels: Sequence[str], dark: Sequence[str], atoms: str, probe: str) -> dict[str, str]:
    dark = [label for label in dark if _claims(labels)[label] in ("dark", "background")] or dark
    first, second = sorted(
        ("atoms", "probe"), key=lambda role: labels.index(atoms if role == "atoms" else probe)
    )
    last_lit = max(labels.index(atoms), labels.index(probe))
    junk_first = len(dark) > 1 and dark[0] == labels[0] and labels.index(dark[1]) > last_lit
    if (
        len(dark) == 2
        and (
            owned := {
                role: label
                for label in dark
                for role in (first, second)
                if set(words(label)) & ROLE_WORDS[role]
            }
        ).keys()
        == {first, second}
        and len(set(owned.values())) == 2
    ):
        return {f"{role}_dark": label for role, label in owned.items()}
    dark = dark[1:] if junk_first else dark
    if len(dark) > 1:
        return {f"{first}_dark": dark[-2], f"{second}_dark": dark[-1]}
    return {"dark": dark[0]} if dark else {}


def _claims(labels: Sequence[str]) -> dict[str, str | None]:
    """A word that all labels have, such as the exposure's name, claims nothing."""
    common = set.intersection(*(set(words(label)) for label in labels))
    return {
        label: claimed_role(" ".join(word for word in words(label) if word not in common)) for label in labels
    }


def _named(labels: Sequence[str], role: str) -> list[str]:
    return [label for label, claim in _claims(labels).items() if claim == role]


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(map(repr, labels))


def option(**roles: str) -> str:
    """The `frames` option as it is typed on the command line."""
    values = (
        f"{role}={label[6:] if re.fullmatch(POSITION, label) else repr(label)}"
        for role, label in roles.items()
    )
    return f'--frames "{", ".join(values)}"'
