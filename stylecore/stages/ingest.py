"""From a source to shards, an index and a manifest."""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import pyarrow as pa

from stylecore.console import say
from stylecore.datasets import find_kind
from stylecore.datasets.examined import Examined, examined_table
from stylecore.datasets.folder import FOLDER
from stylecore.datasets.labelling import in_ccp_numbering
from stylecore.datasets.layout import Entry, Listing
from stylecore.datasets.manifest import CURRENT, EXAMINED, INDEX, MANIFEST, REJECTED, Manifest, StoredFile
from stylecore.datasets.reader import Dataset
from stylecore.datasets.records import Record, inspect, merge_identical
from stylecore.datasets.shards import write_shards
from stylecore.datasets.sources import Source, open_source
from stylecore.datasets.splits import Earlier, assign_splits
from stylecore.errors import BadFileError, StylecoreError
from stylecore.files import Failure, SourceFile, report_failures
from stylecore.garments import CCP_LABELS
from stylecore.images import read_bytes
from stylecore.memory import reusing_memory
from stylecore.parallel import SHARD_SIZE, in_shards, ordered_map, spread, thread_count
from stylecore.samples import SPLITS, Split
from stylecore.storage import (
    file_sha256,
    fingerprint,
    locked,
    read_table,
    remove_partial_files,
    sha256,
    write_json,
    write_table,
)
from stylecore.workspace import PathLike, Workspace

T = TypeVar("T")
REVISION = 1
_REJECTED_SCHEMA = pa.schema({"source_path": pa.string(), "reason": pa.string()})


@reusing_memory()
def ingest(
    kind: str,
    source: PathLike | None = None,
    *,
    name: str | None = None,
    max_size: int | None = None,
    add: PathLike | None = None,
    parser: PathLike | None = None,
    workspace: PathLike | None = None,
    device: str | None = None,
) -> Dataset:
    """Ingests a folder, archive or URL, or else the official download, as the dataset `name`.

    An unchanged source is not decoded again. A changed one gives a new version, and the old ones stay.
    `add` joins a folder of garments and their masks to CCP. `parser` labels the pictures that have no mask.
    """
    space, layout, name = Workspace.at(workspace), find_kind(kind), name or kind
    root = space.dataset(name)
    if max_size is not None and max_size < 1:
        raise StylecoreError(f"The maximum size must be at least 1 pixel, not {max_size}.")
    labeller = None
    if parser is not None:
        from stylecore.devices import pick_device  # Ingest needs no torch otherwise, and it is slow to import.
        from stylecore.stages.photos import load_parser

        labeller = load_parser(parser, space, pick_device(device))
    if layout.terms:
        say(layout.terms)
    with locked(space.lock(f"dataset-{name}"), f"the dataset {name}"), _scratch(space, name) as scratch:
        opened = open_source(layout, None if source is None else os.fspath(source), space, scratch)
        listing = layout.scan(opened.files)
        if labeller and not listing.label_names:
            listing = Listing([in_ccp_numbering(item) for item in listing.items], CCP_LABELS)
        if add is not None:
            listing = _with_added(listing, open_source(FOLDER, os.fspath(add), space, scratch))
        entries = [item for item in listing.items if isinstance(item, Entry)]
        failures = opened.failures + [item for item in listing.items if isinstance(item, Failure)]
        settings = fingerprint(REVISION, kind, max_size, listing.label_names, labeller and labeller.origin)
        contents = _each(partial(_content, settings), entries, "Checking for changes")
        inputs = _fingerprint(entries, contents, failures)

        dataset = _unchanged(space, name, inputs)
        if dataset is None:
            examine = partial(inspect, max_size=max_size, scratch=scratch, parser=labeller)
            results = _examined(entries, contents, _current_folder(space, name), examine, here=labeller is not None)
            found = [(c, record) for c, record in zip(contents, results, strict=True) if isinstance(record, Record)]
            records, conflicts = merge_identical(record for _, record in found)
            failures += [result for result in results if isinstance(result, Failure)] + conflicts
            failures.sort(key=lambda failure: failure.source_path)
            if not records:
                report_failures("Rejected", failures)
                raise StylecoreError(f"{opened.description} has no usable pictures for the kind {kind!r}.")
            splits = assign_splits(records, _earlier_splits(root, records))
            version = fingerprint(inputs, splits)
            manifest = Manifest(
                version=version,
                inputs=inputs,
                kind=kind,
                terms=layout.terms,
                max_size=max_size,
                found=len(listing.items) + len(opened.failures),
                accepted=len(records),
                duplicates=sum(len(record.duplicates) for record in records),
                masks=sum(record.mask is not None for record in records),
                rejected=len(failures),
                domains=_counts(records, splits),
                label_names=list(listing.label_names),
                files=_store(root / version, records, splits, failures),
            )
            write_table(root / version / EXAMINED, examined_table(found))
            write_json(root / version / MANIFEST, manifest.model_dump())
            write_json(root / CURRENT, {"version": version, "source": opened.description})
            dataset = Dataset(name, root / version, manifest)
    report_failures("Rejected", dataset.rejected)
    counts = dataset.manifest
    if counts.masks:
        say(f"{counts.masks} pictures have a mask.")
    say(
        f"{dataset.reference}: {counts.found} found = {counts.accepted} accepted"
        f" + {counts.duplicates} duplicates + {counts.rejected} rejected."
    )
    return dataset


def _with_added(listing: Listing, source: Source) -> Listing:
    if tuple(listing.label_names) != CCP_LABELS:
        raise StylecoreError("--add joins garments to the kind `ccp`. Other pictures can share one folder.")
    added = [in_ccp_numbering(item) for item in FOLDER.scan(source.files).items] + source.failures
    if not added:
        raise StylecoreError(f"There are no pictures to add in {source.description}.")
    named = [
        replace(item, source_path=f"added/{item.source_path}")
        if isinstance(item, Failure)
        else replace(item, file=replace(item.file, path="added" / item.file.path), needs_mask=True)
        for item in added
    ]
    return Listing([*listing.items, *named], CCP_LABELS)


@contextmanager
def _scratch(workspace: Workspace, name: str) -> Iterator[Path]:
    """On the workspace's disk, since /tmp is often memory. The next ingest clears a killed one's."""
    path = workspace.cache / "ingest" / name
    shutil.rmtree(path, ignore_errors=True)
    path.mkdir(parents=True)
    try:
        yield path
    finally:
        shutil.rmtree(path, ignore_errors=True)


def _of_shard(function: Callable[[Entry], T], entries: Sequence[Entry], advance: Callable[[int], None]) -> list[T]:
    results = list(map(function, entries))
    advance(len(entries))
    return results


def _each(function: Callable[[Entry], T], entries: Sequence[Entry], label: str, *, here: bool = False) -> list[T]:
    size = max(1, min(SHARD_SIZE, len(entries) // (8 * thread_count())))
    shards = spread(partial(_of_shard, function), in_shards(entries, size), label, threads=True, here=here)
    return [result for shard in shards for result in shard]


def _content(settings: str, entry: Entry) -> str:
    """All that an entry's examination depends on: its files' bytes, never their times."""

    def digest(file: SourceFile) -> str:
        try:
            return sha256(read_bytes(file.location))
        except BadFileError as error:
            return str(error)

    mask = entry.mask and (digest(entry.mask.file), entry.mask.origin)
    return sha256(repr((settings, digest(entry.file), mask, entry.domains, entry.needs_mask)).encode())[:32]


def _fingerprint(entries: Sequence[Entry], contents: Sequence[str], failures: Sequence[Failure]) -> str:
    files = [(entry.file.name, entry.split, entry.tags) for entry in entries]
    return fingerprint(files, contents, sorted((failure.source_path, failure.reason) for failure in failures))


def _current_folder(workspace: Workspace, name: str) -> Path | None:
    with suppress(StylecoreError):
        return Dataset.open(workspace, name).folder
    return None


def _unchanged(workspace: Workspace, name: str, inputs: str) -> Dataset | None:
    """The current version, if it came from the same inputs and is whole."""
    with suppress(StylecoreError):
        dataset = Dataset.open(workspace, name)
        if dataset.manifest.inputs == inputs:
            dataset.verify()
            say(f"The source of {name} has not changed.")
            return dataset
    return None


def _examined(
    entries: Sequence[Entry],
    contents: Sequence[str],
    last: Path | None,
    examine: Callable[[Entry], Record | Failure],
    *,
    here: bool,
) -> list[Record | Failure]:
    """Only what the last version does not know is decoded."""
    known = list(map(Examined(last).record, contents, entries))
    new = [entry for entry, record in zip(entries, known, strict=True) if record is None]
    if len(new) < len(entries):
        say(f"{len(entries) - len(new)} pictures are as in the last version.")
    results = iter(_each(examine, new, "Reading pictures", here=here))
    return [record or next(results) for record in known]


def _earlier_splits(root: Path, records: Sequence[Record]) -> dict[str, Earlier]:
    """Where earlier versions had these pictures, even under other names or with other metadata."""
    known = {}
    for manifest in sorted(root.glob(f"*/{MANIFEST}"), key=lambda path: path.stat().st_mtime_ns):
        with suppress(StylecoreError, FileNotFoundError):  # This ingest may be the one that mends it.
            table = read_table(manifest.with_name(INDEX)).select(["pixel_sha256", "split", "source_splits"])
            for row in table.to_pylist():
                known[row["pixel_sha256"]] = Earlier(row["split"], frozenset(row["source_splits"]))
    return {record.key: known[record.pixel_sha256] for record in records if record.pixel_sha256 in known}


def _counts(records: Sequence[Record], splits: Mapping[str, Split]) -> dict[str, dict[str, int]]:
    counts = Counter((domain, splits[record.key]) for record in records for domain in record.domains)
    return {domain: {split: counts[domain, split] for split in SPLITS} for domain, _ in sorted(counts)}


def _store(
    folder: Path, records: Sequence[Record], splits: Mapping[str, Split], failures: Sequence[Failure]
) -> dict[str, StoredFile]:
    remove_partial_files(folder)
    index = write_shards(records, splits, folder)
    write_table(folder / INDEX, index)
    write_table(folder / REJECTED, pa.Table.from_pylist(list(map(asdict, failures)), _REJECTED_SCHEMA))
    paths = [folder / name for name in (INDEX, REJECTED, *index["shard"].unique().to_pylist())]
    return {
        path.name: StoredFile(size=path.stat().st_size, sha256=digest)
        for path, digest in zip(paths, ordered_map(file_sha256, paths), strict=True)
    }
