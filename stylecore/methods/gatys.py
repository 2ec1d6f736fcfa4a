"""Gatys, Ecker and Bethge, "A Neural Algorithm of Artistic Style": each picture is optimised by itself."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import torch
from PIL import Image
from pydantic import Field
from torch import Tensor, nn

from stylecore.console import progress
from stylecore.devices import within_memory
from stylecore.errors import BadFileError, StylecoreError
from stylecore.guides import Guide, Reference
from stylecore.images import Picture, pixel_sha256, resize, stretch, with_detail
from stylecore.methods.gatys_search import Pixels, Pyramid, StyleLoss, colour_matched, minimise
from stylecore.nets.backbones import Vgg16, Vgg19, backbone
from stylecore.samples import Sample
from stylecore.tensors import to_pictures, to_tensor
from stylecore.training.method import GuidedTranslator, ModelConfig, ModelKind, Preset, Translator

BACKBONES = {"vgg19": Vgg19, "vgg16": Vgg16}
LAYERS = {
    "tutorial": ("conv2_2", ("conv1_1", "conv1_2", "conv2_1", "conv2_2", "conv3_1")),
    "paper": ("relu4_2", ("relu1_1", "relu2_1", "relu3_1", "relu4_1", "relu5_1")),
}
"""The content's layer, and the style's."""
_STEPS = {"quick": 170, "published": 300}
_COARSEST_SIDE, _LEAST_SIDE = 512, 32
_BYTES_PER_PIXEL = 4500


class GatysConfig(ModelConfig):
    recipe: Literal["quick", "published"] = "quick"
    backbone: Literal["vgg19", "vgg16"] = "vgg19"
    layers: Literal["tutorial", "paper"] = "tutorial"
    start: Literal["content", "noise", "white"] = "content"
    steps: int = Field(ge=1, le=100_000)
    """Evaluations of the loss. Each finer level of a large picture gets a third as many as the one before."""
    style_weight: float = Field(1e6, ge=0)
    content_weight: float = Field(1, ge=0)
    keep_colours: bool = False
    working_size: int = Field(1024, ge=_LEAST_SIDE, le=16_384)
    """The longest side that is optimised. A larger picture gets its own finer detail back afterwards."""
    noise_seed: int = Field(0, ge=0, lt=2**63)
    evaluated_styles: int = Field(1, ge=1, le=100)


@dataclass(frozen=True)
class GatysTranslator(GuidedTranslator):
    """A sample's labels, if it has any, are the region to change."""

    config: GatysConfig
    device: torch.device

    def __call__(self, samples: Sequence[Sample], target: str) -> list[Sample]:
        raise StylecoreError("gatys needs a style picture. Give one as the reference.")

    def guided(self, sample: Sample, target: str, guides: Sequence[Guide]) -> list[Picture]:
        return [self._stylised(sample, guide) for guide in guides]

    def _stylised(self, sample: Sample, guide: Guide) -> Picture:
        config, content = self.config, sample.picture
        styles = [(part.load(), weight) for part, weight in guide.parts if isinstance(part, Reference)]
        shapes = _levels(content.shape[0], content.shape[1], config.working_size)
        budgets = [math.ceil(config.steps / 3**level) for level in range(len(shapes))]
        result, costs = None, [round(math.prod(shape) / math.prod(shapes[0])) for shape in shapes]
        with (
            within_memory(math.prod(shapes[-1]) * _BYTES_PER_PIXEL, self.device),
            progress("Optimising", int(np.dot(budgets, costs))) as advance,
            torch.inference_mode(False),
        ):
            for shape, budget, cost in zip(shapes, budgets, costs, strict=True):
                level = sample.mapped(lambda pixels: stretch(pixels, *shape))  # noqa: B023 (called at once)
                loss, start = self._posed(level, styles, result)
                form = Pyramid(start) if config.recipe == "quick" else Pixels(start)
                (result,) = to_pictures(minimise(loss, form, budget, lambda: advance(cost), coarse=result is None))  # noqa: B023
        assert result is not None
        result = with_detail(result, content)
        if config.keep_colours:
            luma, chroma = (Image.fromarray(picture).convert("YCbCr").split() for picture in (result, content))
            result = np.asarray(Image.merge("YCbCr", (luma[0], *chroma[1:])).convert("RGB"))
        return result if sample.labels is None else np.where(sample.labels[..., None] > 0, result, content)

    def _posed(
        self, level: Sample, styles: Sequence[tuple[Picture, float]], coarser: Picture | None
    ) -> tuple[StyleLoss, Tensor]:
        """One level's loss and first picture."""
        config, content = self.config, to_tensor([level.picture], self.device)
        looks = [(to_tensor([_of_area(style, level.picture)], self.device), weight) for style, weight in styles]
        if config.keep_colours:
            looks = [(colour_matched(look, [(content, 1)]), weight) for look, weight in looks]
        region = None if level.labels is None else torch.from_numpy(level.labels > 0).to(content)[None, None]
        if region is not None and not region.any():
            raise BadFileError("its mask is too small to hold a style")
        network = backbone(BACKBONES[config.backbone], self.device)
        weights = (config.content_weight, config.style_weight)
        loss = StyleLoss(network, *LAYERS[config.layers], *weights, content, looks, region)
        if coarser is not None:
            return loss, to_tensor([with_detail(coarser, level.picture)], self.device)
        if config.start == "content":
            return loss, colour_matched(content, looks) if config.recipe == "quick" else content
        random = np.random.default_rng([config.noise_seed, int(pixel_sha256(level.picture)[:15], 16)])
        noise = random.integers(0, 256, level.picture.shape, np.uint8)
        return loss, to_tensor([noise], self.device) if config.start == "noise" else torch.ones_like(content)


def _levels(height: int, width: int, working_size: int) -> list[tuple[int, int]]:
    """Coarsest first. VGG's view is too narrow to lay out a large picture's strokes."""
    sides = [float(min(max(height, width), working_size))]
    while sides[0] > _COARSEST_SIDE:
        sides.insert(0, sides[0] / 2)
    scales = [side / max(height, width) for side in sides]
    return [(max(_LEAST_SIDE, round(height * scale)), max(_LEAST_SIDE, round(width * scale))) for scale in scales]


def _of_area(style: Picture, content: Picture) -> Picture:
    """Strokes then have the size in the result that they have in the style picture."""
    scale = math.sqrt(content.size / style.size)
    return stretch(style, *(max(_LEAST_SIDE, side) for side in resize(style, scale).shape[:2]))


class Gatys(ModelKind[GatysConfig]):
    config_type = GatysConfig
    domain_count = 2
    modes = ("reference",)

    @classmethod
    def defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        recipe = str(overrides.get("recipe", "published" if preset == "paper" else "quick"))
        steps = 4 if preset == "tiny" else _STEPS.get(recipe, 1)
        return {"recipe": recipe, "steps": steps, "size": {"tiny": 32, "small": 128, "paper": 256}[preset]}

    @classmethod
    def prepare(cls, config: GatysConfig) -> None:
        try:
            BACKBONES[config.backbone].weights.path()
        except StylecoreError as error:
            if config.backbone == "vgg16":
                raise
            raise StylecoreError(
                f'VGG-19 cannot be had. {error} Or use --backbone vgg16 (in an experiment: backbone = "vgg16").'
            ) from error

    @classmethod
    def build_model(cls, config: GatysConfig) -> nn.Module:
        """It has no weights. The empty buffer says which device it has been moved to."""
        model = nn.Module()
        model.register_buffer("place", torch.empty(0, device="cpu"), persistent=False)
        return model

    @classmethod
    def translator(cls, model: nn.Module, config: GatysConfig, domains: Sequence[str]) -> Translator:
        return GatysTranslator(config, model.get_buffer("place").device)
