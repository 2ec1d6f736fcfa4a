"""Finding, and on request freeing, what no kept run needs. Report rows and datasets' indexes always stay."""

import shutil
import uuid
from collections import Counter
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from stylecore.datasets.reader import Dataset
from stylecore.errors import StylecoreError
from stylecore.reports.library import Library
from stylecore.storage import PARTIAL, is_locked, try_lock
from stylecore.workspace import PathLike, Workspace, lineage


@dataclass(frozen=True)
class Item:
    paths: tuple[Path, ...]
    reason: str
    lock: str
    """Whoever holds it may still need the paths."""

    @property
    def size(self) -> int:
        files = (file for path in self.paths for file in ([path] if path.is_file() else path.rglob("*")))
        return sum(file.lstat().st_size for file in files if file.is_file())


def clean(
    *, keep: int | None = None, experiment: str | None = None, delete: bool = False, workspace: PathLike | None = None
) -> list[tuple[Item, int]]:
    """What can be freed, with its bytes. Nothing is, unless `delete` is set.

    Every run is kept, unless `keep` says how many of each of an experiment's methods and seeds to keep. Even then,
    best runs, runs in use, runs outside experiments and whatever another process is working on are kept.
    """
    if keep is not None and keep < 1:
        raise StylecoreError(f"Keep at least one run, not {keep}.")
    library = Library(Workspace.at(workspace))
    library.check_experiment(experiment)
    old = _old_runs(library, keep, experiment) if keep else []
    items = [*_runs(library, old), *_leftovers(library, old, experiment), *_shards(library, old, experiment)]
    return _taken(library, items, delete=delete)


def prune(experiment: str, keep: int, workspace: Workspace) -> None:
    """Frees an experiment's runs beyond `keep`, and the shards of its dataset that no kept run needs."""
    library = Library(workspace)
    old = _old_runs(library, keep, experiment)
    _taken(library, [*_runs(library, old), *_shards(library, old, experiment)], delete=True)


def _taken(library: Library, items: list[Item], *, delete: bool) -> list[tuple[Item, int]]:
    library.require_whole()  # A run whose record is damaged may need any of it.
    space, found = library.workspace, []
    for item in items:
        with try_lock(space.lock(item.lock)) as is_free:
            if is_free:
                found.append((item, item.size))
                for path in item.paths if delete else ():
                    # Moved first, so that a kill leaves no half of a run.
                    doomed = path.rename(path.with_name(f".{uuid.uuid4().hex}{PARTIAL}"))
                    (shutil.rmtree if doomed.is_dir() and not doomed.is_symlink() else Path.unlink)(doomed)
    return found


def _old_runs(library: Library, keep: int, experiment: str | None) -> list[str]:
    """Only finished runs count towards `keep`, so that failures never push the last good model out."""
    current = (name for outing in library.outings.values() for name in outing.runs)
    needed = {*current, *(library.best_run(name) for name in library.gates["experiment"].unique())}
    needed |= {view.settings["started_from"] for view in library.runs.values() if view.status != "finished"}
    newer, old = Counter[str](), []
    for view in library.runs.values():
        if view.experiment and experiment in (None, view.experiment):
            is_spare = newer[lineage(view.name)] >= keep and view.name not in needed
            if is_spare and not is_locked(library.workspace.lock(f"run-{view.name}")):
                old.append(view.name)
            newer[lineage(view.name)] += view.status == "finished"
    return old


def _runs(library: Library, old: Collection[str]) -> Iterator[Item]:
    for name in old:
        yield Item((library.workspace.run(name).path,), "an experiment's older run", f"run-{name}")


def _leftovers(library: Library, old: Collection[str], experiment: str | None) -> Iterator[Item]:
    space = library.workspace
    for view in library.runs.values():
        folder, is_done = space.run(view.name), view.status == "finished" and experiment in (None, view.experiment)
        if view.name not in old and is_done and folder.model.exists() and folder.checkpoints.exists():
            yield Item((folder.checkpoints,), "checkpoints of a finished run", f"run-{view.name}")
    if experiment is None:
        for path in space.cache.glob("ingest/*"):
            yield Item((path,), "left by an interrupted ingest", f"dataset-{path.name}")
        for path in space.root.glob(f"runs/.*{PARTIAL}"):
            yield Item((path,), "left by an interrupted clean", "clean")
        ingesting = any(map(is_locked, space.lock("any").parent.glob("dataset-*.lock")))
        for path in () if ingesting else space.cache.glob("downloads/[!.]*"):
            yield Item((path,), "a download, which the next ingest without a source fetches again", "clean")


def _shards(library: Library, old: Collection[str], experiment: str | None) -> Iterator[Item]:
    """A kept run needs the version that it was trained on, and the last one that it was scored on."""
    space, views = library.workspace, library.runs.values()
    kept = [view for view in views if view.name not in old]
    scored = library.summary[library.summary["run"].isin([view.name for view in kept])]
    used = {view.settings["dataset_version"] for view in kept} | set(
        scored.groupby(["run", "dataset"])["dataset_version"].last()
    )
    own = {view.settings["dataset"] for view in views if view.experiment == experiment}
    for name in space.dataset_names():
        for folder in sorted(space.dataset(name).iterdir()) if experiment is None or name in own else ():
            if folder.name not in {Dataset.open(space, name).version, *used} and (
                shards := sorted(folder.glob("*.tar"))
            ):
                yield Item(tuple(shards), "shards of an old dataset version that no kept run uses", f"dataset-{name}")
