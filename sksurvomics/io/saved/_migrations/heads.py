"""The steps to each format, for the survival heads."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from sksurvomics.core.walker import walk
from sksurvomics.io.saved._trusted import own_class

State = dict[str, Any]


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


TO_FORMAT_2: dict[str, Callable[[State], None]] = {
    "SurvivalHead": _survival_head,
    "EvidenceHead": lambda state: state.update(prior=None, prior_trust_={}),
    "AdaptiveCox": lambda state: state.update(time_varying=False),
    "BaselineHazard": lambda state: state.update(cuts=np.zeros(0)),
    "SurvivalScorer": lambda state: state.update(cause=None),
    "ClosedFormHead": _closed_form_head,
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


TO_FORMAT_3: dict[str, Callable[[State], None]] = {
    "SurvivalHead": _describe_outcome,
    "ClosedFormHead": _no_unidentified,
    "PenalizedCox": _covariance,
    "CauseSpecific": _cause_specific,
    "BaselineHazard": lambda state: state.update(thin=np.zeros((0, 3))),
    "Uncertainty": lambda state: state.update(flattening=0.0),
}
