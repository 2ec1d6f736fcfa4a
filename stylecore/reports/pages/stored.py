"""A dataset's pictures, read at the places that its index gives."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from stylecore.images import LabelMap, Picture, decode
from stylecore.labels import decode_stored_labels
from stylecore.reports.library import Library

_COLUMNS = [
    "key",
    "source_path",
    "split",
    "domains",
    "shard",
    "offset",
    "length",
    "mask_offset",
    "mask_length",
    "mask_origin",
]


@dataclass(frozen=True)
class StoredPictures:
    library: Library
    dataset: str
    version: str

    def table(self, name: str, columns: list[str] | None = None) -> pd.DataFrame | None:
        return self.library.table(self.library.workspace.dataset(self.dataset) / self.version / name, columns)

    def index(self) -> pd.DataFrame:
        rows = self.table("index.parquet", _COLUMNS)
        return (pd.DataFrame(columns=_COLUMNS) if rows is None else rows).set_index("key")

    def picture(self, row: Mapping[Any, Any]) -> Picture | None:
        return self._read(row["shard"], row["offset"], row["length"], is_mask=False)

    def labels(self, row: Mapping[Any, Any]) -> LabelMap | None:
        if pd.isna(row["mask_offset"]):
            return None
        return self._read(row["shard"], row["mask_offset"], row["mask_length"], is_mask=True)

    def _read(self, shard: str, offset: float, length: float, *, is_mask: bool) -> Picture | None:
        path = self.library.workspace.dataset(self.dataset) / self.version / shard

        def read() -> Picture:
            with path.open("rb") as file:
                file.seek(int(offset))
                data = file.read(int(length))
            return decode_stored_labels(data) if is_mask else decode(data).picture

        return self.library.attempt(path, read)
