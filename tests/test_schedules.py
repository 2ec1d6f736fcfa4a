"""Runs that really fire, on a real Prefect server."""

import os
import shutil
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psutil
import pytest
import requests
from helpers import command, free_port, serving, started, two_domains, until

import stylecore
from stylecore import StylecoreError, flows
from stylecore.stages.review import require_free_port
from stylecore.storage import locked
from stylecore.workspace import Workspace

EXPERIMENT = """\
name = "nightly"
metrics = ["ssim"]
dataset = {kind = "folder", source = "source", domains = ["warm", "cold"]}
methods = [{name = "cyclegan", preset = "tiny", recipe = "published", steps = 2}]
"""


@pytest.fixture
def experiment(tmp_path):
    two_domains(tmp_path / "source")
    (tmp_path / "nightly.toml").write_text(EXPERIMENT)
    return tmp_path / "nightly.toml"


def test_serve_starts_a_server_and_fires_and_so_does_a_work_pool(experiment, tmp_path, workspace):
    port = free_port()
    api, own = f"http://127.0.0.1:{port}/api", os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    own |= {"PREFECT_RUNNER_POLL_FREQUENCY": "1", "PREFECT_WORKER_QUERY_SECONDS": "1"}
    own.pop("PREFECT_API_URL", None)

    def ended(count):
        runs = requests.post(f"{api}/flow_runs/filter", timeout=60).json()
        states = [run["state_name"] for run in runs if run["state_type"] in ("COMPLETED", "FAILED", "CRASHED")]
        return len(states) >= count and states

    def prefect(*arguments):
        return [sys.executable, "-m", "prefect", "--no-prompt", *arguments]

    # Once, as soon as the server can be up: the sixth field is the second.
    soon = datetime.now(UTC) + timedelta(seconds=45)
    cron = ["--cron", f"{soon.minute},{(soon.minute + 2) % 60} * * * * {soon.second}", "--timezone", "UTC"]
    log = tmp_path / "log"
    with (
        log.open("w") as file,
        started(command("serve", experiment, *cron, "--port", port), env=own, stderr=file) as serve,
    ):
        until(lambda: f"Prefect is at http://127.0.0.1:{port}." in log.read_text() or serve.poll() is not None)
        assert serve.poll() is None, log.read_text()
        children = psutil.Process(serve.pid).children()
        assert {c.laddr.ip for child in children for c in child.net_connections() if c.status == "LISTEN"} == {
            "127.0.0.1"
        }

        pooled = own | {
            "PREFECT_API_URL": api,
            "EXPERIMENT": str(experiment),
            "STYLECORE_WORKSPACE": str(tmp_path / "pool"),
        }
        shutil.copy(Path(__file__).parent.parent / "prefect.yaml", tmp_path)
        for line in ("work-pool create stylecore --type process", "deploy --all", "deployment run tick/nightly"):
            subprocess.run(prefect(*line.split()), env=pooled, cwd=tmp_path, check=True, capture_output=True)
        with started(prefect("worker", "start", "--pool", "stylecore"), env=pooled, cwd=tmp_path):
            assert until(lambda: ended(2), 300) == ["Completed"] * 2, log.read_text()
        for root in (workspace, tmp_path / "pool"):
            assert [run.status for run in stylecore.contents(root).runs] == ["finished"]
            assert (root / "reports/pages/nightly.html").exists()
        told = len(log.read_text())
        for process in (*children, serve):  # As a service manager stops it.
            process.send_signal(signal.SIGTERM)
        serve.wait(60)
        assert not any(child.is_running() for child in children)
        assert "Traceback" not in log.read_text()[told:]


def test_a_killed_serve_frees_its_port(experiment, tmp_path):
    port, own = free_port(), os.environ | {"PREFECT_HOME": str(tmp_path / "prefect")}
    own.pop("PREFECT_API_URL", None)
    with started(command("serve", experiment, "--port", port), env=own, stderr=subprocess.PIPE, text=True) as serve:
        assert any("Prefect is at" in line for line in serve.stderr)
        (server,) = psutil.Process(serve.pid).children()
        serve.kill()
        until(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE, 60)
        require_free_port(port, "the next server")


def test_a_tick_is_skipped_while_the_experiment_runs(server, experiment, workspace):
    with locked(Workspace.at().lock("experiment-nightly"), ""):
        assert flows.tick(str(experiment), return_state=True).name == "Skipped"
    assert not (workspace / "datasets").exists()


def test_a_mistake_is_logged_without_a_traceback(server, tmp_path, caplog):
    with pytest.raises(StylecoreError):
        flows.tick(str(tmp_path / "absent.toml"))
    assert "absent.toml does not exist" in caplog.text
    assert "Traceback" not in caplog.text


def test_the_webhook_hears_of_a_source_that_has_gone(server, experiment, tmp_path):
    shutil.rmtree(tmp_path / "source")
    with serving() as (url, heard), pytest.raises(StylecoreError):
        experiment.write_text(f'{EXPERIMENT}[schedule]\nwebhook = "{url}"')
        flows.tick(str(experiment))
    assert "does not exist" in heard[0]["error"]


@pytest.mark.parametrize(
    ("options", "message"), [({"cron": "2am"}, "not a cron line"), ({"timezone": "Mars"}, "time zone")]
)
def test_mistakes_are_refused_before_a_server_starts(experiment, options, message):
    with pytest.raises(StylecoreError, match=message):
        stylecore.serve(experiment, **{"cron": "0 2 * * *"} | options)
