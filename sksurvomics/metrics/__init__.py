"""Scores for survival predictions, and scorers for scikit-learn."""

from sksurvomics.metrics._brier import brier_score, integrated_brier_score
from sksurvomics.metrics._calibration import calibration_curve
from sksurvomics.metrics._concordance import concordance_index, cumulative_auc, uno_concordance
from sksurvomics.metrics._curves import aalen_johansen, kaplan_meier, observed_curve
from sksurvomics.metrics._horizons import default_horizon, default_times, within_follow_up
from sksurvomics.metrics._inputs import check_risk, check_times, scored_outcome
from sksurvomics.metrics._pairs import Pairs
from sksurvomics.metrics._predictions import (
    model_cause,
    predict_incidence,
    predict_risk,
    predict_risk_at,
    predict_survival,
)
from sksurvomics.metrics._scorers import concordance_scorer, make_survival_scorer

__all__ = [
    "Pairs",
    "aalen_johansen",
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
    "kaplan_meier",
    "make_survival_scorer",
    "model_cause",
    "observed_curve",
    "predict_incidence",
    "predict_risk",
    "predict_risk_at",
    "predict_survival",
    "scored_outcome",
    "uno_concordance",
    "within_follow_up",
]
