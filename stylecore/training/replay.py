"""Replaying a function as CUDA graphs, which spares the host the launch of each of its thousands of kernels."""

from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from stylecore.tensors import to_device

Update = Callable[[Any], dict[str, Tensor]]
_REHEARSALS = 2
"""Real calls before one is recorded, in which state is made, code compiled and convolutions timed."""
_MOST_GRAPHS = 32


@dataclass(frozen=True)
class _Recording:
    graph: torch.cuda.CUDAGraph
    inputs: list[Any]
    names: list[str]
    values: Tensor


class Replayed:
    """Takes the function's argument on the host, and keeps a graph for each set of its shapes and plain values."""

    def __init__(self, function: Update, device: torch.device) -> None:
        self.function, self.device = function, device
        # Graphs never run at once, and their results are copied out, so they can share their memory.
        self.stream, self.pool = torch.cuda.Stream(device), torch.cuda.graph_pool_handle()
        self.calls, self.recordings = Counter[Hashable](), dict[Hashable, _Recording]()

    def __call__(self, argument: Any) -> dict[str, Tensor]:
        outer = torch.cuda.current_stream(self.device)
        self.stream.wait_stream(outer)
        try:
            with torch.cuda.device(self.device), torch.cuda.stream(self.stream):
                return self._run(argument)
        finally:
            outer.wait_stream(self.stream)

    def _run(self, argument: Any) -> dict[str, Tensor]:
        leaves = tree_leaves(argument)
        key = tuple(leaf.shape if isinstance(leaf, Tensor) else leaf for leaf in leaves)
        if key not in self.recordings:
            self.calls[key] += 1
            if self.calls[key] <= _REHEARSALS or len(self.recordings) == _MOST_GRAPHS:
                return self.function(to_device(argument, self.device))
            self.recordings[key] = self._record(to_device(argument, self.device))
        recording = self.recordings[key]
        for place, leaf in zip(recording.inputs, leaves, strict=True):
            if isinstance(leaf, Tensor):
                place.copy_(leaf, non_blocking=True)
        recording.graph.replay()
        return dict(zip(recording.names, recording.values.clone(), strict=True))

    def _record(self, argument: Any) -> _Recording:
        graph = torch.cuda.CUDAGraph()
        # Other threads pin the next batches meanwhile.
        with torch.cuda.graph(graph, self.pool, self.stream, capture_error_mode="thread_local"):
            results = self.function(argument)
            values = torch.stack([value.float() for value in results.values()])
        return _Recording(graph, tree_leaves(argument), list(results), values)
