"""The one training loop. It names no method."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from stylecore.console import duration, progress, say
from stylecore.errors import StylecoreError
from stylecore.images import Picture, write_png
from stylecore.parallel import ordered_map
from stylecore.samples import Batch
from stylecore.storage import write_table
from stylecore.training.checkpoints import load_checkpoint, save_checkpoint
from stylecore.training.history import History, Validation
from stylecore.training.method import Method, MethodConfig, Progress, Stateful
from stylecore.workspace import RunFolder

_WARM_UP_STEPS, _TIMED_STEPS = 2, 10
_METHOD_STREAM = 3


@dataclass(frozen=True)
class Job:
    """A run, and what the trainer is handed from the layers above it."""

    folder: RunFolder
    config: MethodConfig
    steps: int
    seed: int
    build: Callable[[], Method[Any]]
    batches: Callable[[int], Batch]
    preview: Callable[[Method[Any]], Picture]
    validate: Callable[[Method[Any]], Validation] | None
    publish: Callable[[History], None]
    """Called whenever a checkpoint is safely on disk."""


def train(job: Job) -> History:
    """Trains to `job.steps`, from the newest checkpoint if there is one."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(job.seed)
        method = job.build()
    history = History()
    parts: dict[str, Stateful] = {**method.parts, "history": history}
    if checkpoint := load_checkpoint(job.folder.checkpoints):
        for name, part in parts.items():
            part.load_state_dict(checkpoint.pop(name))
        say(f"Resuming at step {history.step} of {job.steps}.")
        _publish(job, history)
    else:
        _save(job, parts, history)

    first, config, lap = history.step, job.config, time.monotonic()
    step_times = []
    with progress("Training", job.steps, first) as advance:
        for batch in ordered_map(job.batches, range(first, job.steps)):
            started = time.monotonic()
            random = np.random.default_rng([job.seed, _METHOD_STREAM, history.step])
            history.add_step(_finite(method.step(batch, Progress(history.step, job.steps, random)), history))
            advance(1)
            if history.step - first <= _WARM_UP_STEPS + _TIMED_STEPS:
                step_times.append(time.monotonic() - started)
                if len(step_times) == _WARM_UP_STEPS + _TIMED_STEPS:
                    left = float(np.median(step_times[_WARM_UP_STEPS:])) * (job.steps - history.step)
                    say(f"The remaining steps will take about {duration(left)}, validation aside.")

            step, every = history.step, config.validate_every
            previewing = _due(step, config.preview_every, job.steps)
            # One early look catches a run that has swapped light and dark.
            validating = _due(step, every, job.steps) or step == every // 4
            saving = validating or _due(step, config.checkpoint_every, job.steps)
            if previewing or saving:
                _check_state(method.parts, step)
            if previewing:
                write_png(job.folder.previews / f"step-{step:09}.png", job.preview(method))
            if saving:
                validation = job.validate(method) if validating and job.validate else None
                history.consider(method.model.state_dict(), validation)
                history.seconds += (now := time.monotonic()) - lap
                lap = now
                _save(job, parts, history)
    return history


def _due(step: int, every: int, last: int) -> bool:
    return bool(every) and (step % every == 0 or step == last)


def _diverged(what: str, step: int) -> StylecoreError:
    return StylecoreError(
        f"Training stopped at step {step}: {what} is not finite. The last good checkpoint is kept. "
        "Start a new run with a lower learning_rate."
    )


def _finite(losses: Mapping[str, Tensor], history: History) -> dict[str, float]:
    values = dict(zip(losses, torch.stack(list(losses.values())).tolist(), strict=True))
    for name, value in values.items():
        if not math.isfinite(value):
            raise _diverged(f"the loss {name} ({value})", history.step + 1)
    return values


def _check_state(parts: Mapping[str, Stateful], step: int) -> None:
    """An update can ruin the weights one step before a loss shows it."""

    def tensors(state: Any) -> Iterator[Tensor]:
        if isinstance(state, Tensor):
            yield state
        elif isinstance(state, Mapping | list):
            for item in state.values() if isinstance(state, Mapping) else state:
                yield from tensors(item)

    for name, part in parts.items():
        if not all(tensor.isfinite().all() for tensor in tensors(part.state_dict())):
            raise _diverged(f"the state of {name}", step)


def _save(job: Job, parts: Mapping[str, Stateful], history: History) -> None:
    content = {name: part.state_dict() for name, part in parts.items()}
    save_checkpoint(job.folder.checkpoints, history.step, content, job.config.keep_checkpoints)
    _publish(job, history)


def _publish(job: Job, history: History) -> None:
    write_table(job.folder.losses, history.loss_table())
    if history.validations:
        write_table(job.folder.validation, pa.Table.from_pylist(history.validations))
    job.publish(history)
