"""What the trainer and inference need from a method."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, Protocol, Self, TypeVar, final, get_args

import numpy as np
import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from stylecore.config import Config
from stylecore.devices import Precision
from stylecore.errors import StylecoreError, unknown
from stylecore.guides import Guide, Mode
from stylecore.images import Picture
from stylecore.samples import Batch, Frame, Needs, Sample
from stylecore.tensors import to_device

Preset = Literal["tiny", "small", "paper"]


class ModelConfig(Config):
    """The settings that every method has."""

    recipe: str
    size: int = Field(ge=16, le=4096)
    """Width of the pictures that the model is validated and evaluated on."""
    aspect: float = Field(1, ge=0.25, le=4)
    """Their height over their width, and that of the training sizes."""

    @property
    def frame(self) -> Frame:
        return Frame(self.size, self.aspect)


class MethodConfig(ModelConfig):
    """The settings that every trainable method has."""

    load_size: int = Field(ge=16, le=8192)
    """Training pictures are scaled to cover this size, then cropped."""
    crop_size: int = Field(ge=16, le=4096)
    zoom: bool = False
    """Instead of that crop, take the whole picture, and half of the time a resized part of it."""
    batch_size: int = Field(ge=1, le=4096)
    """Over all processes."""
    precision: Precision = "auto"
    compile: Literal["auto", "on", "off"] = "auto"
    """A GPU replays its steps as CUDA graphs unless this is `off`. `on` adds torch.compile, as `auto` does in a long
    run on a GPU."""
    steps: int | None = Field(None, ge=1)
    epochs: int | None = Field(None, ge=1)
    """Passes over the largest domain; used where `steps` is not set."""
    checkpoint_every: int = Field(ge=1)
    keep_checkpoints: int = Field(2, ge=1)
    preview_every: int = Field(ge=0)
    validate_every: int = Field(ge=0)
    validation_pictures: int = Field(ge=2)
    """The most inputs per direction in a validation; the real set holds up to four times as many."""

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.crop_size > self.load_size:
            raise ValueError(f"crop_size ({self.crop_size}) is larger than load_size ({self.load_size})")
        if self.steps is None and self.epochs is None:
            raise ValueError("set steps or epochs")
        return self

    @property
    def pictures_per_step(self) -> int:
        """How many pictures of each domain one step takes."""
        return self.batch_size

    def total_steps(self, largest_domain: int) -> int:
        return self.steps or math.ceil((self.epochs or 0) * largest_domain / self.batch_size)


def requested_size(overrides: Mapping[str, Any], default: int) -> int:
    """The size from which a preset derives its others."""
    with suppress(TypeError, ValueError, OverflowError):  # Validation names a size that is not a number.
        return int(overrides.get("size", default))
    return default


@dataclass(frozen=True)
class Progress:
    """Where a run stands. Whatever changes over a run is a function of this, so resuming restores it."""

    step: int
    """Steps done before this one."""
    total: int
    random: np.random.Generator
    """Seeded by the run's seed and the step: a method's only source of randomness."""


class Stateful(Protocol):
    def state_dict(self) -> Mapping[str, Any]: ...

    def load_state_dict(self, state: Any, /) -> Any: ...


@dataclass(frozen=True)
class Graph:
    """A translation as a function of tensors, for export."""

    network: nn.Module
    run: Callable[..., tuple[Tensor, ...]]
    inputs: Mapping[str, int | tuple[int, ...]]
    """For each, its shape, or its channels if it has the picture's height and width."""
    outputs: Sequence[str]
    least_side: int = 1


class Translator(Protocol):
    """All that inference sees of a method."""

    def __call__(self, samples: Sequence[Sample], target: str) -> list[Sample]:
        """Translates samples of one size to the domain `target`, each independently of the others.

        A result has its input's size, and has labels only if the method makes them.
        """

    def graph(self, target: str, mode: Mode) -> Graph:
        raise StylecoreError("This method has no network that translates in one pass, so there is none to export.")


class GuidedTranslator(Translator, ABC):
    """Gives a domain many styles."""

    @abstractmethod
    def guided(self, sample: Sample, target: str, guides: Sequence[Guide]) -> list[Picture]:
        """An output for each guide, which depends on that guide and the sample alone."""


K = TypeVar("K", bound=ModelConfig)
C = TypeVar("C", bound=MethodConfig)


class ModelKind(ABC, Generic[K]):
    """How a method is configured and used. One that needs no training is no more than this."""

    config_type: type[K]
    domain_count: ClassVar[int | None]
    """None for any number from two up; the setting `domain_count` then holds it."""
    needs: ClassVar[Needs] = "pictures"
    modes: ClassVar[tuple[Mode, ...]] = ()
    """Of a GuidedTranslator. Its setting `evaluated_styles` says how many outputs an evaluation takes of an input."""
    revision: ClassVar[int] = 1
    """Raised when a fix changes what training gives, so that experiments train again."""

    @classmethod
    @abstractmethod
    def defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        """The preset's settings, which may follow from the user's choice of others."""

    @classmethod
    @abstractmethod
    def build_model(cls, config: K) -> nn.Module:
        """An untrained `model`."""

    @classmethod
    @abstractmethod
    def translator(cls, model: nn.Module, config: K, domains: Sequence[str]) -> Translator: ...

    @classmethod
    def configure(cls, preset: str, overrides: Mapping[str, Any]) -> K:
        if {"steps", "epochs"} <= overrides.keys():
            raise StylecoreError("Give steps or epochs, not both.")
        for known in get_args(Preset):
            if preset == known:
                length = {"steps": None} if "epochs" in overrides else {}
                return cls.config_type.checked({**cls.defaults(known, overrides), **length, **overrides})
        raise unknown("preset", preset, get_args(Preset))

    @classmethod
    def prepare(cls, config: K) -> None:
        """Fetches what the translator needs beside its own weights, so that a lack shows before any work."""
        return


class Method(ModelKind[C]):
    """Owns losses and update order. It has no files, loop or logging."""

    network_settings: ClassVar[tuple[str, ...]]
    """The settings that shape `model`, which a run takes from the one that it starts from."""

    device: torch.device
    parts: Mapping[str, Stateful]
    """Everything that a step changes."""
    model: nn.Module
    """The network that translates: what `model.safetensors` holds."""

    @abstractmethod
    def __init__(self, config: C, device: torch.device) -> None: ...

    @abstractmethod
    def draw(self, batch: Batch, progress: Progress) -> Any:
        """All that varies from step to step, as a named tuple of tensors: pixels, random numbers and rates.

        It runs ahead in other threads, so it reads no part.
        """

    @abstractmethod
    def update(self, draw: Any) -> dict[str, Tensor]:
        """Updates the parts once, in place, on this rank's share of a draw, and returns the named losses.

        A GPU records this and replays it. Its course may therefore depend on shapes and on the draw's plain values,
        but not on what a tensor holds.
        """

    @final
    def step(self, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        return self.update(to_device(self.draw(batch, progress), self.device))

    def compilable(self) -> Sequence[Callable[..., Any]]:
        """The networks' methods that take most of an update's time."""
        return ()

    @abstractmethod
    def start_from(self, weights: Mapping[str, Tensor]) -> None:
        """Takes another run's weights, which fit `model`, as the starting point."""
