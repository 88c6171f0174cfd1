"""Scores for survival predictions, and scorers for scikit-learn."""

from sksurvomics.metrics._calibration import brier_score, calibration_curve, integrated_brier_score
from sksurvomics.metrics._censoring import check_times, default_horizon, default_times
from sksurvomics.metrics._concordance import concordance_index, cumulative_auc, uno_concordance
from sksurvomics.metrics._pairs import Pairs, check_risk
from sksurvomics.metrics._predictions import predict_risk, predict_survival
from sksurvomics.metrics._scorers import concordance_scorer, make_survival_scorer, within_follow_up

__all__ = [
    "Pairs",
    "brier_score",
    "calibration_curve",
    "check_risk",
    "check_times",
    "concordance_index",
    "concordance_scorer",
    "cumulative_auc",
    "default_horizon",
    "default_times",
    "integrated_brier_score",
    "make_survival_scorer",
    "predict_risk",
    "predict_survival",
    "uno_concordance",
    "within_follow_up",
]
