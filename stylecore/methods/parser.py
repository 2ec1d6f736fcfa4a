"""The garment parser, which gives masks to photos that have none."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from stylecore import pretrained
from stylecore.devices import exact_inference
from stylecore.garments import PARSER_CLASSES, parser_labels
from stylecore.images import to_height
from stylecore.nets.backbones import stored_state
from stylecore.nets.parser import PyramidParser
from stylecore.samples import Batch, Sample
from stylecore.tensors import to_tensor
from stylecore.training.method import Method, MethodConfig, Preset, Progress, Translator
from stylecore.training.updates import descend, linear_decay

_WARM_UP_STEPS = 50


class ParserConfig(MethodConfig):
    recipe: Literal["pyramid"] = "pyramid"
    batch_size: int = Field(ge=2, le=4096)
    width: int = Field(ge=1, le=512)
    learning_rate: float = Field(2e-3, gt=0)
    encoder_rate_share: float = Field(0.3, ge=0)
    weight_decay: float = Field(0.05, ge=0)


_PRESETS: dict[Preset, dict[str, Any]] = {
    "tiny": {"size": 32, "width": 8, "batch_size": 2, "steps": 10, "checkpoint_every": 5, "validate_every": 0},
    "small": {
        "size": 128,
        "width": 64,
        "batch_size": 8,
        "steps": 3000,
        "checkpoint_every": 250,
        "validate_every": 1000,
    },
    "paper": {
        "size": 320,
        "width": 128,
        "batch_size": 16,
        "epochs": 200,
        "checkpoint_every": 500,
        "validate_every": 1000,
    },
}


@dataclass(frozen=True)
class Parse:
    """Returns each picture as it is, with a label map of its size in CCP's numbering."""

    network: nn.Module
    height: int

    def __call__(self, samples: Sequence[Sample], target: str) -> list[Sample]:
        device = next(self.network.parameters()).device
        with exact_inference(device):
            pictures = to_tensor([to_height(sample.picture, self.height) for sample in samples], device)
            self.network.eval()
            logits = self.network(pictures) + self.network(pictures.flip(3)).flip(3)
            # Class by class, so that a large photo never needs all classes' maps at its own size.
            shape = (len(samples), 1, *samples[0].picture.shape[:2])
            best, classes = logits.new_full(shape, -math.inf), logits.new_zeros(shape, dtype=torch.uint8)
            for position, scores in enumerate(logits.split(1, 1)):
                scores = functional.interpolate(scores, shape[2:], mode="bilinear")
                classes.masked_fill_(scores > best, position)
                best = best.maximum(scores)
        return [replace(s, labels=parser_labels(c[0])) for s, c in zip(samples, classes.cpu().numpy(), strict=True)]


class Parser(Method[ParserConfig]):
    config_type = ParserConfig
    summary = "finds garments in photos; learns from label maps"
    domain_count = 0
    needs = "classes"

    def __init__(self, config: ParserConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        network = self.build_model(config)
        network.encoder.load_state_dict(stored_state(network.encoder, pretrained.RESNET18))
        self.model = network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
        decoder = [value for name, value in network.named_parameters() if not name.startswith("encoder.")]
        groups = [{"params": network.encoder.parameters(), "share": config.encoder_rate_share}, {"params": decoder}]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=config.weight_decay, fused=True)
        self.parts = {"network": self.model, "optimiser": self.optimiser}

    @classmethod
    def defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        settings = _PRESETS[preset]
        size = overrides.get("size", settings["size"])
        framing = {"aspect": 1.5, "load_size": size, "crop_size": size}
        return settings | framing | {"preview_every": settings["checkpoint_every"] * 2, "validation_pictures": 500}

    @classmethod
    def build_model(cls, config: ParserConfig) -> PyramidParser:
        return PyramidParser(config.width, len(PARSER_CLASSES))

    @classmethod
    def translator(cls, model: nn.Module, config: ParserConfig, domains: Sequence[str]) -> Translator:
        return Parse(model, config.frame.height)

    def start_from(self, model: nn.Module) -> None:
        self.model.load_state_dict(model.state_dict())

    def step(self, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        (samples,) = batch
        pictures = to_tensor([sample.picture for sample in samples], self.device)
        classes = torch.from_numpy(np.stack([sample.mask for sample in samples])).to(self.device)
        pictures, classes = _varied(pictures, classes, progress.random)
        logits = self.model.train()(pictures).contiguous()
        # A pixel's target is the share of each class among the pixels that it covers.
        truth = functional.one_hot(classes.long(), len(PARSER_CLASSES)).permute(0, 3, 1, 2).float()
        truth = functional.adaptive_avg_pool2d(truth, logits.shape[-2:])
        log_p = logits.log_softmax(1)
        p = log_p.exp()
        # Dice weighs every class in the batch alike, which cross-entropy alone does not do for skirts and shorts.
        dice = 2 * (p * truth).sum((0, 2, 3)) / ((p + truth).sum((0, 2, 3)) + 1)
        present = truth.sum((0, 2, 3)) > 0
        losses = {"cross_entropy": -(log_p * truth).sum(1).mean(), "dice": 1 - (dice * present).sum() / present.sum()}
        schedule = min(1, (progress.step + 1) / _WARM_UP_STEPS) * linear_decay(progress, 0.2)
        descend(self.optimiser, losses.values(), self.config.learning_rate * schedule)
        return {name: loss.detach() for name, loss in losses.items()}


def _varied(pictures: Tensor, classes: Tensor, random: np.random.Generator) -> tuple[Tensor, Tensor]:
    """Zoom, shift, shear, light and colour, since users' photos are framed less alike than CCP's."""

    def draw(spread: float, *shape: int) -> Tensor:
        return pictures.new_tensor(random.uniform(-spread, spread, (len(pictures), *shape)))

    linear = (torch.eye(2, device=pictures.device) + draw(0.08, 2, 2)) * draw(0.25, 1, 1).exp()
    grid = functional.affine_grid(torch.cat([linear, draw(0.15, 2, 1)], 2), list(pictures.shape), False)
    pictures = functional.grid_sample(pictures, grid, "bilinear", "border", False)
    classes = functional.grid_sample(classes[:, None].float(), grid, "nearest", "border", False)[:, 0]
    grey = pictures.mean(1, keepdim=True)
    pictures = (grey + (pictures - grey) * (1 + draw(0.4, 1, 1, 1))) * (1 + draw(0.25, 1, 1, 1))
    pictures = (pictures + draw(0.2, 1, 1, 1) + draw(0.05, 3, 1, 1)).clamp(-1, 1)
    return pictures.contiguous(memory_format=torch.channels_last), classes
