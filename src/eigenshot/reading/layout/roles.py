"""Which frame is which: guessed from the labels, and checked against the counts."""

from collections.abc import Sequence
from itertools import permutations

from eigenshot.errors import EigenshotError
from eigenshot.reading.layout.evidence import CLEAR_SHADOW, Evidence
from eigenshot.reading.layout.names import ROLE_WORDS, claimed_role, words


def guess_roles(evidence: Evidence) -> tuple[dict[str, str], str]:
    """The label of each role's frame, and the evidence in words."""
    labels, dark = list(evidence.thumbnails), evidence.dark
    lit = [label for label in labels if label not in dark]
    if len(labels) == 2 and (named := _named(labels, "dark")):
        dark, lit = named, [label for label in labels if label not in named]
    if len(lit) < 2:
        raise EigenshotError(
            f"only one of the frames {_listed(labels)} has light, so the probe or the atoms frame is missing: "
            f"add it or, for fluorescence images, pass {_option(atoms=(lit or labels)[0], dark=dark[0])}"
        )
    if wrong := _named(lit, "dark"):
        raise EigenshotError(
            f"the frame {wrong[0]!r} is named as dark but has light: "
            f"say which is which, as in {_option(atoms=lit[0], probe=lit[1])}"
        )
    atoms, probe = _atoms_and_probe(evidence, lit)
    roles = {"atoms": atoms, "probe": probe} | _darks(labels, dark, atoms, probe)
    shadow = evidence.shadow(atoms, probe)
    reasons = [
        f"the shadow is in {atoms} ({shadow:.0f} σ)" if shadow > CLEAR_SHADOW else "no clear shadow to check"
    ]
    reasons.append("mean counts " + ", ".join(f"{evidence.level(label):.4g}" for label in roles.values()))
    return roles, "; ".join(reasons)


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
            f"{best[1]!r}: if so, pass {_option(atoms=best[1], probe=best[0])}"
        )
    shadowed = {pair[0] for pair, shadow in shadows.items() if shadow > CLEAR_SHADOW}
    if len(shadows) > 1 and (not shadowed or (len(shadowed) > 1 and len(atoms) > 1)):
        raise EigenshotError(
            f"can't tell which of the frames {_listed(lit)} has the atoms: "
            f"say so, as in {_option(atoms=lit[0], probe=lit[-1])}"
        )
    return best


def _darks(labels: Sequence[str], dark: Sequence[str], atoms: str, probe: str) -> dict[str, str]:
    dark = _named(dark, "dark") or dark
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


def _named(labels: Sequence[str], role: str) -> list[str]:
    return [label for label in labels if claimed_role(label) == role]


def _listed(labels: Sequence[str]) -> str:
    return ", ".join(map(repr, labels))


def _option(**roles: str) -> str:
    """The `frames` option as it is typed on the command line."""
    values = (
        f"{role}={label[6:] if label.startswith('frame ') else repr(label)}" for role, label in roles.items()
    )
    return f'--frames "{", ".join(values)}"'
