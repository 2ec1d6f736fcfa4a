"""CycleGAN (Zhu, Park, Isola and Efros, 2017), and the step that its whole family shares."""

import copy
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from stylecore.methods.cycle_config import CycleConfig, cycle_defaults
from stylecore.methods.cycle_translator import CycleTranslator
from stylecore.nets.backbones import ResNetFeatures, backbone
from stylecore.nets.generators import GeneratorPair
from stylecore.nets.published import PUBLISHED, PatchGan
from stylecore.nets.quick import QUICK, FeatureDiscriminator
from stylecore.samples import Batch, Sample
from stylecore.tensors import from_pixels, stacked
from stylecore.training import ranks
from stylecore.training.losses import LeastSquares, Objective
from stylecore.training.method import Method, Preset, Progress, Translator
from stylecore.training.pool import PicturePool
from stylecore.training.updates import average_share, descend, frozen, linear_decay, update_average

DIRECTIONS = ((0, 1), (1, 0))
"""(source, target) as positions in the run's domains. A loss is named after its target: `cycle/1`."""


class CycleDraw(NamedTuple):
    pixels: list[Tensor]
    """For each domain."""
    chances: Tensor
    """Numbers in [0, 1), by discriminator update, target, use (the pool's, the objective's) and picture."""
    rate: Tensor
    average_share: Tensor
    turns: Any = ()
    """For a member of the family that takes a batch in parts."""


class CycleGan(Method[CycleConfig]):
    config_type = CycleConfig
    domain_count = 2
    network_settings = ("recipe", "width", "blocks")
    shares_outer_parts: ClassVar[bool] = False

    def __init__(self, config: CycleConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        self.objective: Objective = LeastSquares()
        self.generators = self.build_model(config).to(device)
        discriminator = self._quick_discriminator if config.recipe == "quick" else self._published_discriminator
        self.discriminators = nn.ModuleList(discriminator() for _ in DIRECTIONS).to(device)
        self.model = copy.deepcopy(self.generators) if config.ema_decay else self.generators
        self.pools = [PicturePool(config.pool_size, device) for _ in DIRECTIONS]
        self.generator_optimiser, self.discriminator_optimiser = (
            torch.optim.Adam(network.parameters(), betas=(config.beta1, config.beta2), fused=True)
            for network in (self.generators, self.discriminators)
        )
        self.parts = {
            "generators": self.generators,
            "discriminators": self.discriminators,
            "average": self.model,
            "generator_optimiser": self.generator_optimiser,
            "discriminator_optimiser": self.discriminator_optimiser,
            **{f"pool/{domain}": pool for domain, pool in enumerate(self.pools)},
        }

    def start_from(self, weights: Mapping[str, Tensor]) -> None:
        for network in (self.generators, self.model):
            network.load_state_dict(weights, strict=False)  # An imported generator has one direction.

    @classmethod
    def defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return cycle_defaults(preset, overrides)

    @classmethod
    def build_model(cls, config: CycleConfig) -> nn.Module:
        architecture = QUICK if config.recipe == "quick" else PUBLISHED
        return GeneratorPair(architecture, config.width, config.blocks, shared=cls.shares_outer_parts)

    @classmethod
    def translator(cls, model: nn.Module, config: CycleConfig, domains: Sequence[str]) -> Translator:
        assert isinstance(model, GeneratorPair)
        return CycleTranslator(model, domains)

    def compilable(self) -> Sequence[Callable[..., Any]]:
        pairs = [part for part in self.generators.modules() if isinstance(part, GeneratorPair)]
        parts = [network for pair in pairs for network in (*pair.encoders, *pair.transfers, *pair.decoders)]
        return [network.forward for network in (*parts, *self.discriminators)]

    def _published_discriminator(self) -> nn.Module:
        return PatchGan(self.config.discriminator_width)

    def _quick_discriminator(self) -> nn.Module:
        features = backbone(ResNetFeatures, self.device).forward
        return FeatureDiscriminator(self.config.discriminator_width, features, ResNetFeatures.widths)

    def draw(self, batch: Batch, progress: Progress) -> CycleDraw:
        config = self.config
        return CycleDraw(
            list(map(self._pixels, batch)),
            torch.from_numpy(progress.random.random((self._updates, 2, 2, config.batch_size), np.float32)),
            torch.tensor(config.learning_rate * linear_decay(progress, config.decay_from)),
            average_share(config.ema_decay, progress),
        )

    def update(self, draw: CycleDraw) -> dict[str, Tensor]:
        config, pictures = self.config, map(self._inputs, draw.pixels)
        reals, *further = zip(*(map(ranks.share, domain.split(config.batch_size)) for domain in pictures), strict=True)

        losses = self._update(reals, draw)
        for number, reals in enumerate(further, 1):
            with torch.no_grad():
                fakes = self._translate(reals)
            losses |= self._update_discriminators(reals, fakes, draw.rate, draw.chances[number])
        if config.ema_decay:
            update_average(self.model, self.generators, draw.average_share)
        return {name: loss.detach() for name, loss in losses.items()}

    @property
    def _updates(self) -> int:
        """The most that the discriminators get in a step."""
        return self.config.discriminator_updates

    def _translate(self, reals: Sequence[Tensor]) -> dict[int, Tensor]:
        return {target: self.generators(reals[source], target) for source, target in DIRECTIONS}

    def _pixels(self, samples: Sequence[Sample]) -> Tensor:
        return stacked([sample.picture for sample in samples])

    def _inputs(self, pixels: Tensor) -> Tensor:
        return from_pixels(pixels)

    def _distance(self, one: Tensor, other: Tensor) -> Tensor:
        return l1_loss(one, other)

    def _own_losses(self, reals: Sequence[Tensor], fakes: Mapping[int, Tensor], target: int) -> dict[str, Tensor]:
        """The generator terms that a member of the family adds, for one direction."""
        return {}

    def _update(self, reals: Sequence[Tensor], draw: CycleDraw) -> dict[str, Tensor]:
        """Generators first, then discriminators, on the fakes of the same pass."""
        if self.config.identity_weight and isinstance(self.generators, GeneratorPair):
            (kept_0, fake_1), (fake_0, kept_1) = map(self.generators.both, reals)
            fakes, kept = {1: fake_1, 0: fake_0}, {0: kept_0, 1: kept_1}
        else:
            fakes, kept = self._translate(reals), {}
        losses = self._update_generators(reals, fakes, fakes, draw.rate, kept)
        return losses | self._update_discriminators(reals, fakes, draw.rate, draw.chances[0])

    def _update_generators(
        self,
        reals: Sequence[Tensor],
        fakes: Mapping[int, Tensor],
        judged: Mapping[int, Tensor],
        rate: Tensor,
        kept: Mapping[int, Tensor],
    ) -> dict[str, Tensor]:
        """`fakes` and `judged`, which is what the discriminators see of them, are by target.

        `kept` has those translations of a domain to itself that are already made.
        """
        config = self.config
        losses: dict[str, Tensor] = {}
        with frozen(self.discriminators):
            for target, fake in fakes.items():
                source = 1 - target
                adversarial = self.objective.generator(self.discriminators[target], judged[target])
                terms = {
                    "adversarial": config.adversarial_weight * adversarial,
                    "cycle": config.cycle_weight * self._distance(self.generators(fake, source), reals[source]),
                    **self._own_losses(reals, fakes, target),
                }
                losses |= {f"{name}/{target}": loss for name, loss in terms.items()}
                if config.identity_weight:
                    same = kept[source] if kept else self.generators(reals[source], source)
                    losses[f"identity/{source}"] = config.identity_weight * self._distance(same, reals[source])
            descend(self.generator_optimiser, losses.values(), rate)
        return losses

    def _update_discriminators(
        self, reals: Sequence[Tensor], fakes: Mapping[int, Tensor], rate: Tensor, chances: Tensor
    ) -> dict[str, Tensor]:
        losses: dict[str, Tensor] = {}
        for target, fake in fakes.items():
            for_pool, for_objective = chances[target]
            shown = self.pools[target].exchange(fake.detach(), for_pool)
            terms = self.objective.discriminator(self.discriminators[target], reals[target], shown, for_objective)
            losses |= {f"{name}/{target}": loss for name, loss in terms.items()}
        descend(self.discriminator_optimiser, losses.values(), rate)
        return losses
