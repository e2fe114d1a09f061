"""Where each frame of each shot is: which file, which image in it, which page."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import TypeAlias

import numpy as np

from eigenshot.arrays import Array
from eigenshot.compute.file_arrays import FileArray
from eigenshot.compute.threads import each
from eigenshot.errors import EigenshotError
from eigenshot.reading.formats.contents import MOST_FRAMES, Contents, position
from eigenshot.reading.layout import names
from eigenshot.reading.layout.datasets import holds_shots
from eigenshot.reading.layout.evidence import Evidence, look_like_densities
from eigenshot.reading.layout.listing import Listing
from eigenshot.reading.layout.names import Bundle
from eigenshot.reading.layout.order import natural

WHOLE_FRAME = slice(None), slice(None)
SAMPLED_SHOTS = 8  # that guesses are checked against

Read: TypeAlias = Callable[[Path], Contents]


@dataclass(frozen=True, slots=True)
class Address:
    """One frame."""

    path: Path
    image: str = ""
    page: int | None = None
    region: tuple[slice, slice] = WHOLE_FRAME

    def fetch(self, contents: Contents, *, later: bool = False) -> Array:
        """With `later`, a frame that is still in its file is not read: zeros of its shape and type stand in."""
        image = contents.images.get(self.image)
        if image is None or image.ndim != 2 + (self.page is not None) or (self.page or 0) >= len(image):
            raise EigenshotError(f"{self.path.name} does not hold the same frames as the other files")
        if later and isinstance(image, FileArray):
            return np.broadcast_to(image.dtype.type(0), image.shape[1:])[self.region]
        try:
            return (image if self.page is None else image[self.page])[self.region]
        except Exception as error:  # from a stack that is read only now
            raise EigenshotError(f"{self.path.name} can't be read: {error}") from error


Shot: TypeAlias = dict[str, Address]  # by label, and later by role


def lead_of(shot: Shot) -> Address:
    """The frame that the shot is named after."""
    return shot.get("atoms") or next(iter(shot.values()))


def fetch(shot: Shot, read: Read, *, later: bool = False) -> tuple[dict[str, Array], dict[Path, Contents]]:
    """A shot's frames, and the contents of its files. Each is read once."""
    files = {path: read(path) for path in dict.fromkeys(address.path for address in shot.values())}
    return {label: address.fetch(files[address.path], later=later) for label, address in shot.items()}, files


def labels_of(shots: Iterable[Mapping[str, object]]) -> list[str]:
    """All labels, in the order of the fullest shot."""
    return list(dict.fromkeys(label for shot in sorted(shots, key=len, reverse=True) for label in shot))


def sample(shots: Sequence[Shot], read: Read) -> list[dict[str, Array]]:
    """The frames of a few whole and readable shots from all over the run, in the commonest shape."""
    labels = labels_of(shots)
    whole = [shot for shot in shots if len(shot) == len(labels)]
    found, problem = [], f"no shot has all of the frames {', '.join(labels)}: add the missing files"
    stride = max(1, len(whole) // SAMPLED_SHOTS)
    # Uneven steps, since even ones can make a wrong period look right.
    count = min(SAMPLED_SHOTS, len(whole))
    first = [i * len(whole) // count + i % stride for i in range(count)]
    each(
        partial(_preload, read), list({address.path for index in first for address in whole[index].values()})
    )
    for shot in (whole[index] for index in dict.fromkeys([*first, *range(len(whole))])):
        try:
            frames = fetch({label: shot[label] for label in labels}, read)[0]
        except EigenshotError as error:
            problem = str(error)
            continue
        if len(shapes := {frame.shape for frame in frames.values()}) > 1:
            problem = (
                f"the frames of {shot[labels[0]].path.name} have mixed shapes, {sorted(shapes)}: pass frames"
            )
            continue
        found.append(frames)
        if len(found) == SAMPLED_SHOTS:
            break
    if not found:
        raise EigenshotError(problem)
    shape = Counter(frames[labels[0]].shape for frames in found).most_common(1)[0][0]
    return [frames for frames in found if frames[labels[0]].shape == shape]


def _preload(read: Read, path: Path) -> None:
    """Fill the reader's cache. A fault is met again, and told, when the file is wanted."""
    with suppress(EigenshotError):
        read(path)


def arrange(listing: Listing, read: Read, patterns: Mapping[str, str], least_period: int) -> list[Shot]:
    """Group all frames into shots.

    Args:
        patterns: The user's names or globs, by role.
        least_period: Frames a shot that the user's positions call for, or 0 to guess.
    """
    paths = {listing.name(path): Address(path) for path in listing.files}
    inner = structure(listing.files, read)
    if holds_shots(inner):
        found = (
            (name, a.path, image)
            for name, a in paths.items()
            for image in sorted(read(a.path).images, key=natural)
        )
        paths = {f"{name}/{image}.image": Address(path, image) for name, path, image in found}
        inner = Contents({"": next(iter(inner.images.values()))})
    if patterns and not any(names.matches(image, p) for image in inner.images for p in patterns.values()):
        return _expanded(names.by_patterns(list(paths), patterns), paths, read, inner)
    alone = [{"": name} for name in paths]
    if len(inner.images) > 1:
        return _expanded(alone, paths, read, inner)
    if least_period != 1 and (bundles := names.by_words(list(paths))):
        shots = _expanded(bundles, paths, read, inner)
        if (
            sum(map(bool, map(names.claimed_role, labels_of(shots)))) > 1
            or least_period
            or raw_evidence(shots, read)
        ):
            return shots
    if (image := inner.images[""]).ndim > 2:
        return _paged(listing.files, read, len(image), least_period)
    for bundles in names.by_digit(list(paths)):
        shots = _expanded(bundles, paths, read, inner)
        if len(labels_of(shots)) >= least_period > 1 or (not least_period and raw_evidence(shots, read)):
            return shots
    regular = names.without_strays(list(paths))
    row = dict(zip(names.serial_numbers(regular), map(paths.__getitem__, regular), strict=True))
    return _periodic(row, read, least_period, growing=listing.growing)


def structure(files: Sequence[Path], read: Read) -> Contents:
    """The contents of a typical file: the commonest structure among the first readable ones."""
    each(partial(_preload, read), files[:5])
    found, problems = [], []
    for path in files:
        try:
            found.append(read(path))
        except EigenshotError as error:
            problems.append(error)
        if len(found) == 5:
            break
    if not found:
        raise problems[0]
    forms = [tuple((name, image.shape[:-2]) for name, image in contents.images.items()) for contents in found]
    return found[forms.index(max(forms, key=forms.count))]


def _expanded(
    bundles: Sequence[Bundle], paths: Mapping[str, Address], read: Read, inner: Contents
) -> list[Shot]:
    """Shots from files with a label each, or images with a name each. A stack holds one frame a shot."""
    stacked = any(image.ndim > 2 for image in inner.images.values())
    shots: list[Shot] = []
    for bundle in bundles:
        frames = {
            label or image: replace(paths[name], image=image or paths[name].image)
            for label, name in bundle.items()
            for image in inner.images
        }
        lengths = {label: _length(address, read) for label, address in frames.items()} if stacked else {}
        if not any(lengths.values()):
            shots.append(frames)
            continue
        for page in range(max(lengths.values())):
            shots.append(
                {label: replace(a, page=page) if lengths[label] else a for label, a in frames.items()}
            )
    return shots


def _length(address: Address, read: Read) -> int:
    """The frames in a stack; 0 for one frame, or for a fault that reading the shot will report."""
    try:
        image = read(address.path).images[address.image]
    except (EigenshotError, KeyError):
        return 0
    return len(image) if image.ndim > 2 else 0


def _paged(files: Sequence[Path], read: Read, pages: int, least_period: int) -> list[Shot]:
    """Files of several pages: a shot each if they are few, else a row of frames."""
    if pages <= MOST_FRAMES:
        shots = [{position(page): Address(path, page=page) for page in range(pages)} for path in files]
        if least_period > 1 or (not least_period and raw_evidence(shots, read)):
            return shots
    rows = (
        {page: Address(path, page=page) for page in range(_length(Address(path), read))} or {0: Address(path)}
        for path in files
    )
    return _periodic(dict(enumerate(address for row in rows for address in row.values())), read, least_period)


def _periodic(
    row: Mapping[int, Address], read: Read, least_period: int, *, growing: bool = False
) -> list[Shot]:
    """Cut a numbered row of frames into shots. Going by the numbers, a gap shifts no later shot."""

    def cut(period: int, missing: int = 0) -> list[Shot]:
        shots: dict[int, Shot] = defaultdict(dict)
        for number, address in row.items():
            shot, place = divmod(number + missing, period)
            shots[shot][position(place)] = address
        return list(shots.values())

    if least_period == 1 or _densities(
        [{"": address} for address in islice(row.values(), MOST_FRAMES)], read
    ):
        return cut(max(1, least_period))
    plain = None
    for period in range(max(2, least_period), min(MOST_FRAMES, len(row)) + 1):
        evidence = raw_evidence(cut(period), read) if len(row) == period or len(row) >= 2 * period else None
        if evidence and evidence.dark:
            # If the row does not come out even, its first files may be missing: darks come last.
            early = [place for place in range(period - 1) if position(place) in evidence.dark]
            uneven = not growing and (max(row) + 1) % period and len(early) == len(evidence.dark) == 1
            return cut(period, period - 1 - early[0] if uneven else 0)
        if evidence and not plain:
            plain = period  # a shadow alone is weaker evidence, so a longer period with a dark wins
    return cut(plain or max(1, least_period))


def _densities(shots: Sequence[Shot], read: Read) -> bool:
    with suppress(EigenshotError):
        return look_like_densities(fetch(shot, read)[0][""] for shot in shots)
    return False


def raw_evidence(shots: Sequence[Shot], read: Read) -> Evidence | None:
    """The evidence, if it shows that these groups are shots of raw frames."""
    try:
        frames = sample(shots, read)
    except EigenshotError:
        return None
    if len(frames[0]) < 2 or look_like_densities(frames[0].values()):
        return None
    evidence = Evidence.of(frames)
    return evidence if evidence.look_like_shots() else None
