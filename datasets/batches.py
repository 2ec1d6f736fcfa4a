"""Training batches as a function of seed and step, so that a resumed run sees what an unbroken one does."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from stylecore.datasets.reader import Dataset, Row
from stylecore.errors import StylecoreError
from stylecore.images import resize, stretch
from stylecore.samples import Batch, Frame, Needs, Sample

CACHE_BYTES = 512 << 20
MAX_ASPECT = 4
"""Longer pictures are trained on their middle, which bounds the memory that one can take."""
_ORDER, _AUGMENTATION = 1, 2


def training_rows(dataset: Dataset, domains: Sequence[str]) -> list[list[Row]]:
    """Each domain's training pictures; with no domains, the one group of pictures that have label maps."""
    if domains:
        return [dataset.required_rows(domain, "train") for domain in domains]
    if not (rows := dataset.labelled_rows("train")):
        raise StylecoreError(f"{dataset.name} has no label maps to learn from. Ingest `ccp`.")
    return [rows]


class Batches:
    """Each domain is walked in its own shuffled epochs; each picture is scaled, cropped and flipped."""

    def __init__(
        self,
        dataset: Dataset,
        domains: Sequence[str],
        needs: Needs,
        *,
        count: int,
        load: Frame,
        crop: Frame,
        seed: int,
        zoom: bool = False,
    ) -> None:
        self.augment = zoomed if zoom else augment
        self.dataset, self.needs, self.count, self.seed = dataset, needs, count, seed
        self.domains, self.load, self.crop = domains or [""], load, crop
        self.rows = training_rows(dataset, domains)
        self._scaled = lru_cache(CACHE_BYTES // (MAX_ASPECT * 3 * load.width * load.height))(self._load)
        self._order = lru_cache(2 * len(self.rows))(self._shuffle)

    def __call__(self, step: int) -> Batch:
        random = np.random.default_rng([self.seed, _AUGMENTATION, step])
        batch = []
        for domain, rows in enumerate(self.rows):
            places = (divmod(step * self.count + offset, len(rows)) for offset in range(self.count))
            chosen = (int(self._order(domain, epoch)[place]) for epoch, place in places)
            batch.append([self.augment(self._scaled(domain, row), self.crop, random) for row in chosen])
        return batch

    def _shuffle(self, domain: int, epoch: int) -> NDArray[np.int64]:
        return np.random.default_rng([self.seed, _ORDER, domain, epoch]).permutation(len(self.rows[domain]))

    def _load(self, domain: int, row: int) -> Sample:
        sample = self.dataset.sample_for(self.needs, self.rows[domain][row], self.domains[domain])
        shape = sample.picture.shape[:2]
        margins = [max(0, side - MAX_ASPECT * min(shape)) // 2 for side in shape]
        middle = tuple(slice(margin, side - margin) for margin, side in zip(margins, shape, strict=True))
        sample = sample.mapped(lambda pixels: pixels[middle])
        scale = max(self.load.height / sample.picture.shape[0], self.load.width / sample.picture.shape[1])
        return sample.mapped(lambda pixels: resize(pixels, scale))


def augment(sample: Sample, frame: Frame, random: np.random.Generator) -> Sample:
    """A random crop and flip, drawn once for picture and mask."""
    height, width = frame.height, frame.width
    top, left = (
        random.integers(side - size + 1) for side, size in zip(sample.picture.shape, (height, width), strict=False)
    )
    direction = random.choice([1, -1])
    return sample.mapped(lambda pixels: pixels[top : top + height, left : left + width][:, ::direction])


def zoomed(sample: Sample, frame: Frame, random: np.random.Generator) -> Sample:
    """The largest square or, half of the time, 0.8 to 1 of its area in nearly its shape, at the frame's size."""
    area, ratio = random.uniform((0.8, 0.9), (1, 1.1)) if random.random() < 0.5 else (1, 1)
    side = min(sample.picture.shape[:2])
    width, height = (min(side, round(side * math.sqrt(area * factor))) for factor in (ratio, 1 / ratio))
    part = augment(sample, Frame(width, height / width), random)
    return part.mapped(lambda pixels: stretch(pixels, frame.height, frame.width))
