"""Prefect flows: `ingest`, `train`, `evaluate`, `pipeline` for a whole experiment, and `tick` for a scheduled one."""

import stylecore.tasks  # noqa: F401 (turns Prefect's usage reports off before Prefect is imported)
from stylecore.flows.experiments import ExperimentError, demo, pipeline, run
from stylecore.flows.schedules import serve, tick
from stylecore.flows.stages import evaluate, ingest, train

__all__ = ["ExperimentError", "demo", "evaluate", "ingest", "pipeline", "run", "serve", "tick", "train"]
