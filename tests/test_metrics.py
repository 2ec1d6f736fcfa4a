import math

import lpips
import numpy as np
import pytest
import torch
import torchvision
from helpers import CPU, picture
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file
from scipy import stats
from skimage import data
from skimage.metrics import mean_squared_error, peak_signal_noise_ratio, structural_similarity
from torch_fidelity.metric_fid import fid_features_to_statistics, fid_statistics_to_metric
from torch_fidelity.metric_isc import isc_features_to_metric
from torch_fidelity.metric_kid import kid_features_to_metric

from stylecore import StylecoreError, pretrained, weights
from stylecore.metrics import METRICS, find_metrics
from stylecore.metrics import kid as kid_module
from stylecore.metrics.base import Features, Pair
from stylecore.metrics.features import FeatureCollector, extract
from stylecore.metrics.fid import fid
from stylecore.metrics.inception_score import from_logits
from stylecore.metrics.kid import kid
from stylecore.metrics.runner import RealSet, score_pairs
from stylecore.nets.backbones import Inception, ResNetFeatures, backbone
from stylecore.tensors import to_tensor


def scores(pairs, metrics, real=None):
    stream = (
        Pair(str(key), str(key), *pair)
        for key, pair in (pairs.items() if isinstance(pairs, dict) else enumerate(pairs))
    )
    return {name: score.estimate for name, score in score_pairs(stream, find_metrics(metrics), real, CPU).items()}


def features(seed, count, width=16, shift=0.0):
    pooled = torch.from_numpy(np.random.default_rng(seed).gamma(2, 0.3, (count, width)) + shift).float()
    return Features(pooled, count)


def assert_matches_scikit_image(a, b):
    ours = scores([(a, b)], "ssim,psnr,mse")
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "channel_axis": 2}
    assert ours["ssim"].value == pytest.approx(structural_similarity(a, b, data_range=255, **options), abs=1e-4)
    assert ours["psnr"].value == pytest.approx(peak_signal_noise_ratio(a, b, data_range=255), abs=1e-4)
    assert ours["mse"].value == pytest.approx(mean_squared_error(a, b), abs=1e-4)


@given(st.integers(0, 999), st.integers(11, 90), st.integers(11, 90), st.integers(1, 255))
def test_pixel_metrics_match_scikit_image(seed, height, width, noise):
    a = picture(seed, height, width)
    b = (a + np.random.default_rng(seed).integers(-noise, noise + 1, a.shape)).clip(0, 255).astype(np.uint8)
    assert_matches_scikit_image(a, b)


@pytest.mark.parametrize("levels", [(0, 255), (254, 255), (0, 1), (250, 253), (1, 4)])
def test_pixel_metrics_on_flat_pictures(levels):
    assert_matches_scikit_image(*(np.full((20, 20, 3), level, np.uint8) for level in levels))


def test_pixel_metrics_on_a_picture_of_several_strips():
    assert_matches_scikit_image(picture(1, 700, 500), picture(2, 700, 500))


def test_autocast_changes_no_metric():
    black, pairs = np.zeros((32, 32, 3), np.uint8), [(picture(n), picture(n + 5)) for n in range(2)]
    plain = scores(pairs, "ssim,lpips,is")
    with torch.autocast("cpu", torch.bfloat16):
        assert scores([(black, black)], "ssim")["ssim"].value == 1
        assert scores(pairs, "ssim,lpips,is") == plain


def test_psnr_is_a_mean_of_pictures_with_identical_ones_apart():
    flat = np.zeros((8, 8, 3), np.uint8)
    values = [20 * math.log10(255 / error) for error in (1, 10, 11)]
    result = scores([(flat, flat + error) for error in (0, 1, 10, 11)], "psnr")["psnr"]
    assert (result.value, result.count) == (pytest.approx(np.mean(values)), 3)
    assert (result.ci_low, result.ci_high) == pytest.approx(stats.ttest_1samp(values, 0).confidence_interval())
    assert "1 identical" in result.note
    assert scores([(flat, flat)], "psnr")["psnr"].value == math.inf


def test_lpips_matches_the_lpips_package():
    reference = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False)
    stored = load_file(pretrained.VGG16.path())
    reference.net.load_state_dict(
        {key: stored[f"features.{key.split('.', 1)[1]}"] for key in reference.net.state_dict()}
    )
    for a, b in (
        (picture(1, 64, 64), picture(2, 64, 64)),
        (picture(3, 17, 45), picture(3, 17, 45) // 2),
        (picture(),) * 2,
    ):
        expected = reference(to_tensor([a], CPU), to_tensor([b], CPU)).item()
        assert scores([(a, b)], "lpips")["lpips"].value == pytest.approx(expected, abs=1e-4)


@torch.no_grad()
def test_inception_is_torchvisions_and_knows_a_cat():
    reference = torchvision.models.Inception3(aux_logits=False, init_weights=False).eval()
    reference.load_state_dict(load_file(pretrained.INCEPTION.path()))
    logits = backbone(Inception, CPU).classifier(Features.of(extract([("cat", data.chelsea())], CPU)).pooled)
    torch.testing.assert_close(
        logits, reference(Inception.prepared(to_tensor([data.chelsea()], CPU))), atol=1e-3, rtol=0
    )
    assert 281 <= logits.argmax() <= 285


@torch.no_grad()
def test_resnet_features_are_torchvisions():
    net = torchvision.models.resnet18().eval()
    net.load_state_dict(load_file(pretrained.RESNET18.path()))
    pictures = to_tensor([picture()], CPU)
    normalised = torchvision.transforms.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])((pictures + 1) / 2)
    expected = torch.nn.Sequential(*list(net.children())[:7])(normalised)
    torch.testing.assert_close(backbone(ResNetFeatures, CPU)(pictures)[-1], expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(("count", "splits"), [(7, 1), (350, 3), (1234, 10)])
def test_is_matches_torch_fidelity(count, splits):
    logits = 3 * features(0, count, 50).pooled
    expected = isc_features_to_metric(logits, splits=splits)["inception_score_mean"]
    assert from_logits(logits).value == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(("outputs", "real", "width"), [(200, 300, 32), (12, 40, 64), (100, 20, 64)])
def test_fid_matches_torch_fidelity(outputs, real, width):
    x, y = features(0, outputs, width, 0.1), features(1, real, width)
    statistics = [fid_features_to_statistics(side.pooled.double()) for side in (x, y)]
    expected = fid_statistics_to_metric(*statistics, verbose=False)["frechet_inception_distance"]
    assert fid(x, y).value == pytest.approx(expected, rel=1e-5)


def test_kid_matches_torch_fidelity(monkeypatch):
    monkeypatch.setattr(kid_module, "_ENTRIES_AT_ONCE", 500)
    x, y = features(0, 60, shift=0.1), features(1, 60)
    expected = kid_features_to_metric(
        x.pooled.double(), y.pooled.double(), kid_subsets=1, kid_subset_size=60, verbose=False
    )
    assert kid(x, y).value == pytest.approx(expected["kernel_inception_distance_mean"], rel=1e-9)


def test_kid_is_unbiased_for_unequal_sets():
    values = [kid(features(seed, 6), features(seed + 1000, 40)).value for seed in range(300)]
    assert min(values) < 0
    assert abs(np.mean(values)) < 3 * stats.sem(values)


@pytest.mark.parametrize(
    "estimate",
    [kid, fid, lambda x, y: from_logits(4 * x.pooled)],
    ids=["kid", "fid", "is"],
)
@pytest.mark.parametrize("width", [8, 256])
def test_intervals_cover_the_mean_over_repeated_samples(estimate, width):
    draws = [estimate(features(seed, 60, width, 0.2), features(seed + 1000, 90, width)) for seed in range(200)]
    centre = np.mean([draw.value for draw in draws])
    assert np.mean([draw.ci_low <= centre <= draw.ci_high for draw in draws]) >= 0.9
    spread = np.std([draw.value for draw in draws])
    assert np.mean([draw.ci_high - draw.ci_low for draw in draws]) < 1.5 * 3.92 * spread


def test_order_and_batch_size_change_nothing():
    pairs = {n: (picture(n), picture(n + 50)) for n in range(5)}
    real = RealSet("", lambda network: features(0, 9, 2048))
    forward, backward = (scores(order, "ssim,psnr,is,kid", real) for order in (pairs, dict(reversed(pairs.items()))))
    for name in forward:
        assert forward[name].value == pytest.approx(backward[name].value, rel=1e-5)
    collector = FeatureCollector(CPU)
    collector.batch_size = 5
    for key in reversed(pairs):
        collector.add(str(key), pairs[key][0])
    expected = Features.of(extract(((str(key), pair[0]) for key, pair in pairs.items()), CPU)).pooled
    torch.testing.assert_close(Features.of(collector.extracted()).pooled, expected, atol=1e-4, rtol=0)


def test_an_inception_score_never_claims_to_be_exact():
    two, three = (scores([(picture(n),) * 2 for n in range(count)], "is", None)["is"] for count in (2, 3))
    assert (two.value, two.note) == (None, "needs 3 distinct outputs, has 2")
    assert three.ci_low < three.value < three.ci_high


def test_too_few_pictures_give_no_value_and_the_reason():
    real = RealSet("", lambda network: features(0, 30, 2048))
    few = scores([(picture(n),) * 2 for n in range(3)], "fid,kid", real)
    assert (few["fid"].value, few["fid"].note) == (None, "needs 10 distinct outputs, has 3")
    assert few["kid"].ci_low < few["kid"].value < few["kid"].ci_high
    for estimate in scores([(picture(),) * 2] * 3, "is,fid,kid", real).values():
        assert estimate.value is None
        assert estimate.note.endswith("has 1")
    for estimate in scores([(picture(0, 8, 8), picture(1, 8, 8))], "ssim,lpips").values():
        assert estimate.value is None
        assert "smaller than" in estimate.note


def test_every_metric_says_which_way_is_better():
    assert {name for name, metric in METRICS.items() if metric.higher_is_better} == {
        "ssim",
        "psnr",
        "is",
        "lpips_diversity",
        "ssim_style",
        "background_psnr",
        "shape_iou",
    }


def test_weights_come_from_a_named_folder_and_are_never_swapped(tmp_path, monkeypatch):
    monkeypatch.setattr("stylecore.stages.weights.USUAL_WEIGHTS", [pretrained.RESNET18])
    monkeypatch.setattr("stylecore.stages.weights.FURTHER_WEIGHTS", [])
    (path,) = weights(tmp_path / "weights").values()
    monkeypatch.setenv("STYLECORE_WEIGHTS", str(tmp_path / "weights"))
    assert pretrained.RESNET18.path() == path
    with pytest.raises(StylecoreError, match="does not exist"):
        pretrained.VGG16.path()
    path.rename(path.with_name(pretrained.VGG16.file_name))
    with pytest.raises(StylecoreError, match="is not timm/vgg16"):
        pretrained.VGG16.path()
