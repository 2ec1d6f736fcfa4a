"""The baseline that changes nothing."""

from collections.abc import Sequence

from stylecore.images import Picture

IDENTITY = "identity"


def identity(pictures: Sequence[Picture], target: str) -> list[Picture]:
    return list(pictures)
