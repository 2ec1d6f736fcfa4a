"""Checking each picture and mask, converting those that need it, and merging identical ones."""

import uuid
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from stylecore.datasets.layout import Entry, Mask
from stylecore.errors import BadFileError
from stylecore.files import Failure
from stylecore.images import LabelMap, Picture, decode, encode_png, pixel_sha256, read_bytes, resize
from stylecore.samples import Split
from stylecore.storage import sha256


@dataclass(frozen=True, slots=True)
class Blob:
    """Bytes that wait on disk to be written to a shard."""

    location: Path
    suffix: str
    size: int
    sha256: str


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
    duplicates: tuple[str, ...] = ()

    @property
    def key(self) -> str:
        """Generated, because WebDataset splits a file name at its first dot."""
        return self.sha256[:24]


def inspect(entry: Entry, max_size: int | None, scratch: Path) -> Record | Failure:
    try:
        data = read_bytes(entry.file.location)
        decoded = decode(data)
        labels = _labels(entry.mask, decoded.picture) if entry.mask else None
    except BadFileError as error:
        return Failure(entry.file.name, str(error))

    picture, digest = decoded.picture, sha256(data)
    domains = entry.domains
    if entry.mask and entry.mask.domains and labels is not None:
        domains += entry.mask.domains(labels)
    if max_size and (scale := max_size / max(picture.shape[:2])) < 1:
        picture, labels = resize(picture, scale), None if labels is None else resize(labels, scale)
    if decoded.plain_suffix and picture is decoded.picture:
        stored = Blob(entry.file.location, decoded.plain_suffix, len(data), digest)
    else:
        stored = _spooled(picture, scratch)
    return Record(
        source_path=entry.file.name,
        sha256=digest,
        pixel_sha256=pixel_sha256(decoded.picture),
        width=picture.shape[1],
        height=picture.shape[0],
        domains=domains,
        tags=entry.tags,
        source_splits=frozenset([entry.split] if entry.split else []),
        picture=stored,
        mask=None if labels is None else _spooled(labels, scratch),
    )


def _labels(mask: Mask, picture: Picture) -> LabelMap:
    try:
        labels = mask.decode(read_bytes(mask.file.location))
        if labels.shape != picture.shape[:2]:
            sizes = [f"{pixels.shape[1]} x {pixels.shape[0]}" for pixels in (labels, picture)]
            raise BadFileError(f"it is {sizes[0]}, and the picture is {sizes[1]}")
        if not labels.any():
            raise BadFileError("it is empty")
    except BadFileError as error:
        raise BadFileError(f"its mask, {mask.file.name}, cannot be used: {error}") from error
    return labels


def _spooled(pixels: Picture | LabelMap, scratch: Path) -> Blob:
    data, location = encode_png(pixels), scratch / uuid.uuid4().hex
    location.write_bytes(data)
    return Blob(location, "png", len(data), sha256(data))


def merge_identical(records: Iterable[Record]) -> tuple[list[Record], list[Failure]]:
    """One record for each distinct picture, with the domains and tags of all its copies, in key order.

    A sample has one mask, so a copy with another one is rejected: merging would drop that mask unnoticed.
    """
    groups: dict[str, list[Record]] = defaultdict(list)
    for record in records:
        groups[record.pixel_sha256].append(record)
    merged, failures = [], []
    for group in groups.values():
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
                duplicates=tuple(record.source_path for record in copies[1:]),
            )
        )
    return sorted(merged, key=lambda record: record.key), failures
