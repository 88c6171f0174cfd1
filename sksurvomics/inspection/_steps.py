"""What explanation needs to know about the steps of a model."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import preprocessing
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis

from sksurvomics.core.matching import input_names
from sksurvomics.core.views import Features, Views, parse_views
from sksurvomics.core.walker import walk
from sksurvomics.heads import CauseSpecific, ClosedFormHead, quadratic_attribution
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


@runtime_checkable
class Columnwise(Protocol):
    """A step that says which input column each of its output columns stands for."""

    def source_columns(self) -> NDArray[np.intp]:
        """Return those positions."""


@runtime_checkable
class Network(Protocol):
    """A step whose output is a differentiable function of its views."""

    views_: dict[str, NDArray[np.intp]]

    def forward(self, views: Any, present: Any) -> Any:
        """Return the risk, or the embedding."""


@runtime_checkable
class HasGradient(Protocol):
    """A quadratic head of the user's own."""

    def risk_gradient(self, X: Features) -> NDArray[np.float64]:
        """Return the derivative of each patient's risk in each column."""


def risk_steps(model: Any) -> list[Any]:
    """Return the fitted steps that give ``predict``: with competing causes, those of its cause."""
    *front, head = walk(model).steps
    return [*front, *(walk(head.estimator_).steps if isinstance(head, CauseSpecific) else [head])]


def model_views(model: Any, X: Any) -> Views:
    """Split ``X`` as the model does: by prefix, or else by its first step's ``views``."""
    steps = walk(model).steps
    return parse_views(X, getattr(steps[0], "views", None) if steps else None)


def is_columnwise(step: Any) -> bool:
    """Whether each of a step's output columns stands for at most one input column."""
    return isinstance(step, (Columnwise, *_KEEP_NAMES))


def source_columns(step: Any) -> NDArray[np.intp]:
    """Return the input position of each output column; -1 for a flag of what is missing."""
    if isinstance(step, Columnwise):
        return step.source_columns()
    return pd.Index(input_names(step)).get_indexer(step.get_feature_names_out())


def reads_numbers(steps: list[Any]) -> bool:
    """Whether the steps are just a head or a network, which takes every feature as a number."""
    first, *rest = steps
    return not rest and (isinstance(first, Network) or closed_form(first) is not None)


def closed_form(head: Any) -> "ClosedFormHead | _Quadratic | None":
    """Return what gives a head's exact attributions and gradient; None if nothing does."""
    match head:
        case ClosedFormHead():
            return head
        case CoxPHSurvivalAnalysis():
            return _Quadratic(lambda X: np.broadcast_to(head.coef_, X.shape), is_linear=True)
        case CoxnetSurvivalAnalysis():  # it predicts with its last penalty
            return _Quadratic(lambda X: np.broadcast_to(head.coef_[:, -1], X.shape), is_linear=True)
        case HasGradient():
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
