"""Translating with a pair of generators, at the pictures' own size."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from stylecore import devices
from stylecore.guides import Mode
from stylecore.images import Picture
from stylecore.nets.generators import GeneratorPair, margins
from stylecore.nets.strips import Rows, in_strips
from stylecore.samples import Sample
from stylecore.tensors import to_pictures, to_tensor
from stylecore.training.method import Graph, Translator

WHOLE_BYTES_ON_CPU = 3 << 29
_STRIP_PIXELS, _FEWEST_ROWS = 1 << 17, 4


@dataclass(frozen=True)
class CycleTranslator(Translator):
    """Takes pictures together, one by one or in strips, whichever is the first to fit."""

    generators: GeneratorPair
    domains: Sequence[str]

    def __call__(self, samples: Sequence[Sample], target: str) -> list[Sample]:
        with devices.exact_inference(self._device):
            outputs = self._translated([sample.picture for sample in samples], self.domains.index(target))
        return [Sample(sample.key, output) for sample, output in zip(samples, outputs, strict=True)]

    def graph(self, target: str, mode: Mode) -> Graph:
        def run(picture: Tensor) -> tuple[Tensor]:
            return (self.generators(picture, self.domains.index(target)).clamp(-1, 1),)

        return Graph(self.generators, run, {"picture": 3}, ["output"])

    @property
    def _device(self) -> torch.device:
        return next(self.generators.parameters()).device

    def _translated(self, pictures: Sequence[Picture], target: int) -> list[Picture]:
        device, count = self._device, len(pictures)
        needed = count * pictures[0].size // 3 * self.generators.bytes_per_pixel
        if devices.fits(2 * needed, device) and (device.type != "cpu" or needed <= WHOLE_BYTES_ON_CPU):
            try:
                return to_pictures(self.generators(to_tensor(pictures, device), target))
            except torch.OutOfMemoryError:
                pass  # Retrying in here would keep the failed pass's tensors alive.
        if count > 1:
            return self._translated(pictures[: count // 2], target) + self._translated(pictures[count // 2 :], target)
        rows = max(_STRIP_PIXELS // pictures[0].shape[1] // 4 * 4, _FEWEST_ROWS)
        with devices.within_memory(pictures[0].size // 3 * self.generators.stored_bytes_per_pixel, device):
            while rows > _FEWEST_ROWS:
                try:
                    return [self.tiled(pictures[0], target, rows)]
                except torch.OutOfMemoryError:
                    rows //= 2
            return [self.tiled(pictures[0], target, _FEWEST_ROWS)]

    def tiled(self, picture: Picture, target: int, rows: int) -> Picture:
        height, width, _ = picture.shape
        below, right = margins(height, width)
        padded = np.pad(picture, ((0, below), (0, right), (0, 0)), "edge")
        source = Rows(len(padded), lambda first, last: to_tensor([padded[first:last]], self._device))
        strips = [to_pictures(strip)[0] for strip in in_strips(self.generators, source, target, rows)]
        return np.concatenate([strip[:, :width] for strip in strips])[:height]
