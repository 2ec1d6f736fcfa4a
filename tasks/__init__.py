"""Thin Prefect tasks around the stages."""

import logging
import os

from stylecore.errors import StylecoreError

# Prefect reads these when it is imported, and its temporary server inherits them.
os.environ.setdefault("DO_NOT_TRACK", "1")
os.environ.setdefault("PREFECT_SERVER_ANALYTICS_ENABLED", "false")
os.environ.setdefault("PREFECT_CLOUD_ENABLE_ORCHESTRATION_TELEMETRY", "false")
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_ENABLED", "true")
os.environ.setdefault("PREFECT_SERVER_EPHEMERAL_STARTUP_TIMEOUT_SECONDS", "180")


def _without_traceback(record: logging.LogRecord) -> bool:
    """The message of a user's mistake says it all."""
    if record.exc_info and isinstance(record.exc_info[1], StylecoreError):
        record.exc_info = None
    return True


for _name in ("prefect.flow_runs", "prefect.task_runs"):
    logging.getLogger(_name).addFilter(_without_traceback)
