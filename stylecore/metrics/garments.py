"""Metrics for a change of garment, which compare an output with something other than its whole input."""

from dataclasses import replace

import numpy as np
import torch

from stylecore.errors import BadFileError
from stylecore.images import LabelMap, Picture
from stylecore.metrics.base import Pair, PictureMetric, comparing
from stylecore.metrics.psnr import PSNR, psnr
from stylecore.metrics.ssim import SSIM, ssim


def _style_and_output(pair: Pair) -> tuple[Picture, Picture]:
    if pair.target is None:
        raise BadFileError("it needs a dataset's target pictures; use `evaluate`")
    return pair.target.partner(pair.key), pair.output


def _backgrounds(pair: Pair) -> tuple[Picture, Picture]:
    if pair.mask is None:
        raise BadFileError("the input has no mask")
    outside = (pair.mask == 0) if pair.new_mask is None else (pair.mask == 0) & (pair.new_mask == 0)
    if not outside.any():
        raise BadFileError("the masks leave no background")
    return pair.source[outside], pair.output[outside]


def _shapes_and_mask(pair: Pair) -> tuple[LabelMap, LabelMap]:
    if pair.new_mask is None or pair.target is None:
        raise BadFileError("the output has no mask")
    return pair.target.shapes(), pair.new_mask


def _nearest_iou(shapes: LabelMap, mask: LabelMap, device: torch.device) -> float:
    shared = np.count_nonzero(shapes[:, mask > 0], axis=1)
    either = np.count_nonzero(shapes, axis=(1, 2)) + np.count_nonzero(mask) - shared
    return float((shared / np.maximum(either, 1)).max())


SSIM_STYLE = replace(
    SSIM,
    protocol=SSIM.protocol.replace("the input", "a seeded real picture"),
    score=comparing(ssim, _style_and_output),
    needs_real=True,
)
BACKGROUND_PSNR = replace(
    PSNR, protocol=f"{PSNR.protocol}; outside the old and the new mask", score=comparing(psnr, _backgrounds)
)
SHAPE_IOU = PictureMetric(
    "the new mask against the nearest real one",
    True,
    comparing(_nearest_iou, _shapes_and_mask),
    (0, 1),
    needs_real=True,
)
