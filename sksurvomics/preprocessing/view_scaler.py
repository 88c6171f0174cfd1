"""Imputation, encoding and scaling, view by view."""

from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import COUNT, StrOptions, ViewTransformer
from sksurvomics.core.checks import check_count
from sksurvomics.core.genes import gene_symbols
from sksurvomics.core.matching import input_names, match_views
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target
from sksurvomics.core.views import (
    CLINICAL,
    EVERYONE,
    EXPRESSION,
    ORIGIN,
    STRATA,
    Features,
    Views,
    any_known,
    as_index,
    assay_of,
    check_view_names,
    label,
    split_name,
    take_columns,
)
from sksurvomics.core.walker import edited_copy
from sksurvomics.preprocessing._checks import ADAPT, COHORT, GROUP, Finding, ViewCheck, announce
from sksurvomics.preprocessing._clinical import CategoryEncoder, NumberEncoder, fit_encoder
from sksurvomics.preprocessing._numeric import (
    CLIP,
    FEWEST_PATIENTS,
    NumericScaler,
    Values,
    even_rows,
    every,
    kind_of,
    varying,
)

Scalers = dict[str, NumericScaler]  # of one view, by cohort

_FEWEST_RANKED = 200  # among fewer genes, ranks lost as much as they gained
_DESCRIPTION = [
    *["source", "title", "unit", "kind", "before", "needs_view", "centre", "scale", "after"],
    *["lower", "upper", "blank", "low", "level", "reference", "codes", "median", "least", "most"],
]
_METHODS = ("auto", "standard", "minmax", "tanh", "arcsinh", "rank")


class ViewScaler(ViewTransformer):
    """Impute, encode and scale each view, from the training patients alone.

    Scattered NaN takes the training mean, constant columns become 0, and a missing view
    stays missing. Clinical categories become 0/1 indicators, where a rare or unseen stage is
    read as its neighbours, and any other such label or a blank takes the training mean.
    Strata pass through. Nothing is learned from a view or column that fewer than five patients
    have, and a patient with several rows counts once. Cohorts joined by :func:`combine_cohorts`
    are each scaled on their own, even one that cross-validation has held out.

    New patients are refused if they cannot be what the scaler was fitted on: an assay on another
    scale, a number in another unit, recoded labels, or many absent features. :func:`diagnose`
    lists what is amiss, and :func:`adapt` carries a model to such data.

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
        "max_features": [COUNT, Mapping, None],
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
        return self._fit(_ReadOnce(self._start_fit(X)))

    def _fit(self, data: Views) -> "ViewScaler":
        for name in "method", "max_features", "log1p":
            if isinstance(value := getattr(self, name), Mapping | list | tuple):
                allowed = data.omics if name == "max_features" else data.features
                check_view_names(value, allowed, name)
        fewest = min(FEWEST_PATIENTS, data.ids.nunique(dropna=False))
        self.encoders_: list[NumberEncoder | CategoryEncoder] = [
            fit_encoder(column, facts, *self._settings(CLINICAL)[:2], fewest)
            for column, facts in _clinical(data)
        ]
        self.trained_: tuple[dict[str, Scalers], list[Any]] | None = None
        self.imputed_: list[str] = []
        self.scalers_ = {view: self._fit_view(data, view, fewest) for view in data.omics}
        return self

    def _fit_view(self, data: Views, view: str, fewest: int) -> Scalers:
        block, cohorts, limit = data.raw(view), data.cohorts(), self._settings(view)[2]
        if EVERYONE not in cohorts and _are_calls_of_one_kind(block, cohorts):
            cohorts = {EVERYONE: np.arange(len(data))}
        parts = {name: _part(data, block, rows) for name, rows in cohorts.items()}
        scalers = {
            cohort: self._fit_rows(data, view, *part, fewest, within=cohort != EVERYONE)
            for cohort, part in parts.items()
        }
        if limit is not None:
            deviation = sum(s.deviation / (s.deviation.max() or 1) for s in scalers.values())
            best = np.sort(np.argsort(-deviation, kind="stable")[:limit])
            scalers = {cohort: scaler.keeping(best) for cohort, scaler in scalers.items()}
        total = np.any([scaler.gain > 0 for scaler in scalers.values()], axis=0).sum()
        for cohort, scaler in scalers.items():
            scaler.profile = ViewCheck(scaler, view, *parts[cohort]).profile()
            # A cohort with fewer of the features reaches as wide a range of risks as the others,
            # so far as correlated features stand in for each other.
            if scaler.profile and not self.per_feature:
                common = 1 - 1 / scaler.profile["risk_variance"]
                scaler.stretch_by(1 + common * (total / np.count_nonzero(scaler.gain) - 1))
        return scalers

    def _fit_rows(
        self, data: Views, view: str, block: Values, ids: pd.Index, fewest: int, within: bool
    ) -> NumericScaler:
        """Fit to some rows of a view; ``within`` one cohort, to be comparable with other ones."""
        method, log1p, _ = self._settings(view)
        present = any_known(block)
        missing, each = ids[present].nunique(dropna=False) < fewest, 1
        if not (ids.is_unique or missing):
            chosen, each = even_rows(ids[present], block[present])
            block = block[present][chosen]
        log = "detect" if within or method == "auto" else None
        log = "log1p" if log1p and not within else log
        rank = within and not self.per_feature and _can_be_ranked(view, block, data.names(view))
        # The formula of several cohorts asks its reader for plain z-scores.
        plain = within and self.per_feature and method == "auto" and ORIGIN in input_names(self)
        least = len(block) + 1 if missing else fewest * each
        scaler = NumericScaler(
            block, "standard" if plain else method, log, not self.per_feature, rank, least
        )
        scaler.missing = missing
        if self.per_feature and method == "auto":
            # A cap would keep a change in depth from cancelling between features.
            scaler.caps = (-np.inf, np.inf) if scaler.counts else (-CLIP, CLIP)
        return scaler

    def _within_cohort(self, data: Views, view: str, block: Values, ids: pd.Index) -> NumericScaler:
        """Return a scaler that centres the kept features on a cohort that training lacked."""
        scaler = self._fit_rows(data, view, block, ids, FEWEST_PATIENTS, within=True)
        scaler = scaler.keeping(self._kept(view))
        scaler.profile = ViewCheck(scaler, view, block, ids).profile()
        return scaler

    def fit_transform(self, X: Features, y: Target | None = None) -> Features:
        """Fit, and return the training patients scaled; see :meth:`transform`."""
        data = _ReadOnce(self._start_fit(X))
        return self._fit(data)._table(data, self._scaled(data))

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
        data = _ReadOnce(match_views(self, X))
        announce(self._findings(data) if self.check else self._new_cohorts(data))
        return self._table(data, self._scaled(data))

    def _table(self, data: Views, scaled: Values) -> Features:
        table = data.output(scaled, self._feature_names(), keep=[STRATA])
        return table if self.views is None else take_columns(table, self._order())

    def _scaled(self, data: Views) -> Values:
        widths = [len(self._kept(view)) for view in self.scalers_]
        widths += [len(encoder.names) for encoder in self.encoders_]
        double = not data.is_frame and data.X.dtype == np.float64
        out = np.empty((sum(widths), len(data)), dtype=np.float64 if double else np.float32)
        parts = iter(np.split(out, np.cumsum(widths)))
        for view in self.scalers_:
            self._scale_view(data, view, next(parts))
        for encoder, (column, _) in zip(self.encoders_, _clinical(data), strict=True):
            encoder.transform(column, next(parts))
        if self.encoders_ and CLINICAL not in self.imputed_:
            n_omics = sum(widths[: len(self.scalers_)])
            out[n_omics:, data.frame(CLINICAL).isna().to_numpy().all(axis=1)] = np.nan
        return out.T

    def _scale_view(self, data: Views, view: str, out: Values) -> None:
        """Write one view to ``out``, each cohort by its own scaler."""
        block = data.raw(view)
        for scaler, rows in self._cohort_scalers(data, view, block).values():
            at = as_index(rows)
            values, scaled = block[at], out[:, at]
            scaler.transform(scaler.ranked(values), scaled)
            if view not in self.imputed_:
                scaled[:, ~any_known(values) | scaler.missing] = np.nan
            if not isinstance(at, slice):
                out[:, at] = scaled

    def _cohort_scalers(
        self, data: Views, view: str, block: Values
    ) -> dict[str, tuple[NumericScaler, NDArray[np.intp]]]:
        """Return each cohort's scaler and rows. One that training lacked is fitted here."""
        scalers, found = self.scalers_[view], {}
        if EVERYONE in scalers:
            return {EVERYONE: (scalers[EVERYONE], np.arange(len(data)))}
        for cohort, rows in data.cohorts().items():
            scaler, (values, ids) = scalers.get(cohort), _part(data, block, rows)
            # The edge of a fold may have left training only a handful of this cohort.
            n_trained = scaler.profile["n_patients"] if scaler and scaler.profile else 0
            is_edge = n_trained < COHORT <= ids.nunique() and self.trained_ is None
            if scaler is None or is_edge:
                scaler = self._within_cohort(data, view, values, ids)
            found[cohort] = scaler, rows
        return found

    def _findings(self, data: Views) -> list[Finding]:
        """Return all the ways in which patients are unlike the training patients."""
        findings = list(self._new_cohorts(data))
        own = [EVERYONE] if self.trained_ else data.cohorts()
        for view in self.scalers_:
            block = data.raw(view)
            for cohort, (scaler, rows) in self._cohort_scalers(data, view, block).items():
                finding = ViewCheck(scaler, view, *_part(data, block, rows)).finding()
                # Combined cohorts' calls are scaled together, but each has a panel of its own.
                if finding and not (finding.code == "absent_features" and cohort not in own):
                    findings.append(finding)
        return findings + self._clinical_findings(data)

    def _clinical_findings(self, data: Views) -> list[Finding]:
        findings = []
        for encoder, (column, facts) in zip(self.encoders_, _clinical(data), strict=True):
            if not encoder.informative:
                continue
            if column.isna().all() and data.ids[data.present(CLINICAL)].nunique() >= COHORT:
                detail = f"Column {column.name!r} is blank for every patient."
                findings.append(Finding(column.name, "absent", False, detail, "All get its mean."))
            elif finding := encoder.check(column, facts):
                findings.append(finding)
        return findings

    def _new_cohorts(self, data: Views) -> Iterator[Finding]:
        """Refuse a cohort that training lacked, unless it was held out of the same table."""
        by_cohort = [scalers for scalers in self.scalers_.values() if EVERYONE not in scalers]
        unseen = [name for name in data.cohorts() if name not in by_cohort[0]] if by_cohort else []
        if not unseen:
            return
        detail = f"Each cohort is scaled on its own, and {listing(unseen)} is new to the model."
        origin = data.X[ORIGIN] if data.is_frame and ORIGIN in data.X else pd.Series()
        listed = origin.astype("category").cat.categories.map(label)
        if set(by_cohort[0]) <= set(listed) and data.ids.nunique() >= GROUP:
            remedy = "It is centred on the patients given, as if they were like the training ones."
            yield Finding(ORIGIN, "new_cohort", False, detail, remedy)
        else:
            yield Finding(ORIGIN, "new_cohort", True, detail, f"Use {ADAPT}.")

    def _filled(self, data: Views) -> Iterator[tuple[str, NDArray[np.bool_]]]:
        """Yield which cells of each view are filled in, where training learned from the column."""
        scalers, encoders = self.trained_ or (self.scalers_, self.encoders_)
        for view, trained in scalers.items():
            block, kept = data.raw(view), self._kept(view)
            used = np.any([scaler.gain > 0 for scaler in trained.values()], axis=0)
            filled = np.zeros(block.shape, dtype=bool)
            for scaler, rows in self._cohort_scalers(data, view, block).values():
                blank = np.isnan(block[np.ix_(rows, kept)]) | (scaler.gain == 0)
                filled[np.ix_(rows, kept)] = blank & used
            yield view, filled & any_known(block)[:, None]
        if encoders:
            columns = zip(encoders, self.encoders_, _clinical(data), strict=True)
            cells = [now.filled(column) & was.informative for was, now, (column, _) in columns]
            yield CLINICAL, np.column_stack(cells) & data.present(CLINICAL)[:, None]

    def restore_view(self, X: pd.DataFrame, view: str, scaled: Values) -> pd.DataFrame:
        """Turn scaled values of one omics view back into the units of ``X``.

        Parameters
        ----------
        X : DataFrame
            The patients, as ``transform`` takes them.
        view : str
        scaled : ndarray of shape (n_patients, n_kept_features)

        Returns
        -------
        DataFrame
        """
        data = match_views(self, X)
        block, values = data.raw(view), np.empty(scaled.shape)
        for scaler, rows in self._cohort_scalers(data, view, block).values():
            values[rows] = np.nan if scaler.missing else scaler.restore(scaled[rows], block[rows])
        return pd.DataFrame(values, X.index, data.names(view)[self._kept(view)])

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

            - ``source``: the input column, with its ``title`` and ``unit`` if they are known;
            - ``kind``: ``"number"``, ``"indicator"`` of one ``level``, ``"step"`` (that level or
              a higher one), ``"stratum"``, or ``"unused"`` if the input changes nothing;
            - ``before``: ``""``, ``"log1p"``, ``"arcsinh"``, or one that ``needs_view``, that is
              the patient's other features: ``"arcsinh of depth-corrected counts"`` or
              ``"rank within patient"``;
            - ``centre``, ``scale``, ``lower``, ``upper``, ``blank``;
            - ``low``: 0 for a number coded 0 and 1, 1 for one coded 1 and 2, and else NaN;
            - ``after``: ``""``, ``"tanh"``, ``"arcsinh"`` or ``"rank among training patients"``;
            - ``level``, and the ``reference`` that it is compared with: for a step, the one below;
            - ``codes``: a dict of each label's value;
            - ``median``, ``least``, ``most``: of a clinical number in training, rounded.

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
        parts = [self._describe_view(view, cohort) for view in self.scalers_]
        for encoder in self.encoders_:
            part = encoder.describe().assign(title=encoder.title)
            parts.append(part if encoder.informative else part.assign(kind="unused"))
        parts += [pd.DataFrame({"kind": ["stratum"]})] * len(self.views_.get(STRATA, ()))
        table = pd.concat([part.dropna(axis=1, how="all") for part in parts], ignore_index=True)
        table = table.reindex(columns=_DESCRIPTION).iloc[self._order()]
        table["source"] = input_names(self)[self.source_columns()]
        table["needs_view"] = table["needs_view"].eq(True)
        return table.set_axis(pd.Index(self._output_names()))

    def _describe_view(self, view: str, cohort: str | None) -> pd.DataFrame:
        scalers = self.scalers_[view]
        if cohort is not None and cohort not in scalers and EVERYONE not in scalers:
            raise ValueError(f"Unknown cohort {cohort!r}. Choose from {listing(scalers, 20)}.")
        chosen = [scalers[cohort]] if cohort in scalers else list(scalers.values())
        tables = [s.describe() for s in chosen if s.gain.any()] or [chosen[0].describe()]
        table = tables[0]
        if len(chosen) > 1:
            used = np.any([scaler.gain > 0 for scaler in chosen], axis=0)
            table["kind"] = np.where(used, "number", "unused")
            table[["centre", "scale", "low"]] = np.nan
            table["needs_view"] = any(scaler.needs_view for scaler in chosen)
            if len({part["before"].iloc[0] for part in tables}) > 1:
                table["before"] = "differs between cohorts"
        # Copy numbers can be -1 or 2 in the next patient.
        return table.assign(low=np.nan) if assay_of(view) == "cnv" else table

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
        method = str(_of_view(self.method, view, "auto")).replace("-", "")
        if method not in _METHODS:
            raise ValueError(
                f"Unknown method {method!r} for view {view!r}. Choose from {_METHODS}."
            )
        limit = _of_view(self.max_features, view)
        if limit is not None:
            check_count(limit, f"max_features for view {view!r}")
        if isinstance(self.log1p, list | tuple):
            return method, view in self.log1p, limit
        return method, bool(self.log1p) and view != CLINICAL, limit

    def _feature_names(self) -> list[str]:
        n_omics = sum(len(self._kept(view)) for view in self.scalers_)
        omics = input_names(self)[self._sources()[:n_omics]].tolist()
        return omics + [name for encoder in self.encoders_ for name in encoder.names]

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


def without_checks(model: BaseEstimator) -> Any:
    """Return a fitted model whose scalers take made-up rows. It shares the model's arrays."""

    def edit(step: BaseEstimator) -> None:
        if isinstance(step, ViewScaler):
            step.check = False

    return edited_copy(model, edit)


def _of_view(setting: Any, view: str, default: Any = None) -> Any:
    return setting.get(view, default) if isinstance(setting, Mapping) else setting


def _clinical(data: Views) -> list[tuple[pd.Series, Mapping[str, Any]]]:
    """Return each clinical column, with what is declared of it."""
    if CLINICAL not in data.positions:
        return []
    facts = data.X.attrs.get("columns", {}) if data.is_frame else {}
    return [(column, facts.get(name, {})) for name, column in data.frame(CLINICAL).items()]


class _ReadOnce(Views):
    """Views that are taken out of the table only once, and are finite."""

    def __init__(self, data: Views):
        super().__init__(data.X, data.positions)
        vars(self).update(frame=cache(data.frame), raw=cache(partial(_finite, data)))


def _finite(data: Views, view: str) -> Values:
    block = data.raw(view)
    data.refuse_infinite(view, block)
    return block


def _part(data: Views, block: Values, rows: NDArray[np.intp]) -> tuple[Values, pd.Index]:
    """Return some rows of a view and their IDs, with no copy if they are consecutive."""
    at = as_index(rows)
    return block[at], data.ids[at]


def _are_calls_of_one_kind(block: Values, cohorts: dict[str, NDArray[np.intp]]) -> bool:
    """Whether a view holds calls, such as mutations, with one code for normal in all cohorts."""
    if kind_of(block) != "calls":
        return False
    present = any_known(block)
    parts = [block[rows[present[rows]][:200]] for rows in cohorts.values()]
    codes = [(np.nanmin(part), np.nanmedian(part)) for part in parts if len(part)]
    return bool(codes) and not np.ptp(codes, axis=0).all()


def _can_be_ranked(view: str, block: Values, features: pd.Index) -> bool:
    """Whether a view is the expression of many genes, by its name or else by its features'."""
    if varying(block).sum() < _FEWEST_RANKED or kind_of(block) == "calls":
        return False
    if (assay := assay_of(view)) is not None:
        return assay in EXPRESSION
    names = [split_name(name)[1] for name in features[:: every(len(features), 100)]]
    return bool(np.mean([symbol is not None for symbol in gene_symbols(names)]) > 0.5)
