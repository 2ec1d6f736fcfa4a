"""A folder through CycleGAN's generator in plain PyTorch, file by file: MODEL FOLDER OUT DEVICE."""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from safetensors import safe_open

from stylecore.nets.generators import GeneratorPair
from stylecore.nets.layers import plain
from stylecore.nets.published import PUBLISHED


@torch.no_grad()
def translate(model: Path, source: Path, out: Path, device: str) -> None:
    with torch.device("meta"):
        network = GeneratorPair(PUBLISHED, 64, 9, shared=False)
    with safe_open(model, "pt", device) as file:
        state = {key: file.get_tensor(key) for key in network.state_dict() if key.split(".")[1] == "1"}
    network.load_state_dict(state, strict=False, assign=True)
    out.mkdir()
    for path in sorted(source.iterdir()):
        picture = torch.tensor(np.asarray(Image.open(path).convert("RGB")), device=device).permute(2, 0, 1).contiguous()
        with plain():
            result = network(picture[None] / 127.5 - 1, 1)[0]
        Image.fromarray(((result + 1) * 127.5).byte().permute(1, 2, 0).cpu().numpy()).save(out / f"{path.stem}.png")


if __name__ == "__main__":
    translate(*map(Path, sys.argv[1:4]), sys.argv[4])
