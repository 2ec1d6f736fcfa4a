"""Frozen ImageNet networks. Each takes pictures in [-1, 1]."""

from functools import cache
from itertools import pairwise

import torch
from safetensors import safe_open
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from stylecore import pretrained


def stored_state(network: nn.Module, weights: pretrained.Weights, prefix: str = "") -> dict[str, Tensor]:
    """Every tensor that `network` has. One that the file lacks is an error, never a random value."""
    with safe_open(weights.path(), "pt") as file:
        return {key: file.get_tensor(prefix + key) for key in network.state_dict()}


def _load(network: nn.Module, weights: pretrained.Weights, prefix: str = "") -> None:
    """Fills and freezes a network on the meta device, and folds its batch norms into convolutions."""
    network.load_state_dict(stored_state(network, weights, prefix), assign=True)
    network.eval().requires_grad_(False)
    for parent in list(network.modules()):
        for (name, layer), (next_name, next_layer) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(next_layer, nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(layer, next_layer))
                setattr(parent, next_name, nn.Identity())


def imagenet_normalised(pictures: Tensor) -> Tensor:
    mean = pictures.new_tensor([0.485, 0.456, 0.406])[:, None, None]
    deviation = pictures.new_tensor([0.229, 0.224, 0.225])[:, None, None]
    return (pictures - (2 * mean - 1)) / (2 * deviation)


class ResNetFeatures(nn.Module):
    """The outputs of ResNet-18's first three stages, at 1/4, 1/8 and 1/16 size."""

    widths = (64, 128, 256)

    def __init__(self) -> None:
        from torchvision.models import resnet18

        super().__init__()
        with torch.device("meta"):
            net = resnet18()
        _load(net, pretrained.RESNET18)
        self.stem = nn.Sequential(net.conv1, net.relu, net.maxpool)
        self.stages = nn.ModuleList([net.layer1, net.layer2, net.layer3])

    def forward(self, pictures: Tensor) -> list[Tensor]:
        maps = [self.stem(imagenet_normalised(pictures))]
        for stage in self.stages:
            maps.append(stage(maps[-1]))
        return maps[1:]


class VggFeatures(nn.Module):
    """VGG-16's last ReLU at each of its five sizes."""

    taps = (3, 8, 15, 22, 29)

    def __init__(self) -> None:
        from torchvision.models import vgg16

        super().__init__()
        with torch.device("meta"):
            self.layers = vgg16().features[: self.taps[-1] + 1]
        _load(self.layers, pretrained.VGG16, prefix="features.")

    def forward(self, pictures: Tensor) -> list[Tensor]:
        maps, features = [], imagenet_normalised(pictures)
        for position, layer in enumerate(self.layers):
            features = layer(features)
            if position in self.taps:
                maps.append(features)
        return maps


class Inception(nn.Module):
    """Inception v3's 2048 pooled features; `classifier` takes them to ImageNet logits."""

    def __init__(self) -> None:
        from torchvision.models import Inception3

        super().__init__()
        with torch.device("meta"):
            # These weights were trained on [-1, 1], which is what `transform_input` would restore.
            self.net = Inception3(aux_logits=False, transform_input=False, init_weights=False)
        _load(self.net, pretrained.INCEPTION)
        self.classifier, self.net.fc = self.net.fc, nn.Identity()

    @staticmethod
    def resized(pictures: Tensor) -> Tensor:
        return functional.interpolate(pictures, (299, 299), mode="bilinear", antialias=True)

    def forward(self, resized: Tensor) -> Tensor:
        return self.net(resized)


@cache
def backbone(kind: type[nn.Module], device: torch.device) -> nn.Module:
    """The process's one copy of a frozen network."""
    with torch.inference_mode(False):
        return kind().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
