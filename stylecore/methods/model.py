"""A model that is ready to translate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Self

import numpy as np
import torch
from PIL import Image, ImageOps
from torch import Tensor, nn

from stylecore.errors import StylecoreError, unknown
from stylecore.guides import Guide, Latent, Reference
from stylecore.images import Picture, from_pillow
from stylecore.labels import labels_of
from stylecore.methods.model_file import read_model
from stylecore.methods.spec import ModelCard
from stylecore.samples import Needs, Sample
from stylecore.storage import fingerprint
from stylecore.training.method import GuidedTranslator, Translator
from stylecore.workspace import FINAL, MASK, RAW


@dataclass(frozen=True)
class Model:
    card: ModelCard
    fingerprint: str
    network: nn.Module
    translator: Translator
    device: torch.device

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        return cls.of(*read_model(path), device)

    @classmethod
    def of(cls, weights: Mapping[str, Tensor], card: ModelCard, digest: str, device: torch.device) -> Self:
        kind, config = card.spec.kind, card.spec.settings()
        kind.prepare(config)
        with torch.device("meta"):
            network = kind.build_model(config)
        for directions in network.children() if card.one_way else ():
            directions.set_submodule("0", nn.Identity())
        # Copies are aligned as a live network's weights are, and so round as they do.
        network.load_state_dict({name: tensor.clone() for name, tensor in weights.items()}, assign=True)
        network.to(device).eval().requires_grad_(False)
        made_of = digest if weights else card.spec.config
        identity = fingerprint(made_of, card.run, card.experiment, card.step, card.spec.dataset_version)
        return cls(card, identity, network, kind.translator(network, config, card.spec.domains), device)

    @property
    def needs(self) -> Needs:
        return self.card.spec.kind.needs

    @property
    def directions(self) -> list[tuple[str, str]]:
        return [(source, target) for source, target in permutations(self.card.spec.domains, 2)][
            : 1 if self.card.one_way else None
        ]

    def check_domain(self, domain: str) -> None:
        domains = self.card.spec.domains
        if not domains:
            raise StylecoreError(f"{self.card.run} is a parser and translates nothing. Give it as --parser.")
        if domain not in domains:
            raise unknown(f"domain of {self.card.run}", domain, domains)
        if self.card.one_way and domain == domains[0]:
            raise StylecoreError(f"{self.card.run} is one imported generator, which translates to {domains[1]} only.")

    def check_guides(self, guides: Sequence[Guide]) -> None:
        for part, _ in (part for guide in guides for part in guide.parts):
            if (mode := "latent" if isinstance(part, Latent) else "reference") not in self.card.spec.kind.modes:
                need = (
                    "needs a style picture as the reference" if self.card.spec.kind.modes else f"takes no {mode} style"
                )
                raise StylecoreError(f"{self.card.run} is a {self.card.spec.method} run, which {need}.")

    def render(self, sources: Sequence[Sample], target: str, guides: Mapping[str, Guide]) -> list[dict[str, Picture]]:
        """For sources of one size, each one's pictures by suffix. A new garment is put back into the photo."""
        if isinstance(self.translator, GuidedTranslator):
            results = (self.translator.guided(source, target, list(guides.values())) for source in sources)
            return [dict(zip(guides, pictures, strict=True)) for pictures in results]
        return list(map(self._finished, sources, self.translator(sources, target)))

    def _finished(self, source: Sample, output: Sample) -> dict[str, Picture]:
        if output.labels is None:
            return {FINAL: output.picture}
        from stylecore.cloth import put_back  # SciPy is slow to import.

        height = self.card.spec.settings().frame.height
        final = put_back(source.picture, output.picture, source.mask > 0, output.labels > 0, height)
        return {FINAL: final, RAW: output.picture, MASK: output.labels * np.uint8(255)}

    def translate(
        self,
        image: Image.Image,
        to: str,
        *,
        reference: Image.Image | None = None,
        seed: int = 0,
        mask: Image.Image | None = None,
    ) -> Image.Image:
        """Translates a Pillow image. `reference` or `seed` chooses a style; `mask`, in white, shows the garment."""
        self.check_domain(to)
        if not all(isinstance(given, Image.Image | None) for given in (image, reference, mask)):
            raise StylecoreError("This takes Pillow images. Open files with PIL.Image.open.")
        if seed < 0:
            raise StylecoreError(f"The seed must be 0 or more, not {seed}.")
        style = Latent(seed) if reference is None else Reference.of(from_pillow(reference))
        guides = {FINAL: Guide.of(style)} if self.card.spec.kind.modes or reference is not None else {}
        self.check_guides(list(guides.values()))
        picture = from_pillow(image)
        labels = None if mask is None else (labels_of(ImageOps.exif_transpose(mask)) > 0).astype(np.uint8)
        if self.needs == "garments" and (labels is None or labels.shape != picture.shape[:2] or not labels.any()):
            raise StylecoreError(f"{self.card.run} needs a mask of the picture's size, with the garment in white.")
        if labels is not None and self.needs != "garments":
            raise StylecoreError(f"{self.card.run} does not follow garments, so it takes no mask.")
        return Image.fromarray(self.render([Sample("", picture, labels=labels)], to, guides)[0][FINAL])
