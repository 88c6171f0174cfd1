"""From a fitted model to its entry in the record. A model is known by the methods that it has."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator

from sksurvomics import metrics
from sksurvomics.core.base import ViewEstimator
from sksurvomics.core.matching import fitted_columns, with_columns
from sksurvomics.core.outcome import rounded_up
from sksurvomics.core.views import CLINICAL, RESERVED, Features, split_name
from sksurvomics.core.walker import walk
from sksurvomics.cox import Floats
from sksurvomics.evaluation._record import HeldOutSet, Prediction, earliest_start
from sksurvomics.preprocessing import without_checks
from sksurvomics.transfer import final_head


def predict(
    model: BaseEstimator, X: Features, held: HeldOutSet, time_factor: float | None = 1.0
) -> Prediction:
    """Return what a model says of a set's patients, whose features are ``X``.

    ``time_factor`` turns the set's times into the model's. With None, no curve is read.
    """
    parts = walk(model)
    head, scaled = parts.head, parts.head_input(X)  # scaling is the slow part, and is done once
    found = Prediction(metrics.predict_risk(head, scaled))
    if _gives_log_hazards(final_head(model)):
        competing = metrics.model_cause(head) is not None
        found.log_hazard = metrics.predict_log_hazard(head, scaled) if competing else found.risk
    if time_factor is None or not held.has_probabilities:
        return found
    horizons, grid = held.settings.horizons, held.settings.grid
    times = np.append(horizons, metrics.within_follow_up(grid, held.followed)) * time_factor
    read = []

    def read_curves(given: Any) -> None:
        read.append(metrics.predict_incidence(head, scaled, times, given=given))

    try:
        needed = earliest_start(
            read_curves, None if held.given is None else held.given * time_factor
        )
    except metrics.NoCurvesError as error:
        if hasattr(head, "predict_survival_function"):  # such as Coxnet without a baseline
            warnings.warn(f"No Brier score, as the model gave no curves: {error}", stacklevel=1)
        return found
    if needed is not None:
        found.needs_given = needed if time_factor == 1 else rounded_up(needed / time_factor)
        return found
    curves = 1 - read[0] if held.curve_name == "survival" else read[0]
    found.curves, found.grid_curves = np.hsplit(curves, [len(horizons)])
    return found


def without_omics(model: BaseEstimator, X: Features) -> Floats | None:
    """Return the log hazards of the same patients with no assay; None unless the model has both."""
    parts, wanted = walk(model), fitted_columns(model)
    parts = next(iter(parts.members.values())) if metrics.model_cause(model) else parts
    takes_missing_views = all(isinstance(step, ViewEstimator) for _, step in parts.everything())
    if wanted is None or not (takes_missing_views and isinstance(X, pd.DataFrame)):
        return None
    views = np.array([split_name(name)[0] for name in wanted])
    reserved = np.isin(views, RESERVED)
    if CLINICAL not in views or reserved.all():
        return None
    blanked = with_columns(X, np.where(reserved, X.columns.get_indexer(wanted), -1), wanted)
    return metrics.predict_log_hazard(without_checks(model), blanked)


def _gives_log_hazards(head: BaseEstimator) -> bool:
    """Whether a head has a baseline hazard, or coefficients and hazards as Cox models do."""
    is_cox = hasattr(head, "coef_") and hasattr(head, "predict_cumulative_hazard_function")
    return is_cox or hasattr(head, "baseline_")
