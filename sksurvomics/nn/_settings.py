"""From an estimator's encoder parameters to one view's encoder."""

from collections.abc import Callable
from typing import Any, TypeAlias

from torch import nn

from sksurvomics.core.base import BELOW_ONE, COUNT, WHOLE, StrOptions
from sksurvomics.nn._encoders import LinearEncoder, MLPEncoder, PrincipalComponents, ResidualEncoder
from sksurvomics.nn._layers import ACTIVATIONS, Dropout

#: An encoder's name, or a function from the number of features to a module.
Encoder: TypeAlias = str | Callable[[int], nn.Module]
ACTIVATION = StrOptions(set(ACTIVATIONS))

#: The parameters that may differ by view, and the values that each takes.
BY_VIEW: dict[str, list[Any]] = {
    "encoder": [StrOptions({"pca", "residual", "mlp", "linear"}), callable],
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
_NARROW = 16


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
    if encoder == "linear":
        return LinearEncoder(n_features, width)
    wide, shape = n_features >= _NARROW, (width, depth, dropout, activation)
    if encoder == "pca":
        count = min(n_principal, n_features)
        layers = MLPEncoder(count, *shape) if wide else LinearEncoder(count, width)
        return nn.Sequential(PrincipalComponents(n_features, count), Dropout(input_dropout), layers)
    if encoder == "mlp":
        return nn.Sequential(Dropout(input_dropout), MLPEncoder(n_features, *shape))
    normalise = wide if layer_norm == "auto" else bool(layer_norm)
    return nn.Sequential(Dropout(input_dropout), ResidualEncoder(n_features, *shape, normalise))
