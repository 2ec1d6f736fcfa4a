"""Bringing users' masks and a parser's into one dataset with CCP's label maps."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from stylecore.datasets.layout import ADDED, Entry, Mask
from stylecore.errors import BadFileError, StylecoreError
from stylecore.files import Failure
from stylecore.garments import CCP_LABELS, PARSER_GARMENTS, domains_of, is_garment, is_shown, label_values
from stylecore.images import LabelMap, Picture


@dataclass(frozen=True)
class Labeller:
    """A parser, for the pictures that have no mask."""

    origin: str
    label: Callable[[Picture], LabelMap]

    def __call__(self, entry: Entry, picture: Picture) -> tuple[LabelMap, tuple[str, ...]]:
        """The label map, and the domains that it adds. A garment's folder already says what is worn."""
        labels = self.label(picture)
        found = [name for name in PARSER_GARMENTS if is_shown(labels, CCP_LABELS, name)]
        stated = [domain for domain in entry.domains if is_garment(domain, CCP_LABELS)]
        for domain in stated:
            if domain not in found:
                raise BadFileError(f"it has no mask, and the parser finds no {domain} in it")
        return labels, () if stated else tuple(name for name in found if name not in ("upper", "lower"))


def in_ccp_numbering(item: Entry | Failure) -> Entry | Failure:
    """A user's mask shows the garment that its folder is named after."""
    if isinstance(item, Failure) or not (mask := item.mask):
        return item
    garment = item.domains[0].lower()
    try:
        value = np.uint8(label_values(garment, CCP_LABELS)[0])
    except StylecoreError as error:
        return Failure(item.file.name, f"its folder must be named after the garment in its mask. {str(error)[:-1]}")
    numbered = Mask(mask.file, lambda data: (mask.decode(data) > 0) * value, origin=ADDED)
    return replace(item, domains=domains_of(garment), mask=numbered)
