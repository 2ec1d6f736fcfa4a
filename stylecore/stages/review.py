"""Looking at results: comparisons, the HTML report and the dashboard. None of it imports torch."""

import os
import socket
import subprocess
import sys
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

from stylecore.config import names
from stylecore.console import say
from stylecore.errors import StylecoreError
from stylecore.reports import formats
from stylecore.reports.comparison import Comparison
from stylecore.reports.library import Library
from stylecore.reports.outings import Outing
from stylecore.reports.schema import IDENTITY
from stylecore.stages.runs import resolved
from stylecore.storage import atomic
from stylecore.workspace import PathLike, Workspace, lineage, user_path

_DASHBOARD_OPTIONS = {
    "server.address": "127.0.0.1",
    "server.headless": "true",
    "server.fileWatcherType": "none",
    "browser.gatherUsageStats": "false",
    "client.toolbarMode": "minimal",
    "client.showErrorLinks": "false",
    "logger.hideWelcomeMessage": "true",
    "theme.base": "light",
    "theme.primaryColor": "#2f6fb0",
}


def compare(
    runs: str | Sequence[str],
    *,
    dataset: str | None = None,
    split: str = "test",
    metrics: str | Sequence[str] = (),
    workspace: PathLike | None = None,
) -> Comparison:
    """Evaluated runs against each other and the identity baseline. An experiment's name stands for its latest runs."""
    library, chosen = Library(Workspace.at(workspace)), list[str]()
    for name in names(runs):
        chosen += (name not in library.runs and _latest(library, name)) or [resolved(name, library.workspace)]
    if not (chosen := [name for name in dict.fromkeys(chosen) if name != IDENTITY]):
        raise StylecoreError("Name at least one run to compare.")
    comparison = Comparison.of(library, chosen, dataset, split, [name.lower() for name in names(metrics)])
    _say_problems(library)
    return comparison


def _latest(library: Library, experiment: str) -> list[str]:
    """Of each of its methods and seeds, the run that it uses now, or else the newest that has scores."""
    current, scored = library.outings.get(experiment, Outing()).runs, set(library.summary["run"])
    own = [view.name for view in reversed(library.runs.values()) if view.experiment == experiment]
    latest = {lineage(name): name for name in (*own, *current) if name in scored}
    return [name for line, name in latest.items() if not current or line in map(lineage, current)]


def as_text(comparison: Comparison, form: str) -> str:
    if form == "csv":
        return formats.csv(comparison.differences)
    return {"markdown": formats.markdown, "latex": formats.latex}[form](comparison.blocks())


def report(out: PathLike, *, experiment: str | None = None, workspace: PathLike | None = None) -> Path:
    """Writes one HTML file, of the workspace or of one experiment, that needs no other file and no network."""
    from stylecore.reports.document import document  # Altair is slow to import.
    from stylecore.reports.html import GENERATOR

    library, path = Library(Workspace.at(workspace)), user_path(out)
    if path.suffix.lower() not in (".html", ".htm") or path.is_dir():
        raise StylecoreError(f"The report needs a file name that ends in .html, not {path}.")
    if path.exists() and (old := path.read_bytes()) and GENERATOR.encode() not in old:
        raise StylecoreError(f"{path} exists and was not made by stylecore. Choose another name.")
    library.check_experiment(experiment)
    text = document(library, experiment)
    _say_problems(library)
    if not path.exists() or path.read_text(encoding="utf-8") != text:
        with atomic(path) as temporary:
            temporary.write_text(text, encoding="utf-8")
    return path


def _say_problems(library: Library) -> None:
    for path, reason in library.problems.items():
        say(f"Passed over {path}: {reason}")


def require_free_port(port: int, user: str) -> None:
    try:
        socket.create_server(("127.0.0.1", port)).close()
    except (OSError, OverflowError) as error:
        raise StylecoreError(f"{user} cannot use port {port} ({error}). Choose another with --port.") from None


def dashboard(*, port: int = 8501, workspace: PathLike | None = None) -> None:
    """Serves the dashboard on loopback until it is interrupted."""
    root = Workspace.at(workspace).root
    require_free_port(port, "The dashboard")
    options = [f"--{key}={value}" for key, value in (_DASHBOARD_OPTIONS | {"server.port": str(port)}).items()]
    command = [sys.executable, "-m", "streamlit", "run", str(files("stylecore.reports.app") / "script.py"), *options]
    say(f"The dashboard of {root} is at http://127.0.0.1:{port}. Ctrl-C stops it.")
    with subprocess.Popen(command, env=os.environ | {"STYLECORE_WORKSPACE": str(root)}) as server:
        try:
            if server.wait():
                raise StylecoreError(f"Streamlit stopped with the status {server.returncode}.")
        finally:
            server.terminate()
