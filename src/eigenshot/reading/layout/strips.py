"""Raw frames that lie side by side in one image, as a camera's kinetics mode leaves them."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np

from eigenshot.arrays import Array
from eigenshot.errors import EigenshotError
from eigenshot.reading.layout.evidence import CLEAR_SHADOW, Evidence, look_like_densities
from eigenshot.reading.layout.grouping import Address, Read, Shot, sample
from eigenshot.reading.layout.listing import Listing
from eigenshot.reading.layout.names import forms
from eigenshot.reading.layout.roles import guess_roles

NARROWEST = 16  # pixels
ALIKE = 0.4  # of the beam's range: two exposures differ by less, and two halves of one image by more


def strips_of(listing: Listing, shots: Sequence[Shot], read: Read) -> dict[str, Any] | None:
    """The `frames` option for these shots of one image each, if they hold strips."""
    images = [frame for shot in sample(shots, read) for frame in shot.values()][-3:]
    for count, (axis, name) in product((4, 3, 2), enumerate(("rows", "columns"))):
        size = images[0].shape[axis] // count
        if images[0].shape[axis] % count or size < NARROWEST or look_like_densities(images[:1]):
            continue
        evidence = Evidence.of(
            [{str(i): strip for i, strip in enumerate(np.split(image, count, axis))} for image in images]
        )
        lit = [label for label in evidence.thumbnails if label not in evidence.dark]
        if len(lit) == 2 and _alike(evidence, *lit) and abs(evidence.shadow(*lit)) > CLEAR_SHADOW:
            places = {role: int(label) * size for role, label in guess_roles(evidence)[0].items()}
            frames: dict[str, Any] = {role: {name: [start, start + size]} for role, start in places.items()}
            return frames if evidence.dark else frames | _dark_file(listing, read, images[-1])
    return None


def _alike(evidence: Evidence, *labels: str) -> bool:
    first, second = (evidence.thumbnails[label].mean(axis=0).ravel() for label in labels)
    return bool(
        np.ptp(np.quantile(first - second, [0.1, 0.9])) < ALIKE * np.ptp(np.quantile(first, [0.1, 0.9]))
    )


def _dark_file(listing: Listing, read: Read, lit: Array) -> dict[str, Any]:
    """The one file that is named unlike the others, if it has no light."""
    names = list(map(listing.name, listing.files))
    odd = [name for name, count in zip(names, forms(names), strict=True) if count == 1]
    if len(odd) != 1:
        return {}
    try:
        frame = Address(listing.root / odd[0]).fetch(read(listing.root / odd[0]))
    except EigenshotError:
        return {}
    dark = frame.shape == lit.shape and Evidence.of([{"a": lit, "b": lit, "odd": frame}]).dark == ["odd"]
    return {"dark": {"file": odd[0]}} if dark else {}
