"""Frechet Inception Distance (Heusel et al., 2017)."""

import math

import torch

from stylecore.metrics.base import Estimate, Features, SetMetric


def fid(outputs: Features, real: Features) -> Estimate:
    """With centred features X and Y, the trace of sqrt(cov X cov Y) is the sum of the singular values of X Y'.

    That needs no matrix root, stays exact for few pictures, and splits into a share for each picture.
    """
    sets = [features.pooled.double() for features in (outputs, real)]
    shift = sets[0].mean(0) - sets[1].mean(0)
    x, y = ((features - features.mean(0)) / math.sqrt(len(features) - 1) for features in sets)
    (basis_x, core_x), (basis_y, core_y) = torch.linalg.qr(x), torch.linalg.qr(y)
    left, singular, right = torch.linalg.svd(core_x @ core_y.T, full_matrices=False)

    value, influences = shift.square().sum().item(), []
    for centred, vectors, toward in ((x, basis_x @ left, shift), (y, basis_y @ right.T, -shift)):
        shares = centred.square().sum(1) - vectors.square() @ singular
        value += shares.sum().item()
        scale = len(centred) - 1
        influences.append((scale * shares + 2 * math.sqrt(scale) * centred @ toward).numpy())
    estimate = Estimate.around(max(value, 0.0), [outputs.by_key(influences[0]), influences[1]], (0, math.inf))
    few = min(len(x), len(y)) <= x.shape[1]
    return estimate.noting("biased upwards at this count: compare equal counts only" if few else "")


FID = SetMetric((), higher_is_better=False, estimate=fid, minimum=10, needs_real=True)
