"""A history of generated pictures, which keeps a discriminator from forgetting (Shrivastava et al. 2017)."""

import numpy as np
import torch
from torch import Tensor

from stylecore.training import ranks


class PicturePool:
    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self.pictures: list[Tensor] = []

    def exchange(self, fakes: Tensor, random: np.random.Generator) -> Tensor:
        """Keeps the fakes until it is full; from then on, swaps each for an old one half of the time."""
        if not self.capacity:
            return fakes
        chosen = []
        for picture in ranks.gathered(fakes):
            if len(self.pictures) < self.capacity:
                self.pictures.append(picture.clone())
            elif random.random() < 0.5:
                slot = random.integers(self.capacity)
                picture, self.pictures[slot] = self.pictures[slot], picture.clone()
            chosen.append(picture.to(fakes.device))
        return ranks.share(torch.stack(chosen))

    def state_dict(self) -> dict[str, list[Tensor]]:
        return {"pictures": self.pictures}

    def load_state_dict(self, state: dict[str, list[Tensor]]) -> None:
        self.pictures = list(state["pictures"])
