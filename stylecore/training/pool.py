"""A history of generated pictures, which keeps a discriminator from forgetting (Shrivastava et al. 2017)."""

import torch
from torch import Tensor

from stylecore.training import ranks


class PicturePool:
    """It chooses on its device, so that a step can be replayed. A picture that is not kept goes to a spare slot."""

    def __init__(self, capacity: int, device: torch.device) -> None:
        self.capacity = capacity
        self.count = torch.zeros(1, dtype=torch.long, device=device)
        self.slots = torch.empty(0, device=device)

    def exchange(self, fakes: Tensor, chances: Tensor) -> Tensor:
        """Keeps the fakes until it is full; from then on, swaps each for an old one half of the time.

        `chances` has a number in [0, 1) for each fake of every rank.
        """
        if not self.capacity:
            return fakes
        if not len(self.slots):
            self.slots = self.slots.new_zeros(self.capacity + 1, *fakes.shape[1:])
        chosen = []
        for picture, chance in zip(ranks.gathered(fakes.float()).split(1), chances, strict=False):
            is_full = self.count == self.capacity
            slot = (2 * self.capacity * chance).long().clamp(max=self.capacity).where(is_full, self.count)
            chosen.append(self.slots.index_select(0, slot).where(is_full & (slot < self.capacity), picture))
            self.slots.index_copy_(0, slot, picture)
            self.count += ~is_full
        return ranks.share(torch.cat(chosen)).contiguous(memory_format=torch.channels_last)

    def state_dict(self) -> dict[str, list[Tensor]]:
        return {"pictures": list(self.slots[: int(self.count)])}

    def load_state_dict(self, state: dict[str, list[Tensor]]) -> None:
        self.count.zero_()
        for picture in state["pictures"]:
            with ranks.replicated():
                self.exchange(picture[None].to(self.count.device), self.slots.new_zeros(1))
