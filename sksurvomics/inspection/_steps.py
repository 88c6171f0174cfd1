"""What explanation needs to know about the steps of a model."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import preprocessing
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis

from sksurvomics.core.matching import input_names
from sksurvomics.core.views import Views, parse_views
from sksurvomics.core.walker import walk
from sksurvomics.heads import LinearHead
from sksurvomics.preprocessing import PresenceFlags

# Each of these computes a column from the input column of the same name alone.
_KEEP_NAMES = (
    PresenceFlags,
    SelectorMixin,
    SimpleImputer,
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.PowerTransformer,
    preprocessing.QuantileTransformer,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)


def model_views(model: Any, X: Any) -> Views:
    """Split ``X`` as the model does: by prefix, or else by its first step's ``views``."""
    steps = walk(model).steps
    return parse_views(X, getattr(steps[0], "views", None) if steps else None)


def is_columnwise(step: Any) -> bool:
    """Whether each of a step's output columns stands for at most one input column."""
    return hasattr(step, "source_columns") or isinstance(step, _KEEP_NAMES)


def source_columns(step: Any) -> NDArray[np.intp]:
    """Return the input position of each output column; -1 for a flag of what is missing."""
    if hasattr(step, "source_columns"):
        return step.source_columns()
    return pd.Index(input_names(step)).get_indexer(step.get_feature_names_out())


def is_network(step: Any) -> bool:
    """Whether a step has a differentiable ``forward(views, present)``."""
    return hasattr(step, "forward") and hasattr(step, "views_")


def reads_numbers(steps: list[Any]) -> bool:
    """Whether the steps are just a head or a network, which takes every feature as a number."""
    first, *rest = steps
    return not rest and (is_network(first) or risk_gradient(first) is not None)


def risk_gradient(head: Any) -> Callable[[Any], NDArray[np.float64]] | None:
    """Return the gradient function of a linear or quadratic head; None for any other."""
    if hasattr(head, "risk_gradient"):
        return head.risk_gradient
    if isinstance(head, LinearHead | CoxPHSurvivalAnalysis):
        return lambda X: np.broadcast_to(head.coef_, X.shape)
    if isinstance(head, CoxnetSurvivalAnalysis):  # it predicts with its last penalty
        return lambda X: np.broadcast_to(head.coef_[:, -1], X.shape)
    return None
