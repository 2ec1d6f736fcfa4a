"""Stored files: atomic writes, fingerprints, locks and the format version."""

import hashlib
import json
import os
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from filelock import FileLock, Timeout

from stylecore.console import pulse, say
from stylecore.errors import StylecoreError

if TYPE_CHECKING:  # It is imported on first use, which `list` has no time for.
    import pyarrow as pa

FORMAT_VERSION = 1
PARTIAL = ".partial"


def fingerprint(*parts: Any) -> str:
    """A short, stable digest of JSON-like values."""
    return sha256(json.dumps(parts, sort_keys=True).encode())[:12]


def sha256(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def file_sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@contextmanager
def atomic(path: Path, *, durable: bool = True) -> Iterator[Path]:
    """Yields a temporary path, which takes the place of `path` only if the block succeeds.

    `durable` waits for the disk. Leave it off only for files that are checked before they are reused.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    # Parquet readers skip names with a leading dot, so a half-written report is never seen.
    temporary = path.with_name(f".{uuid.uuid4().hex}{PARTIAL}")
    try:
        yield temporary
        if durable:
            with temporary.open("r+b") as file:
                os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def remove_partial_files(folder: Path) -> None:
    """Removes what killed writers left in `folder`. The caller holds the folder's lock."""
    for path in folder.glob(f".*{PARTIAL}"):
        path.unlink(missing_ok=True)


@contextmanager
def locked(path: Path, what: str) -> Iterator[None]:
    """Waits for, and holds, an operating-system lock that dies with its process."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(path)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        say(f"Waiting for another process that is working on {what}.")
        while not lock.is_locked:
            pulse()  # Waiting for another's work is no stall.
            with suppress(Timeout):
                lock.acquire(timeout=1)
    try:
        yield
    finally:
        lock.release()


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Holds the lock if it is free, and yields whether it was."""
    lock = FileLock(path, timeout=0)
    with suppress(Timeout):
        lock.acquire()
    try:
        yield lock.is_locked
    finally:
        lock.release()


def is_locked(path: Path) -> bool:
    with suppress(OSError):  # A workspace that can only be read.
        if path.exists():
            with try_lock(path) as is_ours:
                return not is_ours
    return False


def is_free(path: Path) -> bool:
    return not is_locked(path)


def check_format(version: Any, path: Path) -> None:
    if version is None:
        raise StylecoreError(f"{path} was not written by stylecore: it has no format version.")
    if int(version) > FORMAT_VERSION:
        raise StylecoreError(f"{path} has format version {int(version)}. Upgrade stylecore to open it.")


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    with atomic(path) as temporary:
        temporary.write_text(json.dumps({"format_version": FORMAT_VERSION, **content}, indent=2) + "\n")


def read_json(path: Path) -> dict[str, Any]:
    try:
        content: dict[str, Any] = json.loads(path.read_bytes())
    except ValueError as error:
        raise StylecoreError(f"{path} is damaged ({error}). Restore it from a backup.") from error
    check_format(content.pop("format_version", None) if isinstance(content, dict) else None, path)
    return content


def write_table(path: Path, table: "pa.Table") -> None:
    import pyarrow.parquet as pq

    with atomic(path) as temporary, temporary.open("wb") as file:
        pq.write_table(table.replace_schema_metadata({"format_version": str(FORMAT_VERSION)}), file)


def read_table(path: Path, columns: Sequence[str] | None = None) -> "pa.Table":
    import pyarrow as pa
    import pyarrow.parquet as pq

    try:
        with path.open("rb") as file:
            table = pq.ParquetFile(file).read(columns)
    except (pa.ArrowException, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise StylecoreError(f"{path} is damaged ({error}). Delete it and run again.") from error
    if missing := set(columns or ()) - set(table.column_names):
        raise StylecoreError(f"{path} lacks the column {min(missing)}. Delete it and run again.")
    check_format((table.schema.metadata or {}).get(b"format_version"), path)
    return table
