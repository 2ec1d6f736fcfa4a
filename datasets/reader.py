"""Reading an ingested dataset. Whatever is read is checked, so damage is an error and never a short read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from stylecore.datasets.layout import FROM_SOURCE
from stylecore.datasets.manifest import INDEX, REJECTED, Manifest, find_version
from stylecore.errors import StylecoreError, unknown
from stylecore.files import Failure
from stylecore.garments import instances, is_garment, parser_classes
from stylecore.images import decode
from stylecore.labels import decode_stored_labels
from stylecore.parallel import ordered_map
from stylecore.samples import SPLITS, Needs, Sample
from stylecore.storage import file_sha256, read_table, sha256
from stylecore.workspace import Workspace


def _damaged(path: Path, problem: str) -> StylecoreError:
    return StylecoreError(f"{path} is damaged: {problem}. Run the same `stylecore ingest` again to mend it.")


@dataclass(frozen=True, slots=True)
class Row:
    """A line of the index."""

    key: str
    source_path: str
    pixel_sha256: str
    split: str
    domains: list[str]
    shard: str
    offset: int
    length: int
    stored_sha256: str
    mask_offset: int | None
    mask_length: int
    mask_sha256: str
    mask_origin: str | None


@dataclass(frozen=True)
class Dataset:
    """One version of an ingested dataset."""

    name: str
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, workspace: Workspace, reference: str) -> Self:
        return cls(*find_version(workspace, reference))

    def __reduce__(self) -> tuple[type[Self], tuple[str, Path, Manifest]]:
        """It travels without its index."""
        return type(self), (self.name, self.folder, self.manifest)

    @property
    def version(self) -> str:
        return self.manifest.version

    @property
    def reference(self) -> str:
        return f"{self.name}@{self.version}"

    @property
    def rejected(self) -> list[Failure]:
        return [Failure(**row) for row in read_table(self.folder / REJECTED).to_pylist()]

    @cached_property
    def index(self) -> list[Row]:
        """Every picture, in key order."""
        for name in self.manifest.files:
            self._check(name, content=False)
        return self.catalogue

    @cached_property
    def catalogue(self) -> list[Row]:
        """The same, also after `clean` has freed the shards."""
        self._check(INDEX, content=True)
        rows = read_table(self.folder / INDEX).select([field.name for field in fields(Row)]).to_pylist()
        return sorted((Row(**row) for row in rows), key=lambda row: row.key)

    def verify(self) -> None:
        """Checks every byte."""
        list(ordered_map(lambda name: self._check(name, content=True), self.manifest.files))

    def _check(self, name: str, *, content: bool) -> None:
        path, expected = self.folder / name, self.manifest.files[name]
        if not path.exists():
            raise _damaged(path, "it is missing")
        if (size := path.stat().st_size) != expected.size:
            raise _damaged(path, f"it has {size} bytes instead of {expected.size}")
        if content and file_sha256(path) != expected.sha256:
            raise _damaged(path, "its checksum differs")

    def rows(self, domain: str, splits: Sequence[str] = SPLITS) -> list[Row]:
        for split in splits:
            if split not in SPLITS:
                raise unknown("split", split, SPLITS)
        if domain not in self.manifest.domains:
            raise unknown(f"domain of {self.name}", domain, self.manifest.domains)
        return [row for row in self.index if domain in row.domains and row.split in splits]

    def required_rows(self, domain: str, split: str) -> list[Row]:
        if rows := self.rows(domain, [split]):
            return rows
        filled = [name for name, counts in self.manifest.domains.items() if counts[split]]
        raise StylecoreError(
            f"The domain {domain!r} of {self.name} has no {split} pictures. "
            f"Domains that have some: {', '.join(filled) or 'none'}."
        )

    def labelled_rows(self, split: str) -> list[Row]:
        """What a parser learns from and is judged on: whole label maps that people made."""
        rows = [row for row in self.index if row.mask_origin == FROM_SOURCE and row.split == split]
        return rows if self.manifest.label_names else []

    def sample_for(self, needs: Needs, row: Row, domain: str) -> Sample:
        """The sample with the labels that a method needs, or with none if the dataset lacks them."""
        names = self.manifest.label_names
        wanted = needs == "classes" or (needs == "garments" and (not names or is_garment(domain, names)))
        sample = self.sample(row, labels=wanted)
        if sample.labels is None:
            return sample
        labels = parser_classes(sample.labels, names) if needs == "classes" else instances(sample.labels, names, domain)
        return replace(sample, labels=labels)

    def sample(self, row: Row, *, labels: bool = False) -> Sample:
        picture = decode(self._bytes(row.shard, row.offset, row.length, row.stored_sha256)).picture
        mask = None
        if labels and row.mask_offset is not None:
            mask = decode_stored_labels(self._bytes(row.shard, row.mask_offset, row.mask_length, row.mask_sha256))
        return Sample(row.key, picture, tuple(row.domains), mask)

    def __iter__(self) -> Iterator[Sample]:
        return ordered_map(lambda row: self.sample(row, labels=True), self.index)

    def _bytes(self, shard: str, offset: int, length: int, expected: str) -> bytes:
        with (self.folder / shard).open("rb") as file:
            file.seek(offset)
            data = file.read(length)
        if sha256(data) != expected:
            raise _damaged(self.folder / shard, f"the sample at byte {offset} has changed")
        return data
