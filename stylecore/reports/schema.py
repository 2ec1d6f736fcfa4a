"""The columns of the report tables."""

import pyarrow as pa

_SHARED = {
    "evaluation": pa.string(),
    "experiment": pa.string(),
    "run": pa.string(),
    "method": pa.string(),
    "preset": pa.string(),
    "recipe": pa.string(),
    "seed": pa.int64(),
    "step": pa.int64(),
    "dataset": pa.string(),
    "dataset_version": pa.string(),
    "split": pa.string(),
    "source_domain": pa.string(),
    "target_domain": pa.string(),
    "mode": pa.string(),
    "variant": pa.string(),
    "metric": pa.string(),
    "protocol": pa.string(),
    "value": pa.float64(),
}

IMAGES = pa.schema({**_SHARED, "key": pa.string(), "source_path": pa.string(), "note": pa.string()})

INFLUENCES = pa.schema({**_SHARED, "side": pa.string(), "key": pa.string()})
"""To first order, resampling the inputs or the real pictures moves a set metric as it moves their mean influence."""

SUMMARY = pa.schema(
    {
        **_SHARED,
        "ci_low": pa.float64(),
        "ci_high": pa.float64(),
        "count": pa.int64(),
        "higher_is_better": pa.bool_(),
        "note": pa.string(),
        "created_at": pa.timestamp("ms", tz="UTC"),
    }
)
