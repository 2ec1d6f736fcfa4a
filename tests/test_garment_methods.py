import math

import numpy as np
import pytest
import torch
from helpers import CPU, picture

from stylecore.garments import CCP_LABELS, PARSER_CLASSES, instances, parser_classes, parser_labels
from stylecore.methods import METHODS
from stylecore.methods.mixmatch import change_term, outside_term
from stylecore.metrics.iou import class_ious, overlaps
from stylecore.nets.garments import InstanceDiscriminator, InstanceGeneratorPair
from stylecore.samples import Sample
from stylecore.training.method import Progress


def scene(colours, mask):
    """One row of pixels, the same in all three channels."""
    return torch.tensor([colours] * 3 + [[2.0 * value - 1 for value in mask]])[None, :, None].requires_grad_()


X, G_X = scene([0.0] * 5, [1, 1, 0, 0, 0]), scene([0.9, 0.5, 0.3, 0.2, -0.1], [0, 1, 1, 0, 0])


def test_the_outside_term_by_hand():
    # Pixels 0 and 2 changed, so the centroid is 1 and the farthest pixel 3 away. Pixels 3 and 4 are outside.
    assert outside_term(X, G_X).item() == pytest.approx(((1 + 2 / 3) * 0.2 + (1 + 3 / 3) * 0.1) / 5)


def test_the_change_term_by_hand():
    y, f_y = scene([0.5, 0.0, 0.1, 0.7, 0.7], [0] * 5), scene([0.1, 0.9, -0.4, 0.0, 0.0], [0] * 5)
    assert change_term(X, G_X, y, f_y).item() == pytest.approx(3 * (abs(0.9 - 0.4) + abs(0.3 - 0.5)) / 2)


def test_growing_the_mask_earns_nothing_and_no_change_is_no_fault():
    (gradient,) = torch.autograd.grad(outside_term(X, G_X) + change_term(X, G_X, X, X), G_X)
    assert not gradient[:, 3].any()
    assert gradient[:, :3].any()
    assert outside_term(X, X) == change_term(X, X, X, X) == 0


def test_mixmatch_has_spectral_norm_on_its_first_and_last_convolution():
    method = METHODS["mixmatch"](METHODS["mixmatch"].configure("tiny", {"recipe": "published"}), CPU)
    layers = [layer for layer in method.discriminators[0].modules() if isinstance(layer, torch.nn.Conv2d)]
    assert [hasattr(layer, "parametrizations") for layer in layers] == [True, False, False, False, True]
    assert layers[0].in_channels == 4


def test_instagans_parameter_counts_and_schedule():
    networks = InstanceGeneratorPair(64, 9, is_quick=False).directions[0], InstanceDiscriminator(64)
    assert [sum(p.numel() for p in network.parameters()) for network in networks] == [26_815_108, 9_721_729]
    config = METHODS["instagan"].configure("paper", {})
    assert (config.load_size, config.crop_size, config.frame.height) == (220, 200, 300)
    assert (config.epochs * config.decay_from, config.epochs, config.identity_weight) == (400, 600, 10)


@torch.no_grad()
def test_instagan_treats_masks_as_a_set_of_each_picture():
    torch.manual_seed(0)
    generators, judge = InstanceGeneratorPair(4, 2, is_quick=False), InstanceDiscriminator(4).eval()
    scenes = torch.rand(2, 5, 32, 32) * 2 - 1
    scenes[1, 4] = -1
    output, swap = generators(scenes, 0), [0, 1, 2, 4, 3]
    close = {"atol": 1e-4, "rtol": 0}
    torch.testing.assert_close(generators(scenes[:, swap], 0), output[:, swap], **close)
    torch.testing.assert_close(generators(scenes[1:, :4], 0), output[1:, :4], **close)
    assert (output[1, 4] == -1).all()
    torch.testing.assert_close(judge(scenes[:, swap]), judge(scenes), **close)
    torch.testing.assert_close(judge(scenes[1:, :4])[0], judge(scenes)[0][1:], **close)


def with_instances(count):
    labels = np.zeros((48, 32), np.uint8)
    for number in range(count):
        labels[10 * number : 10 * number + 8, 8:24] = number + 1
    return Sample("", picture(count, 48, 32), labels=labels)


@pytest.mark.parametrize("recipe", ["quick", "published"])
@pytest.mark.parametrize(("counts", "updates"), [([[1, 2, 0], [2, 1, 1]], 1), ([[1, 4, 3], [1, 1, 2]], 2)])
def test_instagan_updates_once_for_each_two_instances_at_any_batch_size(recipe, counts, updates):
    method = METHODS["instagan"](METHODS["instagan"].configure("tiny", {"recipe": recipe, "batch_size": 3}), CPU)
    losses = method.step(
        [list(map(with_instances, domain)) for domain in counts], Progress(0, 9, np.random.default_rng(0))
    )
    assert all(map(math.isfinite, losses.values()))
    assert {"context/0", "context/1"} < losses.keys()
    for optimiser in (method.generator_optimiser, method.discriminator_optimiser):
        assert max(state["step"] for state in optimiser.state.values()) == updates


def test_instances_are_numbered_largest_first():
    pants, jeans, coat = map(CCP_LABELS.index, ("pants", "jeans", "coat"))
    labels = np.array([[pants, jeans, jeans, coat, 0]], np.uint8)
    assert instances(labels, CCP_LABELS, "trousers").tolist() == [[2, 1, 1, 0, 0]]
    assert instances(labels, CCP_LABELS, "upper").tolist() == [[0, 0, 0, 1, 0]]


def test_the_parsers_labels_read_back_as_its_classes():
    classes = np.arange(len(PARSER_CLASSES), dtype=np.uint8)[None]
    assert (parser_classes(parser_labels(classes), CCP_LABELS) == classes).all()


def test_iou_by_hand():
    pictures = [([1, 1, 0, 0], [1, 0, 0, 1]), ([1, 1, 1, 1], [1, 1, 1, 1])]
    found = class_ious([overlaps(np.array(truth), np.array(guess)) for truth, guess in pictures])
    assert (found["skin"].value, found["background"].value, found["skirt"].value) == (5 / 7, 1 / 3, None)
