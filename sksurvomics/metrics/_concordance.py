"""Harrell's concordance."""

import warnings
from typing import Any

from numpy.typing import ArrayLike
from sklearn.exceptions import UndefinedMetricWarning

from sksurvomics._outcome import check_weight, check_y
from sksurvomics._views import strata_of
from sksurvomics.metrics._pairs import Pairs, check_risk


def concordance_index(
    y: Any, risk: ArrayLike, *, strata: Any = None, sample_weight: ArrayLike | None = None
) -> float:
    """Return Harrell's C."""
    event, time = check_y(y, need_events=False)
    weight = check_weight(sample_weight, len(event))
    pairs = Pairs(event, time, strata)
    concordant, total = pairs.count(pairs.ranks(check_risk(risk, len(event))), weight, weight)
    if total == 0:
        warnings.warn("No pair is comparable.", UndefinedMetricWarning, stacklevel=2)
        return float("nan")
    return concordant / total


def concordance_scorer(estimator: Any, X: Any, y: Any, sample_weight: Any = None) -> float:
    """Score an estimator by Harrell's C."""
    risk = estimator.predict(X)
    return concordance_index(y, risk, strata=strata_of(X), sample_weight=sample_weight)
