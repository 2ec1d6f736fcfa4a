"""CycleGAN's networks and cycle loss with a WGAN-GP critic."""

from collections.abc import Mapping
from typing import Any

import torch
from pydantic import Field

from stylecore.methods.cycle_config import CycleConfig
from stylecore.methods.cyclegan import CycleGan
from stylecore.training.losses import Wasserstein
from stylecore.training.method import Preset


class WganConfig(CycleConfig):
    penalty_weight: float = Field(10, ge=0)


_CRITIC: dict[str, Any] = {"identity_weight": 0, "pool_size": 0, "beta1": 0, "beta2": 0.9}
_RECIPES: dict[str, dict[str, Any]] = {
    "published": {"discriminator_updates": 5, "learning_rate": 1e-4},
    # Five critic updates through the frozen ResNet would leave too few generator updates in the time.
    "quick": {"discriminator_updates": 1},
}


class Wgan(CycleGan):
    config_type = WganConfig

    def __init__(self, config: WganConfig, device: torch.device) -> None:
        super().__init__(config, device)
        self.objective = Wasserstein(config.penalty_weight)

    @classmethod
    def defaults(cls, preset: Preset, overrides: Mapping[str, Any]) -> dict[str, Any]:
        settings = super().defaults(preset, overrides)
        if preset == "small":
            settings |= {"steps": 5000, "validate_every": 1000}  # The penalty nearly doubles a step's time.
        return settings | _CRITIC | _RECIPES[settings["recipe"]]
