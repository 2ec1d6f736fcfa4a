"""Experiments that nobody watches: gates, budgets, failures, new pictures and cleaning."""

import os
import shutil
import signal
import sys
import threading
import time
from functools import partial

import pandas as pd
import psutil
import pytest
from helpers import flip_byte, outfits, serving, started, two_domains, until
from PIL import Image

import stylecore
from stylecore import StylecoreError, flows, leases
from stylecore.datasets import records
from stylecore.methods.wgan import Wgan
from stylecore.stages.isolation import isolated
from stylecore.storage import locked
from stylecore.workspace import Workspace

HEAD = """\
name = "nightly"
metrics = ["ssim"]
dataset = {kind = "folder", source = "source", domains = ["warm", "cold"]}
"""


def method(name="cyclegan", steps=2, **settings):
    lines = [
        f"{key} = {value!r}" for key, value in {"name": name, "preset": "tiny", "steps": steps, **settings}.items()
    ]
    return "\n".join(["[[methods]]", *lines, ""])


@pytest.fixture
def run(server, tmp_path):
    two_domains(tmp_path / "source")

    def run(*parts):
        (tmp_path / "nightly.toml").write_text("\n".join([HEAD, *parts]))
        return stylecore.run(tmp_path / "nightly.toml", device="cpu")

    return run


def best():
    return stylecore.load("nightly@best").card.run


def test_gates_promote_what_passes_and_keep_the_best_when_they_fail(run, workspace, tmp_path):
    gate = '[[gates]]\nmetric = "mse"\nno_regression = true'
    with pytest.raises(StylecoreError, match="it needs 10"):
        run(method(), gate)
    assert "has been failing" in (workspace / "reports/pages/nightly.html").read_text()
    two_domains(tmp_path / "source", 160)
    with pytest.raises(flows.ExperimentError, match="ssim at least 2"):
        run(method(learning_rate=0.003), '[[gates]]\nmetric = "ssim"\nmin = 2')
    with pytest.raises(StylecoreError, match="has passed its gates yet"):
        best()
    (first,) = run(method(learning_rate=0.003), gate).evaluations
    assert best() == first
    for _ in range(2):
        with pytest.raises(flows.ExperimentError, match=f"worse against {first}") as failure:
            run(method(learning_rate=0.05), gate)
        assert (best(), len(pd.read_parquet(workspace / "reports/gates"))) == (first, 3)
    assert "gate failed" in failure.value.results.page.read_text()
    (better,) = run(method(learning_rate=0.0001), gate).evaluations
    assert best() == better != first
    assert stylecore.translate("nightly@best", tmp_path / "source/warm/0.png", to="cold", out=tmp_path / "out").outputs
    assert set(pd.read_parquet(workspace / "reports/summary").query("metric == 'mse'").split) == {"val"}


def test_a_weaker_sibling_or_a_namesake_does_not_become_the_best(run, workspace):
    gate, good = '[[gates]]\nmetric = "mse"\nmax = 60000', method(learning_rate=1e-4)
    run(good, gate)
    run(good, method("wgan", learning_rate=0.05), gate)
    assert best() == "nightly-cyclegan-s0"
    shutil.rmtree(workspace / "runs/nightly-cyclegan-s0")
    run(method(steps=1, learning_rate=0.05), gate)
    assert stylecore.load("nightly@best").card.step == 1
    assert len(pd.read_parquet(workspace / "reports/summary").query("split == 'val' and step == 1")) == 2
    assert "step 1" in stylecore.compare("nightly").standings[0].scores().rows[0][0].detail


def test_the_run_in_use_is_kept_and_a_damaged_forerunner_costs_it_nothing(run, workspace):
    (first,) = run(method()).evaluations
    flip_byte(workspace / "runs" / first / "model.safetensors", -9)
    assert run(method(steps=3)).evaluations
    flip_byte(workspace / "runs" / first / "model.safetensors", -9)
    run(method())
    stylecore.clean(keep=1, delete=True)
    assert first in Workspace.at().run_names()
    assert set(stylecore.compare("nightly").differences.run) == {first}


def test_one_failed_method_costs_the_others_nothing_and_the_webhook_hears(run, monkeypatch):
    from prefect.artifacts import Artifact

    monkeypatch.setattr(Wgan, "update", lambda *arguments: 1 / 0)
    with serving() as (url, heard), pytest.raises(flows.ExperimentError, match=r"wgan-s0 failed.*division") as failure:
        run(method("wgan"), method(), f'[schedule]\nwebhook = "{url}"')
    assert list(failure.value.results.evaluations) == ["nightly-cyclegan-s0"]
    assert [(body["experiment"], "wgan-s0 failed" in body["text"]) for body in heard] == [("nightly", True)]
    assert "| nightly-cyclegan-s0" in Artifact.get("stylecore-nightly").data


def test_a_budget_stops_at_a_checkpoint_and_new_pictures_wait_their_turn(run, tmp_path):
    parts = (method(steps=3), "[schedule]\nbudget_minutes = 1e-9")
    for step in (1, 2):
        assert run(*parts).unfinished == ["nightly-cyclegan-s0"]
        assert [record.step for record in stylecore.contents().runs] == [step]
        two_domains(tmp_path / "source", 12 + step)
    assert list(run(*parts).evaluations) == ["nightly-cyclegan-s0"]
    assert run(*parts).unfinished[0].startswith("nightly-cyclegan-s0-")


def test_new_pictures_give_a_new_run_from_the_last_and_old_ones_are_freed(run, tmp_path, workspace):
    parts, names = (method(), "[schedule]\nstart_from_last = true\nkeep_runs = 2"), []
    for count in (12, 13, 14, 14):
        two_domains(tmp_path / "source", count)
        names += run(*parts).evaluations
    runs = {record.name: record for record in stylecore.contents().runs}
    assert (set(runs), names[2]) == (set(names[1:]), names[3])
    assert [runs[name].spec.started_from for name in names[1:3]] == names[:2]
    assert set(pd.read_parquet(workspace / "reports/summary").run) == {*names, "identity"}
    assert len(list(workspace.glob("datasets/*/*/train-00000.tar"))) == 2
    assert len(stylecore.evaluate(names[1], metrics="mse").summary) == 4
    assert f"against {names[1]}" in (workspace / "reports/pages/nightly.html").read_text()

    files = set(workspace.rglob("*.*"))
    shown = stylecore.clean(keep=1)
    assert {path for path in workspace.rglob("*.*") if path.suffix != ".lock"} <= files
    assert all(path.exists() and size > 0 for item, size in shown for path in item.paths)
    with locked(Workspace.at().lock(f"run-{names[1]}"), ""):
        stylecore.clean(keep=1, delete=True)
    assert names[1] in Workspace.at().run_names()
    assert len(stylecore.evaluate(names[1], metrics="psnr").summary) == 4
    stylecore.clean(keep=1, delete=True)
    assert (Workspace.at().run_names(), stylecore.clean(keep=1)) == ([names[2]], [])
    assert list(run(*parts).evaluations) == [names[2]]


def test_only_new_or_damaged_pictures_are_decoded_again(tmp_path, monkeypatch):
    def source(count):
        root = outfits(tmp_path / "ccp", count)
        Image.open(root / "photos/0.png").convert("RGBA").save(root / "photos/0.png")  # It must be converted.
        return root

    stylecore.ingest("ccp", source(8))
    decoded, decode = [], records.decode
    monkeypatch.setattr(records, "decode", lambda data: decoded.append(1) or decode(data))
    second = stylecore.ingest("ccp", source(9))
    assert len(decoded) == 1
    row = next(row for row in second.index if row.source_path.endswith("/0.png"))
    flip_byte(second.folder / row.shard, row.offset + 50)
    third = stylecore.ingest("ccp", source(10))
    assert len(decoded) == 3
    fresh = stylecore.ingest("ccp", source(10), name="fresh")
    assert [(row.key, row.domains, row.stored_sha256, row.mask_sha256) for row in third.index] == [
        (row.key, row.domains, row.stored_sha256, row.mask_sha256) for row in fresh.index
    ]
    third.verify()


def test_a_task_that_makes_no_progress_is_stopped_and_one_that_does_is_not():
    before = psutil.Process().children()
    with pytest.raises(StylecoreError, match="no progress"):
        isolated(partial(time.sleep, 600), 0.005)
    assert psutil.Process().children() == before
    busy = "import time\nfrom stylecore.console import track\nfor _ in track(range(40), '', 40): time.sleep(0.1)"
    assert isolated(partial(exec, busy, {}), 0.04) is None
    with pytest.raises(FileNotFoundError):
        isolated(partial(os.stat, "/no/such/file"), None)
    with pytest.raises(StylecoreError, match="status -9"):
        isolated(partial(signal.raise_signal, signal.SIGKILL), None)


@pytest.fixture
def two_gpus(monkeypatch, tmp_path):
    """Two devices that are both the CPU, under the names that reach it."""
    monkeypatch.setattr(leases.tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(leases, "gpus", lambda device: {"cpu": "first", "auto": "second"})


def test_a_lease_is_one_device_and_dies_with_its_process(two_gpus, tmp_path):
    code = """
import time, pathlib
from stylecore import leases
leases.gpus = lambda device: {"cpu": "first"}
with leases.leased(None):
    pathlib.Path("held").touch()
    time.sleep(600)
"""
    got = []

    def wait():
        with leases.leased(None) as name:
            got.append(name)

    with started([sys.executable, "-c", code], cwd=tmp_path, env=os.environ | {"TMPDIR": str(tmp_path)}) as holder:
        until((tmp_path / "held").exists)
        with leases.leased(None) as name:
            (waiter := threading.Thread(target=wait)).start()
            waiter.join(0.7)
            assert (name, got) == ("auto", [])
            holder.kill()
            waiter.join(30)
    assert got == ["cpu"]


def test_independent_runs_spread_over_the_devices(run, two_gpus, monkeypatch):
    together, devices = threading.Barrier(2, timeout=120), []

    def watched(work, *rest):
        if work.func.__name__ == "carry_out":
            devices.append(work.keywords["device"])
            together.wait()
        return isolated(work, *rest)

    monkeypatch.setattr("stylecore.tasks.stages.isolated", watched)
    assert list(run(method(), method("wgan")).evaluations) == ["nightly-cyclegan-s0", "nightly-wgan-s0"]
    assert sorted(devices) == ["auto", "cpu"]
