"""A dataset's pictures at a model's size, as inputs or as a real set."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import torch

from stylecore.console import track
from stylecore.datasets.reader import Dataset, Row
from stylecore.images import LabelMap, Picture
from stylecore.metrics.base import Features, Target
from stylecore.metrics.features import cached, extract
from stylecore.metrics.runner import RealSet
from stylecore.parallel import ordered_map
from stylecore.samples import Frame, Sample
from stylecore.storage import fingerprint
from stylecore.workspace import Workspace


def framed(dataset: Dataset, row: Row, domain: str, frame: Frame) -> Sample:
    """With the domain's garment as its labels, where the dataset has that."""
    return frame.fit(dataset.sample_for("garments", row, domain))


def real_set(
    dataset: Dataset, rows: Sequence[Row], label: str, frame: Frame, workspace: Workspace, device: torch.device
) -> RealSet:
    def compute() -> Features:
        pictures = ordered_map(lambda row: (row.key, frame.fit(dataset.sample(row)).picture), rows)
        return extract(track(pictures, f"Features of {label}", len(rows)), device)

    content = fingerprint([row.stored_sha256 for row in rows])
    return RealSet(
        f"{label} ({len(rows)} pictures, {content})",
        cache(lambda: cached(workspace.cache / "features", f"{content} {frame}", compute)),
    )


def target_domain(dataset: Dataset, domain: str, frame: Frame) -> Target:
    rows = dataset.rows(domain)

    def partner(key: str) -> Picture:
        """Drawn by the input's key alone, so that every method is compared with the same picture."""
        return frame.fit(dataset.sample(rows[int(fingerprint(key), 16) % len(rows)])).picture

    @cache
    def shapes() -> LabelMap:
        return np.stack(list(ordered_map(lambda row: framed(dataset, row, domain, frame).mask, rows)))

    return Target(partner, shapes)
