"""The steps to each format, for the scalers and selectors."""

from collections.abc import Callable
from typing import Any

import numpy as np

State = dict[str, Any]


def _category_encoder(state: State) -> None:
    # 0.1.0 stored no order, and gave every unseen label the training mean.
    order = state.pop("scale", None)
    state.update(order=order or [], graded=order == [], ignored=False)
    # The output columns' names end in the labels as they were written, but for the reference.
    pairs = zip(state["names"], state["levels"][1:], strict=False)
    written = [name[-len(key) :] for name, key in pairs]
    state["spellings"] = state["levels"][:1] + written


def _numeric_scaler(state: State) -> None:
    count = len(state["kept"])
    state.update(rank_values=np.zeros(0), used=np.zeros(0, dtype=bool), stretch=1.0, missing=False)
    state.update(ranges={}, values=None, n_patients=0, risk_variance=0.0, deviation=np.zeros(count))
    if not state["quantiles"].size:
        state["quantiles"] = np.zeros((count, 0))


def _number_encoder(state: State) -> None:
    """Guess the range of the training values, which was not stored, from their mean and scale."""
    state.update(range=None, codes=[], ignored=False)
    if (scaler := state["scaler"]).gain[0]:
        mean, scale = scaler.mean_and_scale(0)
        limits = mean + scale * np.array([-2.5, 2.5])
        state["range"] = tuple((np.expm1(limits) if scaler.log else limits).tolist())


def _view_scaler(state: State) -> None:
    state.update(per_feature=False, check=True)
    if "scalers_" in state:
        state["scalers_"] = {view: {"": scaler} for view, scaler in state["scalers_"].items()}
        state.update(trained_=None, imputed_=[])


TO_FORMAT_2: dict[str, Callable[[State], None]] = {
    "CategoryEncoder": _category_encoder,
    "NumberEncoder": _number_encoder,
    "NumericScaler": _numeric_scaler,
    "ViewScaler": _view_scaler,
}

TO_FORMAT_3: dict[str, Callable[[State], None]] = {}
