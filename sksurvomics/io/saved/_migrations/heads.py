"""From format 1 to format 2: the survival heads."""

from collections.abc import Callable
from typing import Any

State = dict[str, Any]

TYPES = {
    "heads._bends": "Bends",
    "heads._interactions": "Interaction",
    "heads.adaptive_cox": "AdaptiveCox",
    "heads._curves": "BaselineHazard",
    "heads.multiview_cox": "MultiViewCox",
    "heads.penalized_cox": "PenalizedCox",
    "heads.penalized_cox_cv": "PenalizedCoxCV",
    "heads.stack": "SurvivalStack",
    "metrics._scorers": "SurvivalScorer",
    "model_selection._split": "RepeatedSurvivalKFold",
}
RENAMED: dict[str, str] = {}


def _survival_head(state: State) -> None:
    if "baseline_" in state:
        state.update(time_unit_=None, endpoint_=None)


STEPS: dict[str, Callable[[State], None]] = {"SurvivalHead": _survival_head}
