"""A model and its patients, reduced to a function of one numeric matrix.

The column-wise steps at the front of a pipeline run once. Every method then works on their
output, and its results are summed back onto the columns that they came from.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator

from sksurvomics.core.matching import fitted_columns, match_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.views import Features, Views, as_index
from sksurvomics.inspection._steps import is_columnwise, reads_numbers, source_columns, step_input
from sksurvomics.metrics import predict_log_hazard
from sksurvomics.preprocessing import without_checks

Matrix = NDArray[np.floating]
Rows = NDArray[np.intp]

CHUNK_CELLS = 2**22  # matrix cells handled at a time, which bounds memory


@dataclass(frozen=True)
class Patients:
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

    def patients(self, data: Views) -> Patients:
        """Run the column-wise steps on a table with the user's columns, and predict."""
        matrix = self.encode(data.X)
        strata = data.strata()
        present = np.column_stack([data.present(view) for view in self.views])
        labels = np.full(len(data), "") if strata is None else strata
        return Patients(matrix, present, labels, self.output(matrix))

    def encode(self, X: Features) -> Matrix:
        """Return the output of the column-wise steps as a C-ordered matrix."""
        X = getattr(X, "iloc", X)[:, as_index(self._order)]
        for step in self.front:
            X = step.transform(X)
        self._columns = X.columns if isinstance(X, pd.DataFrame) else None
        frame = X if isinstance(X, pd.DataFrame) else pd.DataFrame(X, copy=False).infer_objects()
        numeric = np.array([dtype.kind in "iuf" for dtype in frame.dtypes])
        if reads_numbers(self.core):  # True is then 1, not a label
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

    def groups(self, patients: Patients, rows: Rows, baselines: Matrix) -> Iterator[Group]:
        """Group one stratum's patients by their views, and give each group baselines like them."""
        fixed = patients.matrix[np.ix_(rows, self.view_of < 0)]
        keys = np.hstack([patients.present[rows], np.nan_to_num(fixed, nan=np.inf)])
        kinds = np.unique(keys, axis=0, return_inverse=True)[1]
        for kind in range(kinds.max() + 1):
            members = rows[kinds == kind]
            varied = np.append(patients.present[members[0]], False)[self.view_of]
            fitted = np.where(varied, baselines, patients.matrix[members[0]])
            yield Group(members, varied, fitted, float(self.output(fitted).mean()))


def trace_columns(steps: Sequence[BaseEstimator]) -> Iterator[tuple[Any, Rows | slice, Rows]]:
    """Yield each column-wise step, which of the previous one's columns it reads, and its sources.

    The sources are positions among the columns that it reads; -1 for a column that it adds.
    """
    for at, step in enumerate(steps):
        yield step, step_input(steps[at - 1], step) if at else slice(None), source_columns(step)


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
