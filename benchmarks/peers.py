"""Times stylecore beside the tools that it replaces: the same work, in one run, alternating.

python benchmarks/peers.py [WORD]...   times the rows whose names hold a word, or all

Each side has a process of its own, so that neither has the other's memory or allocator settings.
"""

import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import torch
from rows import ROWS, Work

from stylecore.devices import pick_device

_prepared: list[Work] = []


def _prepare(name: str, ours: bool, folder: Path) -> None:
    warnings.simplefilter("ignore")
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    torch.backends.cudnn.benchmark = True
    _prepared.append(ROWS[name][0](ours, folder, pick_device()))


def _timed() -> tuple[float, float]:
    """Seconds, and the peak of memory so far in gigabytes: on a GPU, the GPU's."""
    started = time.perf_counter()
    _prepared[0]()
    if torch.cuda.is_available():
        torch.cuda.synchronize()
        return time.perf_counter() - started, torch.cuda.max_memory_allocated() / 1e9
    seconds, unit = time.perf_counter() - started, 1 if sys.platform == "darwin" else 1024
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9


def compare(name: str) -> str:
    context = multiprocessing.get_context("spawn")
    with (
        tempfile.TemporaryDirectory() as folder,
        ProcessPoolExecutor(1, context) as peer,
        ProcessPoolExecutor(1, context) as own,
    ):
        for side in (peer, own):
            side.submit(_prepare, name, side is own, Path(folder)).result()
        rounds = [[side.submit(_timed).result() for side in (peer, own)] for _ in range(1 + ROWS[name][1])][1:]
    ratios = [theirs[0] / ours[0] for theirs, ours in rounds]
    sides = [f"{statistics.median(r[at][0] for r in rounds):.3g} s, {rounds[-1][at][1]:.1f} GB" for at in (0, 1)]
    return (
        f"| {name} | {' | '.join(sides)} | {statistics.median(ratios):.1f}x ({min(ratios):.1f} to {max(ratios):.1f}) |"
    )


def answer_time(line: str) -> str:
    times = []
    for _ in range(7):
        started = time.perf_counter()
        subprocess.run([sys.executable, "-m", "stylecore", *line.split()], capture_output=True, check=False)
        times.append(time.perf_counter() - started)
    return f"| `stylecore {line}` | | {statistics.median(times):.2f} s | |"


def main() -> None:
    def is_wanted(name: str) -> bool:
        return any(word in name for word in sys.argv[1:] or [""])

    print(torch.cuda.get_device_name() if torch.cuda.is_available() else f"{torch.get_num_threads()} CPU threads")
    print("| Work | Peer | stylecore | Ratio (range) |\n|---|---|---|---|")
    for name in filter(is_wanted, ROWS):
        print(compare(name), flush=True)
    for line in filter(is_wanted, ("--help", "list", "train --oops")):
        print(answer_time(line), flush=True)


if __name__ == "__main__":
    main()
