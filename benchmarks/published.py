"""The published algorithms in plain eager PyTorch: textbook layers, rows before channels, every pass as written."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional
from torchvision.models import vgg16

from stylecore import pretrained
from stylecore.methods.stargan import StarGan
from stylecore.nets.layers import plain
from stylecore.samples import Batch
from stylecore.tensors import to_device
from stylecore.training.method import Method, Progress
from stylecore.training.updates import update_average


def in_plain_layout(network: nn.Module) -> None:
    """Pictures enter it laid out as a DataLoader gives them."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.in_channels <= 4:
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].contiguous())


def plain_step(method: Method[Any]) -> Callable[[Batch, Progress], object]:
    def as_usual(optimiser: torch.optim.Optimizer, *_: object) -> None:
        for group in optimiser.param_groups:
            group.update(fused=None, lr=1e-4)

    for part in method.parts.values():
        if isinstance(part, nn.Module):
            in_plain_layout(part)
        if isinstance(part, torch.optim.Optimizer):
            part.register_step_pre_hook(as_usual)

    def step(batch: Batch, progress: Progress) -> None:
        with plain():
            _stargan_step(method, batch, progress) if isinstance(method, StarGan) else method.step(batch, progress)

    return step


def _stargan_step(method: StarGan, batch: Batch, progress: Progress) -> None:
    nets, judge = method.networks, method.discriminator
    draw = to_device(method.draw(batch, progress), method.device).with_pictures()
    x, source, target = draw.sources, draw.source_domains, draw.target_domains
    modes = ((nets.mapping_network, draw.latents), (nets.style_encoder, draw.references))

    def translated(pictures: Tensor, style: Tensor) -> Tensor:
        return nets.generator(nets.encoded(pictures), style)

    def update(optimiser: torch.optim.Optimizer, loss: Tensor, *, generator_alone: bool = False) -> None:
        nets.zero_grad(), judge.zero_grad()
        loss.backward()
        if generator_alone:
            nets.style_encoder.zero_grad()
        optimiser.step()

    for styler, guides in modes:
        (logits,) = judge(real := x.clone().requires_grad_(), source)
        (slope,) = torch.autograd.grad(logits.sum(), real, create_graph=True)
        with torch.no_grad():
            fake = translated(x, styler(guides[0], target))
        loss = functional.softplus(-logits).mean() + functional.softplus(judge(fake, target)[0]).mean()
        update(method.discriminator_optimiser, loss + slope.square().sum() / 2 / len(x))
    for styler, guides in modes:
        fake = translated(x, style := styler(guides[0], target))
        loss = (
            functional.softplus(-judge(fake, target)[0]).mean()
            + (nets.style_encoder(fake, target) - style).abs().mean()
        )
        loss = loss - (fake - translated(x, styler(guides[1], target)).detach()).abs().mean()
        loss = loss + (translated(fake, nets.style_encoder(x, source)) - x).abs().mean()
        update(method.generator_optimiser, loss, generator_alone=styler is nets.style_encoder)
    update_average(method.model, nets, draw.average_share)


def vgg16_features() -> nn.Sequential:
    from safetensors import safe_open

    with torch.device("meta"):
        layers = vgg16().features
    with safe_open(pretrained.VGG16.path(), "pt") as file:
        layers.load_state_dict({key: file.get_tensor(f"features.{key}") for key in layers.state_dict()}, assign=True)
    return layers.requires_grad_(False)


def gatys_loss(content: Tensor, style: Tensor) -> Callable[[Tensor], Tensor]:
    """Of pictures in [0, 1], on the outputs of VGG-16's first five convolutions."""
    layers = vgg16_features()[:11].to(content.device)
    mean, deviation = content.new_tensor([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]

    def outputs(picture: Tensor) -> list[Tensor]:
        found, features = [], (picture.contiguous() - mean) / deviation
        for layer in layers:
            features = features.relu() if isinstance(layer, nn.ReLU) else layer(features)
            found += [features] if isinstance(layer, nn.Conv2d) else []
        return found

    def gram(features: Tensor) -> Tensor:
        rows = features[0].flatten(1)
        return rows @ rows.T / rows.numel()

    kept, grams = outputs(content)[3], list(map(gram, outputs(style)))

    def loss(picture: Tensor) -> Tensor:
        maps = outputs(picture)
        styles = sum(functional.mse_loss(gram(own), aim) for own, aim in zip(maps, grams, strict=True))
        return functional.mse_loss(maps[3], kept) + 1e6 * styles

    return loss


def gatys(content: Tensor, style: Tensor, evaluations: int = 300) -> float:
    """The loss that L-BFGS reaches on the pixels, clamped before each evaluation."""
    loss, picture, done = gatys_loss(content, style), content.contiguous().clone().requires_grad_(), []
    optimiser = torch.optim.LBFGS([picture])

    def evaluate() -> Tensor:
        picture.data.clamp_(0, 1)
        optimiser.zero_grad()
        (value := loss(picture)).backward()
        done.append(value.item())
        return value

    while len(done) < evaluations:
        optimiser.step(evaluate)
    return min(done)
