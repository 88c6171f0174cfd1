"""The steps to each format, for the survival heads."""

from collections.abc import Callable
from typing import Any

import numpy as np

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

TO_FORMAT_3: dict[str, Callable[[State], None]] = {}
