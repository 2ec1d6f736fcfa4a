"""The unit of an evaluation's work: one shard of a direction's inputs, translated and measured for several runs."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from stylecore.datasets.reader import Dataset, Row
from stylecore.devices import pick_device
from stylecore.errors import StylecoreError
from stylecore.files import Failure
from stylecore.guides import Guide, Latent, Mode, Reference
from stylecore.methods.identity import identity
from stylecore.methods.model import Model
from stylecore.metrics import find_metrics
from stylecore.metrics.base import Pair
from stylecore.metrics.runner import Measured, Meter
from stylecore.parallel import ordered_map
from stylecore.samples import Frame, Sample
from stylecore.stages.outputs import Request, translate_all
from stylecore.stages.pictures import framed, target_domain
from stylecore.storage import fingerprint
from stylecore.workspace import FINAL, MASK, RAW, evaluated_stem, styled_suffix

Pairs = dict[str | None, Pair]
"""One input's, by variant."""


@dataclass(frozen=True)
class Stored:
    """A model that travels to another machine as its path."""

    path: Path
    device: str | None
    fingerprint: str = ""

    @cached_property
    def model(self) -> Model:
        model = Model.load(self.path, pick_device(self.device))
        if self.fingerprint not in ("", model.fingerprint):
            raise StylecoreError(f"{self.path} changed while it was evaluated. Let its training finish first.")
        return model

    def __reduce__(self) -> tuple[Any, ...]:
        return Stored, (self.path, self.device, self.model.fingerprint)


@dataclass(frozen=True)
class Subject:
    """A run in one mode, or with no model, the identity baseline."""

    metrics: Sequence[str]
    stored: Stored | None = None
    folder: Path = field(default_factory=Path)
    mode: Mode | None = None

    @property
    def outputs_per_input(self) -> int:
        return self.stored.model.card.spec.config.get("evaluated_styles", 1) if self.stored else 1


@dataclass(frozen=True)
class Direction:
    dataset: Dataset
    frame: Frame
    source: str
    target: str
    rows: Sequence[Row]
    references: Sequence[Row]

    def __len__(self) -> int:
        return len(self.rows)

    def guides(self, model: Model, mode: Mode, row: Row) -> dict[str, Guide]:
        """Drawn by the run's seed and the input's key, so that methods meet the same latents and references."""
        seed, count = int(fingerprint(model.card.spec.seed, row.key), 16), model.card.spec.config["evaluated_styles"]
        parts: list[Latent | Reference] = [Latent(seed, number) for number in range(count)]
        if mode == "reference":
            have = len(self.references)
            drawn = np.resize(np.random.default_rng(seed).choice(have, min(count, have), replace=False), count)
            parts = [reference(self.dataset, self.references[at]) for at in drawn]
        return {styled_suffix(mode, number): Guide.of(part) for number, part in enumerate(parts)}

    def pairs(self, subject: Subject) -> Iterator[Pairs]:
        load = partial(framed, self.dataset, domain=self.source, frame=self.frame)
        if subject.stored is None:
            for row, sample in zip(self.rows, ordered_map(load, self.rows), strict=True):
                (same,) = identity([sample], self.target)
                yield {None: Pair(row.key, row.source_path, sample.picture, same.picture, sample.labels, same.labels)}
            return
        model, stem = subject.stored.model, partial(evaluated_stem, subject.folder, self.source, self.target)
        masks: dict[str, Any] = {}

        def given(row: Row) -> tuple[Sample, dict[str, str]]:
            masks[row.key] = (sample := load(row)).labels
            return sample if model.needs == "garments" else replace(sample, labels=None), {}

        requests = (
            Request(row.source_path, partial(given, row), stem(row.key), self.guides(model, mode, row) if mode else {})
            for row in self.rows
            for mode in [subject.mode]
        )
        for row, item in zip(self.rows, translate_all(model, requests, self.target, keep_raw=True), strict=True):
            if isinstance(item, Failure):
                raise StylecoreError(f"Could not translate {item.source_path}: {item.reason}.")
            first, *further = (item.pictures[suffix] for suffix in item.request.guides or [FINAL])
            shown = (item.source.picture, first, masks.pop(row.key), item.pictures.get(MASK))
            pair = Pair(row.key, row.source_path, *shown, further=further)
            yield (
                {"raw": replace(pair, output=item.pictures[RAW]), "composited": pair}
                if RAW in item.pictures
                else {None: pair}
            )


def reference(dataset: Dataset, row: Row) -> Reference:
    return Reference(row.pixel_sha256, lambda: dataset.sample(row).picture)


def measure(
    subjects: Sequence[Subject], protocol: str, device: str | None, shard: Direction, advance: Callable[[int], None]
) -> list[Mapping[str | None, Measured]]:
    """For each subject, by variant. All go through the inputs together, so that work on an input is done once."""
    target, meters = (
        target_domain(shard.dataset, shard.target, shard.frame),
        [dict[str | None, Meter]() for _ in subjects],
    )
    for of_input in zip(*map(shard.pairs, subjects), strict=True):
        shared: dict[str, Any] = {}
        for subject, own, pairs in zip(subjects, meters, of_input, strict=True):
            for variant, pair in pairs.items():
                if variant not in own:
                    own[variant] = Meter(find_metrics(subject.metrics, protocol), pick_device(device))
                own[variant].add(replace(pair, target=target, memo={}, source_memo=shared))
        advance(1)
    return [{variant: meter.result() for variant, meter in own.items()} for own in meters]
