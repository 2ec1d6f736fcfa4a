"""Looking at a model during training: preview grids, and KID on `val`."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from stylecore.console import say
from stylecore.datasets.reader import Dataset
from stylecore.images import Picture
from stylecore.metrics.base import Features
from stylecore.metrics.features import extract
from stylecore.metrics.kid import KID
from stylecore.metrics.runner import estimate_set
from stylecore.pretrained import INCEPTION
from stylecore.samples import Frame, Sample
from stylecore.sheets import SHEET_COLUMNS, contact_sheet
from stylecore.stages.parsing import parser_sheet, validate_parser
from stylecore.stages.pictures import framed, real_set
from stylecore.training.history import Validation
from stylecore.training.method import MethodConfig, Translator
from stylecore.workspace import Workspace

REAL_PER_INPUT = 4
SWAPPED_BELOW = -0.1
"""A sketch and its photo correlate around zero, with nothing swapped."""


@dataclass(frozen=True)
class Watch:
    preview: Callable[[Translator], Picture]
    validate: Callable[[Translator], Validation] | None


def watch(
    dataset: Dataset, domains: Sequence[str], config: MethodConfig, workspace: Workspace, device: torch.device
) -> Watch:
    """How to look at a model that translates between `domains`, or with none, at a parser."""
    if not domains:
        rows = dataset.labelled_rows("val")[: config.validation_pictures]
        return Watch(
            lambda parser: parser_sheet(parser, dataset, rows or dataset.labelled_rows("train"), config.frame),
            (lambda parser: validate_parser(parser, dataset, rows)) if rows else None,
        )
    validator = Validator(dataset, domains, config, workspace, device)
    if config.validate_every and validator.has_enough_pictures:
        INCEPTION.path()  # A missing download should not wait for the first validation.
    return Watch(
        lambda translator: preview(translator, dataset, domains, config.frame),
        validator if validator.has_enough_pictures else None,
    )


def _directions(domains: Sequence[str]) -> list[tuple[str, str]]:
    """Each domain to the next, so that the time grows with the domains and not with their pairs."""
    return list(zip(domains, [*domains[1:], domains[0]], strict=True))


def preview(translator: Translator, dataset: Dataset, domains: Sequence[str], frame: Frame) -> Picture:
    """The same few pictures each time, from `val` where there are any, above their translations."""
    rows = []
    for source, target in _directions(domains):
        chosen = (dataset.rows(source, ["val"]) or dataset.rows(source, ["train"]))[:SHEET_COLUMNS]
        inputs = [framed(dataset, row, source, frame) for row in chosen]
        for label, samples in ((source, inputs), (f"{source} to {target}", translator(inputs, target))):
            rows.append((label, [sample.picture for sample in samples]))
    return contact_sheet(rows)


def luminance_correlation(source: Picture, output: Picture) -> float:
    """Negative where light and dark have swapped, a state that cycle training does not leave."""
    x, y = (grey - grey.mean() for grey in (picture @ [0.299, 0.587, 0.114] for picture in (source, output)))
    return float((x * y).sum() / (np.sqrt((x * x).sum() * (y * y).sum()) + 1e-6))


class Validator:
    """Scores a model by its mean KID over the directions. It never sees `test`."""

    def __init__(
        self, dataset: Dataset, domains: Sequence[str], config: MethodConfig, workspace: Workspace, device: torch.device
    ) -> None:
        self.dataset, self.frame, self.device = dataset, config.frame, device
        # Rows are in the order of their content hashes, so the first ones are a fair sample.
        limit = config.validation_pictures
        self.inputs = {domain: dataset.rows(domain, ["val"])[:limit] for domain in domains}
        self.real = {
            domain: real_set(
                dataset,
                dataset.rows(domain, ["train", "val"])[: REAL_PER_INPUT * limit],
                f"{domain}, train and val",
                config.frame,
                workspace,
                str(device),
            )
            for domain in domains
        }

    @property
    def has_enough_pictures(self) -> bool:
        return all(len(rows) >= KID.minimum for rows in self.inputs.values())

    def __call__(self, translator: Translator) -> Validation:
        rows = [self._direction(translator, *direction) for direction in _directions(list(self.inputs))]
        scores = [row["kid"] for row in rows]
        # By their counts, or a direction of five pictures would choose the model by its noise.
        weights = [row["count"] for row in rows]
        return Validation(None if None in scores else float(np.average(scores, weights=weights)), rows)

    def _direction(self, translator: Translator, source: str, target: str) -> dict[str, Any]:
        correlations = []

        def translated(sample: Sample) -> Picture:
            (output,) = translator([sample], target)
            correlations.append(luminance_correlation(sample.picture, output.picture))
            return output.picture

        outputs = ((row.key, translated(framed(self.dataset, row, source, self.frame))) for row in self.inputs[source])
        kid = estimate_set(KID, Features.of(extract(outputs, self.device)), self.real[target])
        correlation = float(np.mean(correlations))
        if correlation < SWAPPED_BELOW:
            say(
                f"Warning: {source} to {target} swaps light and dark (luminance correlation {correlation:.2f}). "
                "If it stays so, start again with another seed or a higher identity_weight."
            )
        return {
            "source_domain": source,
            "target_domain": target,
            "kid": kid.value,
            "count": kid.count,
            "luminance_correlation": correlation,
        }
