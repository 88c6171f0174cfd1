"""What is known of a model's steps, and the model as a function of one numeric matrix.

The column-wise steps at the front of a pipeline run once. Every method of attribution then works on
their output, and its results are summed back onto the columns that they came from.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import TYPE_CHECKING, Any, Protocol, runtime_checkable

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn import preprocessing
from sklearn.base import BaseEstimator
from sklearn.feature_selection import SelectorMixin
from sklearn.impute import SimpleImputer
from sklearn.utils.validation import check_is_fitted
from sksurv.linear_model import CoxnetSurvivalAnalysis, CoxPHSurvivalAnalysis

from sksurvomics.core.matching import fitted_columns, input_names, match_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.views import Features, Views, as_index, parse_views
from sksurvomics.core.walker import walk
from sksurvomics.heads import CauseSpecific, ClosedFormHead, quadratic_attribution
from sksurvomics.metrics import predict_log_hazard
from sksurvomics.preprocessing import MatchFeatures, PresenceFlags, without_checks

if TYPE_CHECKING:
    from torch import Tensor

# Each multiplies a column by a number, and adds another.
RESCALERS = (
    preprocessing.MaxAbsScaler,
    preprocessing.MinMaxScaler,
    preprocessing.RobustScaler,
    preprocessing.StandardScaler,
)
CURVES = (preprocessing.PowerTransformer, preprocessing.QuantileTransformer)
# Each of these computes a column from the input column of the same name alone.
_KEEP_NAMES = (PresenceFlags, SelectorMixin, SimpleImputer, *RESCALERS, *CURVES)

Matrix = NDArray[np.floating]
Rows = NDArray[np.intp]

CHUNK_CELLS = 2**22  # matrix cells handled at a time, which bounds memory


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


def trace_columns(steps: Sequence[BaseEstimator]) -> Iterator[tuple[Any, Rows | slice, Rows]]:
    """Yield each column-wise step, which of the previous one's columns it reads, and its sources.

    The sources are positions among the columns that it reads; -1 for a column that it adds.
    """
    for at, step in enumerate(steps):
        read = slice(None)
        if at and isinstance(step, MatchFeatures):  # a signature's reads only some
            names = pd.Index(steps[at - 1].get_feature_names_out())
            read = names.get_indexer(step.feature_names_in_)
        yield step, read, source_columns(step)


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


@dataclass(frozen=True)
class EncodedPatients:
    """Patients after the column-wise steps.

    Attributes
    ----------
    matrix : ndarray of shape (n, n_columns)
        Their values, with labels as codes.
    present : ndarray of shape (n, n_views)
        Who has each of the user's views.
    strata : ndarray of shape (n,)
        Labels; all the same if there are no strata.
    output : ndarray of shape (n,)
        What the model says of them.
    """

    matrix: Matrix
    present: NDArray[np.bool_]
    strata: NDArray[np.str_]
    output: NDArray[np.float64]


@dataclass(frozen=True)
class Group:
    """Patients who share their stratum and their missing views, and hence their baselines.

    Attributes
    ----------
    rows : ndarray
        Their positions.
    varied : ndarray of shape (n_columns,)
        The columns in which they may differ from a baseline.
    baselines : ndarray of shape (n_baselines, n_columns)
        Equal to the patients in the other columns.
    base_value : float
        The mean output of the baselines.
    """

    rows: Rows
    varied: NDArray[np.bool_]
    baselines: Matrix
    base_value: float


class ExplainedModel:
    """The steps of a fitted model, and the layout of the matrix that the later ones read.

    Parameters
    ----------
    steps : list
        The fitted steps, up to the one whose output is explained.
    data : Views
        The user's table.
    factor : int or None
        The column of the last step's ``transform`` to explain; None for the risk.

    Attributes
    ----------
    core : list
        The steps from the first that is not column-wise.
    sources : ndarray of shape (n_columns,)
        Each column's position in the user's table, or -1.
    view_of : ndarray of shape (n_columns,)
        Each column's position in ``views``; -1 for strata and flags, which are never varied.
    labels : dict of int to Index
        For each column that is not numeric, the label of each code.
    """

    def __init__(self, steps: Sequence[BaseEstimator], data: Views, factor: int | None):
        self.front = list(takewhile(is_columnwise, steps[:-1]))
        self.core, self.factor, self.views = list(steps[len(self.front) :]), factor, data.features
        self._order = _fitted_order(steps[0], data)
        self.sources = self._order
        for _, read, sources in trace_columns(self.front):
            self.sources = np.append(self.sources[read], -1)[sources]
        view_of = np.full(data.X.shape[1] + 1, -1)
        for v, view in enumerate(self.views):
            view_of[data.positions[view]] = v
        self.view_of = view_of[self.sources]
        self.labels: dict[int, pd.Index] = {}
        self._columns: pd.Index | None = None

    def allow_made_up_rows(self) -> None:
        """Stop checking that rows can be true patients, once the true ones have passed."""
        self.front, self.core = without_checks([self.front, self.core])

    def patients(self, data: Views) -> EncodedPatients:
        """Run the column-wise steps on a table with the user's columns, and predict."""
        matrix = self.encode(data.X)
        strata = data.strata()
        present = np.column_stack([data.present(view) for view in self.views])
        labels = np.full(len(data), "") if strata is None else strata
        return EncodedPatients(matrix, present, labels, self.output(matrix))

    def encode(self, X: Features) -> Matrix:
        """Return the output of the column-wise steps as a C-ordered matrix."""
        X = getattr(X, "iloc", X)[:, as_index(self._order)]
        for step in self.front:
            X = step.transform(X)
        self._columns = X.columns if isinstance(X, pd.DataFrame) else None
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, copy=False).infer_objects()
        numeric = np.array([dtype.kind in "iuf" for dtype in frame.dtypes])
        first, *rest = self.core
        if not rest and (isinstance(first, Network) or closed_form(first)):  # True is 1, no label
            numeric |= self.view_of >= 0
        numeric[list(self.labels)] = False
        where = as_index(np.flatnonzero(numeric))
        numbers = frame.iloc[:, where].to_numpy()
        if numbers.dtype == object:
            numbers = np.where(pd.isna(numbers), np.nan, numbers)
        matrix = np.empty(frame.shape, np.float32 if numbers.dtype == np.float32 else np.float64)
        matrix[:, where] = numbers
        for j in np.flatnonzero(~numeric).tolist():
            column = pd.Index(frame.iloc[:, j])
            self.labels[j] = self.labels.get(j, column[:0]).append(column).unique()
            matrix[:, j] = self.labels[j].get_indexer(column)
        return matrix

    def decode(self, matrix: Matrix) -> Features:
        """Return a matrix as the table that the first core step reads."""
        frame = pd.DataFrame(matrix, columns=self._columns, copy=False)
        for j, labels in self.labels.items():
            frame.isetitem(j, labels.take(matrix[:, j].astype(np.intp)))
        return frame.to_numpy() if self._columns is None else frame

    def output(self, matrix: Matrix) -> NDArray[np.float64]:
        """Return the explained quantity for each row, by the model's own methods."""
        parts = []
        for rows in self.chunks(np.arange(len(matrix))):
            X = self.decode(matrix[rows])
            for step in self.core[:-1]:
                X = step.transform(X)
            if self.factor is None:
                parts.append(predict_log_hazard(self.core[-1], X))
            else:
                X = self.core[-1].transform(X)
                parts.append(np.asarray(getattr(X, "iloc", X)[:, self.factor], dtype=np.float64))
        return np.concatenate(parts)

    def chunks(self, rows: Rows, copies: int = 1) -> Iterator[Rows]:
        """Divide rows so that this many copies of each part take little memory."""
        size = max(1, CHUNK_CELLS // (copies * max(len(self.sources), 256)))
        return (rows[start : start + size] for start in range(0, len(rows), size))

    def groups(self, patients: EncodedPatients, draw: Callable[[str], Matrix]) -> Iterator[Group]:
        """Group patients by stratum and views, and make the stratum's baselines like each group."""
        fixed = np.nan_to_num(patients.matrix[:, self.view_of < 0], nan=np.inf)
        kinds = np.unique(np.hstack([patients.present, fixed]), axis=0, return_inverse=True)[1]
        for stratum in np.unique(patients.strata):
            baselines, within = draw(stratum), patients.strata == stratum
            for kind in np.unique(kinds[within]):
                members = np.flatnonzero(within & (kinds == kind))
                varied = np.append(patients.present[members[0]], False)[self.view_of]
                fitted = np.where(varied, baselines, patients.matrix[members[0]])
                yield Group(members, varied, fitted, float(self.output(fitted).mean()))


def _fitted_order(step: BaseEstimator, data: Views) -> Rows:
    """Return the position in the user's table of each column that the model was fitted on."""
    width = data.X.shape[1]
    names = fitted_columns(step)
    if names is None or not data.is_frame:
        if width != (fitted := getattr(step, "n_features_in_", width)):
            raise ValueError(f"X has {width} columns, but the model was fitted on {fitted}.")
        return np.arange(width)
    order = match_columns(names, data.X.columns)
    if (order < 0).any():
        raise ValueError(
            f"X lacks the model's columns {listing(names[order < 0])}. "
            "sksurvomics.align_features(model, X) marks absent views as missing."
        )
    return order
