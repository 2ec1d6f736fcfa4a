"""What a page is made of. Every string in here is plain text, which each way of showing it must escape."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from stylecore.images import Picture

Tone = Literal["", "good", "bad", "quiet", "strong"]


@dataclass(frozen=True)
class Text:
    text: str
    tone: Tone = ""
    detail: str = ""
    """In small print, after or below it."""


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Table:
    columns: Sequence[Text]
    rows: Sequence[Sequence[Text]]


@dataclass(frozen=True)
class Chart:
    spec: dict[str, Any]
    """Vega-Lite, with its data."""


@dataclass(frozen=True)
class Pictures:
    columns: Sequence[str]
    rows: Sequence[Sequence[tuple[Picture | None, str]]]
    """Each with its caption."""
    width: int = 160


Block = Text | Heading | Table | Chart | Pictures


def _decimals(value: float) -> int:
    size = abs(value)
    return 0 if size >= 1000 else 1 if size >= 10 else 4 if 0 < size < 0.1 else 3


def number(value: float, sign: str = "") -> str:
    return "-" if math.isnan(value) else f"{value:{sign}.{_decimals(value)}f}"


def margin(value: float, low: float, high: float) -> str:
    return f"±{max(high - value, value - low):.{_decimals(value)}f}" if math.isfinite(low) else ""


def metric_head(name: str, higher_is_better: bool) -> Text:
    return Text(name, detail="higher is better" if higher_is_better else "lower is better")
