"""The stages as tasks. They pass names and paths, and skip finished work themselves, so Prefect caches nothing."""

from prefect import task
from prefect.cache_policies import NO_CACHE

from stylecore.metrics import fetch_weights
from stylecore.stages.evaluate import evaluate
from stylecore.stages.ingest import ingest
from stylecore.stages.lookbook import lookbook
from stylecore.stages.train import train
from stylecore.tasks.retries import RETRY_DELAYS_SECONDS, should_retry

_stage_task = task(
    cache_policy=NO_CACHE,
    persist_result=False,
    retries=len(RETRY_DELAYS_SECONDS),
    retry_delay_seconds=RETRY_DELAYS_SECONDS,
    retry_condition_fn=should_retry,
)

weights_task = _stage_task(fetch_weights)
ingest_task = _stage_task(ingest).with_options(task_run_name="ingest {kind}")
train_task = _stage_task(train).with_options(task_run_name="train {name}")
lookbook_task = _stage_task(lookbook)
evaluate_task = _stage_task(evaluate).with_options(task_run_name="evaluate {run}")
