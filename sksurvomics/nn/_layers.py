"""Layers shared by every network."""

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

# With AVX-512, whole float32 fits take up to 1.5 times as long with torch's default matrix product
# as with oneDNN's. The public way to it, to_mkldnn, copies the input: 1.1 to 1.7 times as long.
_USE_ONEDNN = torch.backends.cpu.get_cpu_capability() == "AVX512" and hasattr(
    torch.ops.mkldnn, "_linear_pointwise"
)
_ONEDNN_FROM = 2**21  # multiplications in a product that repay oneDNN's setup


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


def product(x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    """Return ``x @ weight.T + bias`` for training, by the faster of torch's two CPU products."""
    if (
        _USE_ONEDNN
        and x.numel() * len(weight) >= _ONEDNN_FROM
        and (x.is_cpu, x.dtype, x.ndim) == (True, torch.float32, 2)
        and not torch.is_autocast_enabled("cpu")
    ):
        return _OneDNNLinear.apply(x, weight, bias)
    return nn.functional.linear(x, weight, bias)


class Linear(nn.Linear):
    """torch's linear layer, with a bias, trained by :func:`product`."""

    def forward(self, input: Tensor) -> Tensor:
        """Map patients × inputs to patients × outputs."""
        return (product if self.training else nn.functional.linear)(input, self.weight, self.bias)


@kernel
def _draw_mask(mask: NDArray[np.float32], key: int, p: float) -> None:
    """Fill ``mask`` with 0 or 1/(1 - p). SplitMix64 keeps no state, so the loop vectorises."""
    threshold, kept = np.uint64(p * 2.0**64), np.float32(1 / (1 - p))
    for i in range(len(mask)):
        z = np.uint64(key) + np.uint64(i) * np.uint64(0x9E3779B97F4A7C15)
        z = (z ^ (z >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
        z = (z ^ (z >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
        mask[i] = kept if z >= threshold else np.float32(0)


class Dropout(nn.Dropout):
    """Dropout whose CPU masks cost one draw from torch's generator, not one for every value.

    A default ``DeepCox`` fit takes 2.5 times as long with torch's own dropout, and 1.15 times
    with masks cut from torch's 64-bit random integers.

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
        mask = np.empty(input.shape, np.float32)
        _draw_mask(mask.reshape(-1), int(torch.randint(2**62, ())), self.p)
        keep = torch.from_numpy(mask).to(input.dtype)
        return input.mul_(keep) if self.inplace else input * keep


class MixedPrecision(nn.Module):
    """Marks the part of a network that may train in bfloat16.

    The estimator's ``precision`` turns it on. Its output, and everything in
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
        with torch.autocast(x.device.type, torch.bfloat16, cache_enabled=False):
            return self.inner(x.bfloat16()).to(x.dtype)
