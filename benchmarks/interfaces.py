"""Times the same stages from Python, as flows and as commands: python benchmarks/interfaces.py

Python and the flows are timed in a process that has done the work once, and whose Prefect server is running.
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from rows import crops, saved

import stylecore
from stylecore import flows
from stylecore.flows.server import start_server


def as_command(name: str) -> Any:
    def run(*arguments: object, **options: object) -> None:
        line = [name, *map(str, arguments), *(f"--{key}={value}" for key, value in options.items())]
        subprocess.run([sys.executable, "-m", "stylecore", *line], check=True, capture_output=True)

    return run


def timed(work: Any, *arguments: object, **options: object) -> str:
    started = time.perf_counter()
    work(*arguments, **options)
    return f"{time.perf_counter() - started:.1f} s"


def stages(interface: Any, source: Path) -> list[str]:
    with tempfile.TemporaryDirectory() as workspace:
        run = {"dataset": "data", "domains": "a,b", "name": "run", "steps": 50}
        return [
            timed(interface.ingest, "folder", source, name="data", workspace=workspace),
            timed(interface.train, "cyclegan", **run, workspace=workspace),
            timed(interface.evaluate, "run", workspace=workspace),
        ]


def main() -> None:
    commands = SimpleNamespace(**{name: as_command(name) for name in ("ingest", "train", "evaluate")})
    with tempfile.TemporaryDirectory() as folder:
        for seed, domain in enumerate("ab"):
            saved(Path(folder, domain), crops(40, 256, seed=seed))
        stages(stylecore, Path(folder))
        print(f"Starting Prefect's temporary server: {timed(start_server)}")
        print("| Interface | ingest | train | evaluate |\n|---|---|---|---|")
        for name, interface in (("Python", stylecore), ("Flow", flows), ("Command", commands)):
            print(f"| {name} | {' | '.join(stages(interface, Path(folder)))} |", flush=True)


if __name__ == "__main__":
    main()
