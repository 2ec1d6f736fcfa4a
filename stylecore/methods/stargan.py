"""StarGAN v2 (Choi, Uh, Yoo and Ha, 2020)."""

import copy
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import adaptive_avg_pool2d, l1_loss, softplus

from stylecore.methods.official import landmark_weights
from stylecore.methods.stargan_config import StarGanConfig, stargan_defaults
from stylecore.methods.stargan_model import StarGanModel, StarGanTranslator
from stylecore.nets import quick
from stylecore.nets.backbones import ResNetFeatures, backbone
from stylecore.nets.stargan import CONVOLUTION, Convolution, Discriminator, Encoding, FeatureJudges, initialise
from stylecore.samples import Batch
from stylecore.tensors import from_pixels, stacked
from stylecore.training import ranks
from stylecore.training.method import Method, Preset, Progress, Translator
from stylecore.training.stepping import uncompiled
from stylecore.training.updates import average_share, descend, frozen, linear_decay, update_average

_COLOUR_CELLS = 4


class _Draw(NamedTuple):
    sources: Tensor
    source_domains: Tensor
    target_domains: Tensor
    references: Sequence[Tensor]
    latents: Sequence[Tensor]
    rate: Tensor
    diversity_weight: Tensor
    average_share: Tensor
    is_penalised: bool

    def with_pictures(self) -> "_Draw":
        return self._replace(sources=from_pixels(self.sources), references=list(map(from_pixels, self.references)))


def _logistic(scores: Sequence[Tensor], *, real: bool) -> Tensor:
    """Cross-entropy on logits, summed over the heads."""
    return torch.stack([softplus(-score.float() if real else score.float()).mean() for score in scores]).sum()


class StarGan(Method[StarGanConfig]):
    config_type = StarGanConfig
    domain_count = None
    modes = ("latent", "reference")
    network_settings: ClassVar[tuple[str, ...]] = (
        "recipe",
        "size",
        "width",
        "max_width",
        "style_width",
        "latent_width",
        "high_pass",
    )

    def __init__(self, config: StarGanConfig, device: torch.device) -> None:
        self.config, self.device = config, device
        self.networks = self.build_model(config)
        if self.networks.fan and config.landmarks:
            self.networks.fan.load_state_dict(landmark_weights(config.landmarks, self.networks.fan))
        self.discriminator = self._discriminator().to(device)
        self.model = copy.deepcopy(self.networks.to(device))
        generator, mapping, encoder = (
            self.networks.generator,
            self.networks.mapping_network,
            self.networks.style_encoder,
        )
        groups: list[dict[str, Any]] = [{"params": net.parameters()} for net in (generator, encoder)]
        groups.append({"params": mapping.parameters(), "share": config.mapping_rate_share})
        # Adam leaves a weight without a gradient alone, so one optimiser serves both generator updates.
        self.generator_optimiser, self.discriminator_optimiser = (
            torch.optim.Adam(parameters, betas=(0.0, 0.99), weight_decay=config.weight_decay, fused=True)
            for parameters in (groups, self.discriminator.parameters())
        )
        self.parts = {
            "generators": self.networks,
            "discriminators": self.discriminator,
            "average": self.model,
            "generator_optimiser": self.generator_optimiser,
            "discriminator_optimiser": self.discriminator_optimiser,
        }

    @classmethod
    def defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        return stargan_defaults(preset, overrides)

    @classmethod
    def convolutions(cls, config: StarGanConfig) -> tuple[Convolution, Convolution]:
        """Of the generator's middle blocks, and of the discriminator's blocks."""
        return CONVOLUTION, CONVOLUTION

    @classmethod
    def build_model(cls, config: StarGanConfig) -> StarGanModel:
        return StarGanModel(config, cls.convolutions(config)[0])

    @classmethod
    def translator(cls, model: nn.Module, config: StarGanConfig, domains: Sequence[str]) -> Translator:
        assert isinstance(model, StarGanModel)
        return StarGanTranslator(model, config, domains)

    def start_from(self, weights: Mapping[str, Tensor]) -> None:
        for network in (self.networks, self.model):
            network.load_state_dict(weights)

    def compilable(self) -> Sequence[Callable[..., Any]]:
        generator = self.networks.generator
        return generator.encoded, generator.forward, self.networks.style_encoder.forward, self.discriminator.forward

    def _discriminator(self) -> nn.Module:
        config = self.config
        main = Discriminator(config.shape, self.convolutions(config)[1])
        initialise(main)
        if config.recipe == "published":
            return main
        heads = (quick.head((inputs, 4 * config.width), 3, 1, config.domain_count) for inputs in ResNetFeatures.widths)
        return FeatureJudges(main, backbone(ResNetFeatures, self.device).forward, nn.ModuleList(heads))

    def update(self, draw: _Draw) -> dict[str, Tensor]:
        config, nets, draw = self.config, self.networks, draw.with_pictures()
        # The generator stays as it is through the first three updates, so they share its passes.
        encoding = nets.encoded(draw.sources)
        styles = [nets.mapping_network(latents, draw.target_domains) for latents in draw.latents]
        fakes = nets.generator(encoding, styles[0])
        with torch.no_grad():
            copies = nets.generator(encoding, nets.style_encoder(draw.references[0], draw.target_domains))
        terms = {
            "latent": self._update_discriminator(draw, fakes.detach()),
            "reference": self._update_discriminator(draw, copies),
        }
        terms["latent"] |= self._update_generators(draw, encoding, styles, fakes)

        # As published, the last update is the generator's alone. The colour term must reach the encoder too.
        with frozen(nn.Identity() if config.colour_weight else nets.style_encoder):
            encoding = nets.encoded(draw.sources)
            styles = [nets.style_encoder(draw.references[0], draw.target_domains)]
            with torch.no_grad():
                styles.append(nets.style_encoder(draw.references[1], draw.target_domains))
            fakes, own = nets.generator(encoding, styles[0]), {}
            if config.colour_weight:
                made, aim = (adaptive_avg_pool2d(pictures, _COLOUR_CELLS) for pictures in (fakes, draw.references[0]))
                own["colour"] = config.colour_weight * l1_loss(made, aim)
            styles[0] = styles[0].detach()  # Or the encoder would meet its own output halfway, at a constant.
            terms["reference"] |= self._update_generators(draw, encoding, styles, fakes, **own)
        update_average(self.model, nets, draw.average_share)
        return {f"{name}/{mode}": loss.detach() for mode, losses in terms.items() for name, loss in losses.items()}

    def draw(self, batch: Batch, progress: Progress) -> _Draw:
        """Every domain has equally many places, from which sources and targets are drawn apart."""
        config, random = self.config, progress.random
        places = [(domain, own[at : at + 3]) for domain, own in enumerate(batch) for at in range(0, len(own), 3)]
        sources, targets = (
            [places[at] for at in random.permutation(len(places))[: config.batch_size]] for _ in range(2)
        )
        pictures = [
            ranks.share(stacked([three[role].picture for _, three in chosen]))
            for role, chosen in enumerate((sources, targets, targets))
        ]
        source_domains, target_domains = (
            ranks.share(torch.tensor([domain for domain, _ in chosen])) for chosen in (sources, targets)
        )
        latents = torch.from_numpy(random.standard_normal((2, config.batch_size, config.latent_width), np.float32))
        return _Draw(
            pictures[0],
            source_domains,
            target_domains,
            pictures[1:],
            list(map(ranks.share, latents)),
            torch.tensor(config.learning_rate * linear_decay(progress, config.decay_from)),
            torch.tensor(config.diversity_weight * linear_decay(progress, 0)),
            average_share(config.ema_decay, progress),
            bool(config.r1_weight) and progress.step % config.r1_every == 0,
        )

    def _update_discriminator(self, draw: _Draw, fakes: Tensor) -> dict[str, Tensor]:
        config, reals = self.config, draw.sources.detach().requires_grad_(draw.is_penalised)
        with uncompiled() if draw.is_penalised else nullcontext():
            on_real = self.discriminator(reals, draw.source_domains)
        on_fake = self.discriminator(fakes, draw.target_domains)
        loss = _logistic(on_real, real=True) + _logistic(on_fake, real=False)
        r1 = torch.zeros_like(loss)
        if draw.is_penalised:
            (slope,) = torch.autograd.grad(on_real[0].sum(), reals, create_graph=True)
            r1 = config.r1_weight * config.r1_every * slope.square().sum((1, 2, 3)).mean() / 2
        descend(self.discriminator_optimiser, [loss, r1], draw.rate)
        return {"discriminator": loss, "r1": r1}

    def _update_generators(
        self, draw: _Draw, encoding: Encoding, styles: Sequence[Tensor], fakes: Tensor, **own: Tensor
    ) -> dict[str, Tensor]:
        """Equations 1 to 4, for `fakes` in the first of two styles."""
        config, nets = self.config, self.networks
        with torch.no_grad():
            others = nets.generator(encoding, styles[1])
        with frozen(self.discriminator):
            scores = self.discriminator(fakes, draw.target_domains)
            returned = nets.generator(nets.encoded(fakes), nets.style_encoder(draw.sources, draw.source_domains))
            losses = own | {
                "adversarial": config.adversarial_weight * _logistic(scores, real=True),
                "style": config.style_weight * l1_loss(nets.style_encoder(fakes, draw.target_domains), styles[0]),
                "diversity": -draw.diversity_weight * l1_loss(fakes, others),
                "cycle": config.cycle_weight * l1_loss(returned, draw.sources),
            }
            descend(self.generator_optimiser, losses.values(), draw.rate)
        return losses
