import json
import subprocess
import time
from collections import Counter
from itertools import count

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import CPU, command, flip_byte, picture, two_domains, write
from hypothesis import given
from hypothesis import strategies as st
from safetensors.torch import load_file

import stylecore
from stylecore import StylecoreError
from stylecore.datasets.batches import Batches, augment
from stylecore.datasets.reader import Dataset
from stylecore.methods.cyclegan import CycleGan
from stylecore.samples import Frame, Sample
from stylecore.stages.validation import Validator
from stylecore.training.checkpoints import load_checkpoint
from stylecore.training.history import Validation
from stylecore.workspace import Workspace


def train(name="run", **options):
    defaults = {"dataset": "pairs", "domains": "warm,cold", "preset": "tiny", "device": "cpu"}
    return stylecore.train(options.pop("method", "cyclegan"), name=name, **defaults | options)


def weights(workspace, run):
    return load_file(workspace / "runs" / run / "model.safetensors")


def assert_same(one, two):
    torch.testing.assert_close(one, two, rtol=0, atol=0)


def test_kill_9_then_the_same_command(pairs, workspace):
    arguments = "train cyclegan --dataset pairs --domains warm,cold --preset tiny --device cpu --name killed"
    killed = command(*arguments.split(), "--steps", 30, "--set", "checkpoint_every=2")
    checkpoints = workspace / "runs/killed/checkpoints"
    with subprocess.Popen(killed) as process:
        while process.poll() is None and not any(path.name >= "step-000000004" for path in checkpoints.glob("step*")):
            time.sleep(0.005)
        process.kill()
    assert 4 <= load_checkpoint(checkpoints)["history"]["step"] < 30
    subprocess.run(killed, check=True)
    train("unbroken", steps=30)
    assert_same(weights(workspace, "killed"), weights(workspace, "unbroken"))
    assert sorted(path.name for path in checkpoints.iterdir()) == ["step-000000028.pt", "step-000000030.pt"]


def test_what_a_run_leaves(trained):
    losses = pd.read_parquet(trained / "losses.parquet")
    assert list(losses.step) == list(range(1, 11))
    assert {"adversarial/0", "cycle/1", "discriminator/1"} < set(losses)
    assert len(list((trained / "previews").iterdir())) == 2
    record = json.loads((trained / "run.json").read_text())
    assert (record["status"], record["step"], record["spec"]["config"]["recipe"]) == ("finished", 10, "quick")


def test_the_seed_decides_and_the_callers_randomness_is_untouched(pairs, workspace):
    before = torch.get_rng_state()
    for seed in (0, 1):
        train(f"s{seed}", seed=seed, steps=1)
    assert torch.equal(before, torch.get_rng_state())
    with pytest.raises(AssertionError):
        assert_same(weights(workspace, "s0"), weights(workspace, "s1"))


def test_a_finished_run_is_left_alone_and_other_settings_are_named(trained):
    written = (trained / "model.safetensors").stat().st_mtime_ns
    train("tiny", settings={"learning_rate": "5e-3", "checkpoint_every": 2})
    with pytest.raises(StylecoreError, match=r"seed was 0, is now 3.*learning_rate was 0.005, is now 0.0005"):
        train("tiny", seed=3)
    assert (trained / "model.safetensors").stat().st_mtime_ns == written


def test_a_changed_dataset_is_named_with_the_way_to_resume(trained, tmp_path):
    old = Dataset.open(Workspace.at(), "pairs").reference
    stylecore.ingest("folder", two_domains(tmp_path / "source", 13), name="pairs")
    with pytest.raises(StylecoreError, match=f"--dataset {old}"):
        train("tiny", settings={"learning_rate": 0.005})
    assert train("tiny", dataset=old, settings={"learning_rate": 0.005}).status == "finished"


def test_a_damaged_checkpoint_gives_way_to_the_one_before(trained, workspace, capsys):
    expected, newest = weights(workspace, "tiny"), trained / "checkpoints/step-000000010.pt"
    expected = {name: tensor.clone() for name, tensor in expected.items()}
    data = newest.read_bytes()
    flip_byte(newest, data.index(expected["transfers.0.0.1.weight"].numpy().tobytes()))
    (trained / "model.safetensors").unlink()
    train("tiny", settings={"learning_rate": 0.005})
    assert "Resuming at step 5" in capsys.readouterr().err
    assert_same(weights(workspace, "tiny"), expected)


@pytest.mark.parametrize("ruined", ["cycle/1", "generators"])
def test_a_non_finite_value_stops_the_run_and_keeps_the_last_good_checkpoint(pairs, workspace, monkeypatch, ruined):
    update, steps = CycleGan.update, count()

    def diverging(self, draw):
        losses, step = update(self, draw), next(steps)
        if step == 9 and ruined == "generators":
            next(self.generators.parameters()).data.fill_(torch.inf)
        elif step == 9:
            losses[ruined] = torch.tensor(torch.nan)
        return losses

    monkeypatch.setattr(CycleGan, "update", diverging)
    with pytest.raises(StylecoreError, match=f"step 10: .*{ruined}"):
        train()
    assert load_checkpoint(workspace / "runs/run/checkpoints")["history"]["step"] == 5
    assert json.loads((workspace / "runs/run/run.json").read_text())["status"] == "failed"


def test_the_best_validated_weights_are_the_model_across_a_resume(pairs, workspace, monkeypatch):
    scores = iter([0.5, 0.1, KeyboardInterrupt, 0.3])

    def validate(self, translator):
        if (score := next(scores)) is KeyboardInterrupt:
            raise score
        return Validation(score, [{"kid": score}])

    monkeypatch.setattr(Validator, "__call__", validate)
    settings = {"validate_every": 3, "keep_checkpoints": 9, "steps": 9}
    with pytest.raises(KeyboardInterrupt):
        train(settings=settings)
    run = train(settings=settings)
    assert (run.model_step, run.validation_score) == (6, 0.1)
    assert_same(weights(workspace, "run"), torch.load(workspace / "runs/run/checkpoints/step-000000006.pt")["average"])
    assert list(pd.read_parquet(workspace / "runs/run/validation.parquet").step) == [3, 6, 9]


def test_validation_flags_swapped_light_and_dark_and_never_reads_test(pairs, capsys):
    (pairs.folder / "test-00000.tar").write_bytes(bytes((pairs.folder / "test-00000.tar").stat().st_size))
    config = CycleGan.configure("tiny", {"validation_pictures": 2})
    validator = Validator(pairs, ["warm", "cold"], config, Workspace.at(), CPU)
    inverted = validator(lambda samples, target: [s.mapped(lambda p: 255 - p) for s in samples])
    assert inverted.rows[0]["luminance_correlation"] == pytest.approx(-1)
    assert "swaps light and dark" in capsys.readouterr().err
    right = validator(lambda samples, target: [s.mapped(lambda p: p[..., ::-1].copy()) for s in samples])
    assert "swaps" not in capsys.readouterr().err
    assert right.score < inverted.score


def test_starting_from_another_run(trained, workspace):
    train("next", start_from="tiny", steps=1, settings={"learning_rate": 1e-9})
    torch.testing.assert_close(weights(workspace, "next"), weights(workspace, "tiny"))
    with pytest.raises(StylecoreError, match="another shape"):
        train("wider", start_from="tiny", settings={"width": 8})
    with pytest.raises(StylecoreError, match="in that order"):
        train("swapped", start_from="tiny", domains="cold,warm")
    assert Workspace.at().run_names() == ["next", "tiny"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"domains": "warm,colt"}, "Did you mean 'cold'.*cold, warm"),
        ({"domains": "warm,warm"}, "2 different domains"),
        ({"dataset": "pears"}, "Did you mean 'pairs'"),
        ({"method": "cyclgan"}, "Did you mean 'cyclegan'"),
        ({"preset": "huge"}, "paper, small, tiny"),
        ({"settings": {"learnig_rate": 1}}, "Did you mean 'learning_rate'"),
        ({"settings": {"size": "big"}}, "'big' for 'size'"),
        ({"settings": {"learning_rate": "nan"}}, "learning_rate"),
        ({"steps": 0}, "'steps'"),
        ({"seed": -1}, "'seed'"),
        ({"device": "cuda:77"}, "no device cuda:77"),
    ],
)
def test_mistakes_are_refused_before_a_run_exists(pairs, workspace, options, message):
    with pytest.raises(StylecoreError, match=message):
        train(**options)
    assert not (workspace / "runs").exists()


def test_a_domain_with_nothing_to_train_on_is_refused(tmp_path):
    stylecore.ingest("folder", write(tmp_path / "in", {"train/warm/1.png": 1, "test/cold/2.png": 2}), name="pairs")
    with pytest.raises(StylecoreError, match=r"'cold' of pairs has no train pictures.*: warm"):
        train()


def test_each_epoch_shows_every_training_picture_once_in_a_new_order(pairs):
    batches = Batches(pairs, ["warm", "cold"], "pictures", count=1, load=Frame(36), crop=Frame(32), seed=0)
    keys = [row.key for row in pairs.rows("warm", ["train"])]
    seen = [batches(step)[0][0].key for step in range(2 * len(keys))]
    first, second = seen[: len(keys)], seen[len(keys) :]
    assert Counter(first) == Counter(second) == Counter(keys)
    assert first != second


@given(st.integers(0, 10**6))
def test_picture_and_mask_get_the_same_crop_and_flip(seed):
    pixels = picture(seed)
    sample = augment(Sample("", pixels, (), pixels[..., 0]), Frame(16, 1.5), np.random.default_rng(seed))
    assert sample.picture.shape == (24, 16, 3)
    assert (sample.picture[..., 0] == sample.labels).all()


@pytest.mark.parametrize("fails_after", [None, 30])
def test_a_compiled_run_that_fails_says_so_and_goes_on_eagerly(pairs, workspace, monkeypatch, capsys, fails_after):
    calls = []

    def compiler(forward, **options):
        def run(*arguments):
            calls.append(1)
            if len(calls) == fails_after:
                raise RuntimeError("no C++ compiler")
            return forward(*arguments)

        return run

    monkeypatch.setattr(torch, "compile", compiler)
    train("compiled", steps=3, settings={"compile": "on"})
    assert ("Compiling failed (RuntimeError: no C++ compiler)" in capsys.readouterr().err) == bool(fails_after)
    assert len(calls) == (fails_after or 3 * 16)
    train("eager", steps=3)
    assert_same(weights(workspace, "compiled"), weights(workspace, "eager"))
