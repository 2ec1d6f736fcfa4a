"""Changing a garment's cut and laying patterns on the result, in one go."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from stylecore.errors import NothingToDoError
from stylecore.garments import CCP_LABELS, is_garment, label_values
from stylecore.methods.model import Model
from stylecore.stages.fuse import Outfit, Wardrobe, regions_of
from stylecore.stages.marks import generated_mark
from stylecore.stages.outputs import Outcome
from stylecore.stages.photos import Input, Photo
from stylecore.workspace import FINAL, MASK, PathLike


class Recutting:
    def __init__(
        self, model: Model, worn: str, target: str, patterns: Mapping[str, PathLike], fabric: Mapping[str, Any] | None
    ) -> None:
        self.model, self.worn, self.target, self.wardrobe = model, worn, target, Wardrobe(patterns, fabric)
        self.kept = [name for name in self.wardrobe.regions if not _is_new(name, target)]
        self.sought = [worn, *self.kept]

    def dress(self, inputs: Sequence[Input], folder: Path) -> Outcome:
        return self.wardrobe.dress(inputs, self._recut, folder, generated_mark(self.model.card.run))

    def _recut(self, photo: Photo) -> Outfit:
        """The new garment takes its pattern by its mask after the change of cut."""
        old, others = photo.garment(self.worn), regions_of(photo, self.kept, taken=1)
        (pictures,) = self.model.render([replace(photo.sample, labels=old)], self.target, {})
        new = pictures[MASK] > 0
        regions = {name: others[name] & ~new & (old == 0) if name in others else new for name in self.wardrobe.regions}
        for name, region in regions.items():
            if not region.any():
                raise NothingToDoError(f"after the change of cut it shows no {name}")
        return Outfit(pictures[FINAL], regions, {MASK: pictures[MASK]})


def _is_new(region: str, garment: str) -> bool:
    """Whether a pattern's region means the garment that the translation makes."""
    if not is_garment(garment, CCP_LABELS):
        return region == "lower"
    return set(label_values(garment, CCP_LABELS)) <= set(label_values(region, CCP_LABELS))
