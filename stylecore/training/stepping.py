"""One step of a method, as fast as its device allows."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from contextvars import ContextVar
from typing import Any, Literal

import torch
from torch import Tensor

from stylecore.context import holding
from stylecore.devices import autocast
from stylecore.samples import Batch
from stylecore.tensors import pinned, to_device
from stylecore.training import ranks
from stylecore.training.method import Method, MethodConfig, Progress
from stylecore.training.replay import Replayed

Pace = Literal["compiled", "replayed", "eager"]
LONG_RUN = 20_000
"""In steps. A shorter run does not win back the minutes that compiling takes."""
_VARIANTS = 64
"""Of one function. Networks share their code, and each is called with and without gradients."""
_uncompiled = ContextVar("uncompiled", default=False)


def paces(config: MethodConfig, device: torch.device, steps: int) -> list[Pace]:
    """Those to try, fastest first."""
    is_worth_it = config.compile == "on" or (config.compile == "auto" and device.type == "cuda" and steps >= LONG_RUN)
    wanted: dict[Pace, bool] = {"compiled": is_worth_it, "replayed": config.compile != "off" and _replays(device)}
    return [*(pace for pace in wanted if wanted[pace]), "eager"]


def _replays(device: torch.device) -> bool:
    return device.type == "cuda" and ranks.count() == 1


def uncompiled() -> AbstractContextManager[None]:
    """For a pass that is differentiated twice, which compiled code cannot be."""
    return holding(_uncompiled, True)


def _compiled(function: Callable[..., Any]) -> Callable[..., Any]:
    fast = torch.compile(function, dynamic=False)
    return lambda *arguments: (function if _uncompiled.get() else fast)(*arguments)


class Stepper:
    def __init__(self, method: Method[Any], config: MethodConfig, pace: Pace) -> None:
        self.method, self.precision, device = method, config.precision, method.device
        self.compiled: dict[Any, Callable[..., Any]] = {
            function: _compiled(function) for function in (method.compilable() if pace == "compiled" else ())
        }
        self.replayed = Replayed(self._update, device) if pace != "eager" and _replays(device) else None
        if device.type == "cuda":
            torch.backends.cudnn.benchmark = True

    def draw(self, batch: Batch, progress: Progress) -> Any:
        """The host's part of a step, which other threads can do ahead."""
        draw = self.method.draw(batch, progress)
        return pinned(draw) if self.method.device.type == "cuda" else draw

    def __call__(self, draw: Any) -> dict[str, Tensor]:
        return self.replayed(draw) if self.replayed else self._update(to_device(draw, self.method.device))

    def _update(self, draw: Any) -> dict[str, Tensor]:
        """The networks are compiled within the step alone, since previews and validation have other shapes."""
        for function, fast in self.compiled.items():
            vars(function.__self__)[function.__name__] = fast
        try:
            with (
                torch._dynamo.config.patch(recompile_limit=_VARIANTS) if self.compiled else nullcontext(),
                autocast(self.precision, self.method.device),
            ):
                return self.method.update(draw)
        finally:
            for function in self.compiled:
                del vars(function.__self__)[function.__name__]
