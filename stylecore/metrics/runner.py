"""Scoring a stream of pictures with any choice of metrics, in one pass."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from stylecore.devices import exact_inference
from stylecore.errors import BadFileError
from stylecore.metrics.base import Estimate, Features, Metric, Pair, PictureMetric, SetMetric
from stylecore.metrics.features import FeatureCollector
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
    features: Callable[[], Features]


@dataclass(frozen=True)
class Score:
    estimate: Estimate
    pictures: Sequence[PictureScore] = ()
    keys: Sequence[str] = ()
    """For a set metric, the inputs in the order of the estimate's first influences."""


def protocol(metric: Metric, frame: Frame | None, real: RealSet | None) -> str:
    """All that must be equal for two figures to be comparable, apart from the inputs."""
    parts = [metric.protocol, str(frame) if frame else "pictures as they are"]
    if metric.needs_real and real:
        parts.append(f"real set: {real.description}")
    return "; ".join(parts)


def score_pairs(
    pairs: Iterable[Pair], metrics: Mapping[str, Metric], real: RealSet | None, device: torch.device
) -> dict[str, Score]:
    per_picture = {name: metric for name, metric in metrics.items() if isinstance(metric, PictureMetric)}
    rows: dict[str, list[PictureScore]] = {name: [] for name in per_picture}
    collector = FeatureCollector(device)
    collecting = any(isinstance(m, SetMetric) and (real or not m.needs_real) for m in metrics.values())
    for pair in pairs:
        for name, metric in per_picture.items():
            rows[name].append(_measure(metric, pair, device))
        if collecting:
            collector.add(pair.key, pair.output)
    outputs = collector.result()
    return {
        name: Score(estimate_set(metric, outputs, real), keys=sorted(collector.pooled))
        if isinstance(metric, SetMetric)
        else Score(_mean(metric, rows[name]), rows[name])
        for name, metric in metrics.items()
    }


def _measure(metric: PictureMetric, pair: Pair, device: torch.device) -> PictureScore:
    try:
        with exact_inference(device):
            return PictureScore(pair.key, pair.source_path, metric.measure(*metric.operands(pair), device))
    except BadFileError as error:
        return PictureScore(pair.key, pair.source_path, None, str(error))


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
    if metric.needs_real and real is None:
        return Estimate(len(outputs), note="needs real pictures of the target domain (--real)")
    sets = {"outputs": outputs}
    if metric.needs_real and real and outputs.distinct >= metric.minimum:
        sets["real pictures"] = real.features()
    for name, features in sets.items():
        if (distinct := min(features.distinct, len(features) // features.per_key)) < metric.minimum:
            return Estimate(len(outputs), note=f"needs {metric.minimum} distinct {name}, has {distinct}")
    estimate = metric.estimate(*sets.values())
    for name, features in sets.items():
        if features.distinct < len(features):
            estimate = estimate.noting(f"only {features.distinct} of the {len(features)} {name} differ")
    return estimate
