"""The steps from each stored format to the next. No other code knows what an old file holds.

A step edits an object's stored state, a dict of its attributes, before the object is built. It
also applies to subclasses. Objects inside that state are already built, and up to date.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from sksurvomics.core.walker import walk
from sksurvomics.io.saved._trusted import own_class

State = dict[str, Any]
Steps = dict[str, Callable[[State], None]]  # by the name of a class in the new format


def _survival_head(state: State) -> None:
    if "baseline_" in state:
        state.update(time_unit_=None, endpoint_=None, recalibration_slope_=1.0)
        state["risk_tertiles_"] = np.zeros(0)


def _closed_form_head(state: State) -> None:
    """Turn the coefficients, the spline and the interactions into a list of terms."""
    if "coef_" not in state:
        return
    linear = own_class("LinearTerm")
    coef = state.pop("coef_")
    strong = state.pop("sparse_coef_", 0 * coef)
    views = {view: at for view, at in state["views_"].items() if view != "strata"}
    kind = "ridge" if "theta_" in state else "linear"
    terms = [linear(kind, view, at, (coef - strong)[at]) for view, at in views.items()]
    for view, at in views.items():
        if len(at := at[strong[at] != 0]):
            terms.append(linear("strong features", view, at, strong[at]))
    terms += [state.pop("bends_", None), *state.pop("interactions_", [])]
    state["uncertainty_"] = None
    state["terms_"] = [term for term in terms if term is not None]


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


TO_FORMAT_2: Steps = {
    "SurvivalHead": _survival_head,
    "EvidenceHead": lambda state: state.update(prior=None, prior_trust_={}),
    "AdaptiveCox": lambda state: state.update(time_varying=False),
    "BaselineHazard": lambda state: state.update(cuts=np.zeros(0)),
    "SurvivalScorer": lambda state: state.update(cause=None),
    "ClosedFormHead": _closed_form_head,
    "NeuralEstimator": _drop_version,
    "NeuralHead": _list_ignored_views,
    "Representation": _list_ignored_views,
    "DLVPM": _drop_training_flags,
    "CategoryEncoder": _category_encoder,
    "NumberEncoder": _number_encoder,
    "NumericScaler": _numeric_scaler,
    "ViewScaler": _view_scaler,
}


def _describe_outcome(state: State) -> None:
    if "baseline_" in state:
        state.update(cause_names_=None, outcome_digest_="", cohorts_={}, recalibrated_on_={})


def _no_unidentified(state: State) -> None:
    if "mean_" in state:
        state["unidentified_"] = np.zeros((0, len(state["mean_"])))


def _covariance(state: State) -> None:
    """Join the standard errors and the posterior's covariances; NaN for what is not known."""
    if "standard_error_" not in state:
        return
    errors, posterior = state.pop("standard_error_"), state["uncertainty_"]
    state.update(covariance_=None, _unpenalised=errors is not None)
    if errors is None:
        return
    state["covariance_"] = covariance = np.full((len(errors), len(errors)), np.nan)
    if posterior is not None and posterior.terms:
        at = np.concatenate([term.columns for term in posterior.terms])
        axes = block_diag(*(term.coef for term in posterior.terms))
        covariance[np.ix_(at, at)] = axes @ posterior.covariance @ axes.T
    np.fill_diagonal(covariance, errors**2)
    state["unidentified_"] = np.eye(len(errors))[np.isnan(errors)]


def _cause_specific(state: State) -> None:
    """Keep the times and labels that were read from the members. There are no cut-offs."""
    if "estimators_" not in state:
        return
    heads = {cause: walk(model).head for cause, model in state["estimators_"].items()}
    first, shares = next(iter(heads.values())), np.linspace(0, 0.75, 31)[1:]
    state.update(time_unit_=first.time_unit_, endpoint_=first.endpoint_, cause_names_=None)
    state["unique_times_"] = np.unique(np.concatenate([h.unique_times_ for h in heads.values()]))
    state["_ranking_times"] = {k: np.quantile(h.unique_times_, shares) for k, h in heads.items()}
    state["_tertiles"] = dict.fromkeys(heads, np.zeros(0))


def _move_fallback(state: State) -> None:
    if "_network" in state:
        state["_fallback"] = state["_network"]["weights"].pop("fallback")[: state["n_components_"]]


def _no_omics_start(state: State) -> None:
    state["omics_start"] = False
    if "_built_with" in state:
        state["_built_with"]["omics_start"] = False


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


TO_FORMAT_3: Steps = {
    "SurvivalHead": _describe_outcome,
    "ClosedFormHead": _no_unidentified,
    "PenalizedCox": _covariance,
    "CauseSpecific": _cause_specific,
    "BaselineHazard": lambda state: state.update(thin=np.zeros((0, 3))),
    "Uncertainty": lambda state: state.update(flattening=0.0),
    "Representation": _move_fallback,
    "NeuralHead": _no_omics_start,
    "Adaptation": _adaptation,
    "CategoryEncoder": _category_encoder_has_facts,
    "Encoder": lambda state: state.update(summary={}),
    "MatchFeatures": _match_features,
    "NumberEncoder": _number_encoder_has_tails,
    "NumericScaler": _scaler_states_what_it_knows,
}

#: By the format that each leads to: the steps, and the classes' new names.
MIGRATIONS = {2: TO_FORMAT_2, 3: TO_FORMAT_3}
_RENAMED = {2: {"Bends": "Spline"}}
FORMAT_VERSION = max(MIGRATIONS)


def current_name(name: str, version: int) -> str:
    """Return today's name of a class that was stored in format ``version``."""
    for target, renamed in _RENAMED.items():
        if target > version:
            name = renamed.get(name, name)
    return name


def migrate(cls: type, state: State, version: int) -> State:
    """Bring the state of an object of class ``cls`` from format ``version`` to the current one."""
    ours = [base for base in reversed(cls.__mro__) if base.__module__.startswith("sksurvomics.")]
    for target, steps in MIGRATIONS.items():
        for base in ours:
            if target > version and base.__name__ in steps:
                steps[base.__name__](state)
    return state
