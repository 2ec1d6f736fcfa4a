import numpy as np
import pytest
import torch
import torchvision
from helpers import CPU, picture, write
from PIL import Image
from safetensors.torch import load_file, save_file

import stylecore
from stylecore import StylecoreError, pretrained
from stylecore.errors import BadFileError
from stylecore.methods import gatys
from stylecore.methods.gatys_search import Pixels, StyleLoss, gram, minimise
from stylecore.nets import backbones
from stylecore.tensors import to_tensor

BLUE = picture(7, 50, 36)[..., ::-1].copy()


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(write(tmp_path, {"in/a.png": 1, "in/b.png": picture(2, 20, 61), "blue.png": BLUE, "warm.png": 9}))


def stylised(style="blue.png", steps=8, backbone="vgg16", **options):
    (path,) = stylecore.stylize("in/a.png", style, out="out.png", steps=steps, backbone=backbone, **options).outputs
    return np.asarray(Image.open(path)).astype(int)


def blueness(pixels):
    return (pixels[..., 2] - pixels[..., 0]).mean()


def loss_of(content, style, layers="tutorial"):
    network = backbones.backbone(backbones.Vgg16, CPU)
    return StyleLoss(network, *gatys.LAYERS[layers], 1, 1e6, to_tensor([content], CPU), [(to_tensor([style], CPU), 1)])


@pytest.mark.parametrize(
    ("layers", "content", "style"), [("tutorial", 7, (0, 2, 5, 7, 10)), ("paper", 20, (1, 6, 11, 18, 25))]
)
def test_the_loss_and_its_gradient_by_hand(layers, content, style):
    with torch.device("meta"):
        vgg = torchvision.models.vgg16()
    vgg.features.load_state_dict(
        {k[9:]: v for k, v in load_file(pretrained.VGG16.path()).items() if "feat" in k}, assign=True
    )
    normalise = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])

    def at(layer, pixels):
        return vgg.features[: layer + 1](normalise((pixels + 1) / 2))[0].flatten(1)

    def by_hand(rows):
        return rows @ rows.T / rows.numel()

    x, c, s = to_tensor([picture(3)], CPU).requires_grad_(), to_tensor([picture(1)], CPU), to_tensor([BLUE], CPU)
    expected = (at(content, x) - at(content, c)).square().mean()
    expected = expected + 1e6 * sum((by_hand(at(n, x)) - by_hand(at(n, s))).square().mean() for n in style)
    ours = loss_of(picture(1), BLUE, layers)(x)
    torch.testing.assert_close(ours, expected, rtol=1e-4, atol=0)
    slopes = [torch.autograd.grad(value, x)[0] for value in (ours, expected)]
    assert (slopes[0] - slopes[1]).norm() < 5e-3 * slopes[1].norm()


def test_a_regions_gram_is_that_of_its_pixels():
    features, region = torch.rand(1, 3, 4, 6), torch.zeros(1, 1, 8, 12)
    region[..., :4] = 1
    torch.testing.assert_close(gram(features, region), gram(features[..., :2]))


@pytest.mark.parametrize("recipe", ["quick", "published"])
@pytest.mark.parametrize("start", ["content", "noise", "white"])
def test_the_loss_falls_from_every_start(recipe, start):
    loss = loss_of(picture(1), BLUE)
    first, later = (stylised(steps=n, settings={"recipe": recipe, "start": start}).astype(np.uint8) for n in (1, 20))
    assert later.shape == picture(1).shape
    assert loss(to_tensor([later], CPU)) < 0.5 * loss(to_tensor([first], CPU))


def test_weights_colours_mask_and_size(tmp_path):
    mixes = [blueness(stylised(["blue.png", "warm.png"], weights=w)) for w in ([1, 0], [2, 2], [0, 5])]
    assert mixes[0] > mixes[1] > mixes[2]
    kept = stylised(settings={"keep_colours": True})
    assert abs(blueness(kept) - blueness(picture(1).astype(int))) < 10 < np.abs(kept - picture(1)).max()
    mask = np.zeros((40, 48), np.uint8)
    mask[10:30, :20] = 255
    difference = np.abs(stylised(mask=write(tmp_path, {"mask.png": mask}) / "mask.png") - picture(1)).sum(2)
    assert difference[mask == 0].max() == 0 < difference[mask > 0].min()
    assert stylised(size=60).shape == (50, 60, 3)


def test_a_large_picture_goes_from_coarse_to_fine_and_keeps_its_size(tmp_path, monkeypatch):
    monkeypatch.setattr(gatys, "_COARSEST_SIDE", 50)
    write(tmp_path, {"in/a.png": picture(1, 121, 150)})
    levels = []

    def watched(loss, form, evaluations, *rest, **options):
        levels.append((form.parameters[0].shape[2], evaluations))
        return minimise(loss, form, evaluations, *rest, **options)

    monkeypatch.setattr(gatys, "minimise", watched)
    assert stylised(steps=6, settings={"working_size": 96}).shape == (121, 150, 3)
    assert levels == [(48, 6), (96, 2)]


def test_a_stalled_or_non_finite_search_gives_the_best_picture_or_a_reason():
    start, calls = torch.zeros(1, 3, 4, 4), []

    def cliff(picture):
        calls.append(1)
        return (picture - 0.5).square().mean() * (torch.nan if len(calls) == 2 else 1)

    assert (minimise(cliff, Pixels(start), 12, lambda: None) - 0.5).abs().max() < 0.01
    assert torch.equal(minimise(lambda p: p.sum() * 0 + 1, Pixels(start), 5, lambda: None), start)
    with pytest.raises(BadFileError, match="not finite"):
        minimise(lambda p: p.sum() * torch.nan, Pixels(start), 5, lambda: None)


def test_an_interrupted_batch_goes_on_with_what_is_left(tmp_path, monkeypatch):
    calls, guided = [], gatys.GatysTranslator.guided

    def dying(self, *arguments):
        calls.append(1)
        if len(calls) == 2:
            raise KeyboardInterrupt
        return guided(self, *arguments)

    monkeypatch.setattr(gatys.GatysTranslator, "guided", dying)
    options = {"out": "out", "steps": 2, "backbone": "vgg16"}
    with pytest.raises(KeyboardInterrupt):
        stylecore.stylize("in", "blue.png", **options)
    assert [Image.open(p).size for p in stylecore.stylize("in", "blue.png", **options).outputs] == [(48, 40), (61, 20)]
    assert len(calls) == 3
    stylecore.stylize("in", "blue.png", **options | {"steps": 3})
    assert len(calls) == 5


def test_vgg19_is_the_default_and_is_never_swapped(tmp_path, monkeypatch):
    monkeypatch.setenv("STYLECORE_WEIGHTS", str(tmp_path))
    monkeypatch.setattr(backbones, "_loaded", {})
    with pytest.raises(StylecoreError, match=r"VGG-19 cannot be had.*--backbone vgg16"):
        stylecore.stylize("in", "blue.png", out="out")
    features, path = (
        torchvision.models.vgg.make_layers(torchvision.models.vgg.cfgs["E"]),
        tmp_path / pretrained.VGG19.file_name,
    )
    save_file(features[:30].state_dict(prefix="features."), path)
    with pytest.raises(StylecoreError, match="is not timm/vgg19"):
        stylised(backbone="vgg19")
    save_file(features.state_dict(prefix="features."), path)
    pixels = to_tensor([picture()], CPU)
    (ours,) = backbones.backbone(backbones.Vgg19, CPU)(pixels, ["relu5_1"])
    torch.testing.assert_close(ours, features[:30](backbones.imagenet_normalised(pixels)))


def test_it_is_scored_like_the_rest_with_seeded_styles(pairs):
    def evaluated(name, seed):
        options = {"dataset": "pairs", "domains": "warm,cold", "preset": "tiny", "settings": {"backbone": "vgg16"}}
        assert stylecore.train("gatys", name=name, seed=seed, **options).status == "finished"
        return stylecore.evaluate(name, metrics="mse", split="train").summary.query("method == 'gatys'").value.tolist()

    assert evaluated("a", 0) == evaluated("b", 0) != evaluated("c", 1)
    with pytest.raises(StylecoreError, match="needs a style picture"):
        stylecore.translate("a", "in", to="cold", out="out")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, 2]}, "one weight"),
        ({"weights": [float("nan")]}, "numbers of 0 or more"),
        ({"size": 3}, "size must be"),
        ({"out": "x.jpg"}, "end in .png"),
        ({"out": "x.png"}, "2 pictures"),
        ({"out": "blue.png"}, "is an input"),
        ({"out": "in"}, "another folder"),
        ({"backbone": "vgg11"}, "'vgg19' or 'vgg16'"),
    ],
)
def test_mistakes_are_named(options, message):
    with pytest.raises(StylecoreError, match=message):
        stylecore.stylize("in", "blue.png", **{"out": "out", "backbone": "vgg16"} | options)
