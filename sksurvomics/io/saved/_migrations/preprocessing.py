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
    state.update(range=None, codes=[], ignored=False)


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


def _scaler_states_what_it_knows(state: State) -> None:
    caps = {"auto": (-4.0, 4.0), "minmax": (0.0, 1.0)}
    state["caps"] = caps.get(state["method"], (-np.inf, np.inf))
    state["counts"] = bool(len(state["reference"]))
    scale = 1 / np.where(state["gain"] > 0, state["gain"], np.nan)
    # The scale of a column with two values is half their step, or the deviation of a share.
    share = state["centre"] % 1
    two_values = (scale == 0.5) | np.isclose(scale**2, share * (1 - share), atol=0)
    as_given = state["log"] is None and not len(state["rank_values"])
    state["binary"] = two_values & as_given
    if not state["deviation"].any():
        state["deviation"] = np.nan_to_num(scale)
    ranges, values = state.pop("ranges"), state.pop("values")
    n_patients, risk_variance = state.pop("n_patients"), state.pop("risk_variance")
    tails = {name: [[5, *ends]] for name, ends in (ranges or {}).items()} or _ANY_PATIENTS
    state["profile"] = None
    if ranges is not None:
        state["profile"] = {
            "n_patients": n_patients or np.inf,
            "values": "decimals" if values == "decimal" else values,
            "tails": {name: np.array(rows) for name, rows in tails.items()},
            # Two genes have a squared correlation of about 0.02.
            "risk_variance": risk_variance or 1 + 0.02 * np.count_nonzero(state["gain"]),
        }


# For a scaler that stored nothing of its patients: what any of them, or any ten, may have had.
_ANY_PATIENTS = {
    "distance": [[1, 0, 3.8], [5, 0, 2]],
    "level": [[1, -3.8, 3.8], [5, -1, 1]],
    "blank": [[1, 0, 1], [5, 0, 0.1]],
    "zero": [[1, 0, 1]],
}


def _number_encoder_has_tails(state: State) -> None:
    ends, scaler = state.pop("range"), state["scaler"]
    state.update(unit=None, title=None, tails=None if ends is None else np.array([[5, *ends]]))
    state["feature"] = state["names"][0].split("__", 1)[-1]
    if ends is None and scaler.gain[0]:  # the mean and scale suggest a range, but bound no patient
        mean, scale = scaler.mean_and_scale(0)
        ends = mean + scale * np.array([-2.5, 2.5])
        ends = np.expm1(ends) if scaler.log else ends
        state["tails"] = np.array([[1, -np.inf, np.inf], [5, *ends]])


def _match_features(state: State) -> None:
    state.update(recode=None, units=None)
    if "sources_" in state:
        state.update(declared_={}, converted_=[])


def _category_encoder_has_facts(state: State) -> None:
    # The number of labels that were not kept is unknown, so any lone one may be a training label.
    state.update(unit=None, title=None, n_rare=10**9, listed=False)
    name, levels = state["names"][0], state["levels"]
    name = name[: -len(levels[1])].rstrip(">=") if len(levels) > 1 else name
    state["feature"] = name.split("__", 1)[-1]


def _adaptation(state: State) -> None:
    for row in state["_views"].values():
        row["stretch"] = np.nan


TO_FORMAT_3: dict[str, Callable[[State], None]] = {
    "Adaptation": _adaptation,
    "CategoryEncoder": _category_encoder_has_facts,
    "Encoder": lambda state: state.update(summary={}),
    "MatchFeatures": _match_features,
    "NumberEncoder": _number_encoder_has_tails,
    "NumericScaler": _scaler_states_what_it_knows,
}
