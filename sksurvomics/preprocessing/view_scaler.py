"""Imputation, encoding and scaling, view by view."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import Tags

from sksurvomics.core.base import Interval, StrOptions, ViewTransformer
from sksurvomics.core.matching import input_names, match_views
from sksurvomics.core.outcome import Target
from sksurvomics.core.views import CLINICAL, STRATA, Features, Views, check_view_names, take_columns
from sksurvomics.preprocessing._clinical import fit_encoder
from sksurvomics.preprocessing._numeric import InfiniteValueError, NumericScaler

_METHODS = ("auto", "standard", "minmax", "tanh", "arcsinh", "rank")


class ViewScaler(ViewTransformer):
    """Impute, encode and scale each view, from the training patients alone.

    Scattered NaN takes the training mean, constant columns become 0, and a missing view
    stays missing. Clinical categories become 0/1 indicators, where a rare or unseen stage is
    read as its neighbours, and any other such label or a blank takes the training mean.
    Strata pass through.

    Parameters
    ----------
    method : str, or mapping of view to str, default="auto"
        - ``"auto"``: z-scores capped at ±4, with a centre and scale that extreme values do
          not distort. Binary and mostly constant features are divided by half their step, so
          rare mutations stay small. Abundances (not negative, above 50, and whole or skewed)
          get ``arcsinh`` first, and whole counts of 100 features or more are corrected for
          sequencing depth.
        - ``"standard"``: plain z-scores.
        - ``"minmax"``: the training range as [0, 1]; new values are clipped to it.
        - ``"tanh"``, ``"arcsinh"``: that function of the z-score.
        - ``"rank"``: the rank among 101 training quantiles, centred and scaled.

        Views that a mapping leaves out get ``"auto"``.
    max_features : int, or mapping of view to int, optional
        Keep only this many of each omics view's most variable features.
    log1p : bool or list of str, default=False
        Take log(1 + x) first: in every omics view, or in those named.
    views : mapping of str to slice, optional
        The views of an array, or of a frame without prefixes.

    Attributes
    ----------
    scalers_ : dict
        What was learned from each omics view.
    encoders_ : list
        What was learned from each clinical column.

    Examples
    --------
    >>> import pandas as pd
    >>> X = pd.DataFrame({"mutation__TP53": [0, 0, 0, 1], "clinical__sex": list("ffmm")})
    >>> ViewScaler().fit_transform(X).to_dict("list")
    {'mutation__TP53': [-0.5, -0.5, -0.5, 1.5], 'clinical__sex=m': [0.0, 0.0, 1.0, 1.0]}
    """

    _parameter_constraints = {
        "method": [StrOptions({*_METHODS, "min-max"}), Mapping],
        "max_features": [Interval(Integral, 1, None, closed="left"), Mapping, None],
        "log1p": ["boolean", list, tuple],
        "views": [Mapping, None],
    }

    def __init__(
        self,
        method: str | Mapping[str, str] = "auto",
        max_features: int | Mapping[str, int] | None = None,
        *,
        log1p: bool | list[str] = False,
        views: Mapping[str, Any] | None = None,
    ):
        self.method = method
        self.max_features = max_features
        self.log1p = log1p
        self.views = views

    def fit(self, X: Features, y: Target | None = None) -> "ViewScaler":
        """Learn each view's imputation, encoding and scale.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            Columns named ``view__feature``.
        y : ignored

        Returns
        -------
        self
        """
        data = self._start_fit(X)
        for name in "method", "max_features", "log1p":
            if isinstance(value := getattr(self, name), Mapping | list | tuple):
                check_view_names(
                    value, data.omics if name == "max_features" else data.features, name
                )
        scalers, encoders = {}, []
        for view in data.features:
            method, log1p, limit = self._settings(view)
            with _naming_infinite(data, view):
                if view == CLINICAL:
                    encoders = [fit_encoder(c, method, log1p) for _, c in data.frame(view).items()]
                else:
                    scalers[view] = NumericScaler(data.raw(view), method, log1p, limit)
        self.scalers_, self.encoders_ = scalers, encoders
        return self

    def transform(self, X: Features) -> Features:
        """Return the omics views, then the clinical columns, then any strata.

        With ``views``, the columns keep their order, so that it also describes the output
        unless features are filtered out or categories are expanded.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            The columns seen in ``fit``.

        Returns
        -------
        DataFrame or ndarray
            float32, but a float64 array stays float64.
        """
        data = match_views(self, X)
        names = self._feature_names()
        double = not data.is_frame and data.X.dtype == np.float64
        out = np.empty((len(names), len(data)), dtype=np.float64 if double else np.float32)
        stop = 0
        for view, scaler in self.scalers_.items():
            part = out[stop : (stop := stop + len(scaler.kept))]
            with _naming_infinite(data, view):
                scaler.transform(data.raw(view), part)
            part[:, ~data.present(view)] = np.nan
        if self.encoders_:
            start = stop
            for encoder, (_, column) in zip(
                self.encoders_, data.frame(CLINICAL).items(), strict=True
            ):
                with _naming_infinite(data, CLINICAL):
                    encoder.transform(column, out[stop : (stop := stop + len(encoder.names))])
            out[start:, ~data.present(CLINICAL)] = np.nan
        table = data.output(out.T, names, keep=[STRATA])
        return table if self.views is None else take_columns(table, self._order())

    def source_columns(self) -> np.ndarray:
        """Return, for each output column, the position of the input column that it encodes."""
        return self._sources()[self._order()]

    def _order(self) -> np.ndarray:
        sources = self._sources()
        return np.arange(len(sources)) if self.views is None else np.argsort(sources, kind="stable")

    def _sources(self) -> np.ndarray:
        parts = [self.views_[view][scaler.kept] for view, scaler in self.scalers_.items()]
        if self.encoders_:
            parts.append(np.repeat(self.views_[CLINICAL], [len(e.names) for e in self.encoders_]))
        return np.concatenate([*parts, self.views_.get(STRATA, np.zeros(0, dtype=np.intp))])

    def _settings(self, view: str) -> tuple[str, bool, int | None]:
        method = self.method.get(view, "auto") if isinstance(self.method, Mapping) else self.method
        if (method := str(method).replace("-", "")) not in _METHODS:
            raise ValueError(
                f"Unknown method {method!r} for view {view!r}. Choose from {_METHODS}."
            )
        limit = (
            self.max_features.get(view)
            if isinstance(self.max_features, Mapping)
            else self.max_features
        )
        if limit is not None and not (isinstance(limit, Integral) and limit >= 1):
            raise ValueError(f"max_features for view {view!r} must be a whole number of 1 or more.")
        named = isinstance(self.log1p, list | tuple)
        log1p = view in self.log1p if named else self.log1p and view != CLINICAL  # type: ignore[operator]
        return method, bool(log1p), limit

    def _feature_names(self) -> list[str]:
        names = input_names(self)
        omics = [names[self.views_[view][scaler.kept]] for view, scaler in self.scalers_.items()]
        return np.concatenate(
            [names[:0], *omics, *(np.array(e.names, dtype=object) for e in self.encoders_)]
        ).tolist()

    def _output_names(self) -> np.ndarray:
        names = [*self._feature_names(), *input_names(self)[self.views_.get(STRATA, slice(0))]]
        return np.array(names, dtype=object)[self._order()]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scalers_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


@contextmanager
def _naming_infinite(data: Views, view: str) -> Iterator[None]:
    """Name the infinite columns, which the compiled passes only detect."""
    try:
        yield
    except InfiniteValueError:
        numbers = (
            data.frame(view).apply(pd.to_numeric, errors="coerce")
            if view == CLINICAL
            else data.raw(view)
        )
        data.refuse_infinite(view, np.asarray(numbers, dtype=np.float64))
        raise
