"""Base of the transformers that only choose columns."""

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import Tags

from sksurvomics.core.base import ViewTransformer
from sksurvomics.core.matching import input_names, match_views
from sksurvomics.core.views import Features, take_columns


class ColumnSelector(ViewTransformer):
    """A transformer that keeps the columns at ``selected_``, unchanged."""

    selected_: NDArray[np.intp]

    def transform(self, X: Features) -> Features:
        """Return the selected columns.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        DataFrame or ndarray
        """
        return take_columns(match_views(self, X).X, self.selected_)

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
