"""Adversarial objectives, over discriminators that return one score map per head."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from stylecore.training import ranks
from stylecore.training.stepping import uncompiled

Discriminator = Callable[[Tensor], list[Tensor]]


class Objective(Protocol):
    def generator(self, discriminator: Discriminator, fake: Tensor) -> Tensor: ...

    def discriminator(
        self, discriminator: Discriminator, real: Tensor, fake: Tensor, chances: Tensor
    ) -> dict[str, Tensor]: ...


def _per_picture(scores: Sequence[Tensor]) -> Tensor:
    """Patch scores averaged within each head, and summed over the heads."""
    return torch.stack([score.flatten(1).float().mean(1) for score in scores]).sum(0)


def _squared_error(scores: Sequence[Tensor], label: float) -> Tensor:
    return _per_picture([(score.float() - label).square() for score in scores]).mean()


class LeastSquares:
    """Mao et al. 2017, with the discriminator's two terms halved as in CycleGAN."""

    def generator(self, discriminator: Discriminator, fake: Tensor) -> Tensor:
        return _squared_error(discriminator(fake), 1)

    def discriminator(
        self, discriminator: Discriminator, real: Tensor, fake: Tensor, chances: Tensor
    ) -> dict[str, Tensor]:
        scores = discriminator(torch.cat([real, fake]))
        on_real, on_fake = zip(*(score.split([len(real), len(fake)]) for score in scores), strict=True)
        return {"discriminator": (_squared_error(on_real, 1) + _squared_error(on_fake, 0)) / 2}


@dataclass(frozen=True)
class Wasserstein:
    """WGAN-GP (Gulrajani et al. 2017, equation 3)."""

    penalty_weight: float

    def generator(self, discriminator: Discriminator, fake: Tensor) -> Tensor:
        return -_per_picture(discriminator(fake)).mean()

    def discriminator(
        self, discriminator: Discriminator, real: Tensor, fake: Tensor, chances: Tensor
    ) -> dict[str, Tensor]:
        on_real, on_fake = _per_picture(discriminator(torch.cat([real, fake]))).chunk(2)
        between = real.lerp(fake.float(), ranks.share(chances).view(-1, 1, 1, 1)).requires_grad_()
        with uncompiled():
            (slope,) = torch.autograd.grad(_per_picture(discriminator(between)).sum(), between, create_graph=True)
        penalty = (slope.flatten(1).norm(dim=1) - 1).square().mean()
        return {"discriminator": (on_fake - on_real).mean(), "penalty": self.penalty_weight * penalty}
