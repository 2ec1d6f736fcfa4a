"""The one training loop. It names no method."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from stylecore.console import duration, progress, say
from stylecore.errors import StylecoreError
from stylecore.images import Picture, write_png
from stylecore.memory import reusing_memory
from stylecore.parallel import ordered_map
from stylecore.samples import Batch
from stylecore.storage import write_table
from stylecore.training import ranks, signals
from stylecore.training.checkpoints import load_checkpoint, save_checkpoint
from stylecore.training.history import History, Validation
from stylecore.training.method import Method, MethodConfig, Progress, Stateful
from stylecore.training.stepping import Pace, Stepper, paces
from stylecore.workspace import RunFolder

_WARM_UP_STEPS, _TIMED_STEPS = 4, 8
_METHOD_STREAM = 3
_UNREAD_STEPS_ON_GPU = 50
"""Reading a loss makes the host wait for the GPU, so they are read many at a time."""


@dataclass(frozen=True)
class Job:
    """A run, and what the trainer is handed from the layers above it."""

    folder: RunFolder
    config: MethodConfig
    steps: int
    seed: int
    device: torch.device
    build: Callable[[], Method[Any]]
    batches: Callable[[int], Batch]
    preview: Callable[[Method[Any]], Picture]
    validate: Callable[[Method[Any]], Validation] | None
    publish: Callable[[History], None]
    """Called whenever a checkpoint is safely on disk."""
    deadline: float = math.inf
    """The time, since the epoch, at which training stops at a checkpoint."""


@reusing_memory()
def train(job: Job) -> History:
    """Trains to `job.steps` or the deadline, from the newest checkpoint if there is one."""
    *quicker, eager = paces(job.config, job.device, job.steps)
    for pace in quicker:
        state = _State(job, pace)
        try:
            return _train(state)
        except (StylecoreError, OSError):
            raise
        except Exception as error:
            what = "Compiling" if pace == "compiled" else "Recording a CUDA graph"
            say(f"{what} failed ({type(error).__name__}: {str(error).strip()[:200]}). Going on without it.")
        del state  # The step that failed may have made some of its updates, so it is the checkpoint that goes on.
    return _train(_State(job, eager))


def _train(state: "_State") -> History:
    job, history = state.job, state.history
    with (
        progress("Training", job.steps, history.step) as advance,
        closing(ordered_map(state.draw, range(history.step, job.steps))) as draws,
    ):
        while True:
            if history.awaits_validation:
                state.validate()
            if history.step == job.steps or not state.run(draws, advance):
                break
    ranks.wait()
    return history


class _State:
    def __init__(self, job: Job, pace: Pace) -> None:
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(job.seed)
            self.method = job.build()
        self.step = Stepper(self.method, job.config, pace)
        self.job, self.history, self.lap = job, History(), time.monotonic()
        self.parts: dict[str, Stateful] = {**self.method.parts, "history": self.history}
        self.unread: list[Mapping[str, Tensor]] = []
        self.step_ends: list[float] = []
        checkpoint = load_checkpoint(job.folder.checkpoints)
        ranks.wait()
        if checkpoint:
            for name, part in self.parts.items():
                part.load_state_dict(checkpoint.pop(name))
            say(f"Resuming at step {self.history.step} of {job.steps}.")
        self._save(checkpoint=not checkpoint)

    def validates(self, step: int) -> bool:
        every = self.job.config.validate_every
        # One early look catches a run that has swapped light and dark.
        return self.job.validate is not None and (_due(step, every, self.job.steps) or step == every // 4)

    def draw(self, step: int) -> Any:
        random = np.random.default_rng([self.job.seed, _METHOD_STREAM, step])
        return self.step.draw(self.job.batches(step), Progress(step, self.job.steps, random))

    def run(self, draws: Iterator[Any], advance: Callable[[int], None]) -> bool:
        """Steps to the next checkpoint. Returns whether to go on."""
        job, step, saving = self.job, self.history.step, False
        with signals.held() as received:
            while not saving:
                self.unread.append(self.step(next(draws)))
                step += 1
                advance(1)
                self._estimate_time(step)
                stopping = ranks.any_says(bool(received) or time.time() > job.deadline) and step < job.steps
                previewing = _due(step, job.config.preview_every, job.steps)
                saving = stopping or self.validates(step) or _due(step, job.config.checkpoint_every, job.steps)
                if saving or previewing or job.device.type == "cpu" or len(self.unread) == _UNREAD_STEPS_ON_GPU:
                    self._read_losses()
                if saving or previewing:
                    _check_state(self.method.parts, step)
                if previewing and ranks.is_leader():
                    write_png(job.folder.previews / f"step-{step:09}.png", job.preview(self.method))
            # Before a validation too, so that a stop during it loses nothing.
            self.history.awaits_validation = self.validates(step)
            self.history.consider(self.method.model.state_dict(), None)
            self._save()
            if stopping:
                say(f"Stopped at step {step} of {job.steps}. The same command again goes on from there.")
        return not stopping

    def validate(self) -> None:
        self.history.awaits_validation = False
        if self.job.validate and ranks.is_leader():
            self.history.consider(self.method.model.state_dict(), self.job.validate(self.method))
            self._save()

    def _estimate_time(self, step: int) -> None:
        if len(self.step_ends) < _WARM_UP_STEPS + _TIMED_STEPS:
            self._read_losses()  # It waits for a GPU to finish the step.
            self.step_ends.append(time.monotonic())
            if len(self.step_ends) == _WARM_UP_STEPS + _TIMED_STEPS:
                left = float(np.median(np.diff(self.step_ends[_WARM_UP_STEPS:]))) * (self.job.steps - step)
                say(f"The remaining steps will take about {duration(left)}, validation aside.")

    def _read_losses(self) -> None:
        if not self.unread:
            return
        table = torch.stack([torch.stack(list(losses.values())).float() for losses in self.unread])
        ranks.average([table])
        for losses, row in zip(self.unread, table.tolist(), strict=True):
            values = dict(zip(losses, row, strict=True))
            for name, value in values.items():
                if not math.isfinite(value):
                    raise _diverged(f"the loss {name} ({value})", self.history.step + 1)
            self.history.add_step(values)
        self.unread = []

    def _save(self, *, checkpoint: bool = True) -> None:
        job, history = self.job, self.history
        if not ranks.is_leader():
            return
        if checkpoint:
            history.seconds += (now := time.monotonic()) - self.lap
            self.lap = now
            content = {name: part.state_dict() for name, part in self.parts.items()}
            save_checkpoint(job.folder.checkpoints, history.step, content, job.config.keep_checkpoints)
        write_table(job.folder.losses, history.loss_table())
        if history.validations:
            write_table(job.folder.validation, pa.Table.from_pylist(history.validations))
        job.publish(history)


def _due(step: int, every: int, last: int) -> bool:
    return bool(every) and (step % every == 0 or step == last)


def _diverged(what: str, step: int) -> StylecoreError:
    return StylecoreError(
        f"Training stopped at step {step}: {what} is not finite. The last good checkpoint is kept. "
        "Start a new run with a lower learning_rate."
    )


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
