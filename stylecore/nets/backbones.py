"""Frozen ImageNet networks. Each takes pictures in [-1, 1]."""

import io
from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from typing import ClassVar

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor, nn
from torch.nn import functional
from torch.nn.utils.fusion import fuse_conv_bn_eval

from stylecore import pretrained
from stylecore.errors import StylecoreError
from stylecore.nets.layers import Conv


def _load(network: nn.Module, weights: pretrained.Weights, prefix: str = "") -> None:
    """Fills and freezes a network on the meta device, and folds its batch norms into convolutions.

    A tensor that the file lacks is an error, never a random value.
    """
    path = weights.path()
    try:
        if weights.url:
            stored = torch.load(path, map_location="cpu", weights_only=True)
            state = {key: stored[prefix + key] for key in network.state_dict()}
        else:
            with safe_open(path, "pt") as file:
                state = {key: file.get_tensor(prefix + key) for key in network.state_dict()}
        network.load_state_dict(state, assign=True)
    except (SafetensorError, KeyError, RuntimeError) as error:
        raise StylecoreError(f"{path} is not {weights.name}, or is damaged. Delete it and fetch it again.") from error
    network.eval().requires_grad_(False)
    for parent in list(network.modules()):
        for (name, layer), (next_name, next_layer) in pairwise(list(parent.named_children())):
            if isinstance(layer, nn.Conv2d) and isinstance(next_layer, nn.BatchNorm2d):
                setattr(parent, name, fuse_conv_bn_eval(layer, next_layer))
                setattr(parent, next_name, nn.Identity())


@cache
def _imagenet_levels(device: torch.device) -> tuple[Tensor, Tensor]:
    with torch.inference_mode(False):
        levels = torch.tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], device=device)[..., None, None]
        return 2 * levels[0] - 1, 2 * levels[1]


def imagenet_normalised(pictures: Tensor) -> Tensor:
    levels = _imagenet_levels.__wrapped__ if torch.compiler.is_compiling() else _imagenet_levels
    mean, deviation = levels(pictures.device)
    return (pictures - mean) / deviation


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


class Layered(nn.Module):
    """A plain stack of named layers, which runs as far as the last one asked for."""

    weights: ClassVar[pretrained.Weights]

    def __init__(self) -> None:
        super().__init__()
        with torch.device("meta"):
            named = self.build()
        self.names, self.layers = list(named), nn.Sequential(*named.values())
        _load(self.layers, self.weights, prefix="features.")

    def build(self) -> dict[str, nn.Module]:
        raise NotImplementedError

    def forward(self, pictures: Tensor, taps: Sequence[str]) -> list[Tensor]:
        maps, features, kept = {}, imagenet_normalised(pictures), False
        for name, layer in zip(self.names[: max(map(self.names.index, taps)) + 1], self.layers, strict=False):
            features = features.relu_() if isinstance(layer, nn.ReLU) and not kept else layer(features)
            if kept := name in taps:
                maps[name] = features
        return [maps[name] for name in taps]


class Vgg16(Layered):
    weights = pretrained.VGG16
    depths = (2, 2, 3, 3, 3)

    def build(self) -> dict[str, nn.Module]:
        layers: dict[str, nn.Module] = {}
        inputs = 3
        for stage, (depth, width) in enumerate(zip(self.depths, (64, 128, 256, 512, 512), strict=True), 1):
            for number in range(1, depth + 1):
                layers |= {f"conv{stage}_{number}": Conv(inputs, width, 3), f"relu{stage}_{number}": nn.ReLU()}
                inputs = width
            layers[f"pool{stage}"] = nn.MaxPool2d(2)
        return layers


class Vgg19(Vgg16):
    weights = pretrained.VGG19
    depths = (2, 2, 4, 4, 4)


class AlexNet(Layered):
    weights = pretrained.ALEXNET

    def build(self) -> dict[str, nn.Module]:
        from torchvision.models import alexnet

        return dict(alexnet().features.named_children())


class Inception(nn.Module):
    """Inception v3's 2048 pooled features, of `prepared` pictures; `classifier` takes them to ImageNet logits."""

    weights = pretrained.INCEPTION
    input = "bilinear to 299 px in [-1, 1]"

    def __init__(self) -> None:
        from torchvision.models import Inception3

        super().__init__()
        with torch.device("meta"):
            # These weights were trained on [-1, 1], which is what `transform_input` would restore.
            self.net = Inception3(aux_logits=False, transform_input=False, init_weights=False)
        _load(self.net, self.weights)
        self.classifier, self.net.fc = self.net.fc, nn.Identity()

    @classmethod
    def described(cls) -> str:
        return f"{cls.weights.name}, {cls.input}"

    @staticmethod
    def prepared(pictures: Tensor) -> Tensor:
        return functional.interpolate(pictures, (299, 299), mode="bilinear", antialias=True)

    def forward(self, prepared: Tensor) -> Tensor:
        return self.net(prepared)


class NormalisedInception(Inception):
    """As StarGAN v2 feeds it."""

    input = "bilinear to 299 px, ImageNet-normalised"

    @staticmethod
    def prepared(pictures: Tensor) -> Tensor:
        return imagenet_normalised(Inception.prepared(pictures))


class Inception2015(Inception):
    """TensorFlow's weights of 2015, through torch-fidelity's extractor, which does its own resizing."""

    weights = pretrained.INCEPTION_2015
    input = "torch-fidelity's extractor"

    def __init__(self) -> None:
        nn.Module.__init__(self)
        try:
            from torch_fidelity import FeatureExtractorInceptionV3
        except ImportError:
            raise StylecoreError("The protocol tf2015 needs torch-fidelity: pip install torch-fidelity.") from None
        # Saved again as tensors alone, because torch-fidelity unpickles whatever it is given.
        torch.save(torch.load(self.weights.path(), map_location="cpu", weights_only=True), safe := io.BytesIO())
        self.net = FeatureExtractorInceptionV3("inception", ["2048"], io.BytesIO(safe.getvalue()))
        self.classifier = self.net.fc
        self.classifier.bias.zero_()  # The original Inception Score leaves it out.

    @staticmethod
    def prepared(pictures: Tensor) -> Tensor:
        return ((pictures + 1) * 127.5).round().byte()

    def forward(self, prepared: Tensor) -> Tensor:
        return self.net(prepared)[0]


_loaded: dict[tuple[type[nn.Module], torch.device], nn.Module] = {}


def backbone(kind: type[nn.Module], device: torch.device) -> nn.Module:
    """The process's one copy of a frozen network."""
    if (kind, device) not in _loaded:
        with torch.inference_mode(False):
            _loaded[kind, device] = kind().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return _loaded[kind, device]
