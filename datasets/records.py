"""Checking each picture and mask, converting those that need it, and merging identical ones."""

import uuid
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from stylecore.datasets.labelling import Labeller
from stylecore.datasets.layout import MODEL_LABELLED, Entry
from stylecore.errors import BadFileError
from stylecore.files import Failure
from stylecore.images import LabelMap, Picture, decode, encode_png, pixel_sha256, read_bytes, resize
from stylecore.labels import checked_labels
from stylecore.samples import Split
from stylecore.storage import sha256


@dataclass(frozen=True, slots=True)
class Blob:
    """Bytes that wait on disk to be written to a shard."""

    location: Path
    suffix: str
    size: int
    sha256: str
    offset: int = 0

    def read(self) -> bytes | None:
        """None if they are no longer there."""
        with suppress(FileNotFoundError), self.location.open("rb") as file:
            file.seek(self.offset)
            if sha256(data := file.read(self.size)) == self.sha256:
                return data
        return None


@dataclass(frozen=True, slots=True)
class Record:
    """One accepted picture. It holds no pixels, so a whole dataset's records fit in memory."""

    source_path: str
    sha256: str
    pixel_sha256: str
    width: int
    height: int
    domains: tuple[str, ...]
    tags: tuple[str, ...]
    source_splits: frozenset[Split]
    picture: Blob
    mask: Blob | None
    mask_origin: str | None
    duplicates: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """Generated, because WebDataset splits a file name at its first dot."""
        return self.sha256[:24]


def of_entry(entry: Entry, **findings: Any) -> Record:
    splits = frozenset([entry.split] if entry.split else [])
    return Record(source_path=entry.file.name, tags=entry.tags, source_splits=splits, **findings)


def inspect(entry: Entry, max_size: int | None, scratch: Path, parser: Labeller | None) -> Record | Failure:
    try:
        data = read_bytes(entry.file.location)
        decoded = decode(data)
        labels, domains = _labels(entry, decoded.picture, parser)
    except BadFileError as error:
        return Failure(entry.file.name, str(error))

    picture, digest = decoded.picture, sha256(data)
    if max_size and (scale := max_size / max(picture.shape[:2])) < 1:
        picture, labels = resize(picture, scale), None if labels is None else resize(labels, scale)
    if decoded.plain_suffix and picture is decoded.picture:
        stored = Blob(entry.file.location, decoded.plain_suffix, len(data), digest)
    else:
        stored = _spooled(picture, scratch)
    return of_entry(
        entry,
        sha256=digest,
        pixel_sha256=pixel_sha256(decoded.picture),
        width=picture.shape[1],
        height=picture.shape[0],
        domains=entry.domains + domains,
        picture=stored,
        mask=None if labels is None else _spooled(labels, scratch),
        mask_origin=entry.mask.origin if entry.mask else parser.origin if parser else None,
    )


def _labels(entry: Entry, picture: Picture, parser: Labeller | None) -> tuple[LabelMap | None, tuple[str, ...]]:
    """The picture's label map, and the domains that follow from it."""
    if mask := entry.mask:
        labels = checked_labels(mask.file.name, lambda: mask.decode(read_bytes(mask.file.location)), picture)
        return labels, mask.domains(labels) if mask.domains else ()
    if parser:
        return parser(entry, picture)
    if entry.needs_mask:
        raise BadFileError("its mask is missing, though pictures like it have one; add it, or use --parser")
    return None, ()


def _spooled(pixels: Picture | LabelMap, scratch: Path) -> Blob:
    data, location = encode_png(pixels), scratch / uuid.uuid4().hex
    location.write_bytes(data)
    return Blob(location, "png", len(data), sha256(data))


def _is_guess(record: Record) -> bool:
    return (record.mask_origin or "").startswith(MODEL_LABELLED)


def merge_identical(records: Iterable[Record]) -> tuple[list[Record], list[Failure]]:
    """One record for each distinct picture, with the domains and tags of all its copies, in key order.

    A sample has one mask, so a copy with another one is rejected: merging would drop that mask unnoticed.
    """
    groups: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        groups[record.pixel_sha256].append(record)
    merged, failures = [], []
    for group in groups.values():
        if any(record.mask and not _is_guess(record) for record in group):
            # A mask that people made outranks a parser's, and the domains that the parser drew from its own.
            group = [replace(r, mask=None, mask_origin=None, domains=()) if _is_guess(r) else r for r in group]
        group.sort(key=lambda record: (record.sha256, record.mask is None, record.source_path))
        owner = next((record for record in group if record.mask), group[0])
        copies = []
        for record in group:
            if record.mask and owner.mask and record.mask.sha256 != owner.mask.sha256:
                reason = f"it is the same picture as {owner.source_path}, but has another mask"
                failures.append(Failure(record.source_path, reason))
            else:
                copies.append(record)
        merged.append(
            replace(
                copies[0],
                domains=tuple(sorted({domain for record in copies for domain in record.domains})),
                tags=tuple(sorted({tag for record in copies for tag in record.tags})),
                source_splits=frozenset(split for record in copies for split in record.source_splits),
                mask=owner.mask,
                mask_origin=owner.mask_origin,
                duplicates=tuple(record.source_path for record in copies[1:]),
            )
        )
    return sorted(merged, key=lambda record: record.key), failures
