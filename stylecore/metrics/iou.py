"""Intersection over union of a parser's classes, with pixels pooled over the pictures."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stylecore.garments import PARSER_CLASSES
from stylecore.images import LabelMap
from stylecore.metrics.base import Estimate

NAME = "iou"
PROTOCOL = "against the source's label maps; pixels pooled over the pictures"


def overlaps(truth: LabelMap, predicted: LabelMap) -> NDArray[np.int64]:
    """One picture's intersection, union and true area, for each class."""
    shared, true, found = (
        np.bincount(classes.ravel(), minlength=len(PARSER_CLASSES))
        for classes in (truth[truth == predicted], truth, predicted)
    )
    return np.stack([shared, true + found - shared, true])


def class_ious(pictures: Sequence[NDArray[np.int64]]) -> dict[str, Estimate]:
    estimates = {}
    for name, (shared, either, true) in zip(PARSER_CLASSES, np.stack(pictures).T, strict=True):
        if true.any():
            value = float(shared.sum() / either.sum())
            estimate = Estimate.around(value, [(shared - value * either) / either.mean()], (0, 1))
            estimates[name] = estimate.noting(f"in {np.count_nonzero(true)} of the pictures")
        else:
            estimates[name] = Estimate(len(pictures), note="in none of the pictures")
    return estimates
