"""From format 1 to format 2: the neural estimators."""

from collections.abc import Callable
from typing import Any

State = dict[str, Any]

TYPES = {
    "heads.deep_cox": "DeepCox",
    "heads.vae_cox": "VAECox",
    "nn._encoders": "LinearEncoder MLPEncoder ResidualEncoder",
    "representation.clip": "CLIP",
    "representation.dgcca": "DGCCA",
    "representation.dlvpm": "DLVPM",
    "representation.lejepa": "LeJEPA",
    "representation.vicreg": "VICReg",
}
RENAMED: dict[str, str] = {}


def _neural_estimator(state: State) -> None:
    """Drop the network's own version number, which was always 1."""
    if "_network" in state:
        del state["_network"]["version"]


STEPS: dict[str, Callable[[State], None]] = {"NeuralEstimator": _neural_estimator}
