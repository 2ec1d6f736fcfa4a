import errno
import os
import shutil
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pandas as pd
import psutil
import pytest
from helpers import cli, command, outfits, serving, two_domains, write

import stylecore
from stylecore import StylecoreError, flows
from stylecore.errors import PassingError
from stylecore.stages.experiment import Experiment
from stylecore.tasks.retries import is_passing
from stylecore.tasks.stages import stage_task

EXPERIMENT = """\
name = "study"
metrics = ["ssim", "psnr"]
seeds = [0, 1]
[dataset]
kind = "folder"
source = "source"   # relative to this file
domains = ["warm", "cold"]
[[methods]]
name = "cyclegan"
preset = "tiny"
steps = 2
[[methods]]
name = "wgan"
preset = "tiny"
steps = 2
size = 48
"""


@pytest.fixture
def experiment(tmp_path):
    two_domains(tmp_path / "source")
    (tmp_path / "study.toml").write_text(EXPERIMENT)
    return tmp_path / "study.toml"


def test_run_trains_every_method_and_seed_and_repeats_nothing(server, experiment, workspace):
    result = cli("run", experiment, "--workspace", workspace, env=server)
    assert result.returncode == 0, result.stderr
    runs = {f"study-{method}-s{seed}" for method in ("cyclegan", "wgan") for seed in (0, 1)}
    summary = pd.read_parquet(workspace / "reports/summary")
    assert summary.run.value_counts().to_dict() == dict.fromkeys([*runs, "identity"], 4)
    assert set(summary.experiment) == {"study"}
    assert summary.protocol.str.contains("32 px").all()
    for expected in ("warm to cold", "quick recipe", "identity", *map(str, workspace.rglob("sheet.png"))):
        assert expected in result.stdout

    def written():
        return {path: path.stat().st_mtime_ns for path in workspace.rglob("*.*") if path.suffix != ".lock"}

    assert f"Open the report: {workspace}/reports/pages/study.html" in result.stdout
    before = written()
    assert len(stylecore.run(experiment).summary) == len(summary)
    assert written() == before

    experiment.write_text(EXPERIMENT.replace("size = 48", "size = 40"))
    added = set(stylecore.run(experiment).evaluations) - runs
    assert sorted(name.rpartition("-")[0] for name in added) == ["study-wgan-s0", "study-wgan-s1"]
    assert all(written()[path] == time for path, time in before.items() if not path.name.startswith("study."))


GARMENTS = """\
name = "g"
metrics = ["ssim", "background_psnr"]
methods = [{name = "mixmatch", preset = "tiny", steps = 1}, {name = "cyclegan", preset = "tiny", steps = 1}]
[dataset]
kind = "ccp"
source = "ccp"
domains = [["trousers", "skirt"], ["coat", "skirt"]]
[fuse]
photos = "ccp/photos/0.png"
mask = "ccp/annotations/pixel-level/0.mat"
patterns = {lower = "cloth"}
"""


def test_one_experiment_compares_garment_methods_on_two_tasks_and_lays_patterns(server, tmp_path):
    outfits(tmp_path / "ccp")
    write(tmp_path, {"g.toml": GARMENTS.encode(), "cloth/a.png": 1, "cloth/b.png": 2})
    results = stylecore.run(tmp_path / "g.toml")
    assert set(results.evaluations) == {
        f"g-{worn}-skirt-{m}-s0" for worn in ("trousers", "coat") for m in ("mixmatch", "cyclegan")
    }
    assert results.summary.protocol.str.contains("32 x 48 px").all()
    assert results.summary.value.notna().all()
    assert [(len(book.outputs), len(book.sheets)) for book in results.lookbooks] == [(2, 1)] * 3


def test_a_mistake_inside_a_flow_is_one_line(server, experiment, workspace):
    experiment.write_text(EXPERIMENT.replace('"cold"', '"colt"'))
    result = cli("run", experiment, "--workspace", workspace, env=server)
    assert result.returncode == 1
    assert "Traceback" not in result.stderr
    assert "Did you mean 'cold'" in result.stderr.splitlines()[-1]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_run_and_its_temporary_server(experiment, workspace, number):
    experiment.write_text(EXPERIMENT.replace("steps = 2", "steps = 100000\ncheckpoint_every = 50000"))
    own = {key: value for key, value in os.environ.items() if key != "PREFECT_API_URL"}
    with subprocess.Popen(
        command("run", experiment), stderr=subprocess.PIPE, text=True, env=own, start_new_session=True
    ) as process:
        try:
            assert any("remaining steps" in line for line in process.stderr)
            children = psutil.Process(process.pid).children()
            # A terminal sends Ctrl-C to the whole job; a scheduler stops the one process.
            (os.killpg if number == signal.SIGINT else os.kill)(process.pid, number)
            assert "Traceback" not in process.communicate(timeout=60)[1]
            assert process.returncode == 128 + number
            assert any(run.step > 10 for run in stylecore.contents().runs)
            assert children
            assert not any(child.is_running() for child in children)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_the_stage_flows_by_themselves(server, tmp_path):
    flows.ingest("folder", two_domains(tmp_path / "source"), name="pairs")
    flows.train("shared-cyclegan", dataset="pairs", domains="warm,cold", name="run", preset="tiny", steps=1)
    assert len(flows.evaluate("run", metrics=["mse"]).summary) == 4


def test_only_passing_faults_are_retried(server, tmp_path):
    data = Path(shutil.make_archive(tmp_path / "data", "zip", two_domains(tmp_path / "source"))).read_bytes()
    task = stage_task(stylecore.ingest, "ingest").with_options(retry_delay_seconds=0.01)
    with serving((503, b"", None), (200, data[:99], len(data)), (200, data, None)) as (url, requests):
        assert task("folder", url).manifest.accepted == 24
    assert len(requests) == 3
    with serving((404, b"", None)) as (url, requests), pytest.raises(StylecoreError, match="404"):
        task("folder", url)
    assert len(requests) == 1


def test_which_faults_pass():
    assert all(map(is_passing, [PassingError(), ConnectionResetError(), OSError(errno.ESTALE, "")]))
    assert not any(map(is_passing, [StylecoreError(), KeyError(), OSError(errno.ENOSPC, ""), PermissionError()]))


def test_prefect_reports_no_usage():
    from prefect.settings import get_current_settings

    assert os.environ["DO_NOT_TRACK"] == "1"
    assert not get_current_settings().server.analytics_enabled


def test_an_experiment_as_windows_saves_it(experiment):
    clean = Experiment.load(experiment)
    experiment.write_bytes(("\ufeff" + EXPERIMENT).replace("\n", "\r\n").encode())
    assert Experiment.load(experiment) == clean
    assert clean.dataset.source == str(experiment.parent / "source")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("metrics", "metric", "Did you mean 'metrics'"),
        ("domains", "domain", "Did you mean 'domains'"),
        ("steps", "stpes", "Did you mean 'steps'"),
        ("preset", "presets", "Did you mean 'preset'"),
        ('name = "wgan"', 'nmae = "wgan"', "Did you mean 'name'"),
        ("steps = 2", "steps = true", "true or false"),
        ("steps = 2", "steps = 2\nepochs = 2", "not both"),
        ("size = 48", "size = inf", "for 'size'"),
        ('"source" ', '"~nobody-at-all/x"', "does not exist"),
        ('"psnr"', '"pnsr"', "Did you mean 'psnr'"),
        ('"wgan"', '"cyclegan"', "label"),
        ("[0, 1]", "[0, 0]", "each seed once"),
        ('name = "study"', "", "'name' is missing"),
        ('"source" ', '"elsewhere"', "does not exist"),
        ('"study"', "study", "line 1"),
        ("size = 48", 'size = 48\n[[schedule]]\nwebhook = "https://x.invalid/secret"', "Bad value for 'schedule'"),
        ("size = 48", 'size = 48\n[[gates]]\nmetric = "kid"', "needs min, max or no_regression"),
        ("size = 48", 'size = 48\n[[gates]]\nmetric = "kid"\nmax = 1\nto = "colt"', "Did you mean 'cold'"),
        ("size = 48", "size = 48\n[schedule]\nkeep_run = 1", "Did you mean 'keep_runs'"),
        (', "cold"', "", "2 different domains"),
    ],
)
def test_a_bad_experiment_is_refused_before_any_work(experiment, workspace, old, new, message):
    experiment.write_text(EXPERIMENT.replace(old, new))
    with pytest.raises(StylecoreError, match=message):
        stylecore.run(experiment)
    assert not workspace.exists()
