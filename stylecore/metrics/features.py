"""Inception features, extracted once for IS, FID and KID."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from stylecore.devices import exact_inference
from stylecore.images import Picture, pixel_sha256
from stylecore.metrics.base import Features
from stylecore.nets.backbones import Inception, backbone
from stylecore.pretrained import INCEPTION
from stylecore.storage import FORMAT_VERSION, atomic, fingerprint
from stylecore.tensors import to_tensor

PROTOCOL = f"{INCEPTION.hub_name}, bilinear to 299 px in [-1, 1]"
WIDTH = 2048


class FeatureCollector:
    """Takes pictures of any size one by one, and keeps only their features. Every key must get equally many."""

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.batch_size = 64 if device.type == "cuda" else 2  # Two fit a processor's cache.
        self.waiting: list[torch.Tensor] = []
        self.pooled: dict[str, list[torch.Tensor]] = {}
        self.keys: list[str] = []
        self.contents: set[str] = set()

    def add(self, key: str, picture: Picture) -> None:
        with exact_inference(self.device):
            self.waiting.append(Inception.resized(to_tensor([picture], self.device)))
        self.keys.append(key)
        self.contents.add(pixel_sha256(picture))
        if len(self.waiting) == self.batch_size:
            self._flush()

    def _flush(self) -> None:
        if self.waiting:
            with exact_inference(self.device):
                pooled = backbone(Inception, self.device)(torch.cat(self.waiting)).cpu()
            for key, row in zip(self.keys, pooled, strict=True):
                self.pooled.setdefault(key, []).append(row)
            self.waiting, self.keys = [], []

    def result(self) -> Features:
        self._flush()
        rows = [row for key in sorted(self.pooled) for row in self.pooled[key]]
        if not rows:
            return Features(torch.empty(0, WIDTH), 0)
        return Features(torch.stack(rows), len(self.contents), len(rows) // len(self.pooled))


def extract(pictures: Iterable[tuple[str, Picture]], device: torch.device) -> Features:
    collector = FeatureCollector(device)
    for key, picture in pictures:
        collector.add(key, picture)
    return collector.result()


def cached(folder: Path, content: str, compute: Callable[[], Features]) -> Features:
    """The features of the pictures that `content` fingerprints, computed once for each protocol."""
    path = folder / f"{fingerprint(FORMAT_VERSION, PROTOCOL, content)}.safetensors"
    with suppress(FileNotFoundError, SafetensorError):
        stored = load(path.read_bytes())
        return Features(stored["pooled"], int(stored["distinct"]))
    features = compute()
    tensors = {"pooled": features.pooled, "distinct": torch.tensor(features.distinct)}
    with atomic(path) as temporary:
        temporary.write_bytes(save(tensors, {"format_version": str(FORMAT_VERSION)}))
    return features
