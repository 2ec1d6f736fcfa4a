"""Methods with many styles, through translation and evaluation."""

import dataclasses
import shutil
from itertools import combinations

import lpips
import numpy as np
import pandas as pd
import pytest
import torch
import torchvision
from helpers import CPU, picture, two_domains, write
from PIL import Image
from torch_fidelity import FeatureExtractorInceptionV3

import stylecore
from stylecore import StylecoreError, pretrained
from stylecore.metrics import find_metrics
from stylecore.metrics.base import Features, Pair
from stylecore.metrics.features import extract
from stylecore.metrics.kid import kid
from stylecore.metrics.runner import score_pairs
from stylecore.nets import backbones
from stylecore.nets.stargan import Generator
from stylecore.tensors import to_tensor


@pytest.fixture(scope="module")
def _faces(tmp_path_factory):
    root = tmp_path_factory.mktemp("faces")
    write(two_domains(root / "source"), {f"grey/{n}.png": picture(500 + n)[..., [1, 1, 1]] for n in range(12)})
    stylecore.ingest("folder", root / "source", name="three", workspace=root / "workspace")
    settings = {"evaluated_styles": 3, "recipe": "published"}
    options = {"preset": "tiny", "steps": 2, "settings": settings, "workspace": root / "workspace"}
    stylecore.train("stargan-v2", dataset="three", domains="warm,cold,grey", name="star", **options)
    stylecore.train("stargan-v2", dataset="three", domains="warm,cold", name="two", **options)
    return write(root, {"in/a.png": picture(1, 50, 77), "in/b.png": 2, "refs/x.png": 3, "refs/y.jpg": 1004})


@pytest.fixture
def faces(_faces, tmp_path, monkeypatch):
    shutil.copytree(_faces, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def made(source, out, to="cold", **options):
    return {
        path.name: np.asarray(Image.open(path))
        for path in stylecore.translate("star", source, to=to, out=out, **options).outputs
    }


def test_an_output_depends_on_the_seed_and_its_own_input_alone(faces):
    many, alone = made("in", "many", styles=3, seed=5), made("in/a.png", "alone", seed=5)["a.png"]
    assert sorted(many) == [f"{name}__style-{n}.png" for name in "ab" for n in (1, 2, 3)]
    assert alone.shape == (50, 77, 3)
    assert np.array_equal(alone, many["a__style-1.png"])
    others = [
        many["a__style-2.png"],
        made("in/a.png", "alone", seed=6)["a.png"],
        made("in", "g", "grey", seed=5)["a.png"],
    ]
    assert not any(np.array_equal(alone, other) for other in others)
    assert np.array_equal(stylecore.load("star").translate(Image.open("in/a.png"), "cold", seed=5), alone)


def test_references_give_a_grid_and_each_source_is_encoded_once(faces, monkeypatch):
    calls, encoded = [], Generator.encoded
    monkeypatch.setattr(Generator, "encoded", lambda *arguments: calls.append(1) or encoded(*arguments))
    outcome = stylecore.translate("star", "in", to="warm", out="out", reference="refs")
    assert [path.name for path in outcome.outputs] == ["a__x.png", "a__y.png", "b__x.png", "b__y.png"]
    assert len(calls) == 2
    (grid,) = outcome.sheets
    assert np.ptp(np.asarray(Image.open(grid))[:100, :100]) == 0, "the corner between sources and references is blank"
    first = np.asarray(Image.open(outcome.outputs[0]))
    write(grid.parent.parent, {"refs/x.png": 9})
    assert not np.array_equal(made("in", "out", "warm", reference="refs")["a__x.png"], first)


def test_interpolation_and_truncation(faces):
    ends, steps = made("in/a.png", "ends", reference="refs"), made("in/a.png", "steps", reference="refs", interpolate=3)
    assert np.array_equal(steps["a__step-1.png"], ends["a__x.png"])
    assert np.array_equal(steps["a__step-3.png"], ends["a__y.png"])
    assert not any(np.array_equal(steps["a__step-2.png"], end) for end in ends.values())
    spreads = [np.std(list(made("in/a.png", "t", styles=4, truncation=t).values()), axis=0).mean() for t in (0, 0.3, 1)]
    assert 0.01 > spreads[0] < spreads[1] < spreads[2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"styles": 0}, "'styles'"),
        ({"seed": -1}, "'seed'"),
        ({"reference": "refs", "styles": 2}, "decides the style"),
        ({"reference": "refs/x.png", "interpolate": 4}, "between two styles"),
        ({"reference": "workspace/runs/star/run.json"}, "run.json cannot be used"),
    ],
)
def test_mistakes_in_the_choice_of_style(faces, options, message):
    with pytest.raises(StylecoreError, match=message):
        made("in", "out", **options)


def test_a_run_with_one_style_refuses_a_reference(trained, tmp_path):
    with pytest.raises(StylecoreError, match="one style"):
        stylecore.translate("tiny", tmp_path / "source", to="cold", out=tmp_path / "o", reference=tmp_path / "source")


def test_evaluation_covers_every_pair_of_domains_in_both_modes(faces, workspace):
    result = stylecore.evaluate("star", metrics="mse,lpips_diversity")
    own = result.summary.query("run == 'star'")
    assert len(own) == len(own.groupby(["source_domain", "target_domain", "mode", "metric"])) == 6 * 2 * 2
    assert (own.value > 0).all()
    assert (result.summary.query("run == 'identity'").value == 0).all()
    rows = pd.read_parquet(workspace / "reports/images").query("run == 'star' and metric == 'mse'")
    assert len(list(result.outputs.glob("*/*.png"))) == 3 * len(rows)
    assert len(stylecore.evaluate("star", metrics="mse").summary) == len(result.summary) // 2


@pytest.fixture
def stand_ins(tmp_path, monkeypatch):
    """Files in the formats of AlexNet's and the 2015 Inception's, with seeded weights, for the code that reads them."""
    torch.manual_seed(0)
    (folder := tmp_path / "weights").mkdir()
    (folder / pretrained.INCEPTION.file_name).symlink_to(pretrained.INCEPTION.path())
    with monkeypatch.context() as patch:
        patch.setattr(FeatureExtractorInceptionV3, "load_state_dict", lambda *arguments: None)
        torch.save({}, folder / "empty.pth")
        inception = FeatureExtractorInceptionV3("inception", ["2048"], folder / "empty.pth")
    alexnet = torchvision.models.alexnet().features
    for kind, state in (
        (backbones.AlexNet, alexnet.state_dict(prefix="features.")),
        (backbones.Inception2015, inception.state_dict()),
    ):
        torch.save(state, folder / kind.weights.file_name)
        monkeypatch.setattr(kind, "weights", dataclasses.replace(kind.weights, sha256=""))
    monkeypatch.setattr(backbones, "_loaded", {})
    monkeypatch.setenv("STYLECORE_WEIGHTS", str(folder))
    return alexnet, inception


def test_diversity_matches_lpips_on_45_pairs_with_one_pass_for_each_picture(stand_ins, monkeypatch):
    peer = lpips.LPIPS(net="alex", pnet_rand=True, verbose=False)
    peer.net.load_state_dict({key: stand_ins[0].state_dict()[key.split(".", 1)[1]] for key in peer.net.state_dict()})
    source, *outputs = (picture(n, 40, 44) for n in range(11))
    calls, forward = [], backbones.Layered.forward
    monkeypatch.setattr(backbones.Layered, "forward", lambda *arguments: calls.append(1) or forward(*arguments))
    pair = Pair("a", "a", source, outputs[0], further=outputs[1:])
    scores = score_pairs([pair], find_metrics("lpips,lpips_diversity", "alex"), None, CPU)
    assert len(calls) == 11
    for name, pairs in (("lpips_diversity", combinations(outputs, 2)), ("lpips", ((source, o) for o in outputs))):
        expected = peer(*(to_tensor(side, CPU) for side in zip(*pairs, strict=True))).mean().item()
        assert scores[name].estimate.value == pytest.approx(expected, abs=1e-5)


def test_the_stargan_protocol_is_named_and_kept_apart(faces, stand_ins):
    exact, usual = (stylecore.evaluate("two", metrics="kid,fid", protocol=p).summary for p in ("stargan-v2", "default"))
    assert exact.protocol.str.contains(r"ImageNet-normalised.*real set: \w+, train \(").all()
    assert not set(exact.value.dropna()) & set(usual.value)
    assert set(exact["count"]) == set(exact.query("run == 'identity'")["count"]), "ten outputs are still one input"
    assert "AlexNet" in stylecore.evaluate("two", metrics="lpips_diversity", protocol="stargan-v2").summary.protocol[0]


def test_the_2015_protocol_is_torch_fidelitys_extractor(stand_ins):
    pictures = [picture(1, 30, 40), picture(2, 50, 20)]
    ours = Features.of(extract(zip("ab", pictures, strict=True), CPU, backbones.Inception2015)).pooled
    theirs = [stand_ins[1](torch.from_numpy(p).permute(2, 0, 1)[None])[0] for p in pictures]
    assert (ours - torch.cat(theirs)).norm() < 1e-4 * ours.norm()


def test_copies_of_each_output_change_neither_kid_nor_its_interval():
    x, y = (torch.from_numpy(np.random.default_rng(seed).random((20, 8))) for seed in (0, 1))
    once, thrice = (
        kid(Features(x, 20), Features(y, 20)),
        kid(Features(x.repeat_interleave(3, 0), 20, 3), Features(y, 20)),
    )
    assert (thrice.value, thrice.ci_low, thrice.count) == pytest.approx((once.value, once.ci_low, 20))


def test_long_names_a_users_grid_and_another_kind_of_block(faces, tmp_path):
    write(
        tmp_path, {f"long/{'é' * 110}{n}.png": n for n in range(2)} | {f"refs/{'語' * 70}.png": 5, "mine/grid.png": 1}
    )
    assert len(made("long", "out", reference="refs")) == 6
    with pytest.raises(StylecoreError, match="in the grid's way"):
        made("in", "mine", styles=2)
    options = {"dataset": "three", "domains": "warm,cold", "preset": "tiny", "steps": 1, "start_from": "two"}
    with pytest.raises(StylecoreError, match="psconv=false"):
        stylecore.train("mfma-stargan", name="heir", **options)
    assert stylecore.train("mfma-stargan", name="heir", settings={"psconv": False}, **options).status == "finished"
