"""A small decoder on DINOv2 (Oquab et al., 2023) that gives every pixel a class."""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional

from stylecore.nets.backbones import imagenet_normalised

_PATCH, _WIDTH, _GRID = 14, 384, 37
_TAPS = 4


class Dino(nn.Module):
    """The first `blocks` blocks of DINOv2's ViT-S/14."""

    def __init__(self, blocks: int) -> None:
        super().__init__()
        self.patches = nn.Conv2d(3, _WIDTH, _PATCH, _PATCH)
        self.start = nn.Parameter(torch.zeros(1, 1, _WIDTH))
        self.positions = nn.Parameter(torch.zeros(1, _WIDTH, _GRID, _GRID))
        self.blocks = nn.ModuleList(
            nn.TransformerEncoderLayer(_WIDTH, 6, 4 * _WIDTH, 0, "gelu", 1e-6, norm_first=True) for _ in range(blocks)
        )

    def load_pretrained(self, path: Path) -> None:
        """From the hub's layout. Its layer scales are folded into the layers before them."""
        hub = load_file(path)
        positions = hub["embeddings.position_embeddings"]
        state = {
            "start": hub["embeddings.cls_token"] + positions[:, :1],
            "positions": positions[:, 1:].mT.unflatten(2, (_GRID, _GRID)),
        }
        layers = {
            "norm1": ("norm1", None),
            "norm2": ("norm2", None),
            "linear1": ("mlp.fc1", None),
            "linear2": ("mlp.fc2", 2),
            "self_attn.out_proj": ("attention.output.dense", 1),
        }
        for kind in ("weight", "bias"):
            state[f"patches.{kind}"] = hub[f"embeddings.patch_embeddings.projection.{kind}"]
            for at in range(len(self.blocks)):
                prefix = f"encoder.layer.{at}"
                parts = [hub[f"{prefix}.attention.attention.{part}.{kind}"] for part in ("query", "key", "value")]
                state[f"blocks.{at}.self_attn.in_proj_{kind}"] = torch.cat(parts)
                for ours, (theirs, scaled) in layers.items():
                    scale = hub[f"{prefix}.layer_scale{scaled}.lambda1"] if scaled else 1
                    state[f"blocks.{at}.{ours}.{kind}"] = (hub[f"{prefix}.{theirs}.{kind}"].t() * scale).t()
        self.load_state_dict(state)

    def forward(self, pictures: Tensor) -> list[Tensor]:
        """Each block's patch features, as maps."""
        grid = [max(1, (side + _PATCH // 2) // _PATCH) for side in pictures.shape[-2:]]
        pictures = functional.interpolate(pictures, [side * _PATCH for side in grid], mode="bilinear")
        tokens = self.patches(imagenet_normalised(pictures)) + functional.interpolate(
            self.positions, grid, mode="bicubic"
        )
        # Tokens first: with the batch first, attention copies a frozen weight once for each token.
        tokens = torch.cat([self.start.expand(-1, tokens.shape[0], -1), tokens.flatten(2).permute(2, 0, 1)])
        maps = []
        for block in self.blocks:
            tokens = block(tokens)
            maps.append(functional.layer_norm(tokens[1:], [_WIDTH]).permute(1, 2, 0).unflatten(2, grid))
        return maps


def _stage(inputs: int, outputs: int, kernel: int, stride: int = 1) -> nn.Module:
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2)
    return nn.Sequential(convolution, nn.GroupNorm(1, outputs), nn.ReLU(inplace=True))


class GarmentParser(nn.Module):
    """DINOv2 says what a patch shows, and a few convolutions on the pixels say where its edges are."""

    def __init__(self, blocks: int, width: int, classes: int) -> None:
        super().__init__()
        self.encoder = Dino(blocks)
        self.taps = range(blocks)[::-2][:_TAPS]
        self.meaning = nn.Sequential(_stage(len(self.taps) * _WIDTH, 4 * width, 1), _stage(4 * width, 2 * width, 3))
        self.details = nn.ModuleList([nn.Sequential(_stage(3, 16, 3, 2), _stage(16, width, 3, 2))])
        self.details.append(_stage(width, 2 * width, 3, 2))
        self.merges = nn.ModuleList([_stage(2 * width, width, 3), _stage(width, width, 3)])
        self.head = nn.Conv2d(width, classes, 1)

    def forward(self, pictures: Tensor) -> Tensor:
        """Logits at a quarter of the pictures' size."""
        maps, skips = self.encoder(pictures), [pictures]
        features = self.meaning(torch.cat([maps[tap] for tap in self.taps], 1))
        for stage in self.details:
            skips.append(stage(skips[-1]))
        for merge, skip in zip(self.merges, skips[:0:-1], strict=True):
            features = merge(skip + functional.interpolate(features, skip.shape[-2:], mode="bilinear"))
        return self.head(features)
