"""The columns that a model was fitted on, and the matching of new data to them."""

from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.messages import listing
from sksurvomics.core.views import (
    STRATA,
    Features,
    Views,
    check_table,
    parse_views,
    take_columns,
    view_positions,
)
from sksurvomics.core.walker import walk


def _labels(X: Features) -> NDArray[Any] | None:
    """Return column names that are all text, or all integers such as Entrez IDs."""
    if not isinstance(X, pd.DataFrame):
        return None
    if (kind := X.columns.inferred_type) not in ("string", "integer"):
        return None
    return np.array(X.columns, dtype=object if kind == "string" else np.int64)


def fit_views(estimator: Any, X: Features) -> Views:
    """Split ``X`` in ``fit``, and record ``views_`` and the feature names on the estimator."""
    data = parse_views(X, getattr(estimator, "views", None))
    estimator.views_ = data.positions
    estimator.n_features_in_ = data.X.shape[1]
    if (columns := _labels(data.X)) is not None:
        # scikit-learn reserves feature_names_in_ for text.
        kept_as = "feature_names_in_" if columns.dtype == object else "column_numbers_"
        setattr(estimator, kept_as, columns)
    return data


def fitted_columns(model: Any) -> NDArray[Any] | None:
    """Return the columns that an estimator, pipeline or search was fitted on; None for an array."""
    first = walk(model).steps[0]
    return getattr(first, "feature_names_in_", getattr(first, "column_numbers_", None))


def match_views(estimator: Any, X: Features) -> Views:
    """Split ``X`` for a fitted estimator, matching columns by name in any order."""
    check_is_fitted(estimator)
    X = check_table(X)
    who = type(estimator).__name__
    fitted, names = fitted_columns(estimator), _labels(X)
    if fitted is not None and names is not None and names.dtype != fitted.dtype:
        # A file's header turns the ID 7157 into '7157'; with nothing in common, X has no names.
        names, fitted = names.astype(str), fitted.astype(str)
        names = names if np.isin(names, fitted).any() else None
    if names is None and hasattr(estimator, "feature_names_in_") and len(estimator.views_) > 1:
        raise ValueError(
            f"{who} was fitted on named columns, but X has none. Pass a DataFrame; an earlier "
            "step may have dropped the column names."
        )
    if fitted is not None and names is not None and not np.array_equal(fitted, names):
        order = pd.Index(names).get_indexer(fitted)
        absent, extra = fitted[order < 0], np.delete(names, order[order >= 0])
        if len(absent) or len(extra):
            raise ValueError(
                f"X has other columns than {who} saw in fit. "
                + (f"Missing: {listing(absent)}. " if len(absent) else "")
                + (f"Unseen: {listing(extra)}. " if len(extra) else "")
                + "sksurvomics.align_features(model, X) drops extra columns and marks absent "
                "views as missing."
            )
        X = take_columns(X, order)
    if X.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but {who} is expecting {estimator.n_features_in_} "
            "features as input. Pass the columns that it was fitted on."
        )
    return Views(X, estimator.views_)


def input_names(estimator: Any) -> NDArray[np.object_]:
    """Return the names of a fitted estimator's columns; x0, x1, ... after an array."""
    if hasattr(estimator, "feature_names_in_"):
        return estimator.feature_names_in_
    return np.array([f"x{i}" for i in range(estimator.n_features_in_)], dtype=object)


def align_features(model: Any, X: pd.DataFrame, *, allow_absent: bool = False) -> pd.DataFrame:
    """Give new patients the columns that a model was fitted on.

    Extra columns are dropped, and a view that is wholly absent becomes a missing view.

    Parameters
    ----------
    model : estimator
        A model or pipeline fitted on a DataFrame.
    X : DataFrame
        New patients, with ``view__feature`` columns in any order.
    allow_absent : bool, default=False
        Whether features absent from a view that is otherwise there become NaN, for
        ``ViewScaler`` to impute. By default they are an error that names them.

    Returns
    -------
    DataFrame
        ``X`` with the model's columns, in the model's order.
    """
    if (fitted := fitted_columns(model)) is None:
        raise ValueError("The model has no column names to align to. Fit it on a DataFrame first.")
    known = check_table(X).columns.get_indexer(fitted) >= 0
    offered = view_positions(X.columns.tolist())
    if not known.any():
        raise ValueError(
            f"X has none of the model's columns: it has {listing(X.columns, 3)}, "
            f"and the model needs {listing(fitted, 3)}."
        )
    for view, where in view_positions(fitted.tolist()).items():
        absent = fitted[where[~known[where]]]
        if len(absent) and view == STRATA:
            raise ValueError(f"The model has a baseline for each stratum: add {listing(absent)}.")
        if len(absent) and view in offered and not allow_absent:
            raise ValueError(
                f"View {view!r} lacks {len(absent)} of the model's {len(where)} features: "
                f"{listing(absent, 10)}. Add them, leave the whole view out, or pass "
                "allow_absent=True to impute them."
            )
    return X.reindex(columns=fitted)
