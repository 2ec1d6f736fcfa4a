"""What only a GPU can show. None of it needs Prefect."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, picture, psnr
from test_garment_methods import with_instances
from test_methods import CYCLES, METHODS, at, batch, every_method, train

import stylecore
from stylecore import leases
from stylecore.metrics import find_metrics
from stylecore.metrics.base import Pair
from stylecore.metrics.features import extract
from stylecore.metrics.runner import score_pairs
from stylecore.samples import Sample
from stylecore.training.checkpoints import load_checkpoint
from stylecore.training.stepping import Stepper

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
CUDA = torch.device("cuda")


def stepper(name, pace, device=CUDA, **settings):
    torch.manual_seed(0)
    settings |= {"pool_size": 3} if name in CYCLES else {}
    config = METHODS[name].configure("tiny", {"batch_size": 2} | settings)
    return Stepper(METHODS[name](config, device), config, pace)


def varied(method, step):
    return [[sample.mapped(lambda pixels: np.roll(pixels, step, 1)) for sample in own] for own in batch(method)]


def flat(networks):
    return torch.cat([weight.detach().cpu().flatten() for weight in networks.parameters()])


def assert_steps_alike(ours, plain, batches, tolerance):
    """Step by step from one state, since training magnifies rounding."""
    for step, samples in enumerate(batches):
        for key, part in plain.method.parts.items():
            part.load_state_dict(copy.deepcopy(ours.method.parts[key].state_dict()))
        before = flat(ours.method.model)
        losses = [run(run.draw(samples, at(step, len(batches)))) for run in (ours, plain)]
        torch.testing.assert_close(*losses, rtol=tolerance, atol=tolerance, check_device=False, check_dtype=False)
        moved, expected = (flat(run.method.model) - before for run in (ours, plain))
        assert (moved - expected).norm() < 0.5 * expected.norm()


@pytest.fixture
def float32(monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn.conv, "fp32_precision", "ieee")
    return {"precision": "float32", "learning_rate": 1e-4}


@every_method
def test_replayed_steps_are_the_cpus(name, recipe, float32):
    settings = float32 | {"recipe": recipe} | ({"r1_every": 2} if METHODS[name].modes else {})
    ours, plain = stepper(name, "replayed", **settings), stepper(name, "eager", CPU, **settings)
    assert_steps_alike(ours, plain, [varied(ours.method, step) for step in range(9)], 0.02)
    assert len(ours.replayed.recordings) == (2 if METHODS[name].modes else 1)


def test_instagan_has_a_graph_for_each_course(float32):
    ours, plain = stepper("instagan", "replayed", **float32), stepper("instagan", "eager", CPU, **float32)
    courses = ([[1, 1], [1, 0]], [[4, 1], [2, 1]], [[1, 1], [0, 1]], [[1, 4], [1, 2]]) * 3
    assert_steps_alike(ours, plain, [[list(map(with_instances, own)) for own in counts] for counts in courses], 0.02)
    assert len(ours.replayed.recordings) == 2


@pytest.mark.parametrize("name", ["cyclegan", "stargan-v2"])
def test_compiled_steps_are_the_cpus(name, float32):
    settings = float32 | {"recipe": "published"}
    ours, plain = stepper(name, "compiled", **settings), stepper(name, "eager", CPU, **settings)
    assert_steps_alike(ours, plain, [varied(ours.method, step) for step in range(5)], 0.02)


@every_method
def test_a_step_never_waits_for_the_gpu(name, recipe):
    step = stepper(name, "eager", recipe=recipe)
    step(step.draw(batch(step.method), at(0)))
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = step(step.draw(batch(step.method), at(0)))
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert all(loss.isfinite() for loss in losses.values())


@every_method
def test_a_run_moves_between_gpu_and_cpu(name, recipe, ccp, workspace, capsys):
    settings = {"recipe": recipe, "steps": 12, "checkpoint_every": 4, "keep_checkpoints": 4, "validate_every": 6}
    for device, kept in (("cuda", 8), ("cpu", 4), ("cuda", 12)):
        assert train(name, "moved", device, **settings).status == "finished"
        assert load_checkpoint(workspace / "runs/moved/checkpoints")["history"]["step"] == 12
        for path in (workspace / "runs/moved/checkpoints").glob("*.pt"):
            if int(path.stem.removeprefix("step-")) > kept:
                path.unlink()
        if kept < 12:
            (workspace / "runs/moved/model.safetensors").unlink()
    assert "failed" not in capsys.readouterr().err
    assert pd.read_parquet(workspace / "runs/moved/losses.parquet").step.tolist() == list(range(1, 13))

    samples = [with_instances(1)]
    outputs = [stylecore.load("moved", device=device).translator(samples, "skirt")[0] for device in ("cuda", "cpu")]
    assert psnr(*(output.picture for output in outputs)) > 40


@every_method
def test_training_and_scoring(name, recipe, ccp):
    train(name, "gpu", "cuda", recipe=recipe, validate_every=5)
    summary = stylecore.evaluate("gpu", device="cuda").summary
    due = "metric != 'fid' and not note.str.contains('none of') and not note.str.contains('needs 3 distinct')"
    assert summary.query(due).value.notna().all()


def test_pictures_in_a_batch_or_in_strips_are_the_cpus(trained):
    ours, plain = (stylecore.load("tiny", device=device).translator for device in ("cuda", "cpu"))
    samples = [Sample("", picture(seed, 101, 75)) for seed in range(3)]
    expected = plain(samples, "cold")
    for output, aim in zip(ours(samples, "cold"), expected, strict=True):
        assert psnr(output.picture, aim.picture) > 50
    with torch.inference_mode():
        assert psnr(ours.tiled(samples[0].picture, 1, 16), expected[0].picture) > 45


@pytest.mark.parametrize("name", ["ssim", "lpips", "inception"])
def test_a_metric_has_the_cpus_value_even_under_autocast(name):
    def measured(device):
        if name == "inception":
            return extract([("", picture(0, 64, 64))], device)[""][0][1]
        pairs = [Pair("", "", picture(0, 64, 64), picture(1, 64, 64))]
        return score_pairs(pairs, find_metrics(name), None, device)[name].estimate.value

    with torch.autocast("cuda", torch.bfloat16):
        value = measured(CUDA)
    np.testing.assert_allclose(value, measured(CPU), atol=1e-4, rtol=1e-4)


def test_a_leased_gpu_is_not_leased_again():
    with leases.leased("cuda:0") as name, pytest.raises(stylecore.StylecoreError, match="waited for a GPU"):
        assert name == "cuda:0"
        leases.leased("cuda:0", stop=lambda: True).__enter__()
