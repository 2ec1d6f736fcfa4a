"""The garment parser, which gives masks to photos that have none."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, Literal, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn import functional

from stylecore import pretrained
from stylecore.devices import Precision, exact_inference
from stylecore.garments import PARSER_CLASSES, parser_labels
from stylecore.guides import Mode
from stylecore.images import to_height
from stylecore.nets.parser import GarmentParser
from stylecore.samples import Batch, Sample
from stylecore.tensors import from_pixels, stacked, to_tensor
from stylecore.training import ranks
from stylecore.training.method import Graph, Method, MethodConfig, Preset, Progress, Translator
from stylecore.training.updates import descend, linear_decay

_WARM_UP_STEPS = 50
_LOWER = [list(PARSER_CLASSES).index(name) for name in ("trousers", "skirt", "shorts", "dress")]
_DISTANCES, _LIKE_COLOUR, _ROUNDS = (2, 5), 0.15, 4


class ParserConfig(MethodConfig):
    recipe: Literal["dinov2"] = "dinov2"
    precision: Precision = "mixed"
    width: int = Field(ge=1, le=512)
    blocks: int = Field(12, ge=1, le=12)
    tuned_blocks: int = Field(ge=0, le=12)
    """How many of the encoder's last blocks learn too."""
    learning_rate: float = Field(2e-3, gt=0)
    encoder_rate_share: float = Field(0.01, ge=0)
    weight_decay: float = Field(0.05, ge=0)


_PRESETS: dict[Preset, dict[str, Any]] = {
    "tiny": {"size": 32, "width": 8, "blocks": 1, "tuned_blocks": 1, "batch_size": 2, "steps": 10},
    "small": {"size": 224, "width": 32, "tuned_blocks": 4, "batch_size": 4, "steps": 1200},
    "paper": {"size": 448, "width": 64, "tuned_blocks": 12, "batch_size": 16, "epochs": 100},
}


def _of_one_garment(chances: Tensor) -> Tensor:
    """A person mostly wears one lower garment, so each pixel's choice among them leans to the picture's."""
    lower = chances[:, _LOWER]
    leaning = lower * lower.sum((2, 3), keepdim=True)
    leaning = leaning / (leaning.sum(1, keepdim=True) + 1e-12) * lower.sum(1, keepdim=True)
    return chances.index_copy(1, torch.tensor(_LOWER, device=chances.device), leaning)


def _along_edges(chances: Tensor, pictures: Tensor) -> Tensor:
    """At the pictures' size, averaged with near pixels of like colour, which moves borders onto the photo's edges."""
    (height, width), reach = pictures.shape[2:], max(_DISTANCES)

    def neighbours(maps: Tensor) -> list[Tensor]:
        padded = functional.pad(maps, (reach,) * 4, "replicate")
        corners = (
            (reach + a * d, reach + b * d) for d in _DISTANCES for a, b in product((-1, 0, 1), repeat=2) if a or b
        )
        return [padded[..., top : top + height, left : left + width] for top, left in corners]

    chances = functional.interpolate(chances.contiguous(), (height, width), mode="bilinear")
    weights = [
        (-(other - pictures).square().sum(1, keepdim=True) / _LIKE_COLOUR**2).exp() for other in neighbours(pictures)
    ]
    for _ in range(_ROUNDS):
        for weight, other in zip(weights, neighbours(chances), strict=True):
            chances.addcmul_(weight, other)
        chances /= chances.sum(1, keepdim=True)
    return chances


@dataclass(frozen=True)
class Parse(Translator):
    """Returns each picture as it is, with a label map of its size in CCP's numbering."""

    network: nn.Module
    height: int

    def __call__(self, samples: Sequence[Sample], target: str) -> list[Sample]:
        device = next(self.network.parameters()).device
        with exact_inference(device):
            pictures = to_tensor([to_height(sample.picture, self.height) for sample in samples], device)
            logits = (self.network(pictures) + self.network(pictures.flip(3)).flip(3)) / 2
            chances = _along_edges(_of_one_garment(logits.softmax(1)), pictures.contiguous())
            # Class by class, so that a large photo never needs all classes' maps at its own size.
            shape = (len(samples), 1, *samples[0].picture.shape[:2])
            best, classes = logits.new_full(shape, -math.inf), logits.new_zeros(shape, dtype=torch.uint8)
            for position, scores in enumerate(chances.split(1, 1)):
                scores = functional.interpolate(scores, shape[2:], mode="bilinear")
                classes.masked_fill_(scores > best, position)
                best = best.maximum(scores)
        return [replace(s, labels=parser_labels(c[0])) for s, c in zip(samples, classes.cpu().numpy(), strict=True)]

    def graph(self, target: str, mode: Mode) -> Graph:
        def run(picture: Tensor) -> tuple[Tensor]:
            return (functional.interpolate(self.network(picture), picture.shape[2:], mode="bilinear"),)

        return Graph(self.network, run, {"picture": 3}, ["logits"])


class _Variation(NamedTuple):
    """Of each picture, since users' photos are framed and lit less alike than CCP's."""

    shear: Tensor
    zoom: Tensor
    shift: Tensor
    saturation: Tensor
    contrast: Tensor
    brightness: Tensor
    tint: Tensor


class _Draw(NamedTuple):
    pixels: Tensor
    classes: Tensor
    variation: _Variation
    rate: Tensor


class Parser(Method[ParserConfig]):
    config_type = ParserConfig
    domain_count = 0
    needs = "classes"
    network_settings = ("width", "blocks")

    def __init__(self, config: ParserConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        network = self.build_model(config)
        network.encoder.load_pretrained(pretrained.DINOV2.path())
        self.model = network.to(device)
        network.encoder.requires_grad_(False)
        tuned = network.encoder.blocks[max(0, config.blocks - config.tuned_blocks) :].requires_grad_(True)
        decoder = [value for name, value in network.named_parameters() if not name.startswith("encoder.")]
        groups: list[dict[str, Any]] = [
            {"params": tuned.parameters(), "share": config.encoder_rate_share},
            {"params": decoder},
        ]
        self.optimiser = torch.optim.AdamW(groups, weight_decay=config.weight_decay, fused=True)
        self.parts = {"network": self.model, "optimiser": self.optimiser}

    @classmethod
    def defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        settings = _PRESETS[preset]
        size = overrides.get("size", settings["size"])
        framing = {"aspect": 1.5, "load_size": size, "crop_size": size}
        every = (5, 10, 0) if preset == "tiny" else (200, 400, 1200)
        looks = dict(zip(("checkpoint_every", "preview_every", "validate_every"), every, strict=True))
        return settings | framing | looks | {"validation_pictures": 500}

    @classmethod
    def build_model(cls, config: ParserConfig) -> GarmentParser:
        return GarmentParser(config.blocks, config.width, len(PARSER_CLASSES))

    @classmethod
    def translator(cls, model: nn.Module, config: ParserConfig, domains: Sequence[str]) -> Translator:
        return Parse(model, config.frame.height)

    def start_from(self, weights: Mapping[str, Tensor]) -> None:
        self.model.load_state_dict(weights)

    def draw(self, batch: Batch, progress: Progress) -> _Draw:
        (samples,) = batch

        def uniform(spread: float, *shape: int) -> Tensor:
            return torch.from_numpy(progress.random.uniform(-spread, spread, (len(samples), *shape)).astype(np.float32))

        place = (uniform(0.08, 2, 2), uniform(0.25, 1, 1), uniform(0.15, 2, 1))
        light = (uniform(0.4, 1, 1, 1), uniform(0.25, 1, 1, 1), uniform(0.2, 1, 1, 1), uniform(0.05, 3, 1, 1))
        schedule = min(1, (progress.step + 1) / _WARM_UP_STEPS) * linear_decay(progress, 0.2)
        return _Draw(
            stacked([sample.picture for sample in samples]),
            stacked([sample.mask for sample in samples]),
            _Variation(*place, *light),
            torch.tensor(self.config.learning_rate * schedule),
        )

    def update(self, draw: _Draw) -> dict[str, Tensor]:
        with torch.autocast(self.device.type, enabled=False):  # A sampling grid needs float32's digits.
            pictures, classes = map(ranks.share, _varied(from_pixels(draw.pixels), draw.classes, draw.variation))
        logits = self.model(pictures).float().contiguous()
        # A pixel's target is the share of each class among the pixels that it covers.
        truth = functional.one_hot(classes.long(), len(PARSER_CLASSES)).permute(0, 3, 1, 2).float()
        truth = functional.adaptive_avg_pool2d(truth, logits.shape[-2:])
        log_p = logits.log_softmax(1)
        p = log_p.exp()
        # Dice weighs every class in the batch alike, which cross-entropy alone does not do for skirts and shorts.
        dice = 2 * (p * truth).sum((0, 2, 3)) / ((p + truth).sum((0, 2, 3)) + 1)
        present = truth.sum((0, 2, 3)) > 0
        losses = {"cross_entropy": -(log_p * truth).sum(1).mean(), "dice": 1 - (dice * present).sum() / present.sum()}
        descend(self.optimiser, losses.values(), draw.rate)
        return {name: loss.detach() for name, loss in losses.items()}


def _varied(pictures: Tensor, classes: Tensor, by: _Variation) -> tuple[Tensor, Tensor]:
    linear = (torch.eye(2, device=pictures.device) + by.shear) * by.zoom.exp()
    grid = functional.affine_grid(torch.cat([linear, by.shift], 2), list(pictures.shape), False)
    pictures = functional.grid_sample(pictures, grid, "bilinear", "border", False)
    classes = functional.grid_sample(classes[:, None].float(), grid, "nearest", "border", False)[:, 0]
    grey = pictures.mean(1, keepdim=True)
    pictures = (grey + (pictures - grey) * (1 + by.saturation)) * (1 + by.contrast)
    pictures = (pictures + by.brightness + by.tint).clamp(-1, 1)
    return pictures.contiguous(memory_format=torch.channels_last), classes
