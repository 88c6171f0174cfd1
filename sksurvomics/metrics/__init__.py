"""Scores for survival predictions, and scorers for scikit-learn."""

from sksurvomics.metrics._concordance import (
    concordance_index,
    cumulative_auc,
    roc_curve,
    uno_concordance,
)
from sksurvomics.metrics._curves import (
    LifeTable,
    aalen_johansen,
    kaplan_meier,
    known_from,
    median_follow_up,
    observed_curve,
    step_values,
)
from sksurvomics.metrics._estimates import (
    MetricEstimate,
    PooledEstimate,
    pool_estimates,
    wald_table,
    with_interval,
)
from sksurvomics.metrics._groups import cox_ratios, gray_test, logrank_test
from sksurvomics.metrics._inputs import (
    check_risk,
    default_horizon,
    default_times,
    scored_outcome,
    within_follow_up,
)
from sksurvomics.metrics._pairs import Pairs
from sksurvomics.metrics._predictions import (
    BeyondFollowUpWarning,
    NoCurvesError,
    model_cause,
    predict_incidence,
    predict_log_hazard,
    predict_risk,
    predict_risk_at,
    predict_survival,
    risk_of_incidence,
)
from sksurvomics.metrics._probabilities import (
    brier_score,
    calibration_curve,
    calibration_slope,
    integrated_brier_score,
    net_benefit,
    observed_over_expected,
)
from sksurvomics.metrics._scorers import concordance_scorer, make_survival_scorer

__all__ = [
    "BeyondFollowUpWarning",
    "LifeTable",
    "MetricEstimate",
    "NoCurvesError",
    "Pairs",
    "PooledEstimate",
    "aalen_johansen",
    "brier_score",
    "calibration_curve",
    "calibration_slope",
    "check_risk",
    "concordance_index",
    "concordance_scorer",
    "cox_ratios",
    "cumulative_auc",
    "default_horizon",
    "default_times",
    "gray_test",
    "integrated_brier_score",
    "kaplan_meier",
    "known_from",
    "logrank_test",
    "make_survival_scorer",
    "median_follow_up",
    "model_cause",
    "net_benefit",
    "observed_curve",
    "observed_over_expected",
    "pool_estimates",
    "predict_incidence",
    "predict_log_hazard",
    "predict_risk",
    "predict_risk_at",
    "predict_survival",
    "risk_of_incidence",
    "roc_curve",
    "scored_outcome",
    "step_values",
    "uno_concordance",
    "wald_table",
    "with_interval",
    "within_follow_up",
]
