"""A dataset's pictures at a model's size, as inputs or as a real set."""

from collections.abc import Sequence
from functools import cache

import torch

from stylecore.console import track
from stylecore.datasets.reader import Dataset, Row
from stylecore.images import Picture, fit
from stylecore.metrics.base import Features
from stylecore.metrics.features import cached, extract
from stylecore.metrics.runner import RealSet
from stylecore.parallel import ordered_map
from stylecore.storage import fingerprint
from stylecore.workspace import Workspace


def at_size(dataset: Dataset, row: Row, size: int) -> Picture:
    return fit(dataset.sample(row).picture, size)


def real_set(
    dataset: Dataset, rows: Sequence[Row], label: str, size: int, workspace: Workspace, device: torch.device
) -> RealSet:
    def compute() -> Features:
        pictures = ordered_map(lambda row: (row.key, at_size(dataset, row, size)), rows)
        return extract(track(pictures, f"Features of {label}", len(rows)), device)

    content = fingerprint([row.stored_sha256 for row in rows])
    return RealSet(
        f"{label} ({len(rows)} pictures, {content})",
        cache(lambda: cached(workspace.cache / "features", f"{content} {size}", compute)),
    )
