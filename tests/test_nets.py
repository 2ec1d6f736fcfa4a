import json
import zlib

import numpy as np
import pytest
import torch
from helpers import CPU

from stylecore.methods import METHODS
from stylecore.nets.generators import GeneratorPair
from stylecore.nets.published import PUBLISHED, PatchGan
from stylecore.nets.quick import QUICK


def size(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_published_parameter_counts():
    for name, expected in (("cyclegan", 2 * 11_378_179), ("shared-cyclegan", 14_918_659), ("wgan", 2 * 11_378_179)):
        method = METHODS[name](METHODS[name].configure("paper", {}), CPU)
        assert size(method.model) == expected
        assert size(method.discriminators) == 2 * 2_764_737


def noise(name, shape):
    return torch.from_numpy(np.random.RandomState(zlib.crc32(name.encode())).standard_normal(shape)).float()


@pytest.mark.parametrize("name", ["cyclegan_generator", "cyclegan_discriminator"])
@torch.no_grad()
def test_networks_compute_what_the_authors_do(real_data, name):
    reference = real_data.parent / "reference"
    if not reference.is_dir():
        pytest.skip("there are no reference outputs beside STYLECORE_TEST_DATA")
    if name == "cyclegan_generator":
        pair = GeneratorPair(PUBLISHED, 64, 9, shared=False)
        parts, forward = [pair.encoders[1], pair.transfers[1], pair.decoders[1]], lambda x: pair(x, 1)[..., ::7, ::7]
    else:
        parts = [PatchGan(64)]
        forward = lambda x: parts[0](x)[0]  # noqa: E731
    official = json.loads((reference / "parameters.json").read_text())[name]
    ours = [parameter for part in parts for parameter in part.parameters()]
    for parameter, (key, shape) in zip(ours, official.items(), strict=True):
        assert list(parameter.shape) == shape
        parameter.copy_(noise(key, shape) * (np.prod(shape[1:]) ** -0.5 if len(shape) > 1 else 0.1))
    pictures = noise("image", (2, 3, 256, 256)).tanh().contiguous(memory_format=torch.channels_last)
    np.testing.assert_allclose(forward(pictures), np.load(reference / "outputs.npz")[name], atol=1e-3)


def test_the_quick_generator_starts_as_the_identity():
    pictures = torch.rand(1, 3, 21, 30) * 2 - 1
    assert torch.equal(GeneratorPair(QUICK, 4, 3, shared=False)(pictures, 0), pictures)
