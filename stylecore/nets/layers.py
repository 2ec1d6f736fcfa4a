"""Layers that compute what PyTorch's do, with less work where the shape and the processor allow it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Literal
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.nn import functional

from stylecore.context import holding
from stylecore.nets import winograd
from stylecore.nets.convolution import convolved

_TWO_PLACES = ((0.5, 0, 0), (0.5, 0.5, 0), (0, 0.5, 0.5), (0, 0, 0.5))
_plain = ContextVar("plain", default=False)
_derived: WeakKeyDictionary[nn.Module, dict[str, tuple[object, Tensor]]] = WeakKeyDictionary()


def plain() -> AbstractContextManager[None]:
    """Every layer takes its textbook form: for export, and to test and time the other forms against."""
    return holding(_plain, True)


def is_plain() -> bool:
    return torch.compiler.is_exporting() if torch.compiler.is_compiling() else _plain.get()


def _is_eager_on_cpu(tensor: Tensor) -> bool:
    return tensor.is_cpu and not torch.compiler.is_compiling() and not is_plain()


def _is_exact_on_cpu(features: Tensor) -> bool:
    """A GPU's own library, and bfloat16's units, are faster than what is done here for float32."""
    return _is_eager_on_cpu(features) and not torch.is_autocast_enabled("cpu")


def _spread(weight: Tensor) -> Tensor:
    """The mean of a 3 x 3 kernel's four placements in a 4 x 4 one."""
    if not _is_eager_on_cpu(weight):
        return functional.avg_pool2d(weight, 2, 1, 1)
    with torch.autocast("cpu", enabled=False):
        return winograd.Mixed.apply(weight.flatten(2), winograd.on_both_axes(_TWO_PLACES, weight).T).unflatten(
            2, (4, 4)
        )


class Conv(nn.Conv2d):
    """Keeps the size."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int,
        *,
        bias: bool = True,
        padding_mode: Literal["zeros", "reflect"] = "zeros",
    ) -> None:
        super().__init__(inputs, outputs, kernel, padding=kernel // 2, bias=bias, padding_mode=padding_mode)

    def forward(self, features: Tensor) -> Tensor:
        if not _is_exact_on_cpu(features):
            return super().forward(features)
        if self.kernel_size == (3, 3) and winograd.pays(features, self.weight, learns=self._learns):
            is_frozen = torch.is_inference_mode_enabled() and not self.weight.requires_grad
            if is_frozen and winograd.packing_pays(features):
                kernels = self._derive("packed", winograd.packed)
            else:
                kernels = self._derive("winograd", winograd.Kernels.apply)
            return winograd.convolve(features, kernels, self.bias, self.padding_mode)
        margin = self.kernel_size[0] // 2
        if self.padding_mode != "zeros":
            features, margin = functional.pad(features, (margin,) * 4, self.padding_mode), 0
        return convolved(features, self.weight, self.bias, 1, margin)

    def pooled(self, features: Tensor) -> Tensor:
        """The convolution, then 2 x 2 averaging. For a 3 x 3 kernel that is a strided 4 x 4, at 4/9 of the work."""
        if not self._is_large(features):
            return functional.avg_pool2d(self(features), 2)
        apply = convolved if _is_exact_on_cpu(features) else functional.conv2d
        return apply(features, self._derive("pooled", _spread), self.bias, 2, 1)

    def enlarged(self, features: Tensor) -> Tensor:
        """Each pixel doubled, then the convolution. For a 3 x 3 kernel that is a transposed 4 x 4."""
        if not self._is_large(features):
            return self(functional.interpolate(features, scale_factor=2))
        kernel = self._derive("enlarged", lambda weight: _spread(4 * weight.flip(2, 3).transpose(0, 1)))
        return functional.conv_transpose2d(features, kernel, self.bias, 2, 1)

    @property
    def _learns(self) -> bool:
        return self.weight.requires_grad and torch.is_grad_enabled()

    def _is_large(self, features: Tensor) -> bool:
        """Whether the pixels' work outweighs that of rearranging the kernel."""
        return not is_plain() and features.numel() // features.shape[1] >= (1024 if self._learns else 256)

    def _derive(self, name: str, make: Callable[[Tensor], Tensor]) -> Tensor:
        """Another form of the weight, made again only when the weight has changed."""
        weight = self.weight
        if not _is_eager_on_cpu(weight) or weight.is_inference():  # A replayed step changes it without a trace.
            return make(weight)
        known = _derived.setdefault(self, {})
        state = (weight.data_ptr(), weight._version, weight.requires_grad)
        if name not in known or known[name][0] != state:
            known.pop(name, None)
            with torch.inference_mode(False), torch.enable_grad():
                known[name] = state, make(weight)
        return known[name][1]


def _channels_last(sample: Tensor) -> Tensor:
    """With the usual stride even for its one sample. With any other, the batch norm's gradient can come out wrong."""
    rows = sample.permute(0, 2, 3, 1)
    return rows.contiguous().flatten().view(rows.shape).permute(0, 3, 1, 2)


def instance_norm(features: Tensor, scale: Tensor | None = None, shift: Tensor | None = None) -> Tensor:
    """`scale` and `shift` have a value for each channel, or a row of them for each sample."""
    if not _is_eager_on_cpu(features):
        if scale is None or shift is None or scale.ndim == 1:
            return functional.instance_norm(features, weight=scale, bias=shift)
        return functional.instance_norm(features) * scale[..., None, None] + shift[..., None, None]
    # On channels-last input, the batch-norm kernel is several times as fast as the instance-norm one.
    count = len(features)
    scales, shifts = ([None] * count if part is None else part.float().expand(count, -1) for part in (scale, shift))
    samples = [
        functional.batch_norm(_channels_last(sample), None, None, weight, bias, training=True)
        for sample, weight, bias in zip(features.split(1) if count > 1 else [features], scales, shifts, strict=True)
    ]
    return torch.cat(samples) if count > 1 else samples[0]


class InstanceNorm(nn.InstanceNorm2d):
    def forward(self, features: Tensor) -> Tensor:
        return instance_norm(features, self.weight, self.bias)
