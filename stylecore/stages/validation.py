"""Looking at a model during training: preview grids, and KID on `val`."""

from collections.abc import Sequence
from itertools import permutations
from typing import Any

import numpy as np
import torch

from stylecore.console import say
from stylecore.datasets.reader import Dataset
from stylecore.images import Picture
from stylecore.metrics.features import extract
from stylecore.metrics.kid import KID
from stylecore.metrics.runner import estimate_set
from stylecore.sheets import SHEET_COLUMNS, contact_sheet
from stylecore.stages.pictures import at_size, real_set
from stylecore.training.history import Validation
from stylecore.training.method import MethodConfig, Translator
from stylecore.workspace import Workspace

REAL_PER_INPUT = 4


def preview(translator: Translator, dataset: Dataset, domains: Sequence[str], size: int) -> Picture:
    """The same few pictures each time, from `val` where there are any, above their translations."""
    rows = []
    for source, target in permutations(domains, 2):
        chosen = (dataset.rows(source, ["val"]) or dataset.rows(source, ["train"]))[:SHEET_COLUMNS]
        inputs = [at_size(dataset, row, size) for row in chosen]
        rows += [(source, inputs), (f"{source} to {target}", translator(inputs, target))]
    return contact_sheet(rows)


def luminance_correlation(source: Picture, output: Picture) -> float:
    """Negative where light and dark have swapped, a state that cycle training does not leave."""
    x, y = (grey - grey.mean() for grey in (picture @ [0.299, 0.587, 0.114] for picture in (source, output)))
    return float((x * y).sum() / (np.sqrt((x * x).sum() * (y * y).sum()) + 1e-6))


class Validator:
    """Scores a model by its mean KID over all directions. It never sees `test`."""

    def __init__(
        self, dataset: Dataset, domains: Sequence[str], config: MethodConfig, workspace: Workspace, device: torch.device
    ) -> None:
        self.dataset, self.size, self.device = dataset, config.size, device
        # Rows are in the order of their content hashes, so the first ones are a fair sample.
        limit = config.validation_pictures
        self.inputs = {domain: dataset.rows(domain, ["val"])[:limit] for domain in domains}
        self.real = {
            domain: real_set(
                dataset,
                dataset.rows(domain, ["train", "val"])[: REAL_PER_INPUT * limit],
                f"{domain}, train and val",
                config.size,
                workspace,
                device,
            )
            for domain in domains
        }

    @property
    def has_enough_pictures(self) -> bool:
        return all(len(rows) >= KID.minimum for rows in self.inputs.values())

    def __call__(self, translator: Translator) -> Validation:
        rows = [self._direction(translator, *direction) for direction in permutations(self.inputs, 2)]
        scores = [row["kid"] for row in rows]
        return Validation(None if None in scores else float(np.mean(scores)), rows)

    def _direction(self, translator: Translator, source: str, target: str) -> dict[str, Any]:
        correlations = []

        def translated(picture: Picture) -> Picture:
            (output,) = translator([picture], target)
            correlations.append(luminance_correlation(picture, output))
            return output

        outputs = ((row.key, translated(at_size(self.dataset, row, self.size))) for row in self.inputs[source])
        kid = estimate_set(KID, extract(outputs, self.device), self.real[target])
        correlation = float(np.mean(correlations))
        if correlation < 0:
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
