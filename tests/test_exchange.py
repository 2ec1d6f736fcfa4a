"""Models in and out: official checkpoints, ONNX, and use from Python."""

import pickle
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
import torch
from helpers import CPU, outfits, picture, psnr
from PIL import Image
from safetensors.torch import load_file
from torch import nn

import stylecore
from stylecore import StylecoreError
from stylecore.methods import METHODS
from stylecore.tensors import to_pictures, to_tensor


class Block(nn.Module):
    def __init__(self, width, norm, dropout):
        super().__init__()
        first, second = ([nn.ReflectionPad2d(1), nn.Conv2d(width, width, 3), norm(width)] for _ in range(2))
        self.conv_block = nn.Sequential(*first, nn.ReLU(), *[nn.Dropout()] * dropout, *second)

    def forward(self, x):
        return x + self.conv_block(x)


def official_generator(blocks=6, norm=nn.InstanceNorm2d, dropout=False, width=4):
    """A generator with the layer numbering of the official files."""
    layers = [nn.ReflectionPad2d(3), nn.Conv2d(3, width, 7), norm(width), nn.ReLU()]
    for w in (width, 2 * width):
        layers += [nn.Conv2d(w, 2 * w, 3, 2, 1), norm(2 * w), nn.ReLU()]
    layers += [Block(4 * width, norm, dropout) for _ in range(blocks)]
    for w in (2 * width, width):
        layers += [nn.ConvTranspose2d(2 * w, w, 3, 2, 1, 1), norm(w), nn.ReLU()]
    return nn.Sequential(*layers, nn.ReflectionPad2d(3), nn.Conv2d(width, 3, 7), nn.Tanh()).eval()


def imported(content, name="official", **options):
    Path("G.pth").write_bytes(content) if isinstance(content, bytes) else torch.save(content, "G.pth")
    return stylecore.import_model("cyclegan", "G.pth", domains="warm,cold", name=name, **options)


@pytest.fixture(autouse=True)
def _in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize(("blocks", "old"), [(6, False), (9, True)])
def test_an_imported_generator_translates_as_the_original(blocks, old):
    network = official_generator(blocks, dropout=old)
    state = network.state_dict(prefix="module.model." if old else "model.")
    if old:
        state |= {"module.model.2.running_mean": torch.ones(4), "module.model.2.running_var": torch.ones(4)}
    torch.save(dict(sorted(state.items())), "G.pth", _use_new_zipfile_serialization=not old)
    stylecore.import_model("cyclegan", "G.pth", domains="warm,cold", name="official")
    model, image = stylecore.load("official"), Image.fromarray(picture())
    assert psnr(np.asarray(model.translate(image, "cold")), to_pictures(network(to_tensor([picture()], CPU)))[0]) > 55
    with pytest.raises(StylecoreError, match="to cold only"):
        model.translate(image, "warm")


def test_an_imported_generator_is_evaluated_beside_our_runs_and_starts_one(trained, workspace):
    state = official_generator().state_dict(prefix="model.")
    imported(state)
    imported(state)
    with pytest.raises(StylecoreError, match="another model"):
        imported(official_generator().state_dict(prefix="model."))
    with pytest.raises(StylecoreError, match="--dataset"):
        stylecore.evaluate("official")
    theirs, ours = stylecore.evaluate_all(["official", "tiny"], dataset="pairs", size=32, metrics="mse")
    assert set(theirs.summary.target_domain) == {"cold"}
    assert set(theirs.summary.evaluation) & set(ours.summary.evaluation), "they share the baseline"
    options = {
        "dataset": "pairs",
        "domains": "warm,cold",
        "preset": "tiny",
        "steps": 1,
        "settings": {"learning_rate": 1e-9},
    }
    run = stylecore.train("cyclegan", name="heir", start_from="official", **options)
    assert (run.spec.config["recipe"], run.spec.config["blocks"], bool(run.terms)) == ("published", 6, True)
    before, after = (load_file(workspace / f"runs/{name}/model.safetensors") for name in ("official", "heir"))
    torch.testing.assert_close({key: after[key] for key in before}, before)
    imported(state, "both", reverse="G.pth")
    assert len(stylecore.load("both").directions) == 2


class Hostile:
    def __reduce__(self):
        return Path.touch, (Path("ran"),)


def altered(**changes):
    return official_generator().state_dict(prefix="model.") | {f"model.1.{key}": v for key, v in changes.items()}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (lambda: {"model.1.weight": Hostile()}, "asks to run code"),
        (lambda: pickle.dumps(Hostile(), 2), "asks to run code"),
        (lambda: official_generator(), "asks to run code"),
        (lambda: b"<html>Not found</html>", "not a PyTorch checkpoint"),
        (lambda: b"", "not a PyTorch checkpoint"),
        (lambda: [1, 2], "holds a list"),
        (lambda: nn.Conv2d(3, 3, 1).state_dict(), "no residual blocks"),
        (lambda: official_generator(norm=nn.BatchNorm2d).state_dict(prefix="model."), "batch norm"),
        (lambda: altered(weight=torch.zeros(4, 1, 7, 7)), r"shape \[4, 1, 7, 7\], not \[4, 3, 7, 7\]"),
        (lambda: altered(bias=torch.full((4,), torch.nan)), "finite"),
        (lambda: altered(weight=torch.zeros(1).expand(10**6, 3, 7, 7)), "1000000"),
    ],
)
def test_a_wrong_or_hostile_file_is_refused_and_runs_no_code(content, message, workspace):
    with pytest.raises(StylecoreError, match=message):
        imported(content())
    assert not Path("ran").exists()
    assert not (workspace / "runs").exists()


def test_stargan_checkpoints_of_other_sizes_and_their_mistakes():
    kind = METHODS["stargan-v2"]
    model = kind.build_model(kind.configure("tiny", {"high_pass": True, "domain_count": 3}))
    parts = {name: part.state_dict(prefix="module.") for name, part in model.named_children()}
    torch.save({"state_dict": parts.pop("fan")}, "wing.ckpt")
    parts["generator"]["module.hpf.filter"] = torch.ones(3, 3)
    torch.save(parts, "nets.ckpt")
    for domains, message in (("a,b", "3 domains, but 2"), ("b,a,c", "a,b,c"), ("a,b,c", "--landmarks wing.ckpt")):
        with pytest.raises(StylecoreError, match=message):
            stylecore.import_model("stargan-v2", "nets.ckpt", domains=domains, name="x")
    stylecore.import_model("stargan-v2", "nets.ckpt", domains="a,b,c", name="x", landmarks="wing.ckpt")
    loaded = stylecore.load("x", device="cpu")
    torch.testing.assert_close(loaded.network.state_dict(), model.state_dict())
    assert loaded.translate(Image.fromarray(picture()), "c").size == (48, 40)


@pytest.mark.parametrize(
    ("method", "recipe", "mode"),
    [
        ("cyclegan", "quick", "latent"),
        ("shared-cyclegan", "published", "latent"),
        ("mixmatch", "quick", "latent"),
        ("instagan", "published", "latent"),
        ("stargan-v2", "published", "latent"),
        ("mfma-stargan", "quick", "reference"),
        ("parser", "dinov2", "latent"),
    ],
)
def test_onnx_agrees_with_pytorch_at_any_size(method, recipe, mode, tmp_path):
    stylecore.ingest("ccp", outfits(tmp_path / "ccp", 8))
    domains = "" if method == "parser" else "trousers,skirt"
    settings = {"recipe": recipe, "preview_every": 0} | ({} if "star" in method else {"blocks": 1})
    stylecore.train(method, dataset="ccp", domains=domains, name="run", preset="tiny", steps=2, settings=settings)
    path = stylecore.export("run", to="skirt", out="model.onnx", mode=mode)
    assert str(Path(stylecore.__file__).parent).encode() not in path.read_bytes()
    session, graph = (
        onnxruntime.InferenceSession(path),
        stylecore.load("run", device="cpu").translator.graph("skirt", mode),
    )
    for shape in ((37, 90), (130, 41)):
        inputs = {n: torch.rand((1, f, *shape) if isinstance(f, int) else f) * 2 - 1 for n, f in graph.inputs.items()}
        for theirs, ours in zip(
            session.run(None, {n: x.numpy() for n, x in inputs.items()}), graph.run(*inputs.values()), strict=True
        ):
            assert theirs.shape[2:] == shape
            assert np.quantile(np.abs(theirs - ours.numpy()), 0.99) < 1e-3


def test_export_replaces_no_one_elses_file(trained):
    Path("mine.onnx").write_text("mine")
    with pytest.raises(StylecoreError, match="not made by stylecore"):
        stylecore.export("tiny", to="cold", out="mine.onnx")


def test_three_lines_need_no_workspace_and_no_prefect(trained, tmp_path):
    (tmp_path / "bare").mkdir()
    code = f"""
import sys, stylecore, PIL.Image
model = stylecore.load({str(trained / "model.safetensors")!r})
print(model.translate(PIL.Image.new("LA", (33, 21)), to="cold").size, "prefect" in sys.modules)
"""
    result = subprocess.run([sys.executable, "-c", code], cwd="bare", env={}, capture_output=True, text=True)
    assert result.stdout == "(33, 21) False\n", result.stderr
    assert not list((tmp_path / "bare").iterdir())
