"""Where datasets, runs and reports live."""

import os
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from stylecore.errors import StylecoreError

PathLike = str | os.PathLike[str]

MAX_NAME_LENGTH = 120
FINAL, RAW, MASK = ".png", ".raw.png", ".mask.png"
"""The suffixes of a translation's pictures."""


def user_path(path: PathLike) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111 (pathlib's fails on a file named ~scan.png)


def check_name(kind: str, name: str) -> str:
    """Names become folders, so they must be plain ones."""
    name = unicodedata.normalize("NFC", name)
    if not re.fullmatch(r"\w([\w.+ -]*\w)?", name) or len(name.encode()) > MAX_NAME_LENGTH:
        raise StylecoreError(
            f"{name!r} cannot name a {kind}: use up to {MAX_NAME_LENGTH} letters and digits, "
            "with spaces or . + - _ between them."
        )
    return name


def lineage(run: str) -> str:
    """An experiment's run without the suffix that it gets when its data or settings have changed."""
    return re.sub(r"(-s\d+)-[0-9a-f]{6}$", r"\1", run)


def evaluated_stem(folder: Path, source: str, target: str, key: str) -> Path:
    return folder / f"{source}-to-{target}" / key


def styled_suffix(mode: str, number: int) -> str:
    return f".{mode}-{number}{FINAL}"


@dataclass(frozen=True)
class RunFolder:
    path: Path

    @property
    def record(self) -> Path:
        return self.path / "run.json"

    @property
    def model(self) -> Path:
        return self.path / "model.safetensors"

    @property
    def losses(self) -> Path:
        return self.path / "losses.parquet"

    @property
    def validation(self) -> Path:
        return self.path / "validation.parquet"

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def previews(self) -> Path:
        return self.path / "previews"

    @property
    def outputs(self) -> Path:
        return self.path / "outputs"

    def evaluation(self, split: str, evaluation: str) -> Path:
        return self.outputs / f"{split}-{evaluation}"


@dataclass(frozen=True)
class Workspace:
    root: Path

    @classmethod
    def at(cls, root: PathLike | None = None) -> Self:
        """The workspace at `root`, else at `STYLECORE_WORKSPACE`, else at `./workspace`."""
        return cls(user_path(root or os.environ.get("STYLECORE_WORKSPACE") or "workspace").absolute())

    def dataset(self, name: str) -> Path:
        return self.root / "datasets" / check_name("dataset", name)

    def run(self, name: str) -> RunFolder:
        return RunFolder(self.root / "runs" / check_name("run", name))

    def lookbook(self, experiment: str) -> Path:
        return self.root / "lookbooks" / check_name("experiment", experiment)

    def outing(self, experiment: str) -> Path:
        return self.reports / "experiments" / f"{check_name('experiment', experiment)}.json"

    def page(self, experiment: str) -> Path:
        return self.reports / "pages" / f"{check_name('experiment', experiment)}.html"

    def lock(self, name: str) -> Path:
        return self.root / "locks" / f"{name}.lock"

    def dataset_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob("datasets/*/current.json"))

    def run_names(self) -> list[str]:
        return sorted(path.parent.name for path in self.root.glob("runs/[!.]*/run.json"))

    @property
    def reports(self) -> Path:
        return self.root / "reports"

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def folders(self) -> list[Path]:
        """What stylecore writes itself, and so never takes for input when it walks a folder."""
        return [self.root / name for name in ("datasets", "runs", "reports", "lookbooks", "cache", "locks")]
