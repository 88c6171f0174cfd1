"""From format 1 to format 2: the survival heads."""

from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

State = dict[str, Any]

TYPES = {
    "heads.terms._base": "LinearTerm",
    "heads.terms._interaction": "Interaction",
    "heads._uncertainty": "Uncertainty",
    "core.prior": "Prior",
    "heads._fixed": "FixedCox",
    "heads.signature_cox": "SignatureCox",
    "heads.cause_specific": "CauseSpecific",
    "heads.terms._time": "TimeEffect",
    "heads.terms._spline": "Spline",
    "heads.adaptive_cox": "AdaptiveCox",
    "heads._baseline": "BaselineHazard",
    "heads.multiview_cox": "MultiViewCox",
    "heads.penalized_cox": "PenalizedCox",
    "heads.penalized_cox_cv": "PenalizedCoxCV",
    "heads.stack": "SurvivalStack",
    "metrics._scorers": "SurvivalScorer",
    "model_selection._split": "RepeatedSurvivalKFold",
}
RENAMED = {"Bends": "Spline"}


def _survival_head(state: State) -> None:
    if "baseline_" in state:
        state.update(time_unit_=None, endpoint_=None, recalibration_slope_=1.0)
        state["risk_tertiles_"] = np.zeros(0)


def _closed_form_head(state: State) -> None:
    """Turn the coefficients, the spline and the interactions into a list of terms."""
    if "coef_" not in state:
        return
    linear = stored_class("LinearTerm")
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


def stored_class(name: str) -> Any:
    """Return one of the classes above, which lie in a higher layer."""
    module = next(module for module, names in TYPES.items() if name in names.split())
    return getattr(import_module(f"sksurvomics.{module}"), name)


STEPS: dict[str, Callable[[State], None]] = {
    "SurvivalHead": _survival_head,
    "EvidenceHead": lambda state: state.update(prior=None, prior_trust_={}),
    "AdaptiveCox": lambda state: state.update(time_varying=False),
    "BaselineHazard": lambda state: state.update(cuts=np.zeros(0)),
    "SurvivalScorer": lambda state: state.update(cause=None),
    "ClosedFormHead": _closed_form_head,
}
