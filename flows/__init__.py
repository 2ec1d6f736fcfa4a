"""Prefect flows: `ingest`, `train`, `evaluate`, and `pipeline`, which runs a whole experiment."""

import stylecore.tasks  # noqa: F401 (turns Prefect's usage reports off before Prefect is imported)
from stylecore.flows.experiments import demo, pipeline, run
from stylecore.flows.stages import evaluate, ingest, train

__all__ = ["demo", "evaluate", "ingest", "pipeline", "run", "train"]
