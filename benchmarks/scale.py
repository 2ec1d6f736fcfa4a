"""Time and peak memory at large counts, each step in a process of its own.

python benchmarks/scale.py pictures COUNT...   ingest, the index and evaluation, on that many 32 px pictures
python benchmarks/scale.py pages [FOLDER]      the dashboard's pages, on 200 runs and 5 million rows of made-up scores
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

sys.path.append(str(Path(__file__).parent.parent / "tests"))

_STEPS = {
    "ingest": "stylecore.ingest('folder', 'source', name='data')",
    "ingest, unchanged": "stylecore.ingest('folder', 'source', name='data')",
    "index": "stylecore.contents().datasets[0].index",
    "train 10 steps": "stylecore.train('cyclegan', dataset='data', domains='a,b', name='run', preset='tiny')",
    "evaluate a tenth by SSIM and PSNR": "stylecore.evaluate('run', metrics='ssim,psnr')",
}
_PAGE = """
from streamlit.testing.v1 import AppTest
import time, stylecore.reports.dashboard
page = AppTest.from_string('''
from stylecore.reports.dashboard import PAGES, Library, Workspace, _show
_show(PAGES[{!r}](Library(Workspace.at())))
''', default_timeout=60)
for visit in ("first", "next"):
    started = time.perf_counter()
    assert not page.run().exception
    print(f"{{visit}} visit {{time.perf_counter() - started:.2f}} s", end=", ")
"""


def measured(label: str, code: str, folder: Path) -> None:
    print(label, end=": ", flush=True)
    started, own = time.perf_counter(), os.environ | {"STYLECORE_WORKSPACE": str(folder / "workspace")}
    child = subprocess.Popen(
        [sys.executable, "-c", f"import stylecore\n{code}"], cwd=folder, env=own, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(child.pid, 0)
    assert status == 0, label
    seconds = f"{time.perf_counter() - started:.1f} s ({usage.ru_utime + usage.ru_stime:.1f} s of CPU)"
    print(f"{seconds}, {usage.ru_maxrss * 1024 / 1e9:.2f} GB", flush=True)


def pictures(count: int, folder: Path) -> None:
    random = np.random.default_rng(0)
    for domain in "ab":
        (folder / "source" / domain).mkdir(parents=True)
        for number in range(count // 2):
            pixels = random.integers(0, 256, (32, 32, 3), np.uint8)
            Image.fromarray(pixels).save(folder / "source" / domain / f"{number}.jpg")
    for label, code in _STEPS.items():
        measured(f"{count} pictures, {label}", code, folder)


def made_up_scores() -> None:
    from made_up import add_run

    random = np.random.default_rng(0)
    for number in range(201):
        values = {name: random.normal(0.3 + number / 2000, 0.1, 6250) for name in ("ssim", "psnr", "lpips", "kid")}
        add_run(f"nightly-x-s0-{number:06x}" if number else "identity", values, age=200 - number, experiment="nightly")


def pages(folder: Path) -> None:
    here = str(Path(__file__).parent.absolute())
    measured(
        "writing the scores", f"import sys; sys.path.append({here!r}); import scale; scale.made_up_scores()", folder
    )
    for title in ("Overview", "Leaderboard", "Gallery", "Over time", "Run"):
        measured(title, _PAGE.format(title), folder)


if __name__ == "__main__":
    for argument in sys.argv[2:] or [""]:
        with tempfile.TemporaryDirectory() as scratch:
            pictures(int(argument), Path(scratch)) if sys.argv[1] == "pictures" else pages(Path(argument or scratch))
