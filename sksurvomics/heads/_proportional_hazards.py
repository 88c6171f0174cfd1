"""The test of proportional hazards."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.base import BaseEstimator

from sksurvomics.core.outcome import Target, as_outcome
from sksurvomics.core.views import Features, parse_views
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats, PartialLikelihood, information, newton
from sksurvomics.metrics import model_cause, predict_log_hazard


def check_proportional_hazards(model: BaseEstimator, X: Features, y: Target) -> pd.DataFrame:
    """Test whether the effect of any model's risk drifts with time.

    The risk enters a Cox model as its only column, and its scaled Schoenfeld residuals are tested
    against the rank of event time. Use held-out patients: an overfitted risk drifts by itself.

    This is Grambsch and Therneau's approximate test, as in lifelines with ``time_transform="rank"``
    and in R's ``cox.zph`` before survival 3.0. Later versions of ``cox.zph`` compute an exact score
    test, by default against the Kaplan–Meier estimate, so their p-values differ somewhat.

    Parameters
    ----------
    model : estimator, pipeline or search
        Fitted.
    X : DataFrame or array of shape (n_patients, n_features)
        Patients, with any strata.
    y : structured array or DataFrame
        Their outcomes.

    Returns
    -------
    DataFrame
        ``chi2``, ``df`` and ``p_value``, in the row ``"risk"``. A small p-value speaks against
        proportional hazards.

    References
    ----------
    Grambsch and Therneau (1994). Proportional hazards tests and diagnostics based on weighted
    residuals. Biometrika 81:515.
    """
    parts, risk, cause = walk(model), predict_log_hazard(model, X), model_cause(model)
    strata = parse_views(X, getattr(parts.steps[0], "views", None)).strata()
    outcome = as_outcome(y, X, strata=strata, entry=True, causes=cause is not None)
    if not np.ptp(risk):
        raise ValueError("The model gives every patient the same risk, so nothing can drift.")
    cox = PartialLikelihood(outcome.of_cause(cause or 1), getattr(parts.head, "ties", "efron"))
    Z = stats.zscore(risk)[:, None]
    fitted = Z @ newton(Z, cox, np.full(1, 1e-9)).coef
    return schoenfeld_test(Z, fitted, cox, ["risk"]).iloc[:1]


def schoenfeld_test(
    Z: Floats, risk: Floats, cox: PartialLikelihood, names: list[str]
) -> pd.DataFrame:
    """Test each column, then all, for a trend of its effect in the rank of event time."""
    likelihood, sets = cox.at(risk), cox.outcome.risk_sets
    event_times = np.sort(cox.time[cox.event])
    if event_times[0] == event_times[-1]:
        raise ValueError("The test needs events at two different times or more.")
    # Ranks from 0 to 1; tied events share theirs.
    before, until = (np.searchsorted(event_times, cox.time, side) for side in ("left", "right"))
    rank = (before + until) / 2 / len(event_times)
    expected = likelihood.weighted_expected(rank[sets.order[sets.starts[:-1]]])
    trend = (rank * cox.event - expected + likelihood.gradient / 2) @ Z
    covariance = np.linalg.inv(information(Z, likelihood))
    scaled = covariance @ trend
    statistic = np.append(scaled**2 / covariance.diagonal(), trend @ scaled) / rank[cox.event].var()
    df = np.append(np.ones(len(names), dtype=int), len(names))
    table = {"chi2": statistic, "df": df, "p_value": stats.chi2.sf(statistic, df)}
    return pd.DataFrame(table, index=pd.Index([*names, "global"], name="feature"))
