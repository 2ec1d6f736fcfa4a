"""What datasets hand to the rest of the program."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, Self, get_args

from stylecore.images import LabelMap, Picture

Split = Literal["train", "val", "test"]
SPLITS: tuple[Split, ...] = get_args(Split)


@dataclass(frozen=True)
class Sample:
    key: str
    picture: Picture
    domains: tuple[str, ...]
    labels: LabelMap | None = None

    def mapped(self, change: Callable[[Picture | LabelMap], Picture | LabelMap]) -> Self:
        """The sample with one geometric change made to both picture and label map."""
        return replace(self, picture=change(self.picture), labels=None if self.labels is None else change(self.labels))


Batch = list[list[Sample]]
"""One step's samples, all of one size: a list for each of the run's domains, in their order."""
