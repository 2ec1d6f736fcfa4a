"""One evaluation's rows: a file in `reports/summary` and one in `reports/images`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import pyarrow as pa

from stylecore.reports.schema import IMAGES, SUMMARY
from stylecore.storage import read_table, write_table

_MEASUREMENT = ["source_domain", "target_domain", "metric", "protocol"]


@dataclass(frozen=True)
class Report:
    summary: pa.Table
    images: pa.Table

    @classmethod
    def load(cls, folder: Path, evaluation: str) -> Self:
        """What is stored so far. The summary is written last, so only rows that it covers count."""
        paths = _paths(folder, evaluation)
        if not all(path.exists() for path in paths):
            return cls(SUMMARY.empty_table(), IMAGES.empty_table())
        images, summary = map(read_table, paths)
        covered = images.join(summary.select(_MEASUREMENT), _MEASUREMENT, join_type="left semi", use_threads=False)
        return cls(summary, covered)

    def save(self, folder: Path, evaluation: str) -> None:
        for path, table in zip(_paths(folder, evaluation), (self.images, self.summary), strict=True):
            write_table(path, table)

    def __add__(self, other: "Report") -> "Report":
        return Report(pa.concat_tables([self.summary, other.summary]), pa.concat_tables([self.images, other.images]))

    def positions(self) -> dict[tuple[str, ...], list[int]]:
        """The summary rows, one for each variant, by source domain, target domain, metric and protocol."""
        found: dict[tuple[str, ...], list[int]] = {}
        for position, row in enumerate(self.summary.select(_MEASUREMENT).to_pylist()):
            found.setdefault(tuple(row.values()), []).append(position)
        return found


def _paths(folder: Path, evaluation: str) -> list[Path]:
    return [folder / table / f"{evaluation}.parquet" for table in ("images", "summary")]
