"""Pretrained weights, from their publishers or a folder. They are never random and never swapped."""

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
    name: str
    """On the hub, unless there is a `url`."""
    revision: str
    sha256: str
    """As much of it as is known."""
    megabytes: int
    url: str | None = None

    @property
    def file_name(self) -> str:
        """The file's name in a weights folder."""
        return self.url.rpartition("/")[2] if self.url else f"{self.name.split('/')[-1]}.safetensors"

    def path(self) -> Path:
        """The checked file, from the folder in `STYLECORE_WEIGHTS` if that is set, else from its publisher."""
        folder = os.environ.get(FOLDER_VARIABLE)
        if not folder:
            return self.downloaded()
        path = user_path(folder) / self.file_name
        if not path.is_file():
            raise StylecoreError(
                f"{FOLDER_VARIABLE} is set, but {path} does not exist. "
                "Fill that folder with `stylecore weights --out FOLDER` on a machine with a network."
            )
        return _verified(self, path)

    def downloaded(self) -> Path:
        try:
            path = self._from_url(self.url) if self.url else self._from_hub()
        except Exception as error:  # The clients raise their own, httpx's and the system's errors.
            raise PassingError(
                f"Could not download {self.name} from {self.url or 'huggingface.co'} ({type(error).__name__}). "
                "Without a network, run `stylecore weights --out FOLDER` elsewhere "
                f"and set {FOLDER_VARIABLE} to a copy of that folder."
            ) from error
        return _verified(self, path)

    def _from_hub(self) -> Path:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        path = try_to_load_from_cache(self.name, _HUB_FILE, revision=self.revision)
        if not isinstance(path, str):
            say(f"Downloading {self.name} ({self.megabytes} MB).")
            path = hf_hub_download(self.name, _HUB_FILE, revision=self.revision)
        return Path(path)

    def _from_url(self, url: str) -> Path:
        from torch import hub

        path = Path(hub.get_dir(), "checkpoints", self.file_name)
        if not path.exists():
            say(f"Downloading {self.name} ({self.megabytes} MB).")
            path.parent.mkdir(parents=True, exist_ok=True)
            hub.download_url_to_file(url, str(path), self.sha256, progress=False)
        return path


@cache
def _verified(weights: Weights, path: Path) -> Path:
    if weights.sha256 and not file_sha256(path).startswith(weights.sha256):
        raise StylecoreError(
            f"{path.resolve()} is not {weights.name}: its checksum differs. Delete it and fetch it again."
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
DINOV2 = Weights(
    "facebook/dinov2-small",
    "ed25f3a31f01632728cabb09d1542f84ab7b0056",
    "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1",
    88,
)
VGG19 = Weights("timm/vgg19.tv_in1k", "main", "", 575)
ALEXNET = Weights(
    "torchvision's AlexNet", "", "7be5be79", 244, "https://download.pytorch.org/models/alexnet-owt-7be5be79.pth"
)
INCEPTION_2015 = Weights(
    "Inception of 2015-12-05",
    "",
    "6726825d",
    96,
    "https://github.com/toshas/torch-fidelity/releases/download/v0.2.0/weights-inception-2015-12-05-6726825d.pth",
)
USUAL_WEIGHTS = (VGG16, INCEPTION, RESNET18, DINOV2)
FURTHER_WEIGHTS = (VGG19, ALEXNET, INCEPTION_2015)
