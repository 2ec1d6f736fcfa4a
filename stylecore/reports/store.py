"""One evaluation's rows: a file in each of the folders in `reports`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa

from stylecore.reports.schema import IMAGES, INFLUENCES, SUMMARY
from stylecore.storage import read_table, write_table

_MEASUREMENT = ["source_domain", "target_domain", "metric", "protocol"]
_TABLES = {"images": IMAGES, "influences": INFLUENCES, "summary": SUMMARY}


@dataclass(frozen=True)
class Report:
    summary: pa.Table
    images: pa.Table
    influences: pa.Table

    @classmethod
    def load(cls, folder: Path, evaluation: str) -> Self:
        """What is stored so far. The summary is written last, so only rows that it covers count."""
        paths = _paths(folder, evaluation)
        if not all(path.exists() for path in paths.values()):
            return cls(**{name: schema.empty_table() for name, schema in _TABLES.items()})
        summary = read_table(paths.pop("summary"))
        covered = {
            name: read_table(path).join(
                summary.select(_MEASUREMENT), _MEASUREMENT, join_type="left semi", use_threads=False
            )
            for name, path in paths.items()
        }
        return cls(summary, **covered)

    def save(self, folder: Path, evaluation: str) -> None:
        for name, path in _paths(folder, evaluation).items():
            write_table(path, getattr(self, name))

    def __add__(self, other: "Report") -> "Report":
        return Report(**{name: pa.concat_tables([getattr(self, name), getattr(other, name)]) for name in _TABLES})

    def positions(self) -> dict[tuple[str, ...], list[int]]:
        """The summary rows, one for each variant, by source domain, target domain, metric and protocol."""
        found: dict[tuple[str, ...], list[int]] = {}
        for position, row in enumerate(self.summary.select(_MEASUREMENT).to_pylist()):
            found.setdefault(tuple(row.values()), []).append(position)
        return found


def _paths(folder: Path, evaluation: str) -> dict[str, Path]:
    return {table: folder / table / f"{evaluation}.parquet" for table in _TABLES}
