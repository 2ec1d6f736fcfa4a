"""One run on two processes under torchrun."""

import os
import subprocess
import sys

import numpy as np
import pandas as pd
from helpers import free_port, outfit, write
from safetensors.numpy import load_file

import stylecore
from stylecore.garments import CCP_LABELS
from stylecore.methods import METHODS
from stylecore.training.method import Method

TRAINABLE = [name for name, kind in METHODS.items() if issubclass(kind, Method)]
SCRIPT = """
import pathlib, pytest, stylecore, torch
from stylecore.training import ranks
from test_ranks import TRAINABLE, train

with ranks.joined(torch.device("cpu")):
    for method in TRAINABLE:
        train(method, f"{method}-two")
        assert train(method, f"{method}-resumed", minutes=0).step == 1
        train(method, f"{method}-resumed")
    with pytest.raises(stylecore.StylecoreError, match="cannot share a batch of 3"):
        train("cyclegan", "odd", batch_size=3)
threads = [path.read_text() for path in pathlib.Path("/proc/self/task").glob("*/comm")]
assert not any("gloo" in name for name in threads), "the group's threads can abort the exit"
"""


def train(method, name, minutes=None, **settings):
    settings = {"batch_size": 2, "preview_every": 0, "precision": "float32", "learning_rate": 1e-4} | settings
    settings |= {"pool_size": 2} if "pool_size" in METHODS[method].config_type.model_fields else {}
    domains = "" if method == "parser" else "trousers,skirt"
    options = {"preset": "tiny", "steps": 3, "settings": settings, "minutes": minutes, "device": "cpu"}
    return stylecore.train(method, dataset="ccp", domains=domains, name=name, **options)


def torchrun(*arguments):
    launcher = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={free_port()}",
    ]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "PYTHONPATH": os.pathsep.join(sys.path)}
    result = subprocess.run(
        [sys.executable, *launcher, *arguments], env=environment, capture_output=True, text=True, timeout=500
    )
    assert result.returncode == 0, result.stderr[-3000:]
    return result.stderr


def test_two_ranks_match_one_process_and_resume_exactly(ccp, tmp_path, workspace):
    torchrun(write(tmp_path, {"script.py": SCRIPT.encode()}) / "script.py")
    for method in TRAINABLE:
        train(method, f"{method}-one")
        folders = [workspace / f"runs/{method}-{end}" for end in ("one", "two", "resumed")]
        one, two, resumed = (pd.read_parquet(folder / "losses.parquet") for folder in folders)
        assert two.equals(resumed), method
        np.testing.assert_equal(*(load_file(folder / "model.safetensors") for folder in folders[1:]))
        compared = one.columns.drop("dice", errors="ignore")  # Dice is of a process's own pictures together.
        np.testing.assert_allclose(two[compared], one[compared], rtol=2e-3, atol=1e-5, err_msg=method)


def test_the_command_under_torchrun_with_uneven_instances(tmp_path):
    files = {}
    for n in range(8):
        photo, labels = outfit(n, "skirt")
        for at, name in enumerate(("blazer", "shirt", "top")[: 3 * (n % 2)]):
            labels[8 + 4 * at : 12 + 4 * at, 8:24] = CCP_LABELS.index(name)
        files |= {f"{('up', 'down')[n // 4]}/{n}.png": photo, f"{('up', 'down')[n // 4]}/{n}_mask.png": labels}
    stylecore.ingest("folder", write(tmp_path / "in", files), name="many")
    line = (
        "train instagan --dataset many --domains up,down --preset tiny --steps 3 --set learning_rate=1e-4 --device cpu"
    )
    said = torchrun("-m", "stylecore", *line.split(), "--name", "two")
    assert said.count("Trained two") == 1
    options = {"preset": "tiny", "steps": 3, "settings": {"learning_rate": 1e-4}, "device": "cpu"}
    stylecore.train("instagan", dataset="many", domains="up,down", name="one", **options)
    one, two = (pd.read_parquet(tmp_path / f"workspace/runs/{name}/losses.parquet") for name in ("one", "two"))
    np.testing.assert_allclose(two, one, rtol=2e-3, atol=1e-5)
