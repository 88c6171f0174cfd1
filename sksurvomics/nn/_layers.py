"""Layers shared by every network."""

from typing import Any

import torch
from torch import Tensor, nn

ACTIVATIONS: dict[str, type[nn.Module]] = {
    "gelu": nn.GELU,
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "silu": nn.SiLU,
    "sigmoid": nn.Sigmoid,
    "tanh": nn.Tanh,
    "identity": nn.Identity,
}


# Training in float32 is mostly matrix products. With AVX-512, oneDNN's take a fifth less time
# than torch's default ones on AMD processors, once they are large enough to repay the setup.
_HAS_ONEDNN = (
    torch.backends.cpu.get_cpu_capability() == "AVX512"
    and torch.backends.mkldnn.is_available()
    and hasattr(torch.ops.mkldnn, "_linear_pointwise")
)
_ONEDNN_PRODUCTS = 2**24


def _onednn(x: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, weight, bias, "none", [], "")


class _OneDNNLinear(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        ctx.save_for_backward(x, weight)
        return _onednn(x, weight, bias)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> Any:
        x, weight = ctx.saved_tensors
        # oneDNN copies its first operand into row order, so give it the narrower one.
        if x.shape[1] < gradient.shape[1]:
            for_weight = _onednn(x.T, gradient.T).T
        else:
            for_weight = _onednn(gradient.T, x.T)
        for_x = _onednn(gradient, weight.T) if ctx.needs_input_grad[0] else None
        return for_x, for_weight, gradient.sum(0)


class Linear(nn.Linear):
    """torch's linear layer, trained with the faster of its two CPU matrix products."""

    def forward(self, input: Tensor) -> Tensor:
        """Map patients × inputs to patients × outputs."""
        if (
            _HAS_ONEDNN
            and self.training
            and (input.device.type, input.dtype, input.ndim) == ("cpu", torch.float32, 2)
            and input.numel() * self.out_features >= _ONEDNN_PRODUCTS
            and self.bias is not None
            and not torch.is_autocast_enabled("cpu")
        ):
            return _OneDNNLinear.apply(input, self.weight, self.bias)
        return super().forward(input)


class Dropout(nn.Dropout):
    """Dropout whose CPU masks cost one random draw for every four values.

    Parameters
    ----------
    p : float, default=0.5
        Chance that a value is zeroed, to the nearest 1/65,536.
    inplace : bool, default=False
        Whether to overwrite the input.
    """

    def forward(self, input: Tensor) -> Tensor:
        """Zero values at random while training, and scale up the rest."""
        if not self.training or not 0 < self.p < 1 or input.device.type != "cpu":
            return super().forward(input)
        count = input.numel()
        bits = torch.empty((count + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[:count].view(input.shape)
        keep = draws.ge_(int(self.p * 2**16) - 2**15).to(input.dtype).mul_(1 / (1 - self.p))
        return input.mul_(keep) if self.inplace else input * keep


class MixedPrecision(nn.Module):
    """Marks the part of a network that may train in bfloat16.

    The engine turns it on according to ``precision``. Its output, and everything in
    evaluation mode, keeps the precision of the input.

    Parameters
    ----------
    inner : Module
        A module from one tensor to one tensor.
    """

    def __init__(self, inner: nn.Module):
        super().__init__()
        self.inner = inner
        self.enabled = False

    def forward(self, x: Tensor) -> Tensor:
        """Run the inner module."""
        if not (self.enabled and self.training):
            return self.inner(x)
        with torch.autocast(x.device.type, torch.bfloat16):
            return self.inner(x.bfloat16()).to(x.dtype)
