"""What ingest found in each file, so that the next version decodes only the new ones."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import pyarrow as pa

from stylecore.datasets.layout import Entry
from stylecore.datasets.manifest import EXAMINED, INDEX
from stylecore.datasets.records import Blob, Record, of_entry
from stylecore.errors import StylecoreError
from stylecore.storage import read_table

_FINDINGS = ("sha256", "pixel_sha256", "width", "height", "domains", "mask_origin")


def examined_table(records: Iterable[tuple[str, Record]]) -> pa.Table:
    """Each comes with the fingerprint of all that its examination depended on."""
    rows = [
        {name: getattr(record, name) for name in _FINDINGS}
        | {"content": content, "suffix": record.picture.suffix, "size": record.picture.size}
        | {"stored_sha256": record.picture.sha256, "mask_sha256": record.mask and record.mask.sha256}
        for content, record in records
    ]
    return pa.Table.from_pylist(rows)


class Examined:
    def __init__(self, folder: Path | None) -> None:
        """`folder` is the last version's. Whatever is missing or damaged in it is just examined again."""
        self.rows: dict[str, dict[str, Any]] = {}
        self.blobs: dict[str, Blob] = {}
        if folder is None:
            return
        with suppress(StylecoreError, FileNotFoundError):
            places = [
                "shard",
                "sha256",
                "stored_sha256",
                "offset",
                "length",
                "mask_sha256",
                "mask_offset",
                "mask_length",
            ]
            for row in read_table(folder / INDEX, places).to_pylist():
                for digest, kind in ((row["stored_sha256"], ""), (row["mask_sha256"], "mask_")):
                    if digest not in (None, row["sha256"]):
                        place = (row[f"{kind}length"], digest, row[f"{kind}offset"])
                        self.blobs[digest] = Blob(folder / row["shard"], "png", *place)
            self.rows = {row["content"]: row for row in read_table(folder / EXAMINED).to_pylist()}

    def record(self, content: str, entry: Entry) -> Record | None:
        """Converted pictures and masks are taken from the old shards."""
        if (row := self.rows.get(content)) is None:
            return None
        kept = row["stored_sha256"] == row["sha256"]
        wanted = [digest for digest in (None if kept else row["stored_sha256"], row["mask_sha256"]) if digest]
        if not all(digest in self.blobs and self.blobs[digest].read() is not None for digest in wanted):
            return None
        picture = (
            Blob(entry.file.location, row["suffix"], row["size"], row["sha256"]) if kept else self.blobs[wanted[0]]
        )
        findings = {name: row[name] for name in _FINDINGS} | {"domains": tuple(row["domains"])}
        return of_entry(entry, picture=picture, mask=self.blobs.get(row["mask_sha256"]), **findings)
