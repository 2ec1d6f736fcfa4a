"""From scores to report rows."""

from collections.abc import Mapping
from dataclasses import asdict
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from stylecore.metrics import METRICS, iou
from stylecore.metrics.runner import Score
from stylecore.reports.schema import IMAGES, SUMMARY
from stylecore.reports.store import Report


def to_report(scores: Mapping[str, Score], protocols: Mapping[str, str], context: Mapping[str, Any]) -> Report:
    """`context` holds the columns that all the rows share; those that it lacks stay empty."""
    summary, images, now = [], [], datetime.now(UTC)
    for name, score in scores.items():
        shared = {**context, "metric": name, "protocol": protocols[name]}
        better = name == iou.NAME or METRICS[name].higher_is_better
        summary.append(shared | asdict(score.estimate) | {"higher_is_better": better, "created_at": now})
        images.append(pa.Table.from_pylist([shared | vars(picture) for picture in score.pictures], IMAGES))
    return Report(pa.Table.from_pylist(summary, SUMMARY), pa.concat_tables(images))
