"""An experiment on a real Dask scheduler with two worker processes."""

import os
import threading

import pandas as pd
import psutil
import pytest
import torch
from distributed import Client, LocalCluster
from helpers import two_domains, until

import stylecore
from stylecore import StylecoreError, parallel

EXPERIMENT = """\
name = "study"
metrics = ["ssim", "kid"]
seeds = [0, 1]
dataset = {kind = "folder", source = "source", domains = ["warm", "cold"]}
methods = [{name = "cyclegan", preset = "tiny", recipe = "published", steps = 40, preview_every = 0}]
"""


def test_results_equal_the_local_ones_though_a_worker_is_killed(server, tmp_path, monkeypatch):

    two_domains(tmp_path / "source", 10)
    (tmp_path / "study.toml").write_text(EXPERIMENT)
    monkeypatch.setattr(parallel, "SHARD_SIZE", 1)
    threads = {"OMP_NUM_THREADS": str(torch.get_num_threads())}
    loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, env=threads | {"MKL_NUM_THREADS": threads["OMP_NUM_THREADS"]}, **loopback
        ) as cluster,
        Client(cluster) as client,
    ):
        workers, killed = list(map(psutil.Process, client.run(os.getpid).values())), []

        def kill_one_midway():
            until(lambda: any(0 < run.step < 40 for run in stylecore.contents(tmp_path / "cluster").runs))
            killed.append(until(lambda: next((worker for worker in workers if worker.children()), None)))
            for process in (*killed[0].children(), killed[0]):
                process.kill()

        threading.Thread(target=kill_one_midway, daemon=True).start()
        spread = stylecore.run(
            tmp_path / "study.toml", workspace=tmp_path / "cluster", device="cpu", cluster=cluster.scheduler_address
        )
        units = {name: prefix.state_counts["memory"] for name, prefix in cluster.scheduler.task_prefixes.items()}
    assert killed
    assert sum(units.values()) > 40, units
    local = stylecore.run(tmp_path / "study.toml", workspace=tmp_path / "local", device="cpu")
    pd.testing.assert_frame_equal(*(r.summary.drop(columns="created_at") for r in (spread, local)), check_exact=True)


def test_a_remote_cluster_needs_a_server_that_it_can_reach():
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from stylecore.flows.cluster import check_cluster

    with temporary_settings({PREFECT_API_URL: None}):
        check_cluster("tcp://127.0.0.1:8786")
        with pytest.raises(StylecoreError, match="PREFECT_API_URL"):
            check_cluster("tcp://scheduler.invalid:8786")
