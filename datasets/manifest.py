"""What a dataset version says about itself."""

from stylecore.config import Config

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
