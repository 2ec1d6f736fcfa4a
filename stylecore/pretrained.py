"""Pretrained weights, from the Hugging Face hub or a folder. They are never random and never swapped."""

import os
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from stylecore.console import say
from stylecore.errors import PassingError, StylecoreError
from stylecore.storage import file_sha256
from stylecore.workspace import user_path

FOLDER_VARIABLE = "STYLECORE_WEIGHTS"
_HUB_FILE = "model.safetensors"


@dataclass(frozen=True)
class Weights:
    hub_name: str
    revision: str
    sha256: str
    megabytes: int

    @property
    def file_name(self) -> str:
        """The file's name in a weights folder."""
        return f"{self.hub_name.split('/')[-1]}.safetensors"

    def path(self) -> Path:
        """The checked file, from the folder in `STYLECORE_WEIGHTS` if that is set, else from the hub."""
        folder = os.environ.get(FOLDER_VARIABLE)
        if not folder:
            return self.from_hub()
        path = user_path(folder) / self.file_name
        if not path.is_file():
            raise StylecoreError(
                f"{FOLDER_VARIABLE} is set, but {path} does not exist. "
                "Fill that folder with `stylecore weights --out FOLDER` on a machine with a network."
            )
        return _verified(self, path)

    def from_hub(self) -> Path:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        path = try_to_load_from_cache(self.hub_name, _HUB_FILE, revision=self.revision)
        if not isinstance(path, str):
            say(f"Downloading {self.hub_name} ({self.megabytes} MB).")
            try:
                path = hf_hub_download(self.hub_name, _HUB_FILE, revision=self.revision)
            except Exception as error:  # The hub's client raises its own, httpx's and the system's errors.
                raise PassingError(
                    f"Could not download {self.hub_name} from huggingface.co ({type(error).__name__}). "
                    "Without a network, run `stylecore weights --out FOLDER` elsewhere "
                    f"and set {FOLDER_VARIABLE} to a copy of that folder."
                ) from error
        return _verified(self, Path(path))


@cache
def _verified(weights: Weights, path: Path) -> Path:
    if file_sha256(path) != weights.sha256:
        raise StylecoreError(
            f"{path.resolve()} is not {weights.hub_name}: its checksum differs. Delete it and fetch it again."
        )
    return path


VGG16 = Weights(
    "timm/vgg16.tv_in1k",
    "b8d8aa2dd860af9233c8c67385a8097fd6c35d3f",
    "57b026918159a6bf9faf8405c3a551903768e7138989d9c6224a14227203fad8",
    553,
)
INCEPTION = Weights(
    "timm/inception_v3.tv_in1k",
    "393d84cc85c467d8fbc0dc81a65c04e87a32572c",
    "9c452c63a67fd03a38a78c401ba12d4be0e926df63c93403de3a29f6df20fefb",
    96,
)
RESNET18 = Weights(
    "timm/resnet18.a1_in1k",
    "491b427b45c94c7fb0e78b5474cc919aff584bbf",
    "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612",
    47,
)
ALL_WEIGHTS = (VGG16, INCEPTION, RESNET18)
