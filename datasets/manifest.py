"""What a dataset version says about itself."""

import re
from pathlib import Path

from stylecore.config import Config
from stylecore.errors import unknown
from stylecore.storage import read_json
from stylecore.workspace import Workspace

MANIFEST, INDEX, REJECTED, CURRENT = "manifest.json", "index.parquet", "rejected.parquet", "current.json"
EXAMINED = "examined.parquet"


class StoredFile(Config):
    size: int
    sha256: str


class Manifest(Config):
    version: str
    inputs: str
    """Fingerprint of the source's files and the settings."""
    kind: str
    terms: str
    max_size: int | None
    found: int
    accepted: int
    duplicates: int
    rejected: int
    masks: int = 0
    domains: dict[str, dict[str, int]]
    """Pictures by domain and split."""
    label_names: list[str]
    files: dict[str, StoredFile]


def find_version(workspace: Workspace, reference: str) -> tuple[str, Path, Manifest]:
    """The name, folder and manifest of `NAME`, meaning its current version, or of `NAME@VERSION`."""
    name, _, version = reference.partition("@")
    root = workspace.dataset(name)
    if not (root / CURRENT).exists():
        raise unknown("dataset", name, workspace.dataset_names())
    version = version or read_json(root / CURRENT)["version"]
    if not re.fullmatch(r"\w+", version) or not (root / version / MANIFEST).exists():
        raise unknown(f"version of {name}", version, (p.parent.name for p in root.glob(f"*/{MANIFEST}")))
    return name, root / version, Manifest.checked(read_json(root / version / MANIFEST))
