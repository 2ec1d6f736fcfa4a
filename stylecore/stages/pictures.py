"""A dataset's pictures at a model's size, as inputs or as a real set."""

from collections.abc import Callable, Sequence
from functools import cache, partial

import numpy as np

from stylecore.datasets.reader import Dataset, Row
from stylecore.devices import pick_device
from stylecore.images import LabelMap, Picture
from stylecore.metrics.base import Extracted, Features, Target
from stylecore.metrics.features import FeatureCollector, cached
from stylecore.metrics.runner import RealSet
from stylecore.nets.backbones import Inception
from stylecore.parallel import in_shards, ordered_map, spread
from stylecore.samples import Frame, Sample
from stylecore.storage import fingerprint
from stylecore.workspace import Workspace


def framed(dataset: Dataset, row: Row, domain: str, frame: Frame) -> Sample:
    """With the domain's garment as its labels, where the dataset has that."""
    return frame.fit(dataset.sample_for("garments", row, domain))


def real_set(
    dataset: Dataset, rows: Sequence[Row], label: str, frame: Frame, workspace: Workspace, device: str | None
) -> RealSet:
    content = fingerprint([row.stored_sha256 for row in rows])

    def features(network: type[Inception]) -> Features:
        def compute() -> Features:
            parts = spread(
                partial(_extracted, dataset, frame, network, device), in_shards(rows), f"Features of {label}"
            )
            return Features.of({key: value for part in parts for key, value in part.items()})

        return cached(workspace.cache / "features", network, f"{content} {frame}", compute)

    return RealSet(f"{label} ({len(rows)} pictures, {content})", cache(features))  # type: ignore[arg-type]


def _extracted(
    dataset: Dataset,
    frame: Frame,
    network: type[Inception],
    device: str | None,
    rows: Sequence[Row],
    advance: Callable[[int], None],
) -> Extracted:
    collector = FeatureCollector(pick_device(device), network)
    for sample in ordered_map(lambda row: frame.fit(dataset.sample(row)), rows):
        collector.add(sample.key, sample.picture)
        advance(1)
    return collector.extracted()


def target_domain(dataset: Dataset, domain: str, frame: Frame) -> Target:
    rows = cache(lambda: dataset.rows(domain))

    def partner(key: str) -> Picture:
        """Drawn by the input's key alone, so that every method is compared with the same picture."""
        return frame.fit(dataset.sample(rows()[int(fingerprint(key), 16) % len(rows())])).picture

    @cache
    def shapes() -> LabelMap:
        return np.stack(list(ordered_map(lambda row: framed(dataset, row, domain, frame).mask, rows())))

    return Target(partner, shapes)
