"""Settings, recipes and presets of the StarGAN v2 family."""

import math
from collections.abc import Mapping
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from stylecore.errors import unknown
from stylecore.nets.stargan import Shape
from stylecore.training.method import MethodConfig, Preset, requested_size


class StarGanConfig(MethodConfig):
    recipe: Literal["quick", "published"]
    size: int = Field(ge=32, le=1024)
    aspect: float = Field(1, ge=1, le=1)
    zoom: bool = True
    domain_count: int = Field(2, ge=2, le=256)
    """Follows from the run's domains."""
    width: int = Field(ge=4, le=512, multiple_of=4)
    max_width: int = Field(ge=4, le=2048, multiple_of=4)
    style_width: int = Field(64, ge=1, le=1024)
    latent_width: int = Field(16, ge=1, le=1024)
    high_pass: bool = False
    landmarks: str | None = None
    """The landmark network's weights, for the high-pass variant."""
    adversarial_weight: float = Field(ge=0)
    style_weight: float = Field(1, ge=0)
    diversity_weight: float = Field(1, ge=0)
    cycle_weight: float = Field(1, ge=0)
    colour_weight: float = Field(ge=0)
    r1_weight: float = Field(1, ge=0)
    r1_every: int = Field(ge=1)
    learning_rate: float = Field(gt=0)
    mapping_rate_share: float = Field(ge=0)
    weight_decay: float = Field(ge=0)
    decay_from: float = Field(ge=0, le=1)
    ema_decay: float = Field(ge=0, lt=1)
    evaluated_styles: int = Field(10, ge=1, le=100)

    @model_validator(mode="after")
    def _fits_the_networks(self) -> Self:
        if self.size & (self.size - 1) or self.crop_size != self.size:
            raise ValueError("size must be a power of two, and crop_size the same")
        if self.high_pass and self.recipe != "published":
            raise ValueError("the high-pass variant needs recipe=published")
        return self

    @property
    def shape(self) -> Shape:
        return Shape(self.size, self.width, self.max_width, self.style_width, self.domain_count)

    @property
    def pictures_per_step(self) -> int:
        """A source and two references for each of the domain's places in the batch."""
        return 3 * math.ceil(self.batch_size / self.domain_count)


_RECIPES: dict[str, dict[str, Any]] = {
    "published": {
        "batch_size": 8,
        "adversarial_weight": 1,
        "colour_weight": 0,
        "r1_every": 1,
        "learning_rate": 1e-4,
        "mapping_rate_share": 0.01,
        "weight_decay": 1e-4,
        "decay_from": 1,
        "ema_decay": 0.999,
    },
    "quick": {
        "batch_size": 4,
        "adversarial_weight": 0.4,
        "diversity_weight": 2,
        "cycle_weight": 4,
        "colour_weight": 3,
        "r1_every": 8,
        "learning_rate": 6e-4,
        "mapping_rate_share": 0.2,
        "weight_decay": 0,
        "decay_from": 0.5,
        "ema_decay": 0.995,
    },
}

_PRESETS: dict[Preset, dict[str, Any]] = {
    "tiny": {"size": 32, "width": 4, "max_width": 8, "style_width": 8, "batch_size": 2, "steps": 10},
    "small": {"size": 64, "width": 16, "max_width": 96, "steps": 3000, "precision": "mixed"},
    "paper": {"size": 256, "max_width": 512, "steps": 100_000},
}
_LOOKS: dict[Preset, tuple[int, ...]] = {
    "tiny": (5, 5, 0, 8),
    "small": (250, 250, 1500, 50),
    "paper": (2000, 5000, 10_000, 500),
}


def stargan_defaults(preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
    high_pass = bool(overrides.get("landmarks") or overrides.get("high_pass") is True)
    recipe = str(overrides.get("recipe", "published" if preset == "paper" or high_pass else "quick"))
    if recipe not in _RECIPES:
        raise unknown("recipe", recipe, _RECIPES)
    size = requested_size(overrides, _PRESETS[preset]["size"])
    looks = zip(
        ("checkpoint_every", "preview_every", "validate_every", "validation_pictures"), _LOOKS[preset], strict=True
    )
    # The smallest crop, of 0.8 of the area, still has the model's pixels.
    sizes = {"crop_size": size, "load_size": round(size * 1.125), "width": 2**14 // max(size, 32)}
    return sizes | _RECIPES[recipe] | _PRESETS[preset] | dict(looks) | {"recipe": recipe, "high_pass": high_pass}
