"""Times stylecore beside the tools that it replaces: the same work, in one run, alternating.

python benchmarks/peers.py [PICTURE_FOLDER]

The folder is ingested as it is. Without one, JPEG crops of a scikit-image photo stand in.
"""

import hashlib
import io
import statistics
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import lpips
import numpy as np
import torch
import torchvision
import webdataset
from PIL import Image
from safetensors.torch import load_file
from skimage import data
from skimage.metrics import structural_similarity

import stylecore
from stylecore import pretrained
from stylecore.devices import exact_inference
from stylecore.images import Picture, fit
from stylecore.metrics.features import extract
from stylecore.metrics.lpips import lpips as our_lpips
from stylecore.metrics.ssim import ssim
from stylecore.nets.backbones import Inception
from stylecore.tensors import to_tensor

CPU = torch.device("cpu")
ROUNDS = 5
Work = Callable[[], object]
Row = tuple[str, Work, Work]


def crops(count: int, size: int) -> list[Picture]:
    photo, random = data.astronaut(), np.random.default_rng(0)
    return [fit(photo[top : top + 256, left : left + 256], size) for top, left in random.integers(256, size=(count, 2))]


def ssim_row(size: int, count: int) -> Row:
    pairs = list(zip(crops(count, size), reversed(crops(count, size)), strict=True))
    options = {"gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "channel_axis": 2}
    return (
        f"SSIM, {count} pairs at {size} px (scikit-image)",
        lambda: [structural_similarity(a, b, data_range=255, **options) for a, b in pairs],
        lambda: [ssim(a, b, CPU) for a, b in pairs],
    )


def lpips_row() -> Row:
    peer, stored = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False), load_file(pretrained.VGG16.path())
    peer.net.load_state_dict({key: stored[f"features.{key.split('.', 1)[1]}"] for key in peer.net.state_dict()})
    pairs = list(zip(crops(4, 256), reversed(crops(4, 256)), strict=True))
    return (
        "LPIPS, 4 pairs at 256 px (lpips)",
        lambda: [peer(*(to_tensor([picture], CPU).contiguous() for picture in pair)) for pair in pairs],
        lambda: [our_lpips(a, b, CPU) for a, b in pairs],
    )


def inception_row() -> Row:
    peer = torchvision.models.Inception3(aux_logits=False, init_weights=False).eval()
    peer.load_state_dict(load_file(pretrained.INCEPTION.path()))
    pictures = crops(16, 256)
    return (
        "Inception features, 16 pictures (torchvision, batches of 4)",
        lambda: [peer(batch) for batch in Inception.resized(to_tensor(pictures, CPU).contiguous()).split(4)],
        lambda: extract(((str(number), picture) for number, picture in enumerate(pictures)), CPU),
    )


def ingest_row(folder: Path) -> Row:
    paths = sorted(folder.rglob("*.jpg"))

    def peer() -> None:
        with tempfile.TemporaryDirectory() as out, webdataset.ShardWriter(f"{out}/%05d.tar", verbose=0) as writer:
            for path in paths:
                content = path.read_bytes()
                Image.open(io.BytesIO(content)).convert("RGB")
                writer.write({"__key__": hashlib.sha256(content).hexdigest(), "jpg": content, "txt": path.parent.name})

    def ours() -> None:
        with tempfile.TemporaryDirectory() as out:
            stylecore.ingest("folder", folder, workspace=out)

    return f"Ingest, {len(paths)} JPEG files (a ShardWriter loop)", peer, ours


def rows() -> Iterator[Row]:
    yield from (ssim_row(256, 20), ssim_row(1000, 2), lpips_row(), inception_row())
    with tempfile.TemporaryDirectory() as made:
        for number, picture in enumerate([] if sys.argv[1:] else crops(2000, 256)):
            Image.fromarray(picture).save(f"{made}/{number}.jpg")
        yield ingest_row(Path(sys.argv[1] if sys.argv[1:] else made))


def seconds(work: Work) -> float:
    started = time.perf_counter()
    with exact_inference(CPU):
        work()
    return time.perf_counter() - started


def main() -> None:
    print("| Work (peer) | Peer | stylecore | Ratio (range) |\n|---|---|---|---|")
    for name, peer, ours in rows():
        times = [(seconds(peer), seconds(ours)) for _ in range(ROUNDS + 1)][1:]  # The first round warms up.
        theirs, own = (statistics.median(column) for column in zip(*times, strict=True))
        ratios = [a / b for a, b in times]
        print(
            f"| {name} | {theirs:.3f} s | {own:.3f} s | {theirs / own:.1f}x ({min(ratios):.1f} to {max(ratios):.1f}) |"
        )


if __name__ == "__main__":
    main()
