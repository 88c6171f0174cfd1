"""Choice of views by name."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Tags

from sksurvomics.core.base import ViewTransformer
from sksurvomics.core.matching import input_names, match_views
from sksurvomics.core.outcome import Target
from sksurvomics.core.views import (
    CLINICAL,
    RESERVED,
    STRATA,
    Features,
    check_view_names,
    side_by_side,
    take_columns,
)


class ColumnSelector(ViewTransformer):
    """A transformer that keeps the columns at ``selected_``."""

    selected_: NDArray[np.intp]

    def source_columns(self) -> NDArray[np.intp]:
        """Return, for each output column, its position in the input."""
        return self.selected_

    def _output_names(self) -> NDArray[np.object_]:
        return input_names(self)[self.selected_]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "selected_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


class SelectViews(ColumnSelector):
    """Keep or drop whole views.

    Parameters
    ----------
    keep : str or list of str, optional
        Views to keep; all by default. Strata stay unless they are dropped by name.
    drop : str or list of str, optional
        Views to drop. Ahead of another library's estimator, drop ``"strata"``. A reserved
        view may be named here even if ``X`` lacks it.
    fill_missing : float, optional
        Replace NaN in numeric columns by this, for an estimator that does not accept missing
        views. After ``ViewScaler``, 0 is the training mean of an omics feature.
    views : mapping of str to slice, optional
        The views of an array, or of a frame without prefixes.

    Attributes
    ----------
    selected_ : ndarray
        Positions of the columns kept.
    """

    _parameter_constraints = {
        "keep": [str, "array-like", None],
        "drop": [str, "array-like", None],
        "fill_missing": [int, float, None],
        "views": [Mapping, None],
    }

    def __init__(
        self,
        keep: str | Sequence[str] | None = None,
        drop: str | Sequence[str] | None = None,
        *,
        fill_missing: float | None = None,
        views: Mapping[str, Any] | None = None,
    ):
        self.keep = keep
        self.drop = drop
        self.fill_missing = fill_missing
        self.views = views

    def fit(self, X: Features, y: Target | None = None) -> "SelectViews":
        """Find the columns of the chosen views.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            Columns named ``view__feature``.
        y : ignored

        Returns
        -------
        self
        """
        positions = self._start_fit(X).positions
        keep = list(positions) if self.keep is None else np.atleast_1d(self.keep).tolist()
        drop = [] if self.drop is None else np.atleast_1d(self.drop).tolist()
        if CLINICAL in keep and CLINICAL not in positions:
            raise ValueError(
                "X has no clinical view to keep. Name clinical columns like 'clinical__age', or "
                "choose a model that does not need them."
            )
        check_view_names(keep, positions, "keep")
        check_view_names([view for view in drop if view not in RESERVED], positions, "drop")
        chosen = [view for view in positions if view in (*keep, STRATA) and view not in drop]
        if not set(chosen) - {STRATA}:
            raise ValueError("SelectViews leaves no feature. Keep at least one view.")
        self.selected_ = np.sort(np.concatenate([positions[view] for view in chosen]))
        return self

    def transform(self, X: Features) -> Features:
        """Return the columns of the chosen views.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        DataFrame or ndarray
        """
        X = take_columns(match_views(self, X).X, self.selected_)
        if self.fill_missing is None:
            return X
        is_feature = ~np.isin(self.selected_, self.views_.get(STRATA, []))
        if isinstance(X, np.ndarray):
            return np.where(pd.isna(X) & is_feature, self.fill_missing, X)
        numeric = is_feature & [dtype.kind in "iuf" for dtype in X.dtypes]
        if numeric.all():
            return X.fillna(self.fill_missing)
        filled = X.loc[:, numeric].fillna(self.fill_missing)
        return side_by_side([filled, X.loc[:, ~numeric]])[X.columns]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags
