"""The networks of StarGAN v2 that translate, and their use on pictures of any shape."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from stylecore.devices import exact_inference
from stylecore.guides import Guide, Latent, Mode, Reference
from stylecore.images import Picture, fit, pixel_sha256, stretch, with_detail
from stylecore.methods.stargan_config import StarGanConfig
from stylecore.nets.landmarks import Landmarks, face_masks
from stylecore.nets.stargan import Convolution, Encoding, Generator, Mapping, Skips, StyleEncoder, initialise
from stylecore.samples import Sample
from stylecore.tensors import to_pictures, to_tensor
from stylecore.training.method import Graph, GuidedTranslator

_MAX_ASPECT = 4
_MEAN_OF = 4096


class StarGanModel(nn.Module):
    def __init__(self, config: StarGanConfig, middle: Convolution) -> None:
        super().__init__()
        skips: Skips = "high_pass" if config.high_pass else "quick" if config.recipe == "quick" else "none"
        self.generator = Generator(config.shape, skips, middle)
        self.mapping_network = Mapping(config.shape, config.latent_width)
        self.style_encoder = StyleEncoder(config.shape)
        initialise(self)
        if skips == "quick":
            self.generator.start_gently()
        self.fan = Landmarks() if config.high_pass else None

    def encoded(self, pictures: Tensor) -> Encoding:
        with torch.no_grad():
            masks = face_masks(self.fan.eval()(pictures).float()) if self.fan else ()
        return self.generator.encoded(pictures, masks)


class StarGanTranslator(GuidedTranslator):
    """Works with the shorter side at the model's size, and scales back."""

    def __init__(self, model: StarGanModel, config: StarGanConfig, domains: Sequence[str]) -> None:
        self.model, self.config, self.domains = model, config, domains
        self.device = next(model.parameters()).device
        self.multiple = 1 << model.generator.halvings
        self._mean = lru_cache(None)(self._mean_of)
        self._encoded: dict[tuple[str, int], Tensor] = {}

    def __call__(self, samples: Sequence[Sample], target: str) -> list[Sample]:
        """Each picture in a style that its own content draws."""
        guides = (Guide.of(Latent(int(pixel_sha256(sample.picture)[:15], 16))) for sample in samples)
        return [Sample(s.key, self.guided(s, target, [g])[0]) for s, g in zip(samples, guides, strict=True)]

    def guided(self, sample: Sample, target: str, guides: Sequence[Guide]) -> list[Picture]:
        shape, size = sample.picture.shape[:2], self.config.size
        sides = (min(side / min(shape), _MAX_ASPECT) * size for side in shape)
        working = stretch(sample.picture, *(round(side / self.multiple) * self.multiple for side in sides))
        with exact_inference(self.device):
            encoding = self.model.encoded(to_tensor([working], self.device))
            # One at a time, so that not even the rounding depends on how many styles were asked for.
            styles = [self._blend(guide, self.domains.index(target)) for guide in guides]
            outputs = [to_pictures(self.model.generator(encoding, style))[0] for style in styles]
        if self.config.recipe == "quick":  # It keeps the source's shapes, so the detail that it never saw still fits.
            return [with_detail(output, sample.picture) for output in outputs]
        return [stretch(output, *shape) for output in outputs]

    def _blend(self, guide: Guide, domain: int) -> Tensor:
        style = torch.stack([weight * self._style(part, domain) for part, weight in guide.parts]).sum(0)
        return style if guide.truncation == 1 else self._mean(domain).lerp(style, guide.truncation)

    def _style(self, part: Latent | Reference, domain: int) -> Tensor:
        if isinstance(part, Latent):
            return self._mapped([part.seed, part.number], 1, domain)
        if (key := (part.content, domain)) not in self._encoded:
            picture = to_tensor([fit(part.load(), self.config.size)], self.device)
            self._encoded[key] = self.model.style_encoder(picture, torch.tensor([domain], device=self.device))
        return self._encoded[key]

    def _mean_of(self, domain: int) -> Tensor:
        return self._mapped([0], _MEAN_OF, domain).mean(0, keepdim=True)

    def _mapped(self, seed: Sequence[int], count: int, domain: int) -> Tensor:
        latents = np.random.default_rng(seed).standard_normal((count, self.config.latent_width), np.float32)
        domains = torch.full((count,), domain, device=self.device)
        return self.model.mapping_network(torch.from_numpy(latents).to(self.device), domains)

    def graph(self, target: str, mode: Mode) -> Graph:
        model, size = self.model, self.config.size

        def run(picture: Tensor, guide: Tensor) -> tuple[Tensor]:
            height, width = picture.shape[2:]
            margins = [(side + self.multiple - 1) // self.multiple * self.multiple - side for side in (width, height)]
            padded = functional.pad(picture, (0, margins[0], 0, margins[1]), mode="replicate")
            styler = model.mapping_network if mode == "latent" else model.style_encoder
            style = styler(guide, torch.tensor([self.domains.index(target)]))
            return (model.generator(model.encoded(padded), style)[..., :height, :width].clamp(-1, 1),)

        guide = (1, self.config.latent_width) if mode == "latent" else (1, 3, size, size)
        return Graph(model, run, {"picture": 3, mode: guide}, ["output"], 2 * self.multiple)
