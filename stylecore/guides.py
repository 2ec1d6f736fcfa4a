"""What chooses among a domain's many styles."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal, Self

from stylecore.images import Picture, pixel_sha256

Mode = Literal["latent", "reference"]


@dataclass(frozen=True)
class Latent:
    seed: int
    number: int = 0
    """Which of the seed's styles."""


@dataclass(frozen=True)
class Reference:
    content: str
    """Equal for equal pictures, so that a style is worked out once."""
    load: Callable[[], Picture] = field(compare=False, repr=False)

    @classmethod
    def of(cls, picture: Picture) -> Self:
        return cls(pixel_sha256(picture), lambda: picture)


@dataclass(frozen=True)
class Guide:
    """A blend of styles, whose weights sum to 1."""

    parts: tuple[tuple[Latent | Reference, float], ...]
    truncation: float = 1
    """The share of the distance from the domain's mean style that is kept."""

    @property
    def references(self) -> list[Reference]:
        return [part for part, _ in self.parts if isinstance(part, Reference)]

    @classmethod
    def of(cls, style: Latent | Reference, truncation: float = 1) -> Self:
        return cls(((style, 1.0),), truncation)
