"""From scores to report rows."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import pyarrow as pa

from stylecore.metrics import METRICS, iou
from stylecore.metrics.runner import Score
from stylecore.reports.schema import IMAGES, INFLUENCES, SUMMARY
from stylecore.reports.store import Report


def to_report(scores: Mapping[str, Score], protocols: Mapping[str, str], context: Mapping[str, Any]) -> Report:
    """`context` holds the columns that all the rows share; those that it lacks stay empty."""
    summary, images, influences, now = [], [], [INFLUENCES.empty_table()], datetime.now(UTC)
    for name, score in scores.items():
        shared = {**context, "metric": name, "protocol": protocols[name]}
        better = name == iou.NAME or METRICS[name].higher_is_better
        summary.append(shared | vars(score.estimate) | {"higher_is_better": better, "created_at": now})
        images.append(pa.Table.from_pylist([shared | vars(picture) for picture in score.pictures], IMAGES))
        for side, values in zip(("input", "real"), score.estimate.influences if score.keys else (), strict=False):
            keys = score.keys if side == "input" else map(str, range(len(values)))
            rows = [shared | {"side": side, "key": k, "value": v} for k, v in zip(keys, values, strict=True)]
            influences.append(pa.Table.from_pylist(rows, INFLUENCES))
    return Report(pa.Table.from_pylist(summary, SUMMARY), pa.concat_tables(images), pa.concat_tables(influences))
