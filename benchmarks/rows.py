"""What is timed. Each row prepares one side, the peer's or ours, in a folder that both share, and returns its work."""

import hashlib
import io
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import combinations, count
from pathlib import Path
from typing import Any

import numpy as np
import published
import torch
from PIL import Image
from skimage import data

import stylecore
from stylecore import pretrained
from stylecore.guides import Guide, Latent
from stylecore.images import Picture, fit
from stylecore.memory import reusing_memory
from stylecore.methods import METHODS, gatys
from stylecore.methods.model_file import save_model
from stylecore.methods.spec import ModelCard, RunSpec
from stylecore.metrics import find_metrics
from stylecore.metrics.base import Pair
from stylecore.metrics.features import extract
from stylecore.metrics.runner import score_pairs
from stylecore.nets.layers import plain
from stylecore.samples import Batch, Sample
from stylecore.tensors import to_pictures, to_tensor
from stylecore.training.method import Progress
from stylecore.training.stepping import Stepper, paces

Work = Callable[[], object]
Side = Callable[[bool, Path, torch.device], Work]
_SSIM = {"data_range": 255, "gaussian_weights": True, "sigma": 1.5, "use_sample_covariance": False, "channel_axis": 2}


def crops(number: int, width: int, height: int | None = None, seed: int = 0) -> list[Picture]:
    photos, random = (data.astronaut(), data.coffee(), data.chelsea(), data.rocket()), np.random.default_rng(seed)
    corners = enumerate(random.integers(100, size=(number, 4)))
    return [fit(photos[n % 4][a : -b - 1, c : -d - 1], width, height) for n, (a, b, c, d) in corners]


def saved(folder: Path, pictures: list[Picture]) -> Path:
    if not folder.exists():
        folder.mkdir(parents=True)
        for number, picture in enumerate(pictures):
            Image.fromarray(picture).save(folder / f"{number}.jpg", quality=90)
    return folder


def step(name: str, ours: bool, folder: Path, device: torch.device) -> Work:
    """One step at batch 1 on a CPU. On a GPU, ten at the published batch."""
    config = METHODS[name].configure("paper", {"batch_size": 1} if device.type == "cpu" else {})
    method, frame = METHODS[name](config, device), config.frame
    mask = np.zeros((frame.height, frame.width), np.uint8)
    mask[frame.height // 2 :, frame.width // 3 : frame.width // 2] = 1
    batch = [
        [Sample("", p, labels=mask) for p in crops(config.pictures_per_step, frame.width, frame.height, d)]
        for d in (0, 1)
    ]
    if ours:
        stepper = Stepper(method, config, paces(config, device, 10**6)[0])

        def run(batch: Batch, progress: Progress) -> object:
            return stepper(stepper.draw(batch, progress))
    else:
        run = published.plain_step(method)
    steps = count()
    return lambda: [
        run(batch, Progress(next(steps), 10**6, np.random.default_rng(0)))
        for _ in range(1 if device.type == "cpu" else 10)
    ]


def _model_file(name: str, folder: Path, seed: int = 0, **settings: Any) -> Path:
    """With untrained weights, which take as long as any."""
    if not (path := folder / f"{name}-{seed}.safetensors").exists():
        config = METHODS[name].configure("paper", settings)
        about = {"method": name, "revision": 1, "preset": "paper", "domains": ("a", "b"), "seed": seed}
        spec = RunSpec(**about, dataset=None, dataset_version=None, started_from=None, config=config.model_dump())
        save_model(
            path,
            METHODS[name].build_model(config).state_dict(),
            ModelCard(run=path.stem, experiment=None, step=0, spec=spec),
        )
    return path


def translation(
    number: int, width: int, height: int, ours: bool, folder: Path, device: torch.device, *, cli: bool = False
) -> Work:
    model, source, out = (
        _model_file("cyclegan", folder),
        saved(folder / "in", crops(number, width, height)),
        folder / "out",
    )

    def work() -> None:
        shutil.rmtree(out, ignore_errors=True)
        if cli:
            own = ["-m", "stylecore", "translate", model, source, "--to=b", f"--out={out}", f"--device={device}"]
            peer = [Path(__file__).with_name("plain_translate.py"), model, source, out, str(device)]
            subprocess.run([sys.executable, *(own if ours else peer)], check=True)
        elif ours:
            stylecore.translate(model, source, to="b", out=out, device=str(device))
        else:
            from plain_translate import translate

            translate(model, source, out, str(device))

    return work


def ten_styles(ours: bool, folder: Path, device: torch.device) -> Work:
    model, (face,) = stylecore.load(_model_file("stargan-v2", folder), device=str(device)), crops(1, 256)
    if ours:
        return lambda: model.translator.guided(Sample("", face), "b", [Guide.of(Latent(0, n)) for n in range(10)])
    nets, target = model.network, torch.tensor([1], device=device)

    def work() -> None:
        with plain():
            for latent in torch.randn(10, 1, 16, device=device):
                encoding = nets.encoded(to_tensor([face], device).contiguous())
                to_pictures(nets.generator(encoding, nets.mapping_network(latent, target)))

    return work


def stylising(ours: bool, folder: Path, device: torch.device) -> Work:
    """Each round is another pair. Ours runs until it has the peer's loss, or for as many evaluations."""
    names = ("astronaut", "coffee", "chelsea", "rocket", "immunohistochemistry", "hubble_deep_field")
    photos, rounds = [fit(getattr(data, name)(), 256) for name in names], count(-1)
    pairs = [(photos[c], photos[s]) for c, s in np.random.default_rng(0).permutation(list(combinations(range(6), 2)))]
    translator = gatys.GatysTranslator(gatys.Gatys.configure("small", {"backbone": "vgg16"}), device)

    def work() -> None:
        (content, style), evaluations = pairs[number := next(rounds)], 300 if number >= 0 else 2
        if not ours:
            pictures = ((to_tensor([picture], device) + 1) / 2 for picture in (content, style))
            (folder / "loss").write_text(repr(published.gatys(*pictures, evaluations)))
            return
        aim, (loss, start) = (
            float((folder / "loss").read_text()),
            translator._posed(Sample("", content), [(style, 1)], None),
        )

        def watched(picture: torch.Tensor) -> torch.Tensor:
            if (value := loss(picture)) <= aim and loss(picture.detach().clamp(-1, 1)) <= aim:
                raise StopIteration
            return value

        with suppress(StopIteration):
            gatys.minimise(watched, gatys.Pyramid(start), 2 * evaluations, lambda: None)
            print(f"Pair {number} did not reach the peer's loss.", file=sys.__stdout__) if number >= 0 else None

    return torch.enable_grad()(work)


def _our_scores(pairs: list[list[Picture]], metric: str, device: torch.device) -> Work:
    metrics = find_metrics(metric)
    return lambda: score_pairs((Pair("", "", p[0], p[1], further=p[2:]) for p in pairs), metrics, None, device)


def ssim(number: int, size: int, ours: bool, folder: Path, device: torch.device) -> Work:
    from skimage.metrics import structural_similarity

    pairs = list(map(list, zip(crops(number, size), crops(number, size, seed=1), strict=True)))
    return (
        _our_scores(pairs, "ssim", device)
        if ours
        else lambda: [structural_similarity(*pair, **_SSIM) for pair in pairs]
    )


def _peer_lpips(device: torch.device) -> Callable[[Picture, Picture], float]:
    import lpips

    peer, stored = lpips.LPIPS(net="vgg", pnet_rand=True, verbose=False), published.vgg16_features().state_dict()
    peer.net.load_state_dict({key: stored[key.split(".", 1)[1]] for key in peer.net.state_dict()})
    peer.to(device)
    return lambda *pair: peer(*(to_tensor([picture], device).contiguous() for picture in pair)).item()


def perceptual(number: int, width: int, height: int, ours: bool, folder: Path, device: torch.device) -> Work:
    pairs = list(map(list, zip(crops(number, width, height), crops(number, width, height, 1), strict=True)))
    peer = None if ours else _peer_lpips(device)
    return _our_scores(pairs, "lpips", device) if peer is None else lambda: [peer(*pair) for pair in pairs]


def diversity(ours: bool, folder: Path, device: torch.device) -> Work:
    pictures, peer = crops(11, 256), None if ours else _peer_lpips(device)
    if peer is None:
        return _our_scores([pictures], "lpips_diversity", device)
    return lambda: [peer(*pair) for pair in combinations(pictures[1:], 2)]


def _peer_inception(device: torch.device) -> torch.nn.Module:
    from safetensors.torch import load_file
    from torchvision.models import Inception3

    peer = Inception3(aux_logits=False, init_weights=False).eval()
    peer.load_state_dict(load_file(pretrained.INCEPTION.path()))
    return peer.to(device)


def inception(ours: bool, folder: Path, device: torch.device) -> Work:
    pictures = crops(16, 256)
    if ours:
        return lambda: extract(((str(number), picture) for number, picture in enumerate(pictures)), device)
    peer, resized = _peer_inception(device), partial(torch.nn.functional.interpolate, size=299, mode="bilinear")
    return lambda: [peer(resized(batch)) for batch in to_tensor(pictures, device).contiguous().split(4)]


def evaluation(ours: bool, folder: Path, device: torch.device) -> Work:
    """Both sides score the same saved outputs: for each run, 2 directions of 10 inputs, and 50 real pictures each."""
    place: dict[str, Any] = {"workspace": folder / "workspace", "device": str(device)}
    for seed, domain in enumerate("ab"):
        saved(folder / "source/train" / domain, crops(40, 256, seed=seed))
        saved(folder / "source/test" / domain, crops(10, 256, seed=2 + seed))
    stylecore.ingest("folder", folder / "source", name="data", **place)
    runs = [_model_file("cyclegan", folder, seed, width=4, blocks=1) for seed in range(3)]
    outputs = [result.outputs for result in stylecore.evaluate_all(runs, dataset="data", metrics="mse", **place)]

    def own() -> None:
        for kept in ("reports", "cache"):
            shutil.rmtree(folder / "workspace" / kept, ignore_errors=True)
        stylecore.evaluate_all(runs, dataset="data", **place)

    return own if ours else _peer_evaluation(folder, outputs, device)


def _peer_evaluation(folder: Path, outputs: list[Path], device: torch.device) -> Work:
    """torch-fidelity runs on our Inception weights, and keeps the real pictures' features between the runs."""
    import torch_fidelity
    from skimage.metrics import peak_signal_noise_ratio, structural_similarity

    distance, network = _peer_lpips(device), _peer_inception(device)
    classifier, network.fc = network.fc, torch.nn.Identity()

    class Extractor(torch_fidelity.FeatureExtractorBase):
        def __init__(self, name: str, features: list[str], **options: Any) -> None:
            super().__init__(name, features)

        get_provided_features_list = staticmethod(lambda: ("pooled", "logits"))
        get_default_feature_layer_for_metric = staticmethod(lambda metric: "logits" if metric == "isc" else "pooled")
        can_be_compiled = staticmethod(lambda: False)

        def forward(self, pictures: torch.Tensor) -> tuple[torch.Tensor, ...]:
            pooled = network(torch.nn.functional.interpolate(pictures / 127.5 - 1, 299, mode="bilinear"))
            return tuple(pooled if name == "pooled" else classifier(pooled) for name in self.features_list)

    torch_fidelity.register_feature_extractor("ours", Extractor)
    options = {"isc": True, "fid": True, "kid": True, "isc_splits": 1, "kid_subset_size": 10, "batch_size": 4}
    options |= {"feature_extractor": "ours", "cuda": device.type == "cuda", "verbose": False, "samples_find_deep": True}
    for domain in "ab":
        for split in ("train", "test"):
            shutil.copytree(folder / "source" / split / domain, folder / "real" / domain / split, dirs_exist_ok=True)

    def work() -> None:
        with tempfile.TemporaryDirectory() as cache:
            for run, (source, target) in ((run, pair) for run in outputs for pair in ("ab", "ba")):
                made = run / f"{source}-to-{target}"
                for path in (folder / "source/test" / source).iterdir():
                    key = hashlib.sha256(path.read_bytes()).hexdigest()[:24]
                    pair = [np.asarray(Image.open(file)) for file in (path, made / f"{key}.png")]
                    structural_similarity(*pair, **_SSIM), peak_signal_noise_ratio(*pair), distance(*pair)
                real = {"input2": str(folder / "real" / target), "input2_cache_name": target, "cache_root": cache}
                torch_fidelity.calculate_metrics(input1=str(made), save_cpu_ram=True, **real, **options)

    return work


def ingest(number: int, width: int, height: int, ours: bool, folder: Path, device: torch.device) -> Work:
    source = saved(folder / "source/photo", crops(number, width, height))

    def work() -> None:
        import webdataset

        with tempfile.TemporaryDirectory(dir=folder) as out:
            if ours:
                stylecore.ingest("folder", source.parent, workspace=out)
                return
            with webdataset.ShardWriter(f"{out}/%05d.tar", verbose=0) as writer:
                for path in sorted(source.iterdir()):
                    Image.open(io.BytesIO(content := path.read_bytes())).convert("RGB")
                    writer.write({"__key__": hashlib.sha256(content).hexdigest(), "jpg": content, "txt": "photo"})

    return work


def _as_a_stage_would(side: Side, *, gradients: bool = False) -> Side:
    def prepared(ours: bool, folder: Path, device: torch.device) -> Work:
        work = torch.set_grad_enabled(gradients)(side(ours, folder, device))
        if ours:  # For the rest of the process, as a stage does around all of its steps or pictures.
            _held.append(context := reusing_memory())
            context.__enter__()
        return work

    return prepared


_held: list[object] = []
_FILES = 200 if torch.cuda.is_available() else 20
_FAMILY = ("cyclegan", "shared-cyclegan", "wgan", "mixmatch", "instagan", "stargan-v2")
ROWS: dict[str, tuple[Side, int]] = {
    **{f"{name} step": (_as_a_stage_would(partial(step, name), gradients=True), 3) for name in _FAMILY},
    f"translate, {_FILES} files of 256 px": (partial(translation, _FILES, 256, 256), 3),
    f"translate, {_FILES // 10} of 900 x 620": (partial(translation, _FILES // 10, 900, 620), 3),
    f"translate, {_FILES} files, as a command": (partial(translation, _FILES, 256, 256, cli=True), 3),
    "10 styles of one face": (_as_a_stage_would(ten_styles), 3),
    "gatys, to the same loss": (_as_a_stage_would(stylising), 10),
    "ssim, 20 pairs of 256 px": (_as_a_stage_would(partial(ssim, 20, 256)), 7),
    "ssim, 2 pairs of 1000 px": (_as_a_stage_would(partial(ssim, 2, 1000)), 7),
    "lpips, 4 pairs of 256 px": (_as_a_stage_would(partial(perceptual, 4, 256, 256)), 5),
    "lpips, 1 pair of 700 x 450": (_as_a_stage_would(partial(perceptual, 1, 700, 450)), 3),
    "lpips_diversity, 10 outputs": (_as_a_stage_would(diversity), 3),
    "inception, 16 pictures": (_as_a_stage_would(inception), 5),
    "evaluate, 6 metrics, 3 runs": (evaluation, 3),
    "ingest, 2000 files of 256 px": (partial(ingest, 2000, 256, 256), 5),
    "ingest, 100 files of 1600 x 1200": (partial(ingest, 100, 1600, 1200), 5),
}
"""Each with its number of rounds."""
