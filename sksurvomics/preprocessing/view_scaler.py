"""Imputation, encoding and scaling, view by view."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import Interval, StrOptions, ViewTransformer
from sksurvomics.core.matching import ALLOW_ABSENT, input_names, match_views
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target
from sksurvomics.core.views import (
    CLINICAL,
    EVERYONE,
    STRATA,
    Features,
    Views,
    any_known,
    as_index,
    check_view_names,
    take_columns,
)
from sksurvomics.preprocessing._clinical import Encoder, fit_encoder
from sksurvomics.preprocessing._cohorts import (
    STRETCHED_METHODS,
    scale_cohort,
    stretch_short_lists,
)
from sksurvomics.preprocessing._describe import describe_encoder, describe_scaler, joined
from sksurvomics.preprocessing._findings import ADAPT, CHECKING, COHORT, Finding, announce
from sksurvomics.preprocessing._moments import Values
from sksurvomics.preprocessing._numeric import FEWEST_PATIENTS, InfiniteValueError, NumericScaler
from sksurvomics.preprocessing._view_checks import ViewCheck, summarise

_METHODS = ("auto", "standard", "minmax", "tanh", "arcsinh", "rank")


class ViewScaler(ViewTransformer):
    """Impute, encode and scale each view, from the training patients alone.

    Scattered NaN takes the training mean, constant columns become 0, and a missing view
    stays missing. Clinical categories become 0/1 indicators, where a rare or unseen stage is
    read as its neighbours, and any other such label or a blank takes the training mean.
    Strata pass through. Nothing is learned from a view or column that fewer than five patients
    have. Cohorts joined by :func:`combine_cohorts` are each scaled on their own.

    New patients are refused if they cannot be what the scaler was fitted on: an assay on another
    scale, a number in another unit, recoded labels, or many absent features. :func:`adapt`
    carries a model to such data.

    Parameters
    ----------
    method : str, or mapping of view to str, default="auto"
        - ``"auto"``: z-scores capped at ±4, with a centre and scale that extreme values do
          not distort. Binary and mostly constant features are divided by half their step, so
          rare mutations stay small. Abundances (not negative, above 50, and counts or skewed)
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
    per_feature : bool, default=False
        Whether each feature is scaled without a look at the patient's other features, here and in
        :func:`adapt`: no correction for sequencing depth, and no ranks within the patient.
    check : bool, default=True
        Whether ``transform`` compares new patients with the training patients. Turn it off for
        made-up rows, such as those of a sensitivity analysis.
    views : mapping of str to slice, optional
        The views of an array, or of a frame without prefixes.

    Attributes
    ----------
    scalers_ : dict
        What was learned from each omics view, by cohort. :meth:`describe_columns` reads it out.
    encoders_ : list
        What was learned from each clinical column.
    trained_ : tuple or None
        After :func:`adapt`, the two attributes above as training left them.
    imputed_ : list of str
        After :func:`adapt`, the absent views that get the training mean and not NaN, because a
        later step is another library's.

    References
    ----------
    Anders and Huber (2010). Differential expression analysis for sequence count data. Genome
    Biology 11, R106.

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
        "per_feature": ["boolean"],
        "check": ["boolean"],
        "views": [Mapping, None],
    }

    def __init__(
        self,
        method: str | Mapping[str, str] = "auto",
        max_features: int | Mapping[str, int] | None = None,
        *,
        log1p: bool | list[str] = False,
        per_feature: bool = False,
        check: bool = True,
        views: Mapping[str, Any] | None = None,
    ):
        self.method = method
        self.max_features = max_features
        self.log1p = log1p
        self.per_feature = per_feature
        self.check = check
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
        fewest = min(FEWEST_PATIENTS, len(data))
        scalers, encoders = {}, []
        for view in data.features:
            with naming_infinite(data, view):
                if view == CLINICAL:
                    method, log1p, _ = self._settings(view)
                    columns = data.frame(view).items()
                    encoders = [fit_encoder(c, method, log1p, fewest) for _, c in columns]
                else:
                    scalers[view] = self._fit_view(data, view, fewest)
        self.scalers_: dict[str, dict[str, NumericScaler]] = scalers
        self.encoders_: list[Encoder] = encoders
        self.trained_: tuple[dict[str, dict[str, NumericScaler]], list[Encoder]] | None = None
        self.imputed_: list[str] = []
        return self

    def _fit_view(self, data: Views, view: str, fewest: int) -> dict[str, NumericScaler]:
        method, log1p, limit = self._settings(view)
        block, scalers = data.raw(view), {}
        present = any_known(block)
        for cohort, rows in data.cohorts().items():
            if cohort == EVERYONE:
                log = "log1p" if log1p else "detect" if method == "auto" else None
                scaler = NumericScaler(block, method, log, not self.per_feature, fewest=fewest)
            else:
                part, names = block[as_index(rows)], data.names(view)
                scaler = scale_cohort(view, part, names, method, self.per_feature)
            scaler.missing = bool(present[rows].sum() < fewest)
            scalers[cohort] = scaler
        if limit is not None:
            deviation = sum(s.deviation / (s.deviation.max() or 1) for s in scalers.values())
            best = np.sort(np.argsort(-deviation, kind="stable")[:limit])
            scalers = {cohort: scaler.keeping(best) for cohort, scaler in scalers.items()}
        for cohort, rows in data.cohorts().items():
            summarise(scalers[cohort], block, rows[present[rows]])
        if method in STRETCHED_METHODS and not self.per_feature:
            stretch_short_lists(scalers.values())
        return scalers

    def fit_transform(self, X: Features, y: Target | None = None) -> Features:
        """Fit, and return the training patients scaled; see :meth:`transform`."""
        data = match_views(self.fit(X, y), X)
        return self._table(data, self._scaled(data, check=False))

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
        return self._table(data, self._scaled(data, self.check and CHECKING.get()))

    def _table(self, data: Views, scaled: Values) -> Features:
        table = data.output(scaled, self._feature_names(), keep=[STRATA])
        return table if self.views is None else take_columns(table, self._order())

    def _scaled(self, data: Views, check: bool) -> Values:
        width = len(self._sources()) - len(self.views_.get(STRATA, ()))
        double = not data.is_frame and data.X.dtype == np.float64
        out = np.empty((width, len(data)), dtype=np.float64 if double else np.float32)
        findings: list[Finding] = []
        stop = 0
        for view in self.scalers_:
            part = out[stop : (stop := stop + len(self._kept(view)))]
            with naming_infinite(data, view):
                findings += self._scale_view(data, view, part, check)
        columns = [column for _, column in data.frame(CLINICAL).items()] if self.encoders_ else []
        if check and columns:
            findings += self._check_clinical(data, columns)
        announce(findings)
        start = stop
        for encoder, column in zip(self.encoders_, columns, strict=True):
            with naming_infinite(data, CLINICAL):
                encoder.transform(column, out[stop : (stop := stop + len(encoder.names))])
        if columns and CLINICAL not in self.imputed_:
            out[start:, ~data.present(CLINICAL)] = np.nan
        return out.T

    def _scale_view(self, data: Views, view: str, out: Values, check: bool) -> list[Finding]:
        """Write one view to ``out``, each cohort by its own scaler."""
        scalers, block = self.scalers_[view], data.raw(view)
        present = any_known(block)
        cohorts = {EVERYONE: np.arange(len(data))} if EVERYONE in scalers else data.cohorts()
        if unseen := [cohort for cohort in cohorts if cohort not in scalers]:
            raise ValueError(
                f"Each cohort is scaled on its own, and the model has not seen {listing(unseen)}. "
                f"Use {ADAPT}."
            )
        findings: list[Finding] = []
        for cohort, rows in cohorts.items():
            scaler, at = scalers[cohort], as_index(rows)
            values = scaler.ranked(block[at])
            scaled = out[:, at]
            scaler.transform(values, scaled)
            if view not in self.imputed_:
                scaled[:, ~present[rows] | scaler.missing] = np.nan
            if not isinstance(at, slice):
                out[:, at] = scaled
            if check and scaler.ranges is not None:
                having, ids = np.flatnonzero(present[rows]), data.ids[rows]
                found = ViewCheck(scaler, view, values, having, ids, data.names(view))
                findings += found.findings(_allows_absent(data))
        return findings

    def _check_clinical(self, data: Views, columns: list[pd.Series]) -> Iterator[Finding]:
        many = data.present(CLINICAL).sum() >= COHORT and not _allows_absent(data)
        for encoder, column in zip(self.encoders_, columns, strict=True):
            if not encoder.informative:
                continue
            if many and column.isna().all():
                text = f"Column {column.name!r} is blank for every patient, so all get its mean."
                yield Finding("absent", False, text)
            elif finding := encoder.check(column):
                yield finding

    def describe_columns(self, cohort: str | None = None) -> pd.DataFrame:
        """Say how each output column follows from the user's own.

        A number ``x`` becomes ``after((before(x) - centre) / scale)``, capped at ``lower`` and
        ``upper``. A label becomes its entry in ``codes``. A blank becomes ``blank``.

        Parameters
        ----------
        cohort : str, optional
            For a scaler fitted on combined cohorts, the one whose values ``x`` is. Without it,
            the omics features' ``centre`` and ``scale`` are NaN.

        Returns
        -------
        DataFrame
            A row for each output column, in order, with:

            - ``source``: the input column;
            - ``kind``: ``"number"``, ``"indicator"`` of one ``level``, ``"step"`` (that level or
              a higher one), ``"stratum"``, or ``"unused"`` if the input changes nothing;
            - ``before``: ``""``, ``"log1p"``, ``"arcsinh"``, or one that depends on the patient's
              other features: ``"arcsinh of depth-corrected counts"`` or ``"rank within patient"``;
            - ``centre``, ``scale``, ``lower``, ``upper``, ``blank``;
            - ``after``: ``""``, ``"tanh"``, ``"arcsinh"`` or ``"rank among training patients"``;
            - ``level``, and the ``reference`` that it is compared with: for a step, the one below;
            - ``codes``: a dict of each label's value.

        Examples
        --------
        >>> import pandas as pd
        >>> X = pd.DataFrame({"clinical__age": [50, 70] * 3, "clinical__sex": list("fffmmm")})
        >>> ViewScaler().fit(X).describe_columns()[["kind", "centre", "scale", "reference"]]
                              kind  centre  scale reference
        clinical__age       number    60.0   10.0       NaN
        clinical__sex=m  indicator     NaN    NaN         f
        """
        check_is_fitted(self)
        parts = [describe_scaler(scalers, cohort) for scalers in self.scalers_.values()]
        parts += [describe_encoder(encoder) for encoder in self.encoders_]
        table = joined(parts, len(self.views_.get(STRATA, ()))).iloc[self._order()]
        table.insert(0, "source", input_names(self)[self.source_columns()])
        return table.set_axis(pd.Index(self._output_names()))

    def _kept(self, view: str) -> NDArray[np.intp]:
        return next(iter(self.scalers_[view].values())).kept

    def source_columns(self) -> NDArray[np.intp]:
        """Return, for each output column, the position of the input column that it encodes."""
        return self._sources()[self._order()]

    def _order(self) -> NDArray[np.intp]:
        sources = self._sources()
        return np.arange(len(sources)) if self.views is None else np.argsort(sources, kind="stable")

    def _sources(self) -> NDArray[np.intp]:
        parts = [self.views_[view][self._kept(view)] for view in self.scalers_]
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
        omics = [names[self.views_[view][self._kept(view)]] for view in self.scalers_]
        return np.concatenate(
            [names[:0], *omics, *(np.array(e.names, dtype=object) for e in self.encoders_)]
        ).tolist()

    def _output_names(self) -> NDArray[np.object_]:
        names = [*self._feature_names(), *input_names(self)[self.views_.get(STRATA, slice(0))]]
        return np.array(names, dtype=object)[self._order()]

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "scalers_")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _allows_absent(data: Views) -> bool:
    return data.is_frame and bool(data.X.attrs.get(ALLOW_ABSENT))


@contextmanager
def naming_infinite(data: Views, view: str) -> Iterator[None]:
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
