"""Making a run of the authors' published checkpoints."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from stylecore.config import names
from stylecore.console import say
from stylecore.errors import StylecoreError, unknown
from stylecore.methods import find_method
from stylecore.methods.model_file import read_model, save_model
from stylecore.methods.official import Weights, fitted, landmark_weights, read_checkpoint, tensors_of
from stylecore.methods.spec import RunSpec
from stylecore.stages.runs import Run
from stylecore.stages.train import check_domains, check_run_name
from stylecore.storage import locked
from stylecore.workspace import PathLike, Workspace, user_path


@dataclass(frozen=True)
class _Imported:
    weights: Weights
    settings: dict[str, Any]
    terms: str
    one_way: bool = False


def import_model(
    method: str,
    file: PathLike,
    *,
    domains: str | Sequence[str],
    name: str,
    reverse: PathLike | None = None,
    landmarks: PathLike | None = None,
    workspace: PathLike | None = None,
) -> Run:
    """Reads an official checkpoint as the run `name`, without running any code in it.

    A CycleGAN generator translates the first domain to the second; `reverse` is the other one. StarGAN v2's domains
    are in the checkpoint's order, which is that of the sorted folder names; `landmarks` is its `wing.ckpt`.
    """
    if method not in _READERS:
        raise unknown("method to import", method, _READERS)
    option, extra, other = (
        ("--landmarks", reverse, landmarks) if method == "cyclegan" else ("--reverse", landmarks, reverse)
    )
    if other is not None:
        raise StylecoreError(f"{method} takes no {option}.")
    space, chosen = Workspace.at(workspace), names(domains)
    folder = space.run(check_run_name(name))
    check_domains(method, chosen)
    if method == "stargan-v2" and list(chosen) != sorted(chosen):
        raise StylecoreError(
            f"The official code numbers domains in sorted order. Give them so: {','.join(sorted(chosen))}."
        )
    found = _READERS[method](user_path(file), None if extra is None else user_path(extra), len(chosen))
    kind = find_method(method)
    about = {"method": method, "revision": kind.revision, "preset": "imported", "domains": chosen, "seed": 0}
    spec = RunSpec.checked(about | {"config": kind.configure("paper", found.settings).model_dump()})
    run = Run(name=name, experiment=None, status="finished", steps=0, device="cpu", spec=spec, terms=found.terms)
    with locked(space.lock(f"run-{name}"), f"the run {name}"):
        if folder.record.exists() and (Run.read(folder).spec != spec or not _holds(folder.model, found.weights)):
            raise StylecoreError(f"The run {name} exists, and is another model. Choose another name.")
        save_model(folder.model, found.weights, run.card(0, one_way=found.one_way))
        run = run.saved(folder)
    say(found.terms)
    say(f"Imported {name}: {(' to ' if found.one_way else ', ').join(chosen)}.")
    return run


def _holds(path: Path, weights: Weights) -> bool:
    stored = read_model(path)[0] if path.exists() else weights
    return stored.keys() == weights.keys() and all(torch.equal(stored[key], weights[key]) for key in weights)


def _empty(method: str, settings: dict[str, Any]) -> torch.nn.Module:
    kind = find_method(method)
    with torch.device("meta"):
        return kind.build_model(kind.configure("paper", settings))


def _side(weights: Weights, key: str, axis: int, what: str) -> int:
    if key not in weights or weights[key].ndim <= axis:
        raise StylecoreError(f"This is not {what}: it lacks {key}.")
    return weights[key].shape[axis]


def _cyclegan(file: Path, reverse: Path | None, domains: int) -> _Imported:
    what, weights, settings = "a CycleGAN ResNet generator", Weights(), dict[str, Any]()
    for target, path in ((1, file), *([(0, reverse)] if reverse else [])):
        official = tensors_of(read_checkpoint(path), "weights")
        # Old files carry the norms' running statistics, which the authors' code drops too.
        official = {key: value for key, value in official.items() if key.endswith(("weight", "bias"))}
        blocks = len({key.split(".")[1] for key in official if re.fullmatch(r"model\.\d+\.conv_block\..*", key)})
        if not blocks:
            raise StylecoreError(
                f"{path} is not {what}: it has no residual blocks. Use a file like latest_net_G_A.pth."
            )
        if any(key.endswith("weight") and value.ndim == 1 for key, value in official.items()):
            raise StylecoreError(
                f"{path} was trained with batch norm. Only generators with instance norm can be imported."
            )
        settings = settings or {"width": _side(official, "model.1.weight", 0, what), "blocks": blocks}
        ours = {k: v for k, v in _empty("cyclegan", settings).state_dict().items() if k.split(".")[1] == str(target)}
        # Both list their layers in the order in which they run, each weight before its bias.
        order = sorted(official, key=lambda key: ([int(n) for n in re.findall(r"\d{1,9}", key)], key.endswith("bias")))
        if len(order) != len(ours):
            raise StylecoreError(f"{path} is not {what} of {settings['blocks']} blocks: it has {len(order)} tensors.")
        checked = fitted(official, dict(zip(order, ours.values(), strict=True)), what)
        weights |= dict(zip(ours, checked.values(), strict=True))
    terms = "Imported weights keep their own terms. CycleGAN's authors publish under a BSD licence."
    return _Imported(weights, settings, terms, one_way=reverse is None)


def _stargan(file: Path, landmarks: Path | None, domains: int) -> _Imported:
    what, content = "a StarGAN v2 checkpoint", read_checkpoint(file)
    weights: dict[str, Tensor] = {
        f"{part}.{key}": value
        for part in ("generator", "mapping_network", "style_encoder")
        for key, value in tensors_of(content.get(part), f"{part}; use a file like 100000_nets_ema.ckpt").items()
    }

    def count(pattern: str) -> int:
        return sum(bool(re.fullmatch(pattern, key)) for key in weights)

    if (heads := count(r"style_encoder\.unshared\.\d+\.weight")) != domains:
        raise StylecoreError(f"{file} has {heads} domains, but {domains} were named.")
    halvings = count(r"style_encoder\.shared\.\d+\.conv1\.weight")
    settings = {
        "size": 4 << min(halvings, 16),
        "width": _side(weights, "generator.from_rgb.weight", 0, what),
        "max_width": _side(weights, "mapping_network.shared.0.weight", 0, what),
        "latent_width": _side(weights, "mapping_network.shared.0.weight", 1, what),
        "style_width": _side(weights, "style_encoder.unshared.0.weight", 0, what),
        "high_pass": count(r"generator\.encode\.\d+\.conv1\.weight") == halvings + 1,
        "domain_count": domains,
    }
    network = _empty("stargan-v2", settings)
    if settings["high_pass"]:
        if landmarks is None and "fan" not in content:
            raise StylecoreError(
                f"{file} is the high-pass variant, and lacks the landmark network. Give --landmarks wing.ckpt."
            )
        fan = landmark_weights(landmarks or file, network.get_submodule("fan"))
        weights |= {f"fan.{key}": value for key, value in fan.items()}
    terms = "StarGAN v2's official weights are CC BY-NC 4.0 (NAVER): for non-commercial use only, with credit."
    return _Imported(fitted(weights, network.state_dict(), what), settings, terms)


_READERS: dict[str, Callable[[Path, Path | None, int], _Imported]] = {"cyclegan": _cyclegan, "stargan-v2": _stargan}
