"""Survival models. The neural ones stay in their own modules, as they import torch."""

from sksurvomics.heads._base import SurvivalHead
from sksurvomics.heads._curves import (
    BeyondFollowUpWarning,
    median_survival_time,
    restricted_mean_survival_time,
)
from sksurvomics.heads._linear import LinearHead
from sksurvomics.heads._path import cox_path
from sksurvomics.heads.adaptive_cox import AdaptiveCox
from sksurvomics.heads.multiview_cox import MultiViewCox
from sksurvomics.heads.penalized_cox import PenalizedCox
from sksurvomics.heads.penalized_cox_cv import PenalizedCoxCV
from sksurvomics.heads.stack import SurvivalStack

__all__ = [
    "AdaptiveCox",
    "BeyondFollowUpWarning",
    "LinearHead",
    "MultiViewCox",
    "PenalizedCox",
    "PenalizedCoxCV",
    "SurvivalHead",
    "SurvivalStack",
    "cox_path",
    "median_survival_time",
    "restricted_mean_survival_time",
]
