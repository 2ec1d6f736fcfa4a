"""What the mask-guided members of the CycleGAN family share."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stylecore.devices import exact_inference
from stylecore.guides import Mode
from stylecore.images import stretch, to_height
from stylecore.methods.cycle_config import CycleConfig
from stylecore.methods.cyclegan import CycleGan
from stylecore.nets.backbones import ResNetFeatures, backbone
from stylecore.nets.garments import ShapeDiscriminator, union
from stylecore.samples import Sample
from stylecore.tensors import from_pixels, stacked, to_device, to_pictures
from stylecore.training.method import Graph, Preset, Translator, requested_size

INSTANCES_AT_A_TIME = 2

_PRESETS: dict[Preset, dict[str, Any]] = {
    "tiny": {"size": 32},
    "small": {"size": 96, "steps": 3000, "validate_every": 1000},
    "paper": {"size": 200},
}


def with_instances(samples: Sequence[Sample]) -> Tensor:
    """Stacked pictures, with each pixel's instance number as a fourth channel."""
    return stacked([np.dstack([sample.picture, sample.mask]) for sample in samples])


def to_scene(pixels: Tensor, masks: int) -> Tensor:
    """Pictures with `masks` mask channels, the last of which takes all further instances."""
    channels = functional.one_hot(pixels[..., 3].clamp(max=masks).long(), masks + 1)[..., 1:]
    return torch.cat([from_pixels(pixels[..., :3]), channels.permute(0, 3, 1, 2) * 2.0 - 1], 1)


def outside(scene: Tensor, translated: Tensor) -> Tensor:
    """Where neither garment is. It has no gradient, so growing the mask earns nothing."""
    return (union(scene[:, 3:]) <= 0) & (union(translated[:, 3:]) <= 0)


@dataclass(frozen=True)
class GarmentTranslator(Translator):
    """Works at the model's height, and scales the picture and the new mask back."""

    generators: nn.Module
    domains: Sequence[str]
    height: int
    masks: int

    def __call__(self, samples: Sequence[Sample], target: str) -> list[Sample]:
        return [self._translate(sample, self.domains.index(target)) for sample in samples]

    def graph(self, target: str, mode: Mode) -> Graph:
        def run(picture: Tensor, masks: Tensor) -> tuple[Tensor, Tensor]:
            result = self.generators(torch.cat([picture, masks], 1), self.domains.index(target)).clamp(-1, 1)
            return result[:, :3], result[:, 3:]

        inputs = {"picture": 3, "masks": min(self.masks, INSTANCES_AT_A_TIME)}
        return Graph(self.generators, run, inputs, ["output", "new_masks"])

    def _translate(self, sample: Sample, target: int) -> Sample:
        device, shape = next(self.generators.parameters()).device, sample.picture.shape[:2]
        with exact_inference(device):
            scaled = with_instances([sample.mapped(lambda pixels: to_height(pixels, self.height))])
            scene = to_scene(to_device(scaled, device), self.masks)
            picture, done = scene[:, :3], list[Tensor]()
            for masks in scene[:, 3:].split(INSTANCES_AT_A_TIME, 1):
                if not done or masks.max() > 0:
                    result = self.generators(torch.cat([picture, masks], 1), target)
                    picture, done = result[:, :3], [*done, result[:, 3:]]
            mask = union(torch.cat(done, 1))
            if mask.shape[2] < shape[0]:  # Rounds off the steps that enlarging would show.
                mask = functional.avg_pool2d(mask, 3, 1, 1, count_include_pad=False)
            mask = functional.interpolate(mask, shape, mode="bilinear")[0, 0] > 0
        return Sample(sample.key, stretch(to_pictures(picture)[0], *shape), labels=mask.byte().cpu().numpy())


class GarmentCycle(CycleGan):
    needs = "garments"
    mask_channels: ClassVar[int]

    @classmethod
    def defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        size = requested_size(overrides, _PRESETS[preset]["size"])
        framing = {"aspect": 1.5, "crop_size": size - size % 4, "load_size": round(size * 1.1)}
        return super().defaults(preset, overrides) | _PRESETS[preset] | framing

    @classmethod
    def translator(cls, model: nn.Module, config: CycleConfig, domains: Sequence[str]) -> Translator:
        return GarmentTranslator(model, domains, config.frame.height, cls.mask_channels)

    def _pixels(self, samples: Sequence[Sample]) -> Tensor:
        return with_instances(samples)

    def _inputs(self, pixels: Tensor) -> Tensor:
        return to_scene(pixels, self.mask_channels)

    def _quick_discriminator(self) -> nn.Module:
        features = backbone(ResNetFeatures, self.device).forward
        return ShapeDiscriminator(self.config.discriminator_width, features, ResNetFeatures.widths)
