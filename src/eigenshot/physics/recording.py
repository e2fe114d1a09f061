"""The sources of a multichannel recording."""

from dataclasses import dataclass
from typing import Any

from eigenshot.arrays import Array
from eigenshot.result import Result
from eigenshot.separation.convolutive.iva import ConvolutiveSeparation
from eigenshot.separation.decomposition import Decomposition


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class SeparatedRecording(Result):
    """What `eigenshot separate` saves.

    Attributes:
        separation: From `ica` or `iva`.
        rate: Samples a second, if the file says.
        dropped: The sources that the cleaned recording lacks.
    """

    separation: Decomposition | ConvolutiveSeparation
    channels: tuple[str, ...]
    rate: float | None
    dropped: tuple[int, ...]
    note: str
    recipe: dict[str, Any]

    @property
    def sources(self) -> Array:
        """`(time, k)`."""
        return (
            self.separation.weights if isinstance(self.separation, Decomposition) else self.separation.sources
        )
