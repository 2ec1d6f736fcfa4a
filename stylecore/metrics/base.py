"""The two kinds of metric. Both read uint8 RGB pictures and never a model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import stdtrit

from stylecore.errors import BadFileError
from stylecore.images import LabelMap, Picture
from stylecore.pretrained import Weights

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Estimate:
    """A figure with its 95% interval, or none with the reason in `note`."""

    count: int
    value: float | None = None
    ci_low: float | None = None
    ci_high: float | None = None
    note: str = ""
    influences: Sequence[Floats] = field(default=(), compare=False, repr=False)

    @classmethod
    def around(cls, value: float, influences: Sequence[Floats], bounds: tuple[float, float]) -> Self:
        """A Student interval from each picture's influence on `value`, one array for each independent set.

        For a mean, the influences are the pictures' own values, and this is the textbook interval.
        """
        count, smallest = len(influences[0]), min(map(len, influences))
        if smallest < 2:
            return cls(count, value, note="one picture gives no interval")
        error = math.sqrt(sum(influence.var(ddof=1) / len(influence) for influence in influences))
        margin = float(stdtrit(smallest - 1, 0.975)) * error
        low, high = np.clip([value - margin, value + margin], *bounds)
        return cls(count, value, min(value, float(low)), max(value, float(high)), influences=influences)

    def noting(self, note: str) -> Self:
        return replace(self, note="; ".join(filter(None, (self.note, note))))


@dataclass(frozen=True)
class Features:
    """Inception's pooled features for a set of pictures, in key order."""

    pooled: torch.Tensor
    distinct: int
    """How many of the pictures differ from each other."""
    per_key: int = 1
    """How many pictures in a row are outputs of one input."""

    def __len__(self) -> int:
        return len(self.pooled)

    def by_key(self, influences: Floats) -> Floats:
        """Outputs of one input are not independent, so an interval counts them as one."""
        return influences.reshape(-1, self.per_key).mean(1)


@dataclass(frozen=True)
class Target:
    """The target domain's real pictures, at the outputs' size."""

    partner: Callable[[str], Picture]
    """The one that an input's key draws."""
    shapes: Callable[[], LabelMap]
    """All their masks, stacked."""


@dataclass(frozen=True)
class Pair:
    key: str
    source_path: str
    source: Picture
    output: Picture
    mask: LabelMap | None = None
    new_mask: LabelMap | None = None
    target: Target | None = None


def input_and_output(pair: Pair) -> tuple[Picture, Picture]:
    if pair.source.shape != pair.output.shape:
        raise BadFileError("the output's size differs from the input's")
    return pair.source, pair.output


@dataclass(frozen=True)
class PictureMetric:
    """Measures the two `operands` of each pair. Either function raises BadFileError for a pair that it cannot score."""

    protocol: str
    higher_is_better: bool
    measure: Callable[[Picture, Picture, torch.device], float]
    bounds: tuple[float, float] = (0, math.inf)
    weights: Weights | None = None
    operands: Callable[[Pair], tuple[Picture, Picture]] = input_and_output
    needs_real: bool = False


@dataclass(frozen=True)
class SetMetric:
    """Judges the outputs as a set. `estimate` takes their features, then the real set's if it needs one."""

    protocol: str
    higher_is_better: bool
    estimate: Callable[..., Estimate]
    minimum: int
    """The fewest distinct pictures, in each set, that give a value."""
    needs_real: bool
    weights: Weights


Metric = PictureMetric | SetMetric
