"""The steps to each format, for the neural estimators."""

from collections.abc import Callable
from typing import Any

State = dict[str, Any]


def _drop_version(state: State) -> None:
    if "_network" in state:
        del state["_network"]["version"]  # it was always 1


def _list_ignored_views(state: State) -> None:
    if "_network" in state:
        used = zip(state["omics_views_"], state["_network"]["weights"].pop("used"), strict=True)
        state["_ignored_views"] = [view for view, is_used in used if not is_used]
        state.pop("_used", None)


def _drop_training_flags(state: State) -> None:
    if "_network" in state:
        for view in range(len(state["omics_views_"])):
            del state["_network"]["weights"][f"norms.{view}.started"]


def _move_fallback(state: State) -> None:
    if "_network" in state:
        state["_fallback"] = state["_network"]["weights"].pop("fallback")[: state["n_components_"]]


def _no_omics_start(state: State) -> None:
    state["omics_start"] = False
    if "_built_with" in state:
        state["_built_with"]["omics_start"] = False


TO_FORMAT_2: dict[str, Callable[[State], None]] = {
    "NeuralEstimator": _drop_version,
    "NeuralHead": _list_ignored_views,
    "Representation": _list_ignored_views,
    "DLVPM": _drop_training_flags,
}

TO_FORMAT_3: dict[str, Callable[[State], None]] = {
    "Representation": _move_fallback,
    "NeuralHead": _no_omics_start,
}
