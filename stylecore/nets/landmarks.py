"""The 98-landmark network (Wang, Bo and Fuxin, 2019), and the face masks that StarGAN v2 makes of its maps."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stylecore.nets.layers import Conv

SIZE = 256
_DEPTH = 4
# First and last landmark, the (rows moved up, power) of each copy, and whether the reduced mask has it.
_PARTS: tuple[tuple[int, int, tuple[tuple[int, int], ...], bool], ...] = (
    (8, 24, ((0, 3),), False),  # Chin.
    (34, 45, ((-7, 2),), False),  # Brows.
    (47, 50, ((-7, 2),), False),
    (51, 51, ((0, 1),), True),
    (52, 54, ((4, 1),), True),  # Nose.
    (55, 59, ((8, 4),), True),  # Nostrils.
    (60, 75, ((-8, 3), (-24, 1)), True),  # Eyes.
    (77, 81, ((-8, 4),), False),  # Lips: upper, lower, inner.
    (83, 87, ((8, 4),), False),
    (88, 95, ((-2, 3),), False),
    (96, 97, ((0, 1),), True),  # Pupils.
)


class _Block(nn.Module):
    def __init__(self, inputs: int = 256, outputs: int = 256) -> None:
        super().__init__()
        widths = (inputs, outputs // 2, outputs // 4, outputs // 4)
        for stage in (1, 2, 3):
            self.add_module(f"bn{stage}", nn.BatchNorm2d(widths[stage - 1]))
            self.add_module(f"conv{stage}", Conv(widths[stage - 1], widths[stage], 3, bias=False))
        self.downsample = (
            nn.Sequential(nn.BatchNorm2d(inputs), nn.ReLU(), Conv(inputs, outputs, 1, bias=False))
            if inputs != outputs
            else nn.Identity()
        )

    def forward(self, features: Tensor) -> Tensor:
        stages = [features]
        for stage in (1, 2, 3):
            stages.append(self.get_submodule(f"conv{stage}")(self.get_submodule(f"bn{stage}")(stages[-1]).relu()))
        return torch.cat(stages[1:], 1) + self.downsample(features)


class _Located(nn.Module):
    """A convolution that also sees each pixel's row, column and distance from the centre."""

    def __init__(self, inputs: int, outputs: int, kernel: int, stride: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(inputs + 3, outputs, kernel, stride, kernel // 2)

    def forward(self, features: Tensor) -> Tensor:
        axis = torch.linspace(-1, 1, features.shape[-1], device=features.device)
        row, column = torch.meshgrid(axis, axis, indexing="ij")
        places = torch.stack([row, column, ((row**2 + column**2) / 2).sqrt()])
        return self.conv(torch.cat([features, places.expand(features.shape[0], -1, -1, -1)], 1))


class _Hourglass(nn.ModuleDict):
    def __init__(self) -> None:
        blocks = [*(f"b{part}_{level}" for level in range(1, _DEPTH + 1) for part in (1, 2, 3)), "b2_plus_1"]
        super().__init__({"coordconv": _Located(256, 256, 1, 1), **{name: _Block() for name in blocks}})

    def forward(self, features: Tensor) -> Tensor:
        return self._level(self["coordconv"](features), _DEPTH)

    def _level(self, features: Tensor, level: int) -> Tensor:
        inner = self[f"b2_{level}"](functional.avg_pool2d(features, 2))
        inner = self._level(inner, level - 1) if level > 1 else self["b2_plus_1"](inner)
        return self[f"b1_{level}"](features) + functional.interpolate(self[f"b3_{level}"](inner), scale_factor=2)


class Landmarks(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = _Located(3, 64, 7, 2), nn.BatchNorm2d(64)
        self.conv2, self.conv3, self.conv4 = _Block(64, 128), _Block(128, 128), _Block(128, 256)
        self.m0, self.top_m_0 = _Hourglass(), _Block()
        self.conv_last0, self.bn_end0, self.l0 = Conv(256, 256, 1), nn.BatchNorm2d(256), Conv(256, 99, 1)
        self.eval().requires_grad_(False)

    def forward(self, pictures: Tensor) -> Tensor:
        """A 64 px map for each landmark, of pictures in [-1, 1]."""
        features = functional.interpolate(pictures, (SIZE, SIZE), mode="bilinear") / 2 + 0.5
        features = functional.avg_pool2d(self.conv2(self.bn1(self.conv1(features)).relu()), 2)
        features = self.top_m_0(self.m0(self.conv4(self.conv3(features))))
        return self.l0(self.bn_end0(self.conv_last0(features)).relu())[:, :-1]


def face_masks(maps: Tensor) -> tuple[Tensor, Tensor]:
    """The full mask, and the reduced one: nose and eyes."""
    full, reduced = [], []
    for first, last, copies, is_kept in _PARTS:
        part = functional.interpolate(maps[:, first : last + 1], (SIZE, SIZE), mode="bilinear", align_corners=True)
        part = part.masked_fill(part < 0.1, 0)
        low, high = part.amin((2, 3), keepdim=True), part.amax((2, 3), keepdim=True)
        part = (part - low) / (high - low + 1e-6)
        for rows, power in copies:
            full.append((part**power).sum(1, keepdim=True).roll(-rows, 2))
            reduced += full[-1:] if is_kept else []
    return torch.stack(full).sum(0).clamp(0, 1), torch.stack(reduced).sum(0).clamp(0, 1)
