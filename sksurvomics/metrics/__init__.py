"""Scores for survival predictions, and scorers for scikit-learn."""

from sksurvomics.metrics._brier import brier_score, integrated_brier_score
from sksurvomics.metrics._calibration import calibration_curve, observed_over_expected
from sksurvomics.metrics._concordance import concordance_index, cumulative_auc, uno_concordance
from sksurvomics.metrics._curves import aalen_johansen, kaplan_meier, observed_curve
from sksurvomics.metrics._decision import net_benefit
from sksurvomics.metrics._estimates import (
    MetricEstimate,
    PooledEstimate,
    pool_estimates,
    with_interval,
)
from sksurvomics.metrics._follow_up import logrank_test, median_follow_up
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
from sksurvomics.metrics._slope import calibration_slope

__all__ = [
    "MetricEstimate",
    "Pairs",
    "PooledEstimate",
    "aalen_johansen",
    "brier_score",
    "calibration_curve",
    "calibration_slope",
    "check_risk",
    "check_times",
    "concordance_index",
    "concordance_scorer",
    "cumulative_auc",
    "default_horizon",
    "default_times",
    "integrated_brier_score",
    "kaplan_meier",
    "logrank_test",
    "make_survival_scorer",
    "median_follow_up",
    "model_cause",
    "net_benefit",
    "observed_curve",
    "observed_over_expected",
    "pool_estimates",
    "predict_incidence",
    "predict_risk",
    "predict_risk_at",
    "predict_survival",
    "scored_outcome",
    "uno_concordance",
    "with_interval",
    "within_follow_up",
]
