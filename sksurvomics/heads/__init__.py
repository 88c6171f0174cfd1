"""Survival models. The neural ones stay in their own modules, as they import torch."""

from sksurvomics.heads._base import SurvivalHead
from sksurvomics.heads._baseline import UnseenStratumWarning
from sksurvomics.heads._closed_form import ClosedFormHead
from sksurvomics.heads._curves import (
    median_survival_time,
    restricted_mean_survival_time,
)
from sksurvomics.heads._intervals import predict_interval
from sksurvomics.heads._path import cox_path
from sksurvomics.heads._patients import repeated_patients
from sksurvomics.heads._proportional_hazards import check_proportional_hazards
from sksurvomics.heads._recalibrate import recalibrate
from sksurvomics.heads.adaptive_cox import AdaptiveCox, clinical_null_model
from sksurvomics.heads.benefit_cox import BenefitCox, check_randomised, read_arms, two_arms
from sksurvomics.heads.cause_specific import CauseSpecific
from sksurvomics.heads.multiview_cox import MultiViewCox
from sksurvomics.heads.penalized_cox import PenalizedCox
from sksurvomics.heads.penalized_cox_cv import PenalizedCoxCV
from sksurvomics.heads.signature_cox import SignatureCox
from sksurvomics.heads.stack import SurvivalStack
from sksurvomics.heads.terms import quadratic_attribution
from sksurvomics.metrics import BeyondFollowUpWarning

__all__ = [
    "AdaptiveCox",
    "BenefitCox",
    "BeyondFollowUpWarning",
    "CauseSpecific",
    "ClosedFormHead",
    "MultiViewCox",
    "PenalizedCox",
    "PenalizedCoxCV",
    "SignatureCox",
    "SurvivalHead",
    "SurvivalStack",
    "UnseenStratumWarning",
    "check_proportional_hazards",
    "check_randomised",
    "clinical_null_model",
    "cox_path",
    "median_survival_time",
    "predict_interval",
    "quadratic_attribution",
    "read_arms",
    "recalibrate",
    "repeated_patients",
    "restricted_mean_survival_time",
    "two_arms",
]
