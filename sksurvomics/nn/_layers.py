"""Layers shared by every network."""

from functools import cache
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from sksurvomics.core.kernels import kernel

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
            and input.numel() * self.out_features >= _ONEDNN_PRODUCTS
            and (input.is_cpu, input.dtype, input.ndim) == (True, torch.float32, 2)
            and self.bias is not None
            and not torch.is_autocast_enabled("cpu")
        ):
            return _OneDNNLinear.apply(input, self.weight, self.bias)
        return super().forward(input)


@kernel
def _draw_mask(mask: NDArray, key: int, p: float, kept: int) -> None:
    """Fill ``mask`` with 0 or ``kept``. SplitMix64 has no running state, so the loop vectorises."""
    threshold = np.uint64(p * 2.0**64)
    for i in range(len(mask)):
        z = np.uint64(key) + np.uint64(i) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        mask[i] = kept if z >= threshold else 0


@cache
def _bits(value: float, dtype: torch.dtype) -> tuple[int, torch.dtype]:
    """Return a float as the integer with the same bits, since NumPy has no bfloat16."""
    integer = getattr(torch, f"int{8 * dtype.itemsize}")
    return int(torch.tensor(value, dtype=dtype).view(integer)), integer


class Dropout(nn.Dropout):
    """Dropout whose CPU masks cost one draw from torch's generator, not one for every value.

    Parameters
    ----------
    p : float, default=0.5
        Chance that a value is zeroed.
    inplace : bool, default=False
        Whether to overwrite the input.
    """

    def forward(self, input: Tensor) -> Tensor:
        """Zero values at random while training, and scale up the rest."""
        if not (self.training and self.p):
            return input
        if self.p == 1 or not input.is_cpu:
            return super().forward(input)
        kept, integer = _bits(1 / (1 - self.p), input.dtype)
        mask = torch.empty(input.shape, dtype=integer)
        _draw_mask(mask.numpy().reshape(-1), int(torch.randint(2**62, ())), self.p, kept)
        keep = mask.view(input.dtype)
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
