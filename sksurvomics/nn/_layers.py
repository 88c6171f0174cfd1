"""Layers shared by every network."""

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


class Dropout(nn.Dropout):
    """Dropout whose CPU masks cost one random draw for every four values.

    Parameters
    ----------
    p : float, default=0.5
        Chance that a value is zeroed, to the nearest 1/65,536.
    """

    def forward(self, input: Tensor) -> Tensor:
        """Zero values at random while training, and scale up the rest."""
        if not self.training or not 0 < self.p < 1 or input.device.type != "cpu":
            return super().forward(input)
        count = input.numel()
        bits = torch.empty((count + 3) // 4, dtype=torch.int64).random_(-(2**63), None)
        draws = bits.view(torch.int16)[:count].view(input.shape)
        keep = draws.ge_(int(self.p * 2**16) - 2**15).to(input.dtype)
        return input * keep.div_(1 - self.p)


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
        self.bfloat16 = False

    def forward(self, x: Tensor) -> Tensor:
        """Run the inner module."""
        if not (self.bfloat16 and self.training):
            return self.inner(x)
        with torch.autocast(x.device.type, torch.bfloat16):
            return self.inner(x.bfloat16()).to(x.dtype)
