"""The two kinds of metric. Both read uint8 RGB pictures and never a model."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch
from numpy.typing import NDArray
from scipy.special import stdtrit

from stylecore.errors import BadFileError
from stylecore.images import LabelMap, Picture
from stylecore.metrics.protocols import Protocol
from stylecore.nets.backbones import Inception
from stylecore.pretrained import Weights

Floats = NDArray[np.float64]
Extracted = dict[str, list[tuple[str, NDArray[np.float32]]]]
"""By key, each picture's checksum and Inception features."""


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

    @classmethod
    def of(cls, extracted: Extracted) -> Self:
        if not extracted:
            return cls(torch.empty(0, 0), 0)
        contents, rows = zip(*(item for key in sorted(extracted) for item in extracted[key]), strict=True)
        return cls(torch.from_numpy(np.stack(rows)), len(set(contents)), len(rows) // len(extracted))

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
    further: Sequence[Picture] = ()
    """The input's other outputs, where a method has many styles."""
    memo: dict[str, Any] = field(default_factory=dict)
    """Work on the outputs that several metrics share."""
    source_memo: dict[str, Any] = field(default_factory=dict)
    """Work on the input, which its pairs with other runs' outputs share."""


def input_and_output(pair: Pair) -> tuple[Picture, Picture]:
    if pair.source.shape != pair.output.shape:
        raise BadFileError("the output's size differs from the input's")
    return pair.source, pair.output


Scorer = Callable[[Pair, torch.device], float]
Operands = Callable[[Pair], tuple[Picture, Picture]]
Measure = Callable[[Picture, Picture, torch.device], float]


def _mean_over_outputs(measure: Measure, operands: Operands, pair: Pair, device: torch.device) -> float:
    outputs = (pair.output, *pair.further)
    return sum(measure(*operands(replace(pair, output=output)), device) for output in outputs) / len(outputs)


def comparing(measure: Measure, operands: Operands = input_and_output) -> Scorer:
    return partial(_mean_over_outputs, measure, operands)


@dataclass(frozen=True)
class PictureMetric:
    """A figure for each input. `score` raises BadFileError for a pair that it cannot score."""

    protocol: str
    higher_is_better: bool
    score: Scorer
    bounds: tuple[float, float] = (0, math.inf)
    weights: Weights | None = None
    needs_real: bool = False
    variant: Callable[[Protocol], "PictureMetric"] | None = None

    def under(self, protocol: Protocol) -> "PictureMetric":
        return self.variant(protocol) if self.variant else self


@dataclass(frozen=True)
class SetMetric:
    """Judges the outputs as a set. `estimate` takes their features, and the real set's or else the network."""

    details: tuple[str, ...]
    higher_is_better: bool
    estimate: Callable[[Features, Any], Estimate]
    minimum: int
    """The fewest distinct pictures, in each set, that give a value."""
    needs_real: bool
    network: type[Inception] = Inception

    @property
    def protocol(self) -> str:
        return "; ".join([self.network.described(), *self.details])

    @property
    def weights(self) -> Weights:
        return self.network.weights

    def under(self, protocol: Protocol) -> Self:
        return replace(self, network=protocol.inception)


Metric = PictureMetric | SetMetric
