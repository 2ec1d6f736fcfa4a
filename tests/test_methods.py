"""The contract that every registered method keeps, then the cycle family's own arithmetic."""

import copy
from typing import get_args

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, picture
from safetensors.torch import load_file
from torch.nn.functional import l1_loss

import stylecore
from stylecore.methods import METHODS as ALL_METHODS
from stylecore.methods.model import Model
from stylecore.samples import Sample
from stylecore.tensors import to_tensor
from stylecore.training.checkpoints import load_checkpoint
from stylecore.training.losses import LeastSquares, Wasserstein
from stylecore.training.method import Method, Progress
from stylecore.training.pool import PicturePool
from stylecore.training.updates import average_share, linear_decay, update_average

METHODS = {name: kind for name, kind in ALL_METHODS.items() if issubclass(kind, Method)}
every_method = pytest.mark.parametrize(
    ("name", "recipe"),
    [
        (name, recipe)
        for name, method in METHODS.items()
        for recipe in get_args(method.config_type.model_fields["recipe"].annotation)
    ],
)
TRANSLATING = [name for name, method in METHODS.items() if method.domain_count != 0]
CYCLES = [name for name in TRANSLATING if not METHODS[name].modes]
every_recipe = pytest.mark.parametrize("recipe", ["quick", "published"])
DOMAINS = ["trousers", "skirt"]


def sample(seed, height, width):
    labels = np.zeros((height, width), np.uint8)
    labels[height // 3 :, width // 4 : width // 2 + seed % 5 + 1] = 1
    return Sample("", picture(seed, height, width), labels=labels)


def results(translator, samples, target):
    """Each output's pixels and labels as one array."""
    outputs = translator(samples, target)
    return np.array([np.dstack([o.picture, *([] if o.labels is None else [o.labels])]) for o in outputs], int)


def build(name, **settings):
    torch.manual_seed(0)
    return METHODS[name](METHODS[name].configure("tiny", settings), CPU)


def batch(method):
    count, frame = method.config.pictures_per_step, method.config.frame
    return [
        [sample(101 * d + n, frame.height, frame.width) for n in range(count)]
        for d in range(1 if method.domain_count == 0 else 2)
    ]


def at(step, total=10):
    return Progress(step, total, np.random.default_rng(step))


def train(name, run, device="cpu", **settings):
    domains = DOMAINS[: METHODS[name].domain_count]
    return stylecore.train(
        name, dataset="ccp", domains=domains, name=run, preset="tiny", settings=settings, device=device
    )


def changed(before, after):
    return [not torch.equal(a, b) for a, b in zip(before.parameters(), after.parameters(), strict=True)]


@every_method
def test_steps_at_batch_2_change_every_weight_of_the_model(name, recipe):
    method = build(name, recipe=recipe, batch_size=2)
    before = copy.deepcopy(method.model)
    for step in range(3):
        method.step(batch(method), at(step))
    for parameter, did in zip(before.parameters(), changed(before, method.model), strict=True):
        assert did == parameter.requires_grad or parameter.ndim == 1


@pytest.mark.parametrize("name", TRANSLATING)
@every_recipe
def test_each_update_changes_its_own_networks_and_no_others(name, recipe):
    for stilled, moving in (("generator", "discriminator"), ("discriminator", "generator")):
        method = build(name, recipe=recipe, batch_size=2)
        getattr(method, f"{stilled}_optimiser").step = lambda: None
        before = {role: copy.deepcopy(method.parts[f"{role}s"]) for role in (stilled, moving)}
        for step in range(2):
            losses = method.step(batch(method), at(step))
        assert all(loss.isfinite() and loss.ndim == 0 and not loss.requires_grad for loss in losses.values())
        assert not any(changed(before[stilled], method.parts[f"{stilled}s"]))
        moved = zip(before[moving].parameters(), changed(before[moving], method.parts[f"{moving}s"]), strict=True)
        assert all(did for parameter, did in moved if parameter.ndim > 1)


@every_method
def test_resumed_equals_unbroken(name, recipe, ccp, workspace, monkeypatch):
    settings = {"recipe": recipe, "steps": 8, "checkpoint_every": 3} | ({"pool_size": 2} if name in CYCLES else {})
    train(name, "unbroken", **settings)
    draw = METHODS[name].draw

    def interrupted(self, batch, progress):
        if progress.step == 5:
            raise KeyboardInterrupt
        return draw(self, batch, progress)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(METHODS[name], "draw", interrupted)
        train(name, "resumed", **settings)
    assert load_checkpoint(workspace / "runs/resumed/checkpoints")["history"]["step"] == 3
    train(name, "resumed", **settings)

    one, two = (workspace / "runs" / run for run in ("unbroken", "resumed"))
    torch.testing.assert_close(*(load_file(run / "model.safetensors") for run in (one, two)), rtol=0, atol=0)
    assert pd.read_parquet(one / "losses.parquet").equals(pd.read_parquet(two / "losses.parquet"))
    states = [load_checkpoint(run / "checkpoints") for run in (one, two)]
    for state in states:
        del state["history"]
    torch.testing.assert_close(*states, rtol=0, atol=0)


@every_method
def test_the_saved_model_alone_gives_the_same_output(name, recipe, ccp, workspace, tmp_path):
    run = train(name, "run", recipe=recipe, steps=3, batch_size=2, learning_rate=0.01)
    live = METHODS[name](run.spec.settings(), CPU)
    state = load_checkpoint(workspace / "runs/run/checkpoints")
    for key, part in live.parts.items():
        part.load_state_dict(state[key])
    model = Model.load((workspace / "runs/run/model.safetensors").rename(tmp_path / "alone.safetensors"), CPU)
    assert model.card.spec.domains == tuple(DOMAINS[: live.domain_count])

    samples = [sample(1, 48, 32), sample(2, 48, 32)]
    outputs = {target: results(model.translator, samples, target) for target in DOMAINS}
    assert np.array_equal(*outputs.values()) == (name not in TRANSLATING)
    for target in DOMAINS:
        assert np.array_equal(
            outputs[target], results(live.translator(live.model, live.config, DOMAINS), samples, target)
        )
        alone = results(model.translator, samples[:1], target)[0]
        assert np.abs(alone - outputs[target][0]).max() <= 1, "an output depends on its neighbours"


@every_method
@pytest.mark.parametrize("shape", [(1, 1), (3, 50), (37, 54), (64, 64)])
def test_an_output_has_its_inputs_size(name, recipe, shape):
    method = build(name, recipe=recipe)
    (output,) = method.translator(method.model, method.config, DOMAINS)([sample(0, *shape)], "skirt")
    assert (output.picture.shape, output.picture.dtype) == ((*shape, 3), np.uint8)
    assert output.labels is None if method.needs == "pictures" else output.labels.shape == shape


@every_method
def test_mixed_precision_gives_nearly_the_same_losses(name, recipe):
    exact, mixed = (build(name, recipe=recipe, learning_rate=1e-12) for _ in range(2))
    with torch.autocast("cpu", torch.bfloat16, cache_enabled=False):
        losses = mixed.step(batch(mixed), at(0))
    expected = exact.step(batch(exact), at(0))
    torch.testing.assert_close(losses, expected, rtol=0.2, atol=0.1, check_dtype=False)


@pytest.mark.parametrize("name", CYCLES)
def test_presets_choose_a_recipe_and_either_works_at_any_size(name):
    configure = METHODS[name].configure
    assert [configure(preset, {}).recipe for preset in ("tiny", "small", "paper")] == ["quick", "quick", "published"]
    assert configure("small", {"recipe": "published"}).cycle_weight == 10
    assert configure("paper", {"recipe": "quick"}).cycle_weight == configure("small", {}).cycle_weight


def test_the_paper_preset_is_the_published_schedule():
    paper = METHODS["cyclegan"].configure("paper", {})
    assert (paper.load_size, paper.crop_size, paper.batch_size, paper.total_steps(400)) == (286, 256, 1, 80_000)


def test_published_losses_by_hand():
    method = build("cyclegan", recipe="published")
    generators, judges = copy.deepcopy(method.generators), copy.deepcopy(method.discriminators)
    x, y = (to_tensor([samples[0].picture], CPU) for samples in batch(method))
    fake = generators(x, 1)
    expected = {
        "adversarial/1": (judges[1](fake)[0] - 1).square().mean(),
        "cycle/1": 10 * l1_loss(generators(fake, 0), x),
        "identity/1": 5 * l1_loss(generators(y, 1), y),
        "discriminator/1": ((judges[1](y)[0] - 1).square().mean() + judges[1](fake)[0].square().mean()) / 2,
    }
    losses = method.step(batch(method), at(0))
    assert len(losses) == 8
    torch.testing.assert_close({name: losses[name] for name in expected}, expected)


def test_the_published_critic_is_updated_five_times_a_step():
    method = build("wgan", recipe="published")
    optimisers, used = (method.generator_optimiser, method.discriminator_optimiser), []
    optimisers[1].register_step_pre_hook(lambda own, *_: used.append(dict(own.param_groups[0])))
    method.step(batch(method), at(0))
    assert [next(iter(optimiser.state.values()))["step"] for optimiser in optimisers] == [1, 5]
    assert [(group["lr"], group["betas"]) for group in used] == [(torch.tensor(1e-4), (0, 0.9))] * 5


def test_objectives_by_hand():
    real, fake, random = torch.ones(2, 1, 2, 2), torch.zeros(2, 1, 2, 2), torch.tensor([0.2, 0.7])
    # Scores are 6 x pixel: the mean of four has the slope 1.5 in each, and so the norm 3.
    terms = Wasserstein(10).discriminator(lambda x: [6 * x], real, fake, random)
    assert (terms["discriminator"], terms["penalty"]) == (-6, 10 * (3 - 1) ** 2)
    assert Wasserstein(10).generator(lambda x: [6 * x], real) == -6
    assert (
        LeastSquares().discriminator(lambda x: [3 * x, x + 1], real, fake, random)["discriminator"] == (4 + 1 + 1) / 2
    )


def test_the_pool_fills_then_swaps_half_the_time():
    pool, random = PicturePool(50, CPU), torch.Generator().manual_seed(0)
    shown = [pool.exchange(torch.full((1, 1, 1, 1), n), torch.rand(1, generator=random)).item() for n in range(1050)]
    assert shown[:50] == list(range(50))
    assert 450 < sum(value != n for n, value in enumerate(shown)) < 550
    assert len(set(shown[50:])) == 1000


def test_schedules():
    assert [linear_decay(at(step, 200), 0.5) for step in (0, 100, 150, 199)] == pytest.approx([1, 1, 0.5, 0.01])
    for step, expected in ((0, 0.9), (10**6, 0.005)):
        average, live = torch.nn.Linear(1, 1), torch.nn.Linear(1, 1)
        torch.nn.init.zeros_(average.weight), torch.nn.init.ones_(live.weight)
        update_average(average, live, average_share(0.995, at(step)))
        assert average.weight.item() == pytest.approx(expected)
