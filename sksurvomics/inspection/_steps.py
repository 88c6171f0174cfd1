"""What explanation needs to know about the steps of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import preprocessing
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.utils.validation import check_is_fitted
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis

from sksurvomics.core.matching import input_names
from sksurvomics.core.views import Features, Views, parse_views
from sksurvomics.core.walker import walk
from sksurvomics.heads import CauseSpecific, ClosedFormHead, quadratic_attribution
from sksurvomics.preprocessing import MatchFeatures, PresenceFlags

if TYPE_CHECKING:
    from torch import Tensor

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


@runtime_checkable
class Columnwise(Protocol):
    """A step that says which input column each of its output columns stands for."""

    def source_columns(self) -> NDArray[np.intp]:
        """Return those positions."""


@runtime_checkable
class Network(Protocol):
    """A step whose output is a differentiable function of its views."""

    views_: dict[str, NDArray[np.intp]]

    def forward(self, views: dict[str, "Tensor"], present: dict[str, "Tensor"]) -> "Tensor":
        """Return the risk, or the embedding."""


@runtime_checkable
class HasGradient(Protocol):
    """A quadratic head of the user's own."""

    def risk_gradient(self, X: Features) -> NDArray[np.float64]:
        """Return the derivative of each patient's risk in each column."""


def risk_steps(model: BaseEstimator, cause: int | None = None) -> list[BaseEstimator]:
    """Return the fitted steps that give ``predict``, or the risk of another competing cause."""
    if isinstance(model, str):
        raise ValueError(f"This needs a fitted model: make_model({model!r}).fit(X, y).")
    check_is_fitted(model)
    *front, head = walk(model).steps
    if not isinstance(head, CauseSpecific):
        if cause is not None:
            raise ValueError("This model has no competing causes. Leave out cause=.")
        return [*front, head]
    if cause not in (None, *head.estimators_):
        raise ValueError(f"The model has no cause {cause!r}. It has {list(head.estimators_)}.")
    return [*front, *walk(head.estimator_ if cause is None else head.estimators_[cause]).steps]


def model_views(model: BaseEstimator, X: Features) -> Views:
    """Split ``X`` as the model does: by prefix, or else by its first step's ``views``."""
    steps = walk(model).steps
    return parse_views(X, getattr(steps[0], "views", None) if steps else None)


def is_columnwise(step: BaseEstimator) -> bool:
    """Whether each of a step's output columns stands for at most one input column."""
    return isinstance(step, (Columnwise, *_KEEP_NAMES))


def source_columns(step: BaseEstimator) -> NDArray[np.intp]:
    """Return the input position of each output column; -1 for a flag of what is missing."""
    if isinstance(step, Columnwise):
        return step.source_columns()
    return pd.Index(input_names(step)).get_indexer(step.get_feature_names_out())


def step_input(previous: BaseEstimator, step: BaseEstimator) -> NDArray[np.intp] | slice:
    """Return which of the previous step's columns a step reads: all, but for a signature's."""
    if not isinstance(step, MatchFeatures):
        return slice(None)
    return pd.Index(previous.get_feature_names_out()).get_indexer(step.feature_names_in_)


def reads_numbers(steps: list[BaseEstimator]) -> bool:
    """Whether the steps are just a head or a network, which takes every feature as a number."""
    first, *rest = steps
    return not rest and (isinstance(first, Network) or closed_form(first) is not None)


def coefficients(head: BaseEstimator) -> NDArray[np.float64] | None:
    """Return a Cox model's log hazard ratios per unit of its input; None for any other head."""
    if isinstance(head, CoxnetSurvivalAnalysis):  # it predicts with its last penalty
        return head.coef_[:, -1]
    return head.coef_ if isinstance(head, ClosedFormHead | CoxPHSurvivalAnalysis) else None


def closed_form(head: BaseEstimator) -> "ClosedFormHead | _Quadratic | None":
    """Return what gives a head's exact attributions and gradient; None if nothing does."""
    if isinstance(head, ClosedFormHead):
        return head
    if (coef := coefficients(head)) is not None:
        return _Quadratic(lambda X: np.broadcast_to(coef, X.shape), is_linear=True)
    if isinstance(head, HasGradient):
        return _Quadratic(head.risk_gradient, is_linear=False)
    return None


@dataclass
class _Quadratic:
    """Another library's head, or the user's, whose gradient is at most linear."""

    risk_gradient: Callable[[Features], NDArray[np.float64]]
    is_linear: bool

    def attribute(self, X: Features, background: Features) -> NDArray[np.float64]:
        x, b = (np.asarray(table, dtype=np.float64) for table in (X, background))
        return quadratic_attribution(x, self.risk_gradient(X), b, self.risk_gradient(background))
