"""`model.safetensors`: weights, with all that is needed to use them."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import torch
from pydantic import Field
from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor, nn

from stylecore.config import Config
from stylecore.errors import StylecoreError, unknown
from stylecore.methods import find_method
from stylecore.samples import Needs
from stylecore.storage import FORMAT_VERSION, atomic, check_format, fingerprint, sha256
from stylecore.training.method import MethodConfig, Translator


class RunSpec(Config):
    """All that decides a run's result."""

    method: str
    revision: int
    preset: str
    dataset: str
    dataset_version: str
    domains: tuple[str, ...]
    seed: int = Field(ge=0, lt=2**63)
    started_from: str | None
    config: dict[str, Any]

    def settings(self) -> MethodConfig:
        return find_method(self.method).config_type.checked(self.config)

    def deciding(self) -> dict[str, Any]:
        """Flat, and without the settings that only say how often files are written."""
        values = self.model_dump(exclude={"config"}) | self.settings().model_dump()
        return {k: v for k, v in values.items() if k not in ("checkpoint_every", "keep_checkpoints", "preview_every")}


class ModelCard(Config):
    run: str
    experiment: str | None
    step: int
    spec: RunSpec
    ancestors: tuple[RunSpec, ...] = ()
    """The runs whose weights this one started from, and whose pictures it has therefore seen."""


def save_model(path: Path, weights: Mapping[str, Tensor], card: ModelCard) -> None:
    # One entry, because safetensors writes several in a random order.
    text = json.dumps({"format_version": FORMAT_VERSION, "weights": _digest(weights), **card.model_dump()})
    with atomic(path) as temporary:
        temporary.write_bytes(save(dict(weights), {"stylecore": text}))


def _digest(weights: Mapping[str, Tensor]) -> str:
    return fingerprint({name: sha256(tensor.numpy().tobytes()) for name, tensor in weights.items()})


@dataclass(frozen=True)
class Model:
    card: ModelCard
    fingerprint: str
    network: nn.Module
    translator: Translator

    @classmethod
    def load(cls, path: Path, device: torch.device) -> Self:
        try:
            with safe_open(path, "pt") as file:
                stored = json.loads((file.metadata() or {}).get("stylecore", "{}"))
                weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        except (SafetensorError, ValueError) as error:
            raise StylecoreError(f"{path} is damaged, or is not a stylecore model ({error}).") from error
        check_format(stored.pop("format_version", None), path)
        if (digest := stored.pop("weights", None)) != _digest(weights):
            raise StylecoreError(f"{path} is damaged. Delete it and run the same training again to restore it.")
        card = ModelCard.checked(stored)
        method, config = find_method(card.spec.method), card.spec.settings()
        with torch.device("meta"):
            network = method.build_model(config)
        network.load_state_dict(weights, assign=True)
        network.to(device).eval()
        identity = fingerprint(digest, card.run, card.experiment, card.step, card.spec.dataset_version)
        return cls(card, identity, network, method.translator(network, config, card.spec.domains))

    @property
    def needs(self) -> Needs:
        return find_method(self.card.spec.method).needs

    def check_domain(self, domain: str) -> None:
        if not self.card.spec.domains:
            raise StylecoreError(f"{self.card.run} is a parser and translates nothing. Give it as --parser.")
        if domain not in self.card.spec.domains:
            raise unknown(f"domain of {self.card.run}", domain, self.card.spec.domains)
