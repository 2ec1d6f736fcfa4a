"""Garments' names, and finding them in label maps."""

import re
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from stylecore.errors import StylecoreError, unknown
from stylecore.images import LabelMap

Region = NDArray[np.bool_]


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


CCP_LABELS = _words(
    "null accessories bag belt blazer blouse bodysuit boots bra bracelet cape cardigan clogs coat dress earrings "
    "flats glasses gloves hair hat heels hoodie intimate jacket jeans jumper leggings loafers necklace panties pants "
    "pumps purse ring romper sandals scarf shirt shoes shorts skin skirt sneakers socks stockings suit sunglasses "
    "sweater sweatshirt swimwear t-shirt tie tights top vest wallet watch wedges"
)
"""Clothing Co-Parsing's numbering, which the parser's label maps use too."""

GROUPS = {
    "upper": _words(
        "top blazer blouse cape cardigan coat hoodie jacket jumper shirt suit sweater sweatshirt t-shirt vest"
    ),
    "lower": _words("pants jeans skirt shorts leggings"),
    "trousers": _words("pants jeans"),
}

PARSER_CLASSES = {
    "background": ("null",),
    "skin": ("skin",),
    "hair": ("hair",),
    "upper": GROUPS["upper"],
    "trousers": GROUPS["trousers"],
    "skirt": ("skirt",),
    "shorts": ("shorts",),
    "dress": ("dress", "romper"),
    "legwear": _words("tights stockings leggings socks"),
    "shoes": _words("shoes boots clogs flats heels loafers pumps sandals sneakers wedges"),
    "other": ("accessories",),
}
"""The parser's classes, each written as its first label. `other` takes every label that is not listed."""
PARSER_GARMENTS = ("upper", "lower", "trousers", "skirt", "shorts", "dress")

NOT_OUTER = frozenset(
    _words("skin nude naked bra bras panties intimate underwear lingerie bodysuit swimwear swimsuit swimsuits bikini")
)
NOT_GARMENTS = NOT_OUTER | {"null", "hair"}
MAX_INSTANCES = 4
_LEAST_AREA = 0.005


def require_outer(name: str, *, garment: bool) -> None:
    """Only a garment's name is searched word by word: among faces, `pale_skin` is a harmless domain."""
    if NOT_OUTER.intersection(re.findall(r"[a-z]+", name.lower()) if garment else [name.lower()]):
        raise StylecoreError(
            f"{name!r} is refused: stylecore works on outer garments, not underwear, swimwear or skin."
        )


def is_garment(name: str, names: Sequence[str]) -> bool:
    return name in {*GROUPS, *names} - NOT_GARMENTS


def label_values(garment: str, names: Sequence[str]) -> list[int]:
    """The values that stand for a garment or a group of them."""
    require_outer(garment, garment=True)
    if not is_garment(garment, names):
        raise unknown("garment", garment, {*GROUPS, *names} - NOT_GARMENTS)
    return [names.index(name) for name in GROUPS.get(garment, (garment,)) if name in names]


def domains_of(garment: str) -> tuple[str, ...]:
    """Pants and jeans are also trousers."""
    return (garment, "trousers") if garment in GROUPS["trousers"] else (garment,)


def is_shown(labels: LabelMap, names: Sequence[str], garment: str) -> bool:
    """Whether a parser's labels hold more of the garment than stray specks."""
    return bool(np.isin(labels, label_values(garment, names)).mean() >= _LEAST_AREA)


def instances(labels: LabelMap, names: Sequence[str], garment: str) -> LabelMap:
    """The garment's instances, numbered from 1, largest first. Without names, every label is one.

    Any beyond the limit join the last, so that no part of the garment is lost.
    """
    areas = np.bincount(labels.ravel(), minlength=256)
    values = label_values(garment, names) if names else range(1, 256)
    table = np.zeros(256, np.uint8)
    for rank, value in enumerate(sorted(values, key=lambda value: -areas[value]), 1):
        table[value] = min(rank, MAX_INSTANCES)
    return table[labels]


def parser_classes(labels: LabelMap, names: Sequence[str]) -> LabelMap:
    """Each pixel's position in PARSER_CLASSES."""
    position = {name: at for at, members in enumerate(PARSER_CLASSES.values()) for name in members}
    return np.array([position.get(name, len(PARSER_CLASSES) - 1) for name in names], np.uint8)[labels]


def parser_labels(classes: LabelMap) -> LabelMap:
    return np.array([CCP_LABELS.index(members[0]) for members in PARSER_CLASSES.values()], np.uint8)[classes]
