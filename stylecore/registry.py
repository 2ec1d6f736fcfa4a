"""Named things that are imported on first use, so that listing them does not wait for torch."""

from collections.abc import Iterator, Mapping
from pkgutil import resolve_name
from typing import TypeVar

from stylecore.errors import unknown

T = TypeVar("T")


class Registry(Mapping[str, T]):
    def __init__(self, kind: str, package: str, entries: Mapping[str, tuple[str, str]]) -> None:
        """Each entry is `module:attribute` within `package`, and a summary."""
        self.kind, self.package, self.entries = kind, package, entries

    def __getitem__(self, name: str) -> T:
        return resolve_name(f"{self.package}.{self.entries[name][0]}")

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def find(self, name: str) -> T:
        if name not in self.entries:
            raise unknown(self.kind, name, self.entries)
        return self[name]

    @property
    def summaries(self) -> dict[str, str]:
        return {name: summary for name, (_, summary) in self.entries.items()}
