"""InstaGAN (Mo, Cho and Shin, 2019), which translates a picture together with its instances' masks."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from stylecore.garments import MAX_INSTANCES
from stylecore.methods.cycle_config import CycleConfig
from stylecore.methods.cyclegan import DIRECTIONS
from stylecore.methods.garment import INSTANCES_AT_A_TIME, GarmentCycle, outside
from stylecore.nets.garments import InstanceDiscriminator, InstanceGeneratorPair
from stylecore.training import ranks
from stylecore.training.method import Preset, Progress


class InstaGanConfig(CycleConfig):
    context_weight: float = Field(10, ge=0)
    discriminator_updates: int = Field(1, ge=1, le=1)


class InstaGan(GarmentCycle):
    config_type = InstaGanConfig
    config: InstaGanConfig
    mask_channels = MAX_INSTANCES

    @classmethod
    def defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        settings = super().defaults(preset, overrides)
        if settings["recipe"] == "published":
            settings |= {"identity_weight": 10, "decay_from": 2 / 3}
        return settings | ({"epochs": 600} if preset == "paper" else {})

    @classmethod
    def build_model(cls, config: CycleConfig) -> nn.Module:
        return InstanceGeneratorPair(config.width, config.blocks, is_quick=config.recipe == "quick")

    def _published_discriminator(self) -> nn.Module:
        return InstanceDiscriminator(self.config.discriminator_width)

    def _distance(self, scene: Tensor, other: Tensor) -> Tensor:
        return l1_loss(scene[:, :3], other[:, :3]) + l1_loss(scene[:, 3:], other[:, 3:])

    def _own_losses(self, reals: Sequence[Tensor], fakes: Mapping[int, Tensor], target: int) -> dict[str, Tensor]:
        scene, fake = reals[1 - target], fakes[target]
        return {"context": self.config.context_weight * (outside(scene, fake) * (scene - fake)[:, :3].abs()).mean()}

    def _update(self, reals: Sequence[Tensor], rate: float, progress: Progress) -> dict[str, Tensor]:
        """Two instances at a time, each pair with its own updates, starting from the last pair's picture."""
        # A domain's pictures so far, with the masks translated so far. Real masks wait in `reals`.
        scenes = [torch.cat([real[:, :3], torch.full_like(real[:, 3:], -1)], 1) for real in reals]
        terms = self._update_pair(reals, scenes, 3, rate, progress)
        reals, scenes = list(map(ranks.gathered, reals)), list(map(ranks.gathered, scenes))
        with ranks.replicated():  # Few pictures have further instances.
            for first in range(3 + INSTANCES_AT_A_TIME, 3 + MAX_INSTANCES, INSTANCES_AT_A_TIME):
                further = self._update_pair(reals, scenes, first, rate, progress)
                terms |= {name: (terms[name] + loss) / 2 for name, loss in further.items()}
        return terms

    def _update_pair(
        self, reals: Sequence[Tensor], scenes: Sequence[Tensor], first: int, rate: float, progress: Progress
    ) -> dict[str, Tensor]:
        """Translates the masks from channel `first`, and writes the results into `scenes`."""
        chunk = [0, 1, 2, *range(first, first + INSTANCES_AT_A_TIME)]
        active = [(real[:, first].amax((1, 2)) > 0) | (first == 3) for real in reals]
        inputs = [
            torch.cat([scene[:, :3], real[:, chunk[3:]]], 1)[rows]
            for scene, real, rows in zip(scenes, reals, active, strict=True)
        ]
        fakes, judged = {}, {}
        for source, target in DIRECTIONS:
            if active[source].any():
                fakes[target] = self.generators(inputs[source], target).float()
                judged[target] = scenes[source][active[source]]
                judged[target][:, chunk] = fakes[target]
                scenes[source][active[source]] = judged[target].detach()
        if not fakes:
            return {}
        losses = self._update_generators(inputs, fakes, judged, rate, {})
        losses |= self._update_discriminators(reals, judged, rate, progress)
        return {name: loss.detach() for name, loss in losses.items()}
