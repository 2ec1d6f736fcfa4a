"""A fault campaign. After each fault, running again must end with the unbroken run's results.

`python tests/faults.py` runs all of it, and test_faults.py a quick part. It needs `fork`.
"""

import hashlib
import multiprocessing
import os
import random
import resource
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from itertools import pairwise
from pathlib import Path

import pandas as pd
from helpers import flip_byte, serving, two_domains
from safetensors.numpy import load_file

STAGES = ("ingest", "train", "translate", "evaluate")
_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["torchvision", "torch._dynamo", *(f"stylecore.stages.{name}" for name in STAGES)])


def _work(root, source, file_limit, stage, run):
    """The pipeline's stages, as a user's script would call them. It exits with 3 on an error that the CLI explains."""
    import torch

    import stylecore

    torch.set_num_threads(1)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    if file_limit:
        resource.setrlimit(resource.RLIMIT_FSIZE, (file_limit, file_limit))
    here = {"workspace": root / "workspace", "device": "cpu"}
    settings = {"recipe": "published", "blocks": 1, "pool_size": 2, "checkpoint_every": 2, "steps": 8}
    calls = (
        lambda: stylecore.ingest("folder", source, name="pairs", **here),
        lambda: stylecore.train(
            "cyclegan", dataset="pairs", domains="warm,cold", name=run, preset="tiny", settings=settings, **here
        ),
        lambda: stylecore.translate(run, "pairs", split="train", to="cold", out=root / run, **here),
        lambda: stylecore.evaluate(run, metrics="ssim,mse", split="train", **here),
    )
    try:
        for stage.value, call in enumerate(calls):
            call()
    except (stylecore.StylecoreError, OSError):
        sys.exit(3)
    stage.value = len(STAGES)


class Campaign:
    def __init__(self, folder, seed=0):
        self.folder, self.random, self.tally = folder, random.Random(seed), Counter()
        self.source = two_domains(folder / "source")
        self.finish(self.fresh())  # Starts the fork server, which is not to be timed.
        process, stage = self.start(root := self.fresh())
        starts = []
        while len(starts) <= len(STAGES) and (process.is_alive() or stage.value >= len(starts)):
            starts += [time.monotonic()] if stage.value >= len(starts) else []
            time.sleep(0.001)
        process.join()
        self.seconds = [end - start for start, end in pairwise(starts)]
        self.expected = results(root)

    def fresh(self):
        shutil.rmtree(root := self.folder / "trial", ignore_errors=True)
        return root

    def start(self, root, source=None, file_limit=None, run="run"):
        stage = _PROCESSES.RawValue("i", -1)
        process = _PROCESSES.Process(target=_work, args=(root, source or self.source, file_limit, stage, run))
        process.start()
        return process, stage

    def finish(self, root, status=0, **options):
        process, _ = self.start(root, **options)
        process.join()
        assert process.exitcode == status
        return root

    def recover(self, root, fault, **options):
        """What was finished before must not be written again."""
        patterns = ("run/**/*.png", "workspace/datasets/*/current.json", "workspace/runs/*/outputs/**/*.png")
        kept = {path: path.stat().st_mtime_ns for pattern in patterns for path in root.glob(pattern)}
        assert results(self.finish(root, **options)) == self.expected, fault
        assert fault == "cut shard" or all(path.stat().st_mtime_ns == when for path, when in kept.items()), fault
        self.tally[fault] += 1

    def kill(self, trial):
        process, stage = self.start(root := self.fresh())
        while stage.value < (aim := trial % len(STAGES)) and process.is_alive():
            time.sleep(0.0005)
        time.sleep(self.random.uniform(0, 0.9 * self.seconds[aim]))
        process.kill()
        process.join()
        landed = process.exitcode == -signal.SIGKILL and stage.value < len(STAGES)
        self.recover(root, f"kill -9 in {STAGES[stage.value]}" if landed else "kill -9 too late")

    def full_disk(self, trial):
        """No file can grow past a limit, so writes break off partway, as they do on a full disk."""
        sizes = sorted({path.stat().st_size for path in self.finish(self.fresh()).rglob("*.*")} - {0})
        self.recover(self.finish(self.fresh(), 3, file_limit=self.random.choice(sizes[-8:]) - 99), "full disk")

    def damaged_checkpoint(self, trial):
        run = self.finish(root := self.fresh()) / "workspace/runs/run"
        newest = max(run.glob("checkpoints/*.pt"))
        (flip_byte if trial % 2 else os.truncate)(newest, self.random.randrange(newest.stat().st_size))
        (run / "model.safetensors").unlink()
        self.recover(root, "damaged checkpoint")

    def cut_shard(self, trial):
        shard = self.random.choice(sorted(self.finish(root := self.fresh()).glob("workspace/datasets/*/*/*.tar")))
        os.truncate(shard, self.random.randrange(shard.stat().st_size // 512) * 512)
        self.recover(root, "cut shard")

    def broken_download(self, trial):
        data = Path(shutil.make_archive(self.folder / "data", "zip", self.source)).read_bytes()
        with serving((200, data[: self.random.randrange(len(data))], len(data)), (200, data, None)) as (url, _):
            self.recover(self.finish(self.fresh(), 3, source=url), "broken download", source=url)

    def two_processes(self, trial):
        first, _ = self.start(root := self.fresh())
        time.sleep(self.random.uniform(0, sum(self.seconds) / 2))
        self.finish(root, run="other" if trial % 2 else "run")
        first.join()
        assert first.exitcode == 0
        self.recover(root, f"two processes on one {'workspace' if trial % 2 else 'run'}")

    def run(self, kills, others):
        for trial in range(kills):
            self.kill(trial)
        for fault in (
            self.full_disk,
            self.damaged_checkpoint,
            self.cut_shard,
            self.broken_download,
            self.two_processes,
        ):
            for trial in range(others):
                fault(trial)
        return self.tally


def results(root):
    space = root / "workspace"
    files = [*root.glob("run/**/*.png"), *space.glob("datasets/*/*/*.tar"), space / "runs/run/losses.parquet"]
    found = {str(path.relative_to(root)): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}
    found |= {name: value.tobytes() for name, value in load_file(space / "runs/run/model.safetensors").items()}
    for table in ("summary", "images"):
        rows = pd.read_parquet(space / "reports" / table).drop(columns="created_at", errors="ignore")
        found[table] = sorted(rows.query("run != 'other'").to_csv(index=False).splitlines())
    return found


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for fault, count in sorted(Campaign(Path(folder)).run(kills=110, others=6).items()):
            print(f"{fault}: {count} of {count} ended with the unbroken results")
