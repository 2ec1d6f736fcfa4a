"""CycleGAN (Zhu, Park, Isola and Efros, 2017), and the step that its whole family shares."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn.functional import l1_loss

from stylecore.devices import exact_inference, within_memory
from stylecore.images import Picture
from stylecore.methods.cycle_config import CycleConfig, cycle_defaults
from stylecore.nets.backbones import ResNetFeatures, backbone
from stylecore.nets.generators import GeneratorPair
from stylecore.nets.published import PUBLISHED, PatchGan
from stylecore.nets.quick import QUICK, FeatureDiscriminator
from stylecore.samples import Batch
from stylecore.tensors import to_pictures, to_tensor
from stylecore.training.losses import LeastSquares, Objective
from stylecore.training.method import Method, Preset, Progress, Translator
from stylecore.training.pool import PicturePool
from stylecore.training.updates import descend, frozen, linear_decay, update_average

DIRECTIONS = ((0, 1), (1, 0))
"""(source, target) as positions in the run's domains. A loss is named after its target: `cycle/1`."""


@dataclass(frozen=True)
class CycleTranslator:
    generators: GeneratorPair
    domains: Sequence[str]

    def __call__(self, pictures: Sequence[Picture], target: str) -> list[Picture]:
        device = next(self.generators.parameters()).device
        needed = sum(picture.size // 3 for picture in pictures) * self.generators.bytes_per_pixel
        with within_memory(needed, device), exact_inference(device):
            return to_pictures(self.generators(to_tensor(pictures, device), self.domains.index(target)))


class CycleGan(Method[CycleConfig]):
    config_type = CycleConfig
    summary: ClassVar[str] = "two generators, tied by a cycle loss"
    domain_count = 2
    shares_outer_parts: ClassVar[bool] = False

    def __init__(self, config: CycleConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        self.objective: Objective = LeastSquares()
        self.generators = self.build_model(config).to(device)
        self.discriminators = nn.ModuleList(self._discriminator() for _ in DIRECTIONS).to(device)
        self.model = copy.deepcopy(self.generators) if config.ema_decay else self.generators
        self.pools = [PicturePool(config.pool_size) for _ in DIRECTIONS]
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

    def start_from(self, model: nn.Module) -> None:
        for network in (self.generators, self.model):
            network.load_state_dict(model.state_dict())

    @classmethod
    def defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return cycle_defaults(preset, overrides)

    @classmethod
    def build_model(cls, config: CycleConfig) -> GeneratorPair:
        architecture = QUICK if config.recipe == "quick" else PUBLISHED
        return GeneratorPair(architecture, config.width, config.blocks, shared=cls.shares_outer_parts)

    @classmethod
    def translator(cls, model: nn.Module, config: CycleConfig, domains: Sequence[str]) -> Translator:
        assert isinstance(model, GeneratorPair)
        return CycleTranslator(model, domains)

    def _discriminator(self) -> nn.Module:
        if self.config.recipe == "published":
            return PatchGan(self.config.discriminator_width)
        features = backbone(ResNetFeatures, self.device).forward
        return FeatureDiscriminator(self.config.discriminator_width, features, ResNetFeatures.widths)

    def step(self, batch: Batch, progress: Progress) -> dict[str, Tensor]:
        config = self.config
        rate = config.learning_rate * linear_decay(progress, config.decay_from)
        pictures = [to_tensor([sample.picture for sample in samples], self.device) for samples in batch]
        reals, *further = zip(*(domain.split(config.batch_size) for domain in pictures), strict=True)

        fakes = self._translate(reals)
        losses = self._update_generators(reals, fakes, rate)
        losses |= self._update_discriminators(reals, fakes, rate, progress)
        for reals in further:
            with torch.no_grad():
                fakes = self._translate(reals)
            losses |= self._update_discriminators(reals, fakes, rate, progress)
        if config.ema_decay:
            update_average(self.model, self.generators, config.ema_decay, progress)
        return {name: loss.detach() for name, loss in losses.items()}

    def _translate(self, reals: Sequence[Tensor]) -> dict[int, Tensor]:
        return {target: self.generators(reals[source], target) for source, target in DIRECTIONS}

    def _update_generators(
        self, reals: Sequence[Tensor], fakes: Mapping[int, Tensor], rate: float
    ) -> dict[str, Tensor]:
        config, losses = self.config, {}
        with frozen(self.discriminators):
            for source, target in DIRECTIONS:
                adversarial = self.objective.generator(self.discriminators[target], fakes[target])
                losses[f"adversarial/{target}"] = config.adversarial_weight * adversarial
                restored = self.generators(fakes[target], source)
                losses[f"cycle/{target}"] = config.cycle_weight * l1_loss(restored, reals[source])
                if config.identity_weight:
                    kept = self.generators(reals[target], target)
                    losses[f"identity/{target}"] = config.identity_weight * l1_loss(kept, reals[target])
            descend(self.generator_optimiser, losses.values(), rate)
        return losses

    def _update_discriminators(
        self, reals: Sequence[Tensor], fakes: Mapping[int, Tensor], rate: float, progress: Progress
    ) -> dict[str, Tensor]:
        losses: dict[str, Tensor] = {}
        for target, fake in fakes.items():
            shown = self.pools[target].exchange(fake.detach(), progress.random)
            terms = self.objective.discriminator(self.discriminators[target], reals[target], shown, progress.random)
            losses |= {f"{name}/{target}": loss for name, loss in terms.items()}
        descend(self.discriminator_optimiser, losses.values(), rate)
        return losses
