"""InstaGAN (Mo, Cho and Shin, 2019), which translates a picture together with its instances' masks."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from pydantic import Field
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from stylecore.garments import MAX_INSTANCES
from stylecore.methods.cycle_config import CycleConfig
from stylecore.methods.cyclegan import DIRECTIONS, CycleDraw
from stylecore.methods.garment import INSTANCES_AT_A_TIME, GarmentCycle, outside
from stylecore.nets.garments import InstanceDiscriminator, InstanceGeneratorPair
from stylecore.samples import Batch
from stylecore.training import ranks
from stylecore.training.method import Preset, Progress


class InstaGanConfig(CycleConfig):
    context_weight: float = Field(10, ge=0)
    discriminator_updates: int = Field(1, ge=1, le=1)


class _Turn(NamedTuple):
    """What one update translates of one domain."""

    rows: Tensor
    """The pictures that have instances left."""
    masks: int
    """The most that one of them has."""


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

    def compilable(self) -> Sequence[Callable[..., Any]]:
        parts = [
            part
            for direction in self.generators.get_submodule("directions").children()
            for part in direction.children()
        ]
        return [network.forward for network in (*parts, *self.discriminators)]

    def draw(self, batch: Batch, progress: Progress) -> CycleDraw:
        counts, turns = [np.array([sample.mask.max() for sample in samples], int) for samples in batch], []
        for done in range(0, MAX_INSTANCES, INSTANCES_AT_A_TIME):
            # In the first turn, every picture takes part.
            left = [(count - done).clip(done == 0, INSTANCES_AT_A_TIME) for count in counts]
            if np.any(left):
                turns.append([_Turn(torch.from_numpy(np.flatnonzero(masks)), int(masks.max())) for masks in left])
        return super().draw(batch, progress)._replace(turns=turns)

    @property
    def _updates(self) -> int:
        return MAX_INSTANCES // INSTANCES_AT_A_TIME

    def _published_discriminator(self) -> nn.Module:
        return InstanceDiscriminator(self.config.discriminator_width)

    def _distance(self, scene: Tensor, other: Tensor) -> Tensor:
        share = (scene.shape[1] - 3) / INSTANCES_AT_A_TIME  # Masks that were left out would not differ.
        return l1_loss(scene[:, :3], other[:, :3]) + share * l1_loss(scene[:, 3:], other[:, 3:])

    def _own_losses(self, reals: Sequence[Tensor], fakes: Mapping[int, Tensor], target: int) -> dict[str, Tensor]:
        scene, fake = reals[1 - target], fakes[target]
        return {"context": self.config.context_weight * (outside(scene, fake) * (scene - fake)[:, :3].abs()).mean()}

    def _update(self, reals: Sequence[Tensor], draw: CycleDraw) -> dict[str, Tensor]:
        """Two instances at a time, each pair with its own updates, starting from the last pair's picture."""
        # A domain's pictures so far, with the masks translated so far. Real masks wait in `reals`.
        scenes = [torch.cat([real[:, :3], torch.full_like(real[:, 3:], -1)], 1) for real in reals]
        own = [turn._replace(rows=turn.rows[: len(reals[0])]) for turn in draw.turns[0]]
        terms = self._update_pair(reals, scenes, 0, own, draw)
        reals, scenes = list(map(ranks.gathered, reals)), list(map(ranks.gathered, scenes))
        with ranks.replicated():  # Few pictures have further instances.
            for number, turns in enumerate(draw.turns[1:], 1):
                further = self._update_pair(reals, scenes, number, turns, draw)
                terms |= {name: (terms[name] + loss) / 2 for name, loss in further.items()}
        return terms

    def _update_pair(
        self, reals: Sequence[Tensor], scenes: Sequence[Tensor], number: int, turns: Sequence[_Turn], draw: CycleDraw
    ) -> dict[str, Tensor]:
        """Translates the pair of masks with that number, and writes the results into `scenes`."""
        first = 3 + number * INSTANCES_AT_A_TIME
        inputs = [
            torch.cat([scene[:, :3], real[:, first : first + turn.masks]], 1)[turn.rows]
            for scene, real, turn in zip(scenes, reals, turns, strict=True)
        ]
        fakes, judged = {}, {}
        for source, target in DIRECTIONS:
            rows, masks = turns[source]
            if masks:
                fake, before = self.generators(inputs[source], target).float(), scenes[source][rows]
                parts = [fake[:, :3], before[:, 3:first], fake[:, 3:], before[:, first + masks :]]
                fakes[target], judged[target] = fake, torch.cat(parts, 1)
                scenes[source].index_copy_(0, rows, judged[target].detach())
        losses = self._update_generators(inputs, fakes, judged, draw.rate, {})
        losses |= self._update_discriminators(reals, judged, draw.rate, draw.chances[number])
        return {name: loss.detach() for name, loss in losses.items()}
