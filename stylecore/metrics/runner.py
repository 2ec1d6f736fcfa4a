"""Scoring a stream of pictures with any choice of metrics, in one pass. Parts of a set can be measured apart."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from stylecore.devices import exact_inference
from stylecore.errors import BadFileError
from stylecore.metrics.base import Estimate, Extracted, Features, Metric, Pair, PictureMetric, SetMetric
from stylecore.metrics.features import FeatureCollector
from stylecore.nets.backbones import Inception
from stylecore.samples import Frame


@dataclass(frozen=True)
class PictureScore:
    key: str
    source_path: str
    value: float | None
    note: str = ""


@dataclass(frozen=True)
class RealSet:
    """Real pictures of the target domain. Their features are asked for only if a metric uses them."""

    description: str
    features: Callable[[type[Inception]], Features]


@dataclass(frozen=True)
class Score:
    estimate: Estimate
    pictures: Sequence[PictureScore] = ()
    keys: Sequence[str] = ()
    """For a set metric, the inputs in the order of the estimate's first influences."""


@dataclass(frozen=True)
class Measured:
    rows: Mapping[str, Sequence[PictureScore]]
    features: Extracted


def described(metric: Metric, frame: Frame | None, real: RealSet | None) -> str:
    """All that must be equal for two figures to be comparable, apart from the inputs."""
    parts = [metric.protocol, str(frame) if frame else "pictures as they are"]
    if metric.needs_real and real:
        parts.append(f"real set: {real.description}")
    return "; ".join(parts)


class Meter:
    """Takes pairs one by one, and keeps their figures and features alone."""

    def __init__(self, metrics: Mapping[str, Metric], device: torch.device, *, has_real: bool = True) -> None:
        self.per_picture = {name: metric for name, metric in metrics.items() if isinstance(metric, PictureMetric)}
        self.rows: dict[str, list[PictureScore]] = {name: [] for name in self.per_picture}
        networks = [m.network for m in metrics.values() if isinstance(m, SetMetric) and (has_real or not m.needs_real)]
        self.device, self.collector = device, FeatureCollector(device, networks[0]) if networks else None

    def add(self, pair: Pair) -> None:
        for name, metric in self.per_picture.items():
            try:
                with exact_inference(self.device):
                    row = PictureScore(pair.key, pair.source_path, metric.score(pair, self.device))
            except BadFileError as error:
                row = PictureScore(pair.key, pair.source_path, None, str(error))
            self.rows[name].append(row)
        if self.collector:
            for output in (pair.output, *pair.further):
                self.collector.add(pair.key, output)

    def result(self) -> Measured:
        return Measured(self.rows, self.collector.extracted() if self.collector else {})


def summarise(parts: Sequence[Measured], metrics: Mapping[str, Metric], real: RealSet | None) -> dict[str, Score]:
    extracted = {key: value for part in parts for key, value in part.features.items()}
    outputs, scores = Features.of(extracted), {}
    for name, metric in metrics.items():
        if isinstance(metric, SetMetric):
            scores[name] = Score(estimate_set(metric, outputs, real), keys=sorted(extracted))
        else:
            rows = [row for part in parts for row in part.rows[name]]
            scores[name] = Score(_mean(metric, rows), rows)
    return scores


def score_pairs(
    pairs: Iterable[Pair], metrics: Mapping[str, Metric], real: RealSet | None, device: torch.device
) -> dict[str, Score]:
    meter = Meter(metrics, device, has_real=real is not None)
    for pair in pairs:
        meter.add(pair)
    return summarise([meter.result()], metrics, real)


def _mean(metric: PictureMetric, rows: Sequence[PictureScore]) -> Estimate:
    values = np.sort([row.value for row in rows if row.value is not None])
    finite = values[np.isfinite(values)]
    if len(finite):
        estimate = Estimate.around(float(finite.mean()), [finite], metric.bounds)
        if identical := len(values) - len(finite):
            estimate = estimate.noting(f"{identical} identical to their input, counted apart from the mean")
    elif len(values):
        estimate = Estimate(len(values), math.inf, note="every output is identical to its input")
    else:
        estimate = Estimate(0)
    for reason, count in Counter(row.note for row in rows if row.value is None).most_common(3):
        estimate = estimate.noting(f"{count} not scored: {reason}")
    return estimate


def estimate_set(metric: SetMetric, outputs: Features, real: RealSet | None) -> Estimate:
    count = len(outputs) // outputs.per_key
    if metric.needs_real and real is None:
        return Estimate(count, note="needs real pictures of the target domain (--real)")
    sets = {"outputs": outputs}
    if metric.needs_real and real and outputs.distinct >= metric.minimum:
        sets["real pictures"] = real.features(metric.network)
    for name, features in sets.items():
        if (distinct := min(features.distinct, len(features) // features.per_key)) < metric.minimum:
            return Estimate(
                count,
                note=f"needs {metric.minimum} distinct {'inputs' if features.per_key > 1 else name}, has {distinct}",
            )
    estimate = metric.estimate(outputs, sets.get("real pictures", metric.network))
    for name, features in sets.items():
        if features.distinct < len(features):
            estimate = estimate.noting(f"only {features.distinct} of the {len(features)} {name} differ")
    return estimate
