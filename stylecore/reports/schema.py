"""The columns of the report tables."""

import pyarrow as pa

IDENTITY = "identity"
"""The run and the method of the baseline's rows."""
UNSEEN = "; without "
"""In a protocol, starts the remark on inputs that were left out."""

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
    "size": pa.string(),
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
        "outputs_per_input": pa.int64(),
        "higher_is_better": pa.bool_(),
        "note": pa.string(),
        "created_at": pa.timestamp("ms", tz="UTC"),
    }
)

GATES = pa.schema(
    {
        "experiment": pa.string(),
        "run": pa.string(),
        "gates": pa.string(),
        "gate": pa.string(),
        "passed": pa.bool_(),
        "detail": pa.string(),
        "promoted": pa.bool_(),
        "created_at": pa.timestamp("ms", tz="UTC"),
    }
)
"""A row for each run and gate. `gates` fingerprints all that the run was judged by."""
