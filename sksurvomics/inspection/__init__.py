"""What a model's predictions rest on: features and views, hazard ratios, and its formula."""

from sksurvomics.inspection._explain import Attributions, CompletenessWarning, explain
from sksurvomics.inspection._formula import (
    ANY_OTHER,
    MOST_NONLINEAR_COLUMNS,
    RISK,
    Z_SCORE,
    as_formula,
    formula,
)
from sksurvomics.inspection._hazard_ratios import hazard_ratios, time_effects
from sksurvomics.inspection._importance import view_importance

__all__ = [
    "ANY_OTHER",
    "MOST_NONLINEAR_COLUMNS",
    "RISK",
    "Z_SCORE",
    "Attributions",
    "CompletenessWarning",
    "as_formula",
    "explain",
    "formula",
    "hazard_ratios",
    "time_effects",
    "view_importance",
]
