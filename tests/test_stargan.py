"""StarGAN v2's networks and step, and the two MFMA convolutions."""

import copy

import numpy as np
import pytest
import torch
from helpers import CPU, noise
from test_methods import at, batch, build, changed
from torch.func import functional_call
from torch.nn import functional

import stylecore
from stylecore.methods import METHODS
from stylecore.nets.landmarks import face_masks
from stylecore.nets.layers import plain
from stylecore.nets.mfma import MDConv, PSConv
from stylecore.nets.stargan import Discriminator


def size(network):
    return sum(parameter.numel() for parameter in network.parameters())


def test_published_parameter_counts():
    with torch.device("meta"):
        config = METHODS["stargan-v2"].configure("paper", {})
        model, judge = METHODS["stargan-v2"].build_model(config), Discriminator(config.shape)
        high_pass = METHODS["stargan-v2"].build_model(config.model_copy(update={"high_pass": True}))
        mfma = METHODS["mfma-stargan"].build_model(METHODS["mfma-stargan"].configure("paper", {}))
    networks = (model.generator, model.mapping_network, model.style_encoder, judge, high_pass.generator, mfma.generator)
    assert list(map(size, networks)) == [33_892_995, 2_438_272, 20_916_928, 20_852_290, 43_467_395, 33_892_995]


@pytest.mark.parametrize("generator", ["stargan_generator", "stargan_generator_highpass"])
@torch.no_grad()
def test_imported_networks_compute_what_the_authors_do(reference, generator, tmp_path, capsys):
    parts = {"mapping_network": "stargan_mapping_network", "style_encoder": "stargan_style_encoder"}
    parts |= {"generator": generator} | ({"fan": "stargan_landmarks"} if "highpass" in generator else {})
    torch.save({part: reference.weights(name) for part, name in parts.items()}, tmp_path / "nets_ema.ckpt")
    stylecore.import_model("stargan-v2", tmp_path / "nets_ema.ckpt", domains="female,male", name="official")
    assert "non-commercial" in capsys.readouterr().err
    nets, domains = stylecore.load("official", device="cpu").network, torch.tensor([0, 1])
    pictures = noise("image", (2, 3, 256, 256)).tanh().contiguous(memory_format=torch.channels_last)
    masks = [noise(name, (2, 1, 256, 256)).sigmoid() for name in ("mask_full", "mask_reduced")]
    encoding = nets.generator.encoded(pictures, masks)
    results = {generator: nets.generator(encoding, noise("style", (2, 64)))[..., ::7, ::7]}
    if nets.fan:
        results["stargan_landmarks"] = nets.fan(pictures)[..., ::7, ::7]
    else:
        judge = Discriminator(METHODS["stargan-v2"].configure("paper", {}).shape)
        judge.load_state_dict(reference.weights("stargan_discriminator"))
        results["stargan_discriminator"] = judge(pictures, domains)[0].flatten()
        results["stargan_mapping_network"] = nets.mapping_network(noise("latent", (2, 16)), domains)
        results["stargan_style_encoder"] = nets.style_encoder(pictures, domains)
    for name, result in results.items():
        np.testing.assert_allclose(result, reference.outputs[name], atol=1e-3, err_msg=name)


@pytest.mark.parametrize(
    ("landmark", "rows", "reduced"),
    [(0, [], False), (16, [0], False), (33, [], False), (40, [7], False), (57, [-8], True), (64, [8, 24], True)],
)
def test_face_masks_move_and_drop_landmarks(landmark, rows, reduced):
    maps = torch.zeros(1, 98, 64, 64)
    maps[0, landmark, 21, 21] = 0.5  # Pixel 85 of 256.
    full, lesser = face_masks(maps)
    assert ((full[0, 0, :, 85] > 0.99).nonzero().flatten() - 85).tolist() == rows
    assert torch.equal(lesser, full * reduced)


def test_the_published_step_by_hand():
    """The paper's four updates, each from scratch and in the plain layers, against the step that shares passes."""
    method = build("stargan-v2", recipe="published", learning_rate=0.01)
    nets, judge = copy.deepcopy(method.networks), copy.deepcopy(method.discriminator)
    draw = method.draw(batch(method), at(2)).with_pictures()
    x, y, target = draw.sources, draw.source_domains, draw.target_domains
    generator, mapping, encoder = nets.generator, nets.mapping_network, nets.style_encoder
    adam = {
        net: torch.optim.Adam(net.parameters(), 1e-4 if net is mapping else 0.01, (0.0, 0.99), weight_decay=1e-4)
        for net in (generator, mapping, encoder, judge)
    }
    modes, expected = {"latent": (mapping, draw.latents), "reference": (encoder, draw.references)}, {}

    def update(mode, networks, **terms):
        nets.zero_grad(), judge.zero_grad()
        sum(terms.values()).backward()
        for network in networks:
            adam[network].step()
        expected.update({f"{name}/{mode}": term.detach() for name, term in terms.items()})

    def translated(pictures, style):
        return generator(generator.encoded(pictures), style)

    with plain():
        for mode, (styler, guides) in modes.items():
            real, fake = x.clone().requires_grad_(), translated(x, styler(guides[0], target)).detach()
            (logits,) = judge(real, y)
            (slope,) = torch.autograd.grad(logits.sum(), real, create_graph=True)
            loss = -logits.sigmoid().log().mean() - (1 - judge(fake, target)[0].sigmoid()).log().mean()
            update(mode, [judge], discriminator=loss, r1=slope.square().sum() / 2 / len(x))
        for mode, (styler, guides) in modes.items():
            style = styler(guides[0], target)
            fake = translated(x, style)
            update(
                mode,
                [generator, mapping, encoder] if mode == "latent" else [generator],
                adversarial=-judge(fake, target)[0].sigmoid().log().mean(),
                style=(encoder(fake, target) - style).abs().mean(),
                diversity=-0.8 * (fake - translated(x, styler(guides[1], target)).detach()).abs().mean(),
                cycle=(translated(fake, encoder(x, y)) - x).abs().mean(),
            )
    torch.testing.assert_close(method.step(batch(method), at(2)), expected, rtol=5e-3, atol=1e-3)
    for part, updates in (("generator", 2), ("mapping_network", 1), ("style_encoder", 1)):
        weight = next(method.networks.get_submodule(part).parameters())
        assert method.generator_optimiser.state[weight]["step"] == updates


def test_domains_are_drawn_evenly_and_references_are_of_the_target():
    method = build("stargan-v2", domain_count=3, batch_size=4)
    flat = batch(method)[0]
    coloured = [[sample.mapped(lambda p, d=d: p * 0 + 100 * d) for sample in flat] for d in range(3)]
    pairs = torch.zeros(3, 3)
    for step in range(300):
        draw = method.draw(coloured, at(step)).with_pictures()
        for pictures, domains in (
            (draw.sources, draw.source_domains),
            *((r, draw.target_domains) for r in draw.references),
        ):
            assert ((pictures[:, 0, 0, 0] + 1) * 1.275).round().tolist() == domains.tolist()
        pairs.index_put_((draw.source_domains, draw.target_domains), torch.ones(4), accumulate=True)
    assert 100 < pairs.min() <= pairs.max() < 170


def test_the_high_pass_variant_trains_with_a_frozen_landmark_network(tmp_path):
    kind = METHODS["stargan-v2"]
    fan = kind.build_model(kind.configure("tiny", {"high_pass": True})).fan
    torch.save({"state_dict": fan.state_dict()}, tmp_path / "wing.ckpt")
    method = kind(kind.configure("tiny", {"landmarks": str(tmp_path / "wing.ckpt"), "batch_size": 1}), CPU)
    before = copy.deepcopy(method.model.generator.to_rgb)
    method.step(batch(method), at(0))
    assert all(changed(before, method.model.generator.to_rgb))
    torch.testing.assert_close(method.model.fan.state_dict(), fan.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize(("psconv", "mdconv"), [(False, False), (True, False), (False, True), (True, True)])
def test_each_convolution_is_switched_by_itself(psconv, mdconv):
    method = build("mfma-stargan", psconv=psconv, mdconv=mdconv)
    assert sum(isinstance(layer, PSConv) for layer in method.model.modules()) == 8 * psconv
    assert sum(isinstance(layer, MDConv) for layer in method.discriminator.modules()) == 6 * mdconv


def test_psconvs_dilations_by_impulse_response():
    layer = PSConv(8, 12)
    for channel in range(8):
        impulse = torch.zeros(1, 8, 9, 9)
        impulse[0, channel, 4, 4] = 1
        for output, response in enumerate(layer(impulse)[0]):
            dilation = {0: 2, 2: 3}.get((output // 3 - channel // 2) % 4, 1)
            places = range(4 - dilation, 5 + dilation, dilation)
            assert response.nonzero().tolist() == [[row, column] for row in places for column in places]


@pytest.mark.parametrize("kernels", [1, 3])
def test_mdconv_against_a_loop_and_to_the_second_order(kernels):
    torch.manual_seed(0)
    layer, x = MDConv(3, 2, kernels).double(), torch.randn(3, 3, 4, 5, dtype=torch.double, requires_grad=True)
    weights = torch.stack([kernel.weight for kernel in layer.kernels])
    torch.testing.assert_close(layer(x), functional.conv2d(x, weights.mean(0), padding=1), msg="not at unit gain")
    for parameter in (layer.gate_weight, layer.gate_bias, layer.bias):
        torch.nn.init.normal_(parameter)
    for sample, result in zip(x.split(1), layer(x), strict=True):
        inputs, outputs, taps, shares = (gate[0] for gate in layer.attention(sample))
        kernel = sum(share * weight for share, weight in zip(shares, weights, strict=True)) * taps.view(3, 3)
        expected = functional.conv2d(sample * inputs[:, None, None], kernel, padding=1)[0] * outputs[:, None, None]
        torch.testing.assert_close(result, expected + layer.bias[:, None, None])
    names = ["kernels.0.weight", "gate_bias"]
    assert torch.autograd.gradgradcheck(
        lambda x, *values: functional_call(layer, dict(zip(names, values, strict=True)), x),
        (x, *map(layer.get_parameter, names)),
        fast_mode=True,
    )
