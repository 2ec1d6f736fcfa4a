"""What datasets hand to the rest of the program."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

from stylecore.errors import BadFileError
from stylecore.images import LabelMap, Picture, fit

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)
MIN_SIZE, MAX_SIZE = 16, 4096
"""Of the sides at which pictures are evaluated."""


@dataclass(frozen=True)
class Sample:
    key: str
    picture: Picture
    domains: tuple[str, ...] = ()
    labels: LabelMap | None = None

    @property
    def mask(self) -> LabelMap:
        """The labels of a sample that must have some."""
        if self.labels is None:
            raise BadFileError("it has no mask")
        return self.labels

    def mapped(self, change: Callable[[Picture | LabelMap], Picture | LabelMap]) -> Self:
        """The sample with one geometric change made to both picture and label map."""
        return replace(self, picture=change(self.picture), labels=None if self.labels is None else change(self.labels))


@dataclass(frozen=True)
class Frame:
    """A model's size, to which evaluation brings inputs and real pictures in one way."""

    width: int
    aspect: float = 1

    @property
    def height(self) -> int:
        return round(self.width * self.aspect)

    def fit(self, sample: Sample) -> Sample:
        return sample.mapped(lambda pixels: fit(pixels, self.width, self.height))

    def __str__(self) -> str:
        return f"{self.width} px centre square" if self.aspect == 1 else f"{self.width} x {self.height} px centre"


Needs = Literal["pictures", "garments", "classes"]
"""What a method's samples hold as labels: nothing, their domain's garment instances, or the parser's classes."""

Batch = list[list[Sample]]
"""One step's samples, all of one size: a list for each of the run's domains, in their order."""
