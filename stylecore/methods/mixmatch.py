"""The mask-guided CycleGAN of Wang and Zhang, "Mix and match style transfer for the images of clothes", 2023."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.utils.parametrizations import spectral_norm

from stylecore.methods.cycle_config import CycleConfig
from stylecore.methods.garment import GarmentCycle, outside
from stylecore.nets.garments import CutThenPaint
from stylecore.nets.generators import GeneratorPair
from stylecore.nets.published import PUBLISHED, PatchGan
from stylecore.training.method import Preset


class MixMatchConfig(CycleConfig):
    background_weight: float = Field(10, ge=0)
    """The paper's gamma 3, on both terms."""
    outside_weight: float = Field(1, ge=0)
    """Its omega 2."""
    change_weight: float = Field(0.1, ge=0)
    """Its omega 3."""


def _changed(scene: Tensor, translated: Tensor) -> Tensor:
    return (scene[:, 3:] > 0) != (translated[:, 3:] > 0)


def outside_term(scene: Tensor, translated: Tensor) -> Tensor:
    """|x - G(x)| outside both masks, weighted from 1 at the changed region's centroid to 2 at the farthest pixel."""
    changed = _changed(scene, translated)
    changed = changed | ~changed.any((2, 3), keepdim=True)  # With no change, the centre of the picture serves.
    places = torch.meshgrid(*(torch.arange(side, device=scene.device) for side in scene.shape[2:]), indexing="ij")
    area = changed.sum((2, 3), keepdim=True)
    distance = torch.hypot(*(place - (place * changed).sum((2, 3), keepdim=True) / area for place in places))
    weight = 1 + distance / distance.amax((2, 3), keepdim=True)
    return (weight * outside(scene, translated) * (scene[:, :3] - translated[:, :3]).abs()).mean()


def change_term(x: Tensor, g_x: Tensor, y: Tensor, f_y: Tensor) -> Tensor:
    """1/N times the sum, over the N changed pixels and the 3 channels, of |(G(x) - x) - (y - F(y))|."""
    changed = _changed(x, g_x)
    difference = ((g_x - x) - (y - f_y))[:, :3].abs() * changed
    return (difference.sum((1, 2, 3)) / changed.sum((1, 2, 3)).clamp(min=1)).mean()


class MixMatch(GarmentCycle):
    config_type = MixMatchConfig
    config: MixMatchConfig
    mask_channels = 1

    @classmethod
    def defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        settings = super().defaults(preset, overrides) | {"identity_weight": 0}
        # At the paper's scale this term outweighs the quick recipe's others, and keeps bare legs the trousers' colour.
        return settings | ({"change_weight": 0.001} if settings["recipe"] == "quick" else {})

    @classmethod
    def build_model(cls, config: CycleConfig) -> nn.Module:
        if config.recipe == "quick":
            return CutThenPaint(config.width, config.blocks)
        return GeneratorPair(PUBLISHED, config.width, config.blocks, shared=False, channels=4)

    def _published_discriminator(self) -> nn.Module:
        network = PatchGan(self.config.discriminator_width, channels=4)
        for end in (0, -1):
            spectral_norm(network.layers[end])
        return network

    def _own_losses(self, reals: Sequence[Tensor], fakes: Mapping[int, Tensor], target: int) -> dict[str, Tensor]:
        config, x, g_x = self.config, reals[1 - target], fakes[target]
        change = change_term(x, g_x, reals[target], fakes[1 - target])
        return {
            "outside": config.background_weight * config.outside_weight * outside_term(x, g_x),
            "change": config.background_weight * config.change_weight * change,
        }
