"""One step of a method, as fast as its device allows."""

from typing import Any

import torch
from torch import Tensor

from stylecore.devices import autocast
from stylecore.samples import Batch
from stylecore.training.method import Method, MethodConfig, Progress


def wants_compiling(config: MethodConfig, device: torch.device) -> bool:
    return config.compile == "on" or (config.compile == "auto" and device.type == "cuda")


class Stepper:
    def __init__(self, method: Method[Any], config: MethodConfig, *, compiled: bool) -> None:
        self.method, self.precision = method, config.precision
        mode = "reduce-overhead" if method.device.type == "cuda" else None  # That is, with CUDA graphs.
        self.compiled = {
            network: torch.compile(network.forward, mode=mode, dynamic=False)
            for network in (method.compilable() if compiled else ())
        }
        if method.device.type == "cuda":
            torch.backends.cudnn.benchmark = True

    def __call__(self, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        """The networks are compiled within the step alone, since previews and validation have other shapes."""
        if self.compiled:
            torch.compiler.cudagraph_mark_step_begin()
        for network, run in self.compiled.items():
            vars(network)["forward"] = run
        try:
            with autocast(self.precision, self.method.device):
                return self.method.step(batch, progress)
        finally:
            for network in self.compiled:
                del vars(network)["forward"]
