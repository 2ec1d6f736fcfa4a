"""A feature pyramid on ResNet-18 that gives every pixel a class."""

from torch import Tensor, nn
from torch.nn import functional

from stylecore.nets.backbones import imagenet_normalised


def _stage(inputs: int, outputs: int, kernel: int) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


class PyramidParser(nn.Module):
    def __init__(self, width: int, classes: int) -> None:
        from torchvision.models import resnet18

        super().__init__()
        self.encoder = resnet18()
        del self.encoder.fc
        self.laterals = nn.ModuleList(_stage(inputs, width, 1) for inputs in (512, 256, 128, 64))
        self.merges = nn.ModuleList(_stage(width, width, 3) for _ in range(3))
        self.head = nn.Conv2d(width, classes, 1)
        self.edges = nn.Conv2d(64, classes, 1)

    def forward(self, pictures: Tensor) -> Tensor:
        """Logits at half the pictures' size."""
        net = self.encoder
        stem = net.relu(net.bn1(net.conv1(imagenet_normalised(pictures))))
        maps = [net.maxpool(stem)]
        for stage in (net.layer1, net.layer2, net.layer3, net.layer4):
            maps.append(stage(maps[-1]))
        features, *finer = (lateral(x) for lateral, x in zip(self.laterals, maps[:0:-1], strict=True))
        for merge, skip in zip(self.merges, finer, strict=True):
            features = merge(skip + functional.interpolate(features, skip.shape[-2:], mode="bilinear"))
        return functional.interpolate(self.head(features), stem.shape[-2:], mode="bilinear") + self.edges(stem)
