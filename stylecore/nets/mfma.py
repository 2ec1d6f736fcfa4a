"""The two convolutions of Liu, Zhou, Pan and Zhang (2023)."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from stylecore.nets.layers import Conv


class PSConv(nn.Module):
    """A 3 x 3 convolution whose dilation depends on which quarter of the channels feeds which.

    Only live weights are stored, so it has a plain convolution's parameters and cost.
    """

    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(outputs, inputs, 3, 3))
        """For each output: the weights on its own quarter, on the opposite one, and on the two others."""
        self.bias = nn.Parameter(torch.zeros(outputs))
        nn.init.kaiming_normal_(self.weight)

    def forward(self, features: Tensor) -> Tensor:
        quarter = self.weight.shape[1] // 4
        own, opposite, others = self.weight.split([quarter, quarter, 2 * quarter], 1)
        first, second, third, fourth = features.split(quarter, 1)
        # Quarters 0 and 2 both read 1 and 3, and the other way round, so two groups serve all four.
        crossed = functional.conv2d(
            torch.cat([second, fourth, first, third], 1), _middle_swapped(others, 0), None, 1, 1, 1, 2
        )
        return (
            functional.conv2d(features, own, self.bias, 1, 2, 2, 4)
            + functional.conv2d(torch.cat([third, fourth, first, second], 1), opposite, None, 1, 3, 3, 4)
            + _middle_swapped(crossed, 1)
        )


def _middle_swapped(values: Tensor, axis: int) -> Tensor:
    first, second, third, fourth = values.chunk(4, axis)
    return torch.cat([first, third, second, fourth], axis)


class MDConv(nn.Module):
    """A 3 x 3 convolution whose kernel each sample weighs by input channel, output channel and tap.

    With several `kernels`, it also mixes them by ODConv's fourth attention. Every gate starts at 1.
    """

    def __init__(self, inputs: int, outputs: int, kernels: int = 1) -> None:
        super().__init__()
        hidden = max(inputs // 16, 16)
        self.kernels = nn.ModuleList(Conv(inputs, outputs, 3, bias=False) for _ in range(kernels))
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.squeeze = nn.Linear(inputs, hidden)
        self.sizes = [inputs, outputs, 9, kernels if kernels > 1 else 0]
        # Not a Linear, so that no initialiser moves the gates from 1.
        self.gate_weight = nn.Parameter(torch.zeros(sum(self.sizes), hidden))
        self.gate_bias = nn.Parameter(torch.zeros(sum(self.sizes)))

    def attention(self, features: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        """For each sample: the gates of the inputs, the outputs and the taps, and the kernels' shares."""
        summary = self.squeeze(features.mean((2, 3))).relu()
        inputs, outputs, taps, mix = functional.linear(summary, self.gate_weight, self.gate_bias).split(self.sizes, 1)
        shares = mix.softmax(1) if len(self.kernels) > 1 else mix.new_ones(len(mix), 1)
        return 2 * inputs.sigmoid(), 2 * outputs.sigmoid(), 2 * taps.sigmoid(), shares

    def forward(self, features: Tensor) -> Tensor:
        inputs, outputs, taps, shares = self.attention(features)
        kernels = torch.einsum(
            "sn,noihw->soihw", shares, torch.stack([kernel.get_parameter("weight") for kernel in self.kernels])
        )
        kernels = kernels * taps.view(-1, 1, 1, 3, 3) * (outputs[:, :, None] * inputs[:, None])[..., None, None]
        # One group for each sample.
        count, _, height, width = features.shape
        joined = functional.conv2d(features.reshape(1, -1, height, width), kernels.flatten(0, 1), None, 1, 1, 1, count)
        return joined.reshape(count, -1, height, width) + self.bias[:, None, None]

    def pooled(self, features: Tensor) -> Tensor:
        return functional.avg_pool2d(self(features), 2)
