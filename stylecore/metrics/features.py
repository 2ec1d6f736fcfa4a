"""Inception features, extracted once for IS, FID and KID."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load, save

from stylecore.devices import exact_inference
from stylecore.images import Picture, pixel_sha256
from stylecore.metrics.base import Extracted, Features
from stylecore.nets.backbones import Inception, backbone
from stylecore.storage import FORMAT_VERSION, atomic, fingerprint
from stylecore.tensors import to_tensor


class FeatureCollector:
    """Takes pictures of any size one by one, and keeps only their features. Every key must get equally many."""

    def __init__(self, device: torch.device, network: type[Inception] = Inception) -> None:
        self.device, self.network = device, network
        self.batch_size = 64 if device.type == "cuda" else 2  # Two fit a processor's cache.
        self.waiting: list[tuple[str, str, torch.Tensor]] = []
        self.done: Extracted = {}

    def add(self, key: str, picture: Picture) -> None:
        with exact_inference(self.device):
            prepared = self.network.prepared(to_tensor([picture], self.device))
        if self.waiting and self.waiting[0][2].shape != prepared.shape:
            self.extracted()
        self.waiting.append((key, pixel_sha256(picture), prepared))
        if len(self.waiting) == self.batch_size:
            self.extracted()

    def extracted(self) -> Extracted:
        if self.waiting:
            keys, contents, pictures = zip(*self.waiting, strict=True)
            with exact_inference(self.device):
                pooled = backbone(self.network, self.device)(torch.cat(pictures)).cpu().numpy()
            for key, content, row in zip(keys, contents, pooled, strict=True):
                self.done.setdefault(key, []).append((content, row))
            self.waiting = []
        return self.done


def extract(
    pictures: Iterable[tuple[str, Picture]], device: torch.device, network: type[Inception] = Inception
) -> Extracted:
    collector = FeatureCollector(device, network)
    for key, picture in pictures:
        collector.add(key, picture)
    return collector.extracted()


def cached(folder: Path, network: type[Inception], content: str, compute: Callable[[], Features]) -> Features:
    """The features of the pictures that `content` fingerprints, computed once for each protocol."""
    path = folder / f"{fingerprint(FORMAT_VERSION, network.described(), content)}.safetensors"
    with suppress(FileNotFoundError, SafetensorError):
        stored = load(path.read_bytes())
        return Features(stored["pooled"], int(stored["distinct"]))
    features = compute()
    tensors = {"pooled": features.pooled, "distinct": torch.tensor(features.distinct)}
    with atomic(path) as temporary:
        temporary.write_bytes(save(tensors, {"format_version": str(FORMAT_VERSION)}))
    return features
