"""What every estimator and transformer inherits."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints
from sklearn.utils.validation import _check_feature_names_in, check_is_fitted

from sksurvomics.core.matching import fit_views, input_names
from sksurvomics.core.views import LATENT, RESERVED, SEPARATOR, Views

# scikit-learn keeps its constraint types private, so they are imported here alone.
__all__ = ["Interval", "StrOptions", "validate_parameter_constraints"]

COUNT = Interval(Integral, 1, None, closed="left")
WHOLE = Interval(Integral, 0, None, closed="left")
POSITIVE = Interval(Real, 0, None, closed="neither")
NON_NEGATIVE = Interval(Real, 0, None, closed="left")
SHARE = Interval(Real, 0, 1, closed="both")
BELOW_ONE = Interval(Real, 0, 1, closed="left")
TIES = StrOptions({"efron", "breslow"})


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
        _check_feature_names_in(self, input_features, generate_names=False)
        return np.asarray(self._output_names(), dtype=object)


class LatentTransformer(ViewTransformer):
    """A transformer that returns ``latent__0``, ``latent__1``, ... and the reserved views."""

    def _n_latent(self) -> int:
        raise NotImplementedError

    def _latent_names(self) -> list[str]:
        return [f"{LATENT}{SEPARATOR}{k}" for k in range(self._n_latent())]

    def _output_names(self) -> list[str]:
        kept = [input_names(self)[self.views_[view]] for view in RESERVED if view in self.views_]
        return [*self._latent_names(), *(name for names in kept for name in names)]

    def _latent_output(
        self, data: Views, values: NDArray[np.float64], keep: tuple[str, ...] = RESERVED
    ) -> Any:
        return data.output(
            self._like(data, values[:, : self._n_latent()]), self._latent_names(), keep
        )

    @staticmethod
    def _like(data: Views, values: NDArray[np.float64]) -> NDArray[Any]:
        """Return float32, as omics blocks are, unless the input was a float64 array."""
        double = not data.is_frame and data.X.dtype == np.float64
        return values if double else values.astype(np.float32)
