"""Training batches as a function of seed and step, so that a resumed run sees what an unbroken one does."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stylecore.datasets.reader import Dataset
from stylecore.images import resize
from stylecore.samples import Batch, Sample

CACHE_BYTES = 512 << 20
MAX_ASPECT = 4
"""Longer pictures are trained on their middle, which bounds the memory that one can take."""
_ORDER, _AUGMENTATION = 1, 2


class Batches:
    """Each domain is walked in its own shuffled epochs; each picture is scaled, cropped and flipped."""

    def __init__(
        self, dataset: Dataset, domains: Sequence[str], *, count: int, load_size: int, crop_size: int, seed: int
    ) -> None:
        self.dataset, self.count, self.seed = dataset, count, seed
        self.load_size, self.crop_size = load_size, crop_size
        self.rows = [dataset.required_rows(domain, "train") for domain in domains]
        self._scaled = lru_cache(CACHE_BYTES // (MAX_ASPECT * 3 * load_size**2))(self._load)
        self._order = lru_cache(2 * len(domains))(self._shuffle)

    def __call__(self, step: int) -> Batch:
        random = np.random.default_rng([self.seed, _AUGMENTATION, step])
        batch = []
        for domain, rows in enumerate(self.rows):
            places = (divmod(step * self.count + offset, len(rows)) for offset in range(self.count))
            chosen = (int(self._order(domain, epoch)[place]) for epoch, place in places)
            batch.append([augment(self._scaled(domain, row), self.crop_size, random) for row in chosen])
        return batch

    def _shuffle(self, domain: int, epoch: int) -> NDArray[np.int64]:
        return np.random.default_rng([self.seed, _ORDER, domain, epoch]).permutation(len(self.rows[domain]))

    def _load(self, domain: int, row: int) -> Sample:
        sample = self.dataset.sample(self.rows[domain][row], labels=True)
        shape = sample.picture.shape[:2]
        margins = [max(0, side - MAX_ASPECT * min(shape)) // 2 for side in shape]
        middle = tuple(slice(margin, side - margin) for margin, side in zip(margins, shape, strict=True))
        return sample.mapped(lambda pixels: resize(pixels[middle], self.load_size / min(shape)))


def augment(sample: Sample, size: int, random: np.random.Generator) -> Sample:
    """A random square crop and flip, drawn once for picture and mask."""
    top, left = (random.integers(side - size + 1) for side in sample.picture.shape[:2])
    direction = random.choice([1, -1])
    return sample.mapped(lambda pixels: pixels[top : top + size, left : left + size][:, ::direction])
