"""Each fast form against the plain one: values, gradients and second derivatives."""

import copy
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from test_methods import at, batch, build

from stylecore.nets import convolution, winograd
from stylecore.nets.layers import Conv, instance_norm, is_plain, plain
from stylecore.training.updates import descend, frozen


def derivatives(function, x, parameters):
    y = function(x)
    first = torch.autograd.grad(y.sin().sum(), [x, *parameters], create_graph=True)
    second = torch.autograd.grad(first[0].square().sum(), [x, parameters[0]])
    with torch.no_grad():
        return [y, function(x), *first, *second]


def assert_as_plain(function, x, parameters, tolerance=1e-4):
    ours = derivatives(function, x, parameters)
    with plain():
        expected = derivatives(function, x, parameters)
    for one, other in zip(ours, expected, strict=True):
        assert one.shape == other.shape
        assert (one - other).norm() <= tolerance * other.norm()


def pictures(*shape):
    torch.manual_seed(sum(shape))
    return torch.randn(shape).contiguous(memory_format=torch.channels_last).requires_grad_()


def always(patch):
    patch.setattr(winograd, "pays", lambda *arguments, learns: True)
    patch.setattr(winograd, "_TILES_AT_ONCE", 6)
    patch.setattr(convolution, "_MANY_PIXELS", 0)
    patch.setattr(Conv, "_is_large", lambda self, features: not is_plain())


@given(st.integers(1, 3), st.integers(5, 19), st.integers(5, 19), st.sampled_from(["zeros", "reflect"]), st.booleans())
def test_winograd(count, height, width, padding, bias):
    x = pictures(count, 5, height, width)
    layer = Conv(5, 7, 3, bias=bias, padding_mode=padding)
    with pytest.MonkeyPatch.context() as patch:
        always(patch)
        assert_as_plain(layer, x, list(layer.parameters()))


@given(st.integers(1, 2), st.integers(28, 90), st.integers(28, 90), st.sampled_from(["zeros", "reflect"]))
def test_winograd_with_frozen_weights(count, height, width, padding):
    x, layer = torch.randn(count, 5, height, width), Conv(5, 7, 3, padding_mode=padding).requires_grad_(False)
    with pytest.MonkeyPatch.context() as patch, torch.inference_mode():
        always(patch)
        ours = layer(x)
        with plain():
            torch.testing.assert_close(ours, layer(x), atol=1e-4, rtol=0)


@pytest.mark.parametrize(("inputs", "outputs", "kernel"), [(32, 3, 7), (3, 32, 7), (4, 40, 3), (32, 1, 3)])
@pytest.mark.parametrize("padding", ["zeros", "reflect"])
def test_convolutions_from_and_to_few_channels(inputs, outputs, kernel, padding):
    x = pictures(2, inputs, 45, 50)
    layer = Conv(inputs, outputs, kernel, padding_mode=padding)
    assert_as_plain(layer, x, list(layer.parameters()))


@pytest.mark.parametrize("way", ["pooled", "enlarged"])
@pytest.mark.parametrize("shape", [(32, 32), (33, 47)])
def test_pooling_and_enlarging_within_the_convolution(way, shape):
    x, layer = pictures(2, 5, *shape), Conv(5, 6, 3)
    assert layer._is_large(x)
    assert_as_plain(getattr(layer, way), x, list(layer.parameters()))


@pytest.mark.parametrize("affine", [(5,), (3, 5)])
def test_instance_norm(affine):
    x, scale, shift = pictures(3, 5, 6, 7), *(torch.randn(affine, requires_grad=True) for _ in range(2))
    assert_as_plain(lambda x: instance_norm(x, scale, shift), x, [scale, shift])


LAYOUTS = [(240, 30, 6, 1), (240, 1, 48, 8), (8, 1, 48, 8), (1, 30, 6, 1)]


@pytest.mark.parametrize("strides", list(product(LAYOUTS, repeat=2)))
def test_norms_gradients_at_batch_1_whatever_the_strides(strides):
    x, gradient = (torch.empty_strided((1, 8, 5, 6), own).normal_() for own in strides)
    for norm, axes in ((instance_norm, (2, 3)), (torch.nn.GroupNorm(1, 8), (1, 2, 3))):
        variance, mean = torch.var_mean(x.requires_grad_(), axes, correction=0, keepdim=True)
        expected = torch.autograd.grad((x - mean) / (variance + 1e-5).sqrt(), x, gradient)
        torch.testing.assert_close(torch.autograd.grad(norm(x), x, gradient), expected, atol=1e-4, rtol=0)


def test_only_shapes_that_gain_take_winograd():
    def pays(channels, side, learns):
        return winograd.pays(torch.empty(1, channels, side, side), torch.empty(channels, channels, 3, 3), learns=learns)

    assert (pays(256, 64, True), pays(512, 16, False)) == (True, True)
    assert not any([pays(64, 256, False), pays(512, 16, True), pays(512, 4, False)])


def test_a_kept_kernel_follows_every_change_of_its_weight(monkeypatch):
    always(monkeypatch)
    x, layer = pictures(1, 4, 8, 8), Conv(4, 4, 3)
    optimiser = torch.optim.Adam(layer.parameters(), fused=True)

    def check():
        with torch.inference_mode():
            ours = layer(x)
            with plain():
                torch.testing.assert_close(ours, layer(x), atol=1e-4, rtol=0)

    check()
    descend(optimiser, [layer(x).sum()], torch.tensor(0.1))
    check()
    layer.load_state_dict(Conv(4, 4, 3).state_dict())
    with frozen(layer):
        check()
    assert_as_plain(layer, x, list(layer.parameters()))
    assert copy.deepcopy(layer).state_dict().keys() == {"weight", "bias"}


@pytest.mark.parametrize("name", ["cyclegan", "shared-cyclegan", "wgan", "instagan", "stargan-v2"])
def test_whole_steps(name, monkeypatch):
    always(monkeypatch)
    # Adam would magnify rounding from one update to the next, so the weights are all but held still.
    fast, slow = (build(name, recipe="published", learning_rate=1e-12, batch_size=2) for _ in range(2))
    losses = fast.step(batch(fast), at(0))
    with plain():
        torch.testing.assert_close(losses, slow.step(batch(slow), at(0)), rtol=1e-3, atol=1e-4)
    for part in ("generators", "discriminators"):
        ours, expected = (
            torch.cat([weight.grad.flatten() for weight in method.parts[part].parameters() if weight.grad is not None])
            for method in (fast, slow)
        )
        assert (ours - expected).norm() < 1e-2 * expected.norm()
