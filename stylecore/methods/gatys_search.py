"""Gatys's loss, and the search for a picture that lowers it. Pictures are in [-1, 1]."""

import math
from collections.abc import Callable, Sequence
from contextlib import suppress

import torch
from torch import Tensor, nn
from torch.nn import functional

from stylecore.errors import BadFileError

Blend = Sequence[tuple[Tensor, float]]
_RANGE_WEIGHT = 1e5
_GAINS = (0.5, 0.25)


class _Gram(torch.autograd.Function):
    """F F' over C H W. It is symmetric, so its gradient needs one product where autograd would take two."""

    @staticmethod
    def forward(context: torch.autograd.function.FunctionCtx, rows: Tensor) -> Tensor:
        context.save_for_backward(rows)
        return rows.T @ rows / rows.numel()

    @staticmethod
    def backward(context: torch.autograd.function.FunctionCtx, gradient: Tensor) -> Tensor:
        (rows,) = context.saved_tensors  # type: ignore[attr-defined]
        return rows @ ((gradient + gradient.T) / rows.numel())


def gram(features: Tensor, region: Tensor | None = None) -> Tensor:
    """Of one picture's feature map, or of its `region`."""
    if region is not None:
        share = functional.adaptive_avg_pool2d(region, (features.shape[2], features.shape[3]))
        features = features * (share / share.mean()).sqrt()
    return _Gram.apply(features.permute(0, 2, 3, 1).flatten(0, 2))


class StyleLoss:
    def __init__(
        self,
        network: nn.Module,
        content_layer: str,
        style_layers: Sequence[str],
        content_weight: float,
        style_weight: float,
        content: Tensor,
        styles: Blend,
        region: Tensor | None = None,
    ) -> None:
        self.network, self.layers, self.region = network, [content_layer, *style_layers], region
        self.content_weight, self.style_weight = content_weight, style_weight
        (self.content,) = network(content, [content_layer])
        grams = [[weight * gram(maps) for maps in network(style, style_layers)] for style, weight in styles]
        self.grams = [torch.stack(layer).sum(0) for layer in zip(*grams, strict=True)]

    def __call__(self, picture: Tensor) -> Tensor:
        content, *maps = self.network(picture, self.layers)
        style = [functional.mse_loss(gram(own, self.region), aim) for own, aim in zip(maps, self.grams, strict=True)]
        kept = functional.mse_loss(content, self.content)
        return self.content_weight * kept + self.style_weight * torch.stack(style).sum()


def colour_matched(picture: Tensor, others: Blend) -> Tensor:
    """The picture with the mean and covariance of the others' colours."""

    def power(covariance: Tensor, exponent: float) -> Tensor:
        values, vectors = torch.linalg.eigh(covariance)
        return vectors * (values.clamp(min=0) + 1e-4) ** exponent @ vectors.T

    own = picture[0].flatten(1)
    mean = torch.stack([weight * other.mean((0, 2, 3)) for other, weight in others]).sum(0)
    covariance = torch.stack([weight * other[0].flatten(1).cov() for other, weight in others]).sum(0)
    moved = power(covariance, 0.5) @ power(own.cov(), -0.5) @ (own - own.mean(1, keepdim=True)) + mean[:, None]
    return moved.view(picture.shape).clamp(-1, 1).contiguous(memory_format=torch.channels_last)


class Pixels:
    """The published form: the pixels themselves, in [0, 1], clamped before each evaluation."""

    def __init__(self, start: Tensor) -> None:
        self.parameters = [((start + 1) / 2).permute(0, 2, 3, 1).contiguous().requires_grad_()]

    def picture(self) -> tuple[Tensor, Tensor | float]:
        """The picture, and a penalty."""
        self.parameters[0].data.clamp_(0, 1)
        return self.parameters[0].permute(0, 3, 1, 2) * 2 - 1, 0


class Pyramid(Pixels):
    """A sum at 1, 1/4 and 1/16 size, so that broad changes take few steps. A penalty keeps it in range."""

    def __init__(self, start: Tensor) -> None:
        super().__init__(start)
        sides = ([math.ceil(side / factor) for side in start.shape[2:]] for factor in (4, 16))
        self.parameters += [start.new_zeros(1, *shape, 3, requires_grad=True) for shape in sides]

    def picture(self) -> tuple[Tensor, Tensor | float]:
        total, *coarser = (level.permute(0, 3, 1, 2) for level in self.parameters)
        for level, gain in zip(coarser, _GAINS, strict=True):
            total = total + functional.interpolate(gain * level, total.shape[2:], mode="bilinear")
        return total * 2 - 1, _RANGE_WEIGHT * (total - total.detach().clamp(0, 1)).square().mean()


class _OutOfStepsError(Exception):
    pass


class _AstrayError(Exception):
    pass


def minimise(
    loss: Callable[[Tensor], Tensor],
    form: Pixels,
    evaluations: int,
    advance: Callable[[], None],
    *,
    coarse: bool = True,
) -> Tensor:
    """The best picture in that many evaluations of L-BFGS.

    Where it stalls or goes astray, it starts again from the best so far, with a line search.
    """
    best, best_value, best_state = None, math.inf, [parameter.detach().clone() for parameter in form.parameters]
    # L-BFGS has fixed thresholds, below which a large picture's gradients per pixel would fall.
    scale, done = math.sqrt(form.parameters[0].numel()), 0

    def evaluate() -> Tensor:
        nonlocal best, best_value, best_state, done
        if done == evaluations:
            raise _OutOfStepsError
        done += 1
        advance()
        picture, penalty = form.picture()
        value = loss(picture) + penalty
        if not math.isfinite(number := value.item()) or number > 1e6 * best_value:
            raise _AstrayError
        if number < best_value:
            best, best_value = picture.detach(), number
            best_state = [parameter.detach().clone() for parameter in form.parameters]
        total = scale * value
        for parameter, gradient in zip(form.parameters, torch.autograd.grad(total, form.parameters), strict=True):
            parameter.grad = gradient.contiguous()
        return total.detach()

    search = None
    with suppress(_OutOfStepsError):
        while best_value > 0:
            with suppress(_AstrayError):
                history = 100 if coarse else 10  # Each entry holds two pictures.
                torch.optim.LBFGS(form.parameters, 1, evaluations, 2 * evaluations, 0, 0, history, search).step(
                    evaluate
                )
            if best is None:
                raise BadFileError("its loss is not finite; lower the weights")
            search = "strong_wolfe"
            for parameter, value in zip(form.parameters, best_state, strict=True):
                parameter.data.copy_(value)
    assert best is not None
    return best.clamp(-1, 1)
