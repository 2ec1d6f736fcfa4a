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
    summary, images, influences, now = [], [IMAGES.empty_table()], [INFLUENCES.empty_table()], datetime.now(UTC)
    for name, score in scores.items():
        shared = {**context, "metric": name, "protocol": protocols[name]}
        better = name == iou.NAME or METRICS[name].higher_is_better
        summary.append(shared | vars(score.estimate) | {"higher_is_better": better, "created_at": now})
        columns = {
            key: [getattr(row, key) for row in score.pictures] for key in ("key", "source_path", "value", "note")
        }
        images.append(_table(IMAGES, shared, columns))
        for side, values in zip(("input", "real"), score.estimate.influences if score.keys else (), strict=False):
            keys = score.keys if side == "input" else list(map(str, range(len(values))))
            influences.append(_table(INFLUENCES, shared | {"side": side}, {"key": keys, "value": values}))
    return Report(pa.Table.from_pylist(summary, SUMMARY), pa.concat_tables(images), pa.concat_tables(influences))


def _table(schema: pa.Schema, shared: Mapping[str, Any], columns: Mapping[str, Any]) -> pa.Table:
    count = len(columns["key"])
    repeated = {field.name: pa.repeat(pa.scalar(shared.get(field.name), field.type), count) for field in schema}
    return pa.table(repeated | dict(columns), schema)
