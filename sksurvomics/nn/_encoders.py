"""Networks that turn one view's features into hidden units."""

from collections.abc import Callable, Mapping
from typing import Any, TypeAlias

import torch
from torch import Tensor, nn

from sksurvomics.core.base import BELOW_ONE, COUNT, WHOLE, StrOptions
from sksurvomics.nn._batch import Batch, Rows
from sksurvomics.nn._layers import ACTIVATIONS, Dropout, Linear, MixedPrecision, product


class LinearEncoder(Linear):
    """One affine map, with no activation and no dropout.

    Parameters
    ----------
    n_features, width : int
        Numbers of inputs and outputs.
    """

    def __init__(self, n_features: int, width: int = 256):
        super().__init__(n_features, width)


class MLPEncoder(nn.Sequential):
    """Layers of linear map, activation and dropout.

    Parameters
    ----------
    n_features, width : int
        Numbers of inputs, and of units in each layer.
    depth : int, default=1
        Number of layers; 0 returns the input.
    dropout : float, default=0
        Dropout after each activation.
    activation : str, default="gelu"
        A name in ``ACTIVATIONS``.
    """

    def __init__(
        self,
        n_features: int,
        width: int = 256,
        depth: int = 1,
        dropout: float = 0.0,
        activation: str = "gelu",
    ):
        super().__init__()
        for n_inputs in [n_features, *[width] * depth][:-1]:
            self.extend([Linear(n_inputs, width), ACTIVATIONS[activation](), Dropout(dropout)])


class ResidualEncoder(nn.Module):
    """Residual blocks at the view's own width, then one layer down to ``width``.

    Parameters
    ----------
    n_features, width : int
        Numbers of inputs and outputs; ``width`` is also each block's bottleneck.
    depth : int, default=1
        Number of residual blocks.
    dropout : float, default=0.3
        Dropout after each activation and each block.
    activation : str, default="gelu"
        A name in ``ACTIVATIONS``.
    layer_norm : bool, default=True
        Whether to normalise each patient's features ahead of every layer, which erases
        their mean and scale.
    """

    def __init__(
        self,
        n_features: int,
        width: int = 256,
        depth: int = 1,
        dropout: float = 0.3,
        activation: str = "gelu",
        layer_norm: bool = True,
    ):
        super().__init__()
        norm = nn.LayerNorm if layer_norm else nn.Identity

        def narrow() -> list[nn.Module]:
            return [norm(n_features), *MLPEncoder(n_features, width, 1, dropout, activation)]

        self.norm = norm(n_features)
        self.blocks = nn.ModuleList(
            nn.Sequential(*narrow(), Linear(width, n_features), Dropout(dropout, inplace=True))
            for _ in range(depth)
        )
        self.output = nn.Sequential(*narrow())

    def forward(self, x: Tensor) -> Tensor:
        """Map patients × features to patients × width."""
        blocks = list(self.blocks)
        in_full = x.is_cpu and not torch.is_autocast_enabled("cpu")
        if self.training and in_full and blocks and isinstance(self.norm, nn.LayerNorm):
            x = self._first_block(x, self.norm, blocks.pop(0))
        else:
            x = self.norm(x)
        for block in blocks:
            x = block(x).add_(x)
        return self.output(x)

    def _first_block(self, x: Tensor, first: nn.LayerNorm, block: Any) -> Tensor:
        """Fold both norms' gains into the first weights, which spares one product in nine."""
        gain, shift = first.weight, first.bias
        norm, linear, *rest = block
        x = nn.functional.layer_norm(x, x.shape[1:])
        mean, mixed = (x @ torch.stack([gain, 2 * gain * shift], 1) / len(gain)).unbind(1)
        mean = mean + shift.mean()
        square = x.square() @ gain.square() / len(gain) + mixed + shift.square().mean()
        weight = linear.weight * norm.weight
        hidden = product(x, weight * gain, weight @ shift) - mean[:, None] * weight.sum(1)
        hidden = hidden * (square - mean.square() + norm.eps).rsqrt()[:, None]
        hidden = hidden + linear.weight @ norm.bias + linear.bias
        return nn.Sequential(*rest)(hidden).addcmul_(x, gain).add_(shift)


class PrincipalComponents(nn.Module):
    """A frozen projection on a view's leading principal components.

    The estimator fits it to the training rows before the first step. The scores keep their
    relative sizes, and have a mean variance of 1.

    Parameters
    ----------
    n_features, n_components : int
        Numbers of inputs and outputs.
    """

    axes: Tensor
    offset: Tensor

    def __init__(self, n_features: int, n_components: int):
        super().__init__()
        self.register_buffer("axes", torch.zeros(n_features, n_components))
        self.register_buffer("offset", torch.zeros(n_components))

    def fit(self, x: Tensor) -> None:
        """Find the components of patients × features by randomised SVD."""
        if len(x) < 2 or not (unit := max(x.max(), -x.min())):
            return
        count = min(len(self.offset), len(x) - 1)
        x = x / unit  # so that no square overflows
        mean = x.mean(0)
        x -= mean
        _, singular, axes = torch.svd_lowrank(x, min(count + 10, *x.shape), niter=3)
        singular, axes = singular[:count], axes[:, :count]
        # Beyond the rank of the data, the axes are rounding error.
        if (real := singular > 1e-4 * singular[0].clamp(min=1)).any():
            size = singular[real].square().mean().sqrt()
            self.axes[:, :count] = axes * real * len(x) ** 0.5 / size
            self.offset.copy_(mean @ self.axes)
            self.axes /= unit

    def forward(self, x: Tensor) -> Tensor:
        """Return the scores."""
        return x @ self.axes - self.offset


class ViewEncoders(nn.Module):
    """One encoder per view, each run only on the patients who have its view.

    Parameters
    ----------
    encoders : mapping of str to Module
        Each maps patients × features to patients × any width.
    n_features : mapping of str to int
        The number of features in each view.

    Attributes
    ----------
    widths : dict of str to int
        Each encoder's number of outputs.
    """

    def __init__(self, encoders: Mapping[str, nn.Module], n_features: Mapping[str, int]):
        super().__init__()
        # A list, because torch refuses keys such as "rna.v2" or "train".
        self.layers = nn.ModuleList(map(MixedPrecision, encoders.values()))
        self.widths = {view: _width(view, encoders[view], n_features[view]) for view in encoders}

    def __getitem__(self, view: str) -> nn.Module:
        return self.layers[list(self.widths).index(view)].get_submodule("inner")

    def fit_components(self, table: Batch, rows: Rows) -> None:
        """Fit every :class:`PrincipalComponents` that an encoder starts with, on these rows."""
        for view in self.widths:
            first = next((m for m in self[view].modules() if not list(m.children())), None)
            if isinstance(first, PrincipalComponents):
                alone = Batch({view: table.views[view]}, {view: table.has[view]}, {})
                first.fit(alone.take(rows).views[view])

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return each view's hidden units, with the same rows as ``batch.views``."""
        hidden = {}
        for (view, width), encoder in zip(self.widths.items(), self.layers, strict=True):
            x = batch.views[view]
            if len(x) == 1 and self.training:  # a user's batch norm would refuse one row
                hidden[view] = encoder.eval()(x)
                encoder.train()
            else:
                hidden[view] = encoder(x) if len(x) else x.new_zeros(0, width)
        return hidden


def _width(view: str, encoder: nn.Module, n_features: int) -> int:
    rule = (
        f"The encoder factory of view {view!r} must take the number of features and return a "
        "torch module that maps patients × features to patients × units"
    )
    if not isinstance(encoder, nn.Module):
        raise ValueError(f"{rule}, but it returned {type(encoder).__name__}.")
    with torch.no_grad():
        output = encoder.eval()(torch.zeros(2, n_features))
    if not isinstance(output, Tensor) or output.ndim != 2 or len(output) != 2:
        raise ValueError(f"{rule}, but its output is not such a matrix.")
    return output.shape[1]


#: An encoder's name, or a function from the number of features to a module.
Encoder: TypeAlias = str | Callable[[int], nn.Module]
ACTIVATION = StrOptions(set(ACTIVATIONS))

#: The parameters that may differ by view, and the values that each takes.
BY_VIEW: dict[str, list[Any]] = {
    "encoder": [StrOptions({"cca", "pca", "residual", "mlp", "linear"}), callable],
    "width": [COUNT],
    "depth": [WHOLE],
    "n_principal": [COUNT],
    "dropout": [BELOW_ONE],
    "input_dropout": [BELOW_ONE],
    "activation": [ACTIVATION],
    "layer_norm": ["boolean", StrOptions({"auto"})],
}

# In a view of fewer features, layer normalisation erases much of the signal, and hidden units
# are so alike that whitening them magnifies noise.
NARROW = 16


def build_encoder(
    n_features: int,
    *,
    encoder: Encoder,
    width: int,
    depth: int,
    n_principal: int,
    dropout: float,
    input_dropout: float,
    activation: str,
    layer_norm: bool | str,
) -> nn.Module:
    """Return an untrained encoder for a view of ``n_features``."""
    if isinstance(encoder, nn.Module):
        raise ValueError(
            "encoder must be a factory, not a module, so that every fit starts afresh. "
            "Pass a function or class that takes the number of features."
        )
    if callable(encoder):
        return encoder(n_features)
    if encoder == "cca":
        raise ValueError("encoder='cca' is for the representations. Here, try 'pca'.")
    if encoder == "linear":
        return LinearEncoder(n_features, width)
    wide, shape = n_features >= NARROW, (width, depth, dropout, activation)
    if encoder == "pca":
        count = min(n_principal, n_features)
        layers = MLPEncoder(count, *shape) if wide else LinearEncoder(count, width)
        return nn.Sequential(PrincipalComponents(n_features, count), Dropout(input_dropout), layers)
    if encoder == "mlp":
        return nn.Sequential(Dropout(input_dropout), MLPEncoder(n_features, *shape))
    normalise = wide if layer_norm == "auto" else bool(layer_norm)
    return nn.Sequential(Dropout(input_dropout), ResidualEncoder(n_features, *shape, normalise))
