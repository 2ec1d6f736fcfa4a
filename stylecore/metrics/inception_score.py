"""Inception Score (Salimans et al., 2016)."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor
from torch.special import entr

from stylecore.devices import exact_inference
from stylecore.metrics.base import Estimate, Features, Floats, SetMetric
from stylecore.nets.backbones import Inception, backbone

MAX_SPLITS = 10
MIN_SPLIT_SIZE = 100
"""A split cannot score above its size, so small sets get fewer splits."""
SHUFFLE_SEED = 2020


def from_logits(logits: Tensor, by_key: Callable[[Floats], Floats] = np.asarray) -> Estimate:
    count = len(logits)
    splits = min(MAX_SPLITS, max(1, count // MIN_SPLIT_SIZE))
    order = np.random.RandomState(SHUFFLE_SEED).permutation(count)
    scores, influences = [], []
    for part in logits[order].tensor_split([count * split // splits for split in range(1, splits)]):
        p = part.double().softmax(1)
        entropies, total, others = entr(p).sum(1), p.sum(0), len(p) - 1
        # The mean divergence from the marginal is the marginal's entropy less the pictures' mean entropy.
        scores.append((entr(total / len(p)).sum() - entropies.mean()).exp().item())
        without = (entr((total - p).clamp(min=0) / others).sum(1) - (entropies.sum() - entropies) / others).exp()
        influences.append(others * (without.mean() - without).numpy())  # The jackknife.
    largest = math.ceil(count / splits)
    estimate = Estimate.around(
        float(np.mean(scores)), [by_key(np.concatenate(influences)[order.argsort()])], (1, largest)
    )
    return estimate.noting(f"cannot exceed {count}, the number of pictures" if count < MIN_SPLIT_SIZE else "")


def inception_score(outputs: Features, network: type[Inception]) -> Estimate:
    cpu = torch.device("cpu")
    with exact_inference(cpu):
        return from_logits(backbone(network, cpu).get_submodule("classifier")(outputs.pooled), outputs.by_key)


INCEPTION_SCORE = SetMetric(
    (f"up to {MAX_SPLITS} splits of {MIN_SPLIT_SIZE} or more",),
    higher_is_better=True,
    estimate=inception_score,
    minimum=3,  # Of two, the jackknife leaves one, which always scores 1: the interval would be empty.
    needs_real=False,
)
