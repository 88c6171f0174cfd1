"""Univariate screening of features by their association with survival."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils import Tags

from sksurvomics.core.base import COUNT, TIES
from sksurvomics.core.checks import check_count
from sksurvomics.core.matching import match_views
from sksurvomics.core.outcome import Target
from sksurvomics.core.views import Features, check_view_names, take_columns
from sksurvomics.cox import score_statistics, training_data
from sksurvomics.preprocessing.select_views import ColumnSelector


class CoxScreen(ColumnSelector):
    """Keep each omics view's ``k`` features with the largest Cox score statistics.

    Each feature is tested alone, within strata, on the patients who have its view. The choice
    looks at the outcome, so it belongs inside the pipeline that is cross-validated. Clinical
    columns and strata pass through.

    Parameters
    ----------
    k : int, or mapping of view to int, default=100
        Features to keep per view. Views that a mapping leaves out stay whole.
    ties : {"efron", "breslow"}, default="efron"
        Treatment of tied event times.
    views : mapping of str to slice, optional
        The views of an array, or of a frame without prefixes.

    Attributes
    ----------
    scores_ : ndarray of shape (n_features,)
        Chi-square statistics on one degree of freedom; NaN for reserved views.
    selected_ : ndarray
        Positions of the columns kept.

    References
    ----------
    Fan, Feng and Wu (2010). High-dimensional variable selection for Cox's proportional hazards
    model. IMS Collections 6, 70–86.
    """

    _parameter_constraints = {"k": [COUNT, Mapping], "ties": [TIES], "views": [Mapping, None]}

    def __init__(
        self,
        k: int | Mapping[str, int] = 100,
        *,
        ties: str = "efron",
        views: Mapping[str, Any] | None = None,
    ):
        self.k = k
        self.ties = ties
        self.views = views

    def fit(self, X: Features, y: Target, sample_weight: ArrayLike | None = None) -> "CoxScreen":
        """Test every omics feature, and choose the best of each view.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            Columns named ``view__feature``. A patient's missing view is all NaN.
        y : structured array of shape (n_patients,)
            Event indicator, then time.
        sample_weight : array of shape (n_patients,), optional
            Non-negative weights.

        Returns
        -------
        self
        """
        data, cox = training_data(self._start_fit(X), y, sample_weight, self.ties)
        limits = self.k if isinstance(self.k, Mapping) else dict.fromkeys(data.omics, self.k)
        check_view_names(limits, data.omics, "k")
        for view, k in limits.items():
            check_count(k, f"k for view {view!r}")
        self.scores_ = np.full(self.n_features_in_, np.nan)
        keep = np.ones(self.n_features_in_, dtype=bool)
        for view in data.omics:
            (block, present), where = data.observed(view), data.positions[view]
            self.scores_[where] = 0
            if present.any():
                null = cox.rows(present).at(np.zeros(present.sum()))
                block = block if present.all() else block[present]
                self.scores_[where] = score_statistics(block, null) ** 2
            ranking = np.argsort(-self.scores_[where], kind="stable")
            keep[where[ranking[limits.get(view, len(where)) :]]] = False
        self.selected_ = np.flatnonzero(keep)
        return self

    def transform(self, X: Features) -> Features:
        """Return the chosen features, with the clinical columns and strata.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        DataFrame or ndarray
        """
        data = match_views(self, X)
        for view in data.omics:
            data.observed(view)  # scattered NaN could otherwise pass for a missing view
        return take_columns(data.X, self.selected_)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        return tags
