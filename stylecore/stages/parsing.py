"""Judging a garment parser: previews, validation, and IoU per class."""

from collections.abc import Sequence

import numpy as np
from PIL import ImageColor

from stylecore.console import track
from stylecore.datasets.reader import Dataset, Row
from stylecore.garments import CCP_LABELS, PARSER_CLASSES, PARSER_GARMENTS, parser_classes
from stylecore.images import LabelMap, Picture
from stylecore.metrics.base import Estimate
from stylecore.metrics.iou import class_ious, overlaps
from stylecore.parallel import ordered_map
from stylecore.samples import Frame, Sample
from stylecore.sheets import SHEET_COLUMNS, contact_sheet
from stylecore.training.history import Validation
from stylecore.training.method import Translator

_COLOUR_NAMES = (
    "black",
    "peachpuff",
    "saddlebrown",
    "crimson",
    "royalblue",
    "gold",
    "cyan",
    "magenta",
    "green",
    "orange",
    "grey",
)
_COLOURS = np.array([ImageColor.getrgb(name) for name in _COLOUR_NAMES], np.uint8)


def _predicted(parser: Translator, sample: Sample) -> LabelMap:
    return parser_classes(parser([sample], "")[0].mask, CCP_LABELS)


def score_parser(parser: Translator, dataset: Dataset, rows: Sequence[Row]) -> dict[str, Estimate]:
    """At the photos' own size."""
    samples = track(ordered_map(lambda row: dataset.sample_for("classes", row, ""), rows), "Parsing", len(rows))
    return class_ious([overlaps(sample.mask, _predicted(parser, sample)) for sample in samples])


def validate_parser(parser: Translator, dataset: Dataset, rows: Sequence[Row]) -> Validation:
    values = {name: e.value for name, e in score_parser(parser, dataset, rows).items() if e.value is not None}
    table = [{"class": name, "iou": value} for name, value in values.items()]
    return Validation(1 - float(np.mean(list(values.values()))), table)


def parser_sheet(parser: Translator, dataset: Dataset, rows: Sequence[Row], frame: Frame) -> Picture:
    samples = [frame.fit(dataset.sample_for("classes", row, "")) for row in rows[:SHEET_COLUMNS]]
    legend = ", ".join(
        f"{name} {colour}"
        for name, colour in zip(PARSER_CLASSES, _COLOUR_NAMES, strict=True)
        if name in PARSER_GARMENTS
    )
    return contact_sheet(
        [
            ("photo", [sample.picture for sample in samples]),
            ("the dataset's labels", [_COLOURS[sample.mask] for sample in samples]),
            (f"model-labelled: {legend}", [_COLOURS[_predicted(parser, s)] for s in samples]),
        ]
    )
