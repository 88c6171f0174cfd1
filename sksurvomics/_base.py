"""What every estimator and transformer inherits."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions
from sklearn.utils.validation import check_is_fitted

from sksurvomics._matching import fit_views
from sksurvomics._views import Views

# scikit-learn keeps its constraint types private, so they are imported here alone.
__all__ = ["Interval", "StrOptions", "ViewEstimator", "ViewTransformer"]


class ViewEstimator(BaseEstimator):
    """An estimator that reads ``X`` as views, any of which a patient may lack."""

    _parameter_constraints: dict[str, Any] = {}
    views_: dict[str, NDArray[np.intp]]
    n_features_in_: int
    feature_names_in_: NDArray[np.object_]

    def _start_fit(self, X: Any) -> Views:
        """Check the parameters, forget any earlier fit, and split ``X``."""
        self._validate_params()
        for name in [name for name in vars(self) if name.endswith("_")]:
            delattr(self, name)
        return fit_views(self, X)


class ViewTransformer(TransformerMixin, ViewEstimator):
    """A transformer that mirrors its input: frame in, frame out; array in, array out."""

    def _output_names(self) -> Any:
        raise NotImplementedError

    def get_feature_names_out(self, input_features: Any = None) -> NDArray[np.object_]:
        """Return the names of the output columns.

        Parameters
        ----------
        input_features : array-like of str, optional
            Only checked against the columns seen in ``fit``.

        Returns
        -------
        ndarray of str
        """
        check_is_fitted(self)
        if input_features is not None:
            if len(input_features) != self.n_features_in_:
                raise ValueError("input_features should have length equal to n_features_in_.")
            fitted = getattr(self, "feature_names_in_", input_features)
            if not np.array_equal(fitted, input_features):
                raise ValueError("input_features is not equal to feature_names_in_.")
        return np.asarray(self._output_names(), dtype=object)
