"""Settings, recipes and presets of the CycleGAN family."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from stylecore.errors import unknown
from stylecore.nets.generators import SIZE_MULTIPLE
from stylecore.training.method import MethodConfig, Preset, requested_size


class CycleConfig(MethodConfig):
    recipe: Literal["quick", "published"]
    size: int = Field(ge=24, le=4096)
    crop_size: int = Field(ge=24, le=4096, multiple_of=SIZE_MULTIPLE)
    width: int = Field(ge=1, le=512)
    blocks: int = Field(ge=1, le=64)
    discriminator_width: int = Field(ge=1, le=512)
    discriminator_updates: int = Field(1, ge=1, le=100)
    """Per generator update, each on pictures of its own."""
    adversarial_weight: float = Field(ge=0)
    cycle_weight: float = Field(ge=0)
    identity_weight: float = Field(ge=0)
    pool_size: int = Field(ge=0, le=10_000)
    learning_rate: float = Field(gt=0)
    beta1: float = Field(ge=0, lt=1)
    beta2: float = Field(ge=0, lt=1)
    decay_from: float = Field(0.5, ge=0, le=1)
    """The share of the run after which the rate falls to zero."""
    ema_decay: float = Field(ge=0, lt=1)

    @property
    def pictures_per_step(self) -> int:
        return self.batch_size * self.discriminator_updates


RECIPES: dict[str, dict[str, Any]] = {
    "published": {
        "batch_size": 1,
        "adversarial_weight": 1,
        "cycle_weight": 10,
        "identity_weight": 5,
        "pool_size": 50,
        "learning_rate": 2e-4,
        "beta1": 0.5,
        "beta2": 0.999,
        "ema_decay": 0,
    },
    "quick": {
        "batch_size": 2,
        "adversarial_weight": 0.5,
        "cycle_weight": 2,
        "identity_weight": 0,
        "pool_size": 0,
        "learning_rate": 5e-4,
        "beta1": 0.5,
        "beta2": 0.99,
        "ema_decay": 0.995,
    },
}

PRESETS: dict[Preset, dict[str, Any]] = {
    "tiny": {
        "recipe": "quick",
        "size": 32,
        "width": 4,
        "blocks": 3,
        "discriminator_width": 4,
        "steps": 10,
        "checkpoint_every": 5,
        "preview_every": 5,
        "validate_every": 0,
        "validation_pictures": 8,
    },
    "small": {
        "recipe": "quick",
        "size": 128,
        "width": 16,
        "blocks": 4,
        "discriminator_width": 32,
        "steps": 7000,
        "checkpoint_every": 250,
        "preview_every": 500,
        "validate_every": 1750,
        "validation_pictures": 100,
    },
    "paper": {
        "recipe": "published",
        "size": 256,
        "width": 64,
        "blocks": 9,
        "discriminator_width": 64,
        "epochs": 200,
        "checkpoint_every": 2000,
        "preview_every": 10_000,
        "validate_every": 10_000,
        "validation_pictures": 500,
    },
}


def cycle_defaults(preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
    """A preset's size and length with a recipe's training settings. The crop follows `size`."""
    recipe = str(overrides.get("recipe", PRESETS[preset]["recipe"]))
    if recipe not in RECIPES:
        raise unknown("recipe", recipe, RECIPES)
    size = requested_size(overrides, PRESETS[preset]["size"])
    # Brush strokes are local, so `small` learns them on crops of a quarter of the area.
    side = min(size, max(64, size // 2)) if preset == "small" else size
    crop = {"crop_size": side - side % SIZE_MULTIPLE, "load_size": round(size * 286 / 256)}
    return PRESETS[preset] | RECIPES[recipe] | crop | {"recipe": recipe}
