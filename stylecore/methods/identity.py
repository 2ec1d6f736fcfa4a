"""The baseline that changes nothing."""

from collections.abc import Sequence

from stylecore.samples import Sample


def identity(samples: Sequence[Sample], target: str) -> list[Sample]:
    return list(samples)
