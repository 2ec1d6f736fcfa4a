import numpy as np
import pytest
import torch
from helpers import CPU, noise

import stylecore
from stylecore.methods import METHODS
from stylecore.nets.generators import GeneratorPair
from stylecore.nets.published import PatchGan
from stylecore.nets.quick import QUICK


def size(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_published_parameter_counts():
    for name, expected in (("cyclegan", 2 * 11_378_179), ("shared-cyclegan", 14_918_659), ("wgan", 2 * 11_378_179)):
        method = METHODS[name](METHODS[name].configure("paper", {}), CPU)
        assert size(method.model) == expected
        assert size(method.discriminators) == 2 * 2_764_737


@pytest.mark.parametrize("name", ["cyclegan_generator", "cyclegan_discriminator"])
@torch.no_grad()
def test_networks_compute_what_the_authors_do(reference, name, tmp_path):
    pictures = noise("image", (2, 3, 256, 256)).tanh().contiguous(memory_format=torch.channels_last)
    if name == "cyclegan_generator":
        torch.save(reference.weights(name), tmp_path / "G.pth")
        stylecore.import_model("cyclegan", tmp_path / "G.pth", domains="a,b", name="official")
        result = stylecore.load("official", device="cpu").network(pictures, 1)[..., ::7, ::7]
    else:
        network = PatchGan(64)
        network.load_state_dict(dict(zip(network.state_dict(), reference.weights(name).values(), strict=True)))
        (result,) = network(pictures)
    np.testing.assert_allclose(result, reference.outputs[name], atol=1e-3)


def test_the_quick_generator_starts_as_the_identity():
    pictures = torch.rand(1, 3, 21, 30) * 2 - 1
    assert torch.equal(GeneratorPair(QUICK, 4, 3, shared=False)(pictures, 0), pictures)
