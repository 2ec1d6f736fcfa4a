"""`model.safetensors`: weights, with all that is needed to use them."""

import json
from collections.abc import Mapping
from pathlib import Path

from safetensors import SafetensorError, safe_open
from safetensors.torch import save
from torch import Tensor

from stylecore.errors import StylecoreError
from stylecore.methods.spec import ModelCard
from stylecore.parallel import ordered_map
from stylecore.storage import FORMAT_VERSION, atomic, check_format, fingerprint, sha256


def save_model(path: Path, weights: Mapping[str, Tensor], card: ModelCard) -> None:
    # One entry, because safetensors writes several in a random order.
    text = json.dumps({"format_version": FORMAT_VERSION, "weights": digest(weights), **card.model_dump()})
    with atomic(path) as temporary:
        temporary.write_bytes(save(dict(weights), {"stylecore": text}))


def read_model(path: Path) -> tuple[dict[str, Tensor], ModelCard, str]:
    """The weights, their card and their digest."""
    try:
        with safe_open(path, "pt") as file:
            stored = json.loads((file.metadata() or {}).get("stylecore", "{}"))
            weights = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
    except (SafetensorError, ValueError) as error:
        raise StylecoreError(f"{path} is damaged, or is not a stylecore model ({error}).") from error
    check_format(stored.pop("format_version", None), path)
    if (found := digest(weights)) != stored.pop("weights", None):
        raise StylecoreError(f"{path} is damaged. Delete it and run the same training again to restore it.")
    return weights, ModelCard.checked(stored), found


def digest(weights: Mapping[str, Tensor]) -> str:
    digests = ordered_map(lambda tensor: sha256(tensor.numpy().ravel().data), weights.values())
    return fingerprint(dict(zip(weights, digests, strict=True)))
