"""What a run has recorded so far. It travels in the checkpoint, so the run's files follow from that alone."""

from array import array
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor


@dataclass(frozen=True)
class Validation:
    score: float | None
    """Lower is better. None if the model could not be scored."""
    rows: list[dict[str, Any]]


@dataclass
class History:
    step: int = 0
    awaits_validation: bool = False
    seconds: float = 0
    losses: dict[str, "array[float]"] = field(default_factory=dict)
    validations: list[dict[str, Any]] = field(default_factory=list)
    best_score: float | None = None
    best_step: int = 0
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    def add_step(self, losses: Mapping[str, float]) -> None:
        self.step += 1
        for name, value in losses.items():
            self.losses.setdefault(name, array("f")).append(value)

    def consider(self, weights: Mapping[str, Tensor], validation: Validation | None) -> None:
        """Keeps the weights with the best score, or the latest as long as none has a score."""
        score = validation.score if validation else None
        if validation:
            self.validations += [{"step": self.step, **row} for row in validation.rows]
        if self.best_score is None or (score is not None and score < self.best_score):
            self.best_score, self.best_step = score, self.step
            self.best_weights = {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in weights.items()}

    def loss_table(self) -> pa.Table:
        terms = {name: np.array(values) for name, values in self.losses.items()}
        return pa.table({"step": np.arange(1, self.step + 1), **terms})

    def state_dict(self) -> dict[str, Any]:
        return vars(self) | {"losses": {name: torch.tensor(np.array(v)) for name, v in self.losses.items()}}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.losses = {name: array("f", values.numpy().tobytes()) for name, values in state["losses"].items()}
