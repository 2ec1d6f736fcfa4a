"""Writing WebDataset shards and their index. The same records always give the same bytes."""

import io
import json
import tarfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from stylecore.datasets.records import Blob, Record
from stylecore.errors import PassingError
from stylecore.parallel import spread
from stylecore.samples import SPLITS, Split
from stylecore.storage import atomic

SHARD_BYTES = 256 << 20
SHARD_SAMPLES = 2000

_NAMES = pa.list_(pa.string())
INDEX_SCHEMA = pa.schema(
    {
        "key": pa.string(),
        "source_path": pa.string(),
        "sha256": pa.string(),
        "pixel_sha256": pa.string(),
        "split": pa.string(),
        "source_splits": _NAMES,
        "domains": _NAMES,
        "tags": _NAMES,
        "duplicates": _NAMES,
        "width": pa.int32(),
        "height": pa.int32(),
        "shard": pa.string(),
        "offset": pa.int64(),
        "length": pa.int64(),
        "stored_sha256": pa.string(),
        "mask_offset": pa.int64(),
        "mask_length": pa.int64(),
        "mask_sha256": pa.string(),
        "mask_origin": pa.string(),
    }
)


@dataclass(frozen=True)
class _Shard:
    path: Path
    split: Split
    records: Sequence[Record]

    def __len__(self) -> int:
        return len(self.records)


def write_shards(records: Sequence[Record], splits: Mapping[str, Split], folder: Path) -> pa.Table:
    """Writes `SPLIT-NNNNN.tar` files and returns their index."""
    jobs = [
        _Shard(folder / f"{split}-{number:05}.tar", split, group)
        for split in SPLITS
        for number, group in enumerate(_groups([record for record in records if splits[record.key] == split]))
    ]
    return pa.concat_tables(spread(_write, jobs, "Writing shards", threads=True))


def _groups(records: Sequence[Record]) -> Iterator[list[Record]]:
    group: list[Record] = []
    size = 0
    for record in records:
        group.append(record)
        size += record.picture.size
        if size >= SHARD_BYTES or len(group) == SHARD_SAMPLES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _write(job: _Shard, advance: Callable[[int], None]) -> pa.Table:
    path, split, records, rows = job.path, job.split, job.records, []
    with atomic(path) as temporary, tarfile.open(temporary, "w", format=tarfile.USTAR_FORMAT) as shard:

        def add(name: str, data: bytes) -> int:
            member = tarfile.TarInfo(name)  # Its time and owner are zero.
            member.size, offset = len(data), shard.offset + tarfile.BLOCKSIZE
            shard.addfile(member, io.BytesIO(data))
            return offset

        for record in records:
            picture, mask = record.picture, record.mask
            row: dict[str, Any] = {
                "source_path": record.source_path,
                "split": split,
                "domains": record.domains,
                "tags": record.tags,
                "mask_origin": record.mask_origin,
                "width": record.width,
                "height": record.height,
            }
            add(f"{record.key}.json", json.dumps(row).encode())
            row |= {
                "key": record.key,
                "sha256": record.sha256,
                "pixel_sha256": record.pixel_sha256,
                "source_splits": sorted(record.source_splits),
                "duplicates": record.duplicates,
                "shard": path.name,
                "offset": add(f"{record.key}.{picture.suffix}", _read(picture, record)),
                "length": picture.size,
                "stored_sha256": picture.sha256,
            }
            if mask:
                offset = add(f"{record.key}.mask.{mask.suffix}", _read(mask, record))
                row |= {"mask_offset": offset, "mask_length": mask.size, "mask_sha256": mask.sha256}
            rows.append(row)
    advance(len(records))
    return pa.Table.from_pylist(rows, INDEX_SCHEMA)


def _read(blob: Blob, record: Record) -> bytes:
    if (data := blob.read()) is None:
        raise PassingError(f"{record.source_path} changed while it was being ingested. Run again.")
    return data
