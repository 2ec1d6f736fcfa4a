"""How an experiment's last run of the pipeline went."""

from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pydantic import Field

from stylecore.config import Config
from stylecore.errors import StylecoreError
from stylecore.storage import read_json, write_json
from stylecore.workspace import Workspace


class Outing(Config):
    runs: tuple[str, ...] = ()
    """Those that the experiment uses now."""
    failures: tuple[str, ...] = ()
    since: datetime = Field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.checked(read_json(path))

    def save(self, workspace: Workspace, experiment: str) -> None:
        """One that failed before it had runs keeps the last one's. One that changes nothing is not written."""
        path, runs = workspace.outing(experiment), self.runs
        with suppress(FileNotFoundError, StylecoreError):
            last = self.read(path)
            if (runs := runs or last.runs, self.failures) == (last.runs, last.failures):
                return
        write_json(path, self.model_dump(mode="json") | {"runs": runs})
