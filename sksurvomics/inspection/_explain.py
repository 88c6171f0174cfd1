"""Attribution of a model's output to the user's own columns, against reference patients."""

import os
import re
import warnings
from collections.abc import Callable, Mapping
from functools import partial
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from scipy import sparse
from sklearn.base import BaseEstimator

from sksurvomics.core.checks import check_count
from sksurvomics.core.extras import require
from sksurvomics.core.gene_sets import GeneSets, set_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.output import table_text, write_text
from sksurvomics.core.progress import progress_meter
from sksurvomics.core.units import parse_time
from sksurvomics.core.views import (
    LATENT,
    SEPARATOR,
    Features,
    Views,
    as_index,
    check_view_names,
    column_chunks,
    parse_views,
    split_name,
)
from sksurvomics.core.walker import walk
from sksurvomics.heads import BenefitCox, ClosedFormHead
from sksurvomics.inspection import _attribution_methods as methods
from sksurvomics.inspection._steps import (
    EncodedPatients,
    ExplainedModel,
    Matrix,
    Rows,
    model_views,
    risk_steps,
)

if TYPE_CHECKING:
    from shap import Explanation

_TOP_COLUMNS = ["view", "rank", "feature", "column", "mean_abs", "mean_signed", "direction"]
_ROUNDING = 1e-6  # a gap below this is no gap, even if the output has no spread
_N_BASELINES = {"exact": 256, "integrated_gradients": 16, "shap": 8}
_SMALL_BACKGROUND = 64  # one that the user chose, up to this size, is used whole
_MAX_GAP = 0.05
_SINGLE_PRECISION_CELLS = 2**24
_RULES = ("sample", "mean", "zero")


class Attributions:
    """Each column's share of each patient's risk or latent factor. Get one from :func:`explain`.

    Attributes
    ----------
    values : DataFrame
        Shaped like ``X``. A row sums to ``prediction`` minus ``base_value``. For the risk, the
        unit is the log hazard ratio, and a positive value means an earlier event.
    base_value, prediction : Series
        For each patient, the mean output of their baselines, and their own output.
    gap : Series
        What each patient's values leave unexplained.
    completeness_gap : float
        The largest absolute gap, over the standard deviation of the output in ``X`` and the
        background.
    data : DataFrame
        ``X`` itself.
    views : list of str
        The views of ``X``, strata aside.
    present : DataFrame
        Patients × views: who has which.
    method, target : str
        How the values were found, and what they explain.
    """

    def __init__(
        self,
        data: Views,
        values: NDArray[np.floating],
        base_value: NDArray[np.floating],
        prediction: NDArray[np.floating],
        spread: float,
        method: str,
        target: str,
    ):
        names = None if data.is_frame else [f"x{j}" for j in range(data.X.shape[1])]
        self.data = data.X if data.is_frame else pd.DataFrame(data.X, columns=names, copy=False)
        patients = self.data.index
        self.values = pd.DataFrame(values, patients, self.data.columns, copy=False)
        self.base_value = pd.Series(base_value, patients, name="base_value")
        self.prediction = pd.Series(prediction, patients, name=target)
        gap = prediction - base_value - values.sum(axis=1, dtype=np.float64)
        self.gap = pd.Series(gap, patients, name="gap")
        spread = spread or float(np.abs(prediction - base_value).max())  # as for a lone patient
        self.completeness_gap = float(np.abs(gap).max() / max(spread, _ROUNDING))
        self.views, self.method, self.target = data.features, method, target
        self.present = pd.DataFrame({view: data.present(view) for view in self.views}, patients)
        self._positions = data.positions

    def top(self, n: int | None = 10, view: str | None = None) -> pd.DataFrame:
        """Return each view's features with the largest mean absolute attribution.

        Means are over the patients who have the view. Features without any effect are left out.

        Parameters
        ----------
        n : int or None, default=10
            Features per view; None for all.
        view : str, optional
            Only this view.

        Returns
        -------
        DataFrame
            ``view``, ``rank``, ``feature``, ``column`` (its name in ``X``), ``mean_abs``,
            ``mean_signed`` and ``direction``. The last is Spearman's correlation of value and
            attribution: positive if higher values raise the output, and NaN for labels.
        """
        check_count(1 if n is None else n, "n")
        tables = [self._top_of(name, n) for name in self._chosen(view) if self.present[name].any()]
        tables = [table for table in tables if len(table)] or [pd.DataFrame(columns=_TOP_COLUMNS)]
        return pd.concat(tables, ignore_index=True)

    def by_view(self) -> pd.DataFrame:
        """Return patients × views: the sum of each view's attributions."""
        sums = {view: self._block(view).sum(axis=1, dtype=np.float64) for view in self.views}
        return pd.DataFrame(sums, self.values.index)

    def to_tsv(self, path: str | os.PathLike[str], n: int | None = 10) -> None:
        """Write :meth:`top` as a tab-separated table.

        Parameters
        ----------
        path : path
            The file to write.
        n : int or None, default=10
            Features per view; None for all.
        """
        write_text(path, table_text(self.top(n), index=False, sep="\t"))

    def by_set(self, sets: GeneSets) -> pd.DataFrame:
        """Return the values summed over each gene set, patients × sets, the largest first.

        Parameters
        ----------
        sets : path or mapping
            A GMT file, or gene sets by name. A gene counts in every set that lists it, and in every
            omics view. Large sets tend to have large sums.

        Returns
        -------
        DataFrame
        """
        columns, values = set_columns(sets, self.values.columns.tolist()), self.values.to_numpy()
        sums = {name: values[:, at].sum(axis=1) for name, at in columns.items()}
        table = pd.DataFrame(sums, self.values.index)
        return table[table.abs().mean().sort_values(ascending=False, kind="stable").index]

    def to_shap(self, view: str | None = None) -> "Explanation":
        """Return a ``shap.Explanation``, for shap's own plots.

        Parameters
        ----------
        view : str, optional
            Only this view's features, under their short names, and the patients who have it.
            The other views' attributions then join the base values.

        Returns
        -------
        shap.Explanation
            Labels are NaN in its ``data``, and kept in its ``display_data``.
        """
        shap = require("shap", "explain")
        values, data, base = self.values, self.data, self.base_value
        names = list(map(str, data.columns))
        if view is not None:
            self._chosen(view)
            part = self.present[view].to_numpy(), as_index(self._positions[view])
            base = (base + self.by_view().drop(columns=view).sum(axis=1))[part[0]]
            values, data = values.iloc[part], data.iloc[part]
            names = [split_name(column)[1] for column in data.columns]
        return shap.Explanation(
            values.to_numpy(),
            base_values=base.to_numpy(),
            data=_numbers(data),
            display_data=None if _numeric(data).all() else data.to_numpy(),
            feature_names=names,
        )

    def __repr__(self) -> str:
        n, p = self.values.shape
        return (
            f"Attributions({n} patients × {p} columns; target {self.target!r}; "
            f"method {self.method!r}; completeness gap {self.completeness_gap:.1%})"
        )

    def _chosen(self, view: str | None) -> list[str]:
        views = self.views if view is None else [view]
        check_view_names(views, self.views, "view")
        return views

    def _block(self, view: str) -> NDArray[np.floating]:
        return self.values.iloc[:, as_index(self._positions[view])].to_numpy()

    def _top_of(self, view: str, n: int | None) -> pd.DataFrame:
        block, has = self._block(view), self.present[view].to_numpy()
        sums = [np.abs(chunk).sum(axis=1, dtype=np.float64) for _, chunk in column_chunks(block)]
        size = np.concatenate(sums) / has.sum()
        best = np.argsort(-size, kind="stable")[:n]
        best = best[size[best] > 0]
        data, values = self.data.iloc[has, self._positions[view][best]], block[np.ix_(has, best)]
        columns = [
            view,
            np.arange(1, len(best) + 1),
            [split_name(column)[1] for column in data.columns],
            data.columns,
            size[best],
            values.mean(axis=0, dtype=np.float64),
            _spearman(_numbers(data), values),
        ]
        return pd.DataFrame(dict(zip(_TOP_COLUMNS, columns, strict=True)))


def _numeric(data: pd.DataFrame) -> NDArray[np.bool_]:
    return np.array([dtype.kind in "biuf" for dtype in data.dtypes], dtype=bool)


def _numbers(data: pd.DataFrame) -> NDArray[np.float64]:
    numbers, numeric = np.full(data.shape, np.nan), _numeric(data)
    numbers[:, numeric] = data.iloc[:, numeric].to_numpy(np.float64, na_value=np.nan)
    return numbers


def _spearman(data: NDArray[np.floating], values: NDArray[np.floating]) -> NDArray[np.float64]:
    """Return each column's rank correlation, over the patients whose value is known."""
    a, b = pd.DataFrame(data).rank(), pd.DataFrame(values).where(~np.isnan(data)).rank()
    a, b = a - a.mean(), b - b.mean()
    return ((a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())).to_numpy()


class CompletenessWarning(UserWarning):
    """Attributions do not add up to the model's output."""


def explain(
    model: BaseEstimator,
    X: Features,
    background: Features | None = None,
    method: str = "auto",
    target: str | int = "risk",
    *,
    time: float | str | None = None,
    baseline: str | Mapping[str, str] = "sample",
    n_baselines: int | None = None,
    n_steps: int | None = None,
    max_features: int = 64,
    random_state: int | None = 0,
    progress: bool = False,
) -> Attributions:
    """Say how much each column of ``X`` adds to each patient's risk, or to a latent factor.

    A patient is compared with reference patients, called baselines, who have the same views and
    come from the same stratum. Missing views, strata and columns that the model drops get 0.

    Parameters
    ----------
    model : estimator, pipeline or search
        Fitted. It is not changed.
    X : DataFrame or array of shape (n_patients, n_features)
        The patients to explain, as ``model.predict`` takes them.
    background : DataFrame or array, optional
        The patients to compare them with, such as the training set; by default, ``X``.
    method : {"auto", "exact", "integrated_gradients", "shap"}, default="auto"
        ``"auto"`` takes the first that applies: exact Shapley values for a linear or quadratic
        head, integrated gradients for networks, and sampled SHAP values for any other model.
    target : "risk", "benefit", int or str, default="risk"
        The risk, or a latent factor as ``0`` or ``"latent__0"``. For :class:`BenefitCox`,
        ``"benefit"`` is the log hazard ratio of control against treatment: higher is more benefit.
    time : float or str, optional
        Explain the log hazard ratio at this time, for an ``auto`` model whose effects change. By
        default, the average over follow-up, which ``predict`` returns.
    baseline : {"sample", "mean", "zero"}, or mapping of view to one of them, default="sample"
        Background patients, their mean, or 0 in the units of ``X``. Views that a mapping leaves
        out get ``"sample"``.
    n_baselines : int, optional
        How many background patients to use: by default 256 for a quadratic head, 16 for integrated
        gradients and 8 for ``"shap"``, or all of a ``background`` of up to 64. A linear head uses
        the mean of them all.
    n_steps : int, optional
        The number of points of integration, or of permutations, per baseline. By default,
        integrated gradients add points until the values add up.
    max_features : int, default=64
        For ``"shap"``, how many of the most influential columns get a value of their own. The
        rest of each view gets one value, which its columns share by the size of their slopes.
    random_state : int or None, default=0
        Seeds the permutations of ``"shap"``. The other methods draw nothing.
    progress : bool, default=False
        Whether long runs show progress on standard error.

    Returns
    -------
    Attributions

    Warns
    -----
    CompletenessWarning
        If some patient's values miss the output by over 5% of its standard deviation.

    Examples
    --------
    >>> from sksurvomics import make_cohort, make_model
    >>> X, y = make_cohort(200, random_state=0).to_xy("os")
    >>> model = make_model("clinical").fit(X, y)
    >>> explain(model, X).top(1).column.tolist()
    ['clinical__stage']
    """
    if method not in ("auto", *_N_BASELINES):
        raise ValueError(f"Unknown method {method!r}. Use {listing(['auto', *_N_BASELINES])}.")
    counts = {"n_baselines": n_baselines, "n_steps": n_steps, "max_features": max_features}
    for name, count in counts.items():
        check_count(1 if count is None else count, name)
    if target == "benefit":
        if method not in ("auto", "exact"):
            raise ValueError(f"method={method!r} does not apply: a benefit is exact. Use 'auto'.")
        return _explain_benefit(model, X, background, time=time, baseline=baseline)
    steps, factor = _steps_to_target(model, target)
    if time is not None and isinstance(steps[-1], ClosedFormHead):
        steps[-1] = steps[-1].at_time(parse_time(time, steps[-1].time_unit_))
    data = model_views(model, X)
    reference = data if background is None else _with_same_columns(data, background)
    explained = ExplainedModel(steps, data, factor)
    patients = explained.patients(data)
    others = patients if background is None else explained.patients(reference)
    explained.allow_made_up_rows()
    baselines = Baselines(explained, reference, others, baseline)
    baselines.check_covers(patients)
    if background is None and len(data) == 1 and set(baselines.rules) != {"zero"}:
        raise ValueError("One patient needs others to be compared with: pass background=X_train.")

    method = methods.choose(method, explained)
    spread = float(np.append(patients.output, others.output).std())
    whole = background is not None and len(reference) <= _SMALL_BACKGROUND
    n_baselines = n_baselines or (_SMALL_BACKGROUND if whole else _N_BASELINES[method])
    way: Any
    if method == "exact":
        way = methods.Exact(explained)
        if way.head.is_linear:
            n_baselines = 1  # it is shifted to the mean, which is all that a linear model sees
    elif method == "integrated_gradients":
        way = methods.IntegratedGradients(explained, n_steps, spread)
    else:
        seed = int(np.random.default_rng(random_state).integers(2**31))
        probes = baselines.draw("", 16, match_mean=False)
        way = methods.SampledShap(explained, patients.matrix, probes, max_features, n_steps, seed)
    # Shifted baselines could be impossible patients, which only our own steps are sure to accept.
    draw = partial(baselines.draw, count=n_baselines, match_mean=method != "shap")
    values, base = _attribute(way, patients, data.X.shape[1], draw, progress)

    name = "risk" if factor is None else f"{LATENT}{SEPARATOR}{factor}"
    result = Attributions(data, values, base, patients.output, spread, method, name)
    if (gap := result.completeness_gap) > _MAX_GAP:
        warnings.warn(
            f"The attributions do not add up: they miss the {name} by up to {gap:.0%} of its "
            "standard deviation. Use a larger n_steps, method='shap', or baseline='sample' (a "
            "network's output can jump near a baseline whose values are all alike).",
            CompletenessWarning,
            stacklevel=2,
        )
    return result


def _explain_benefit(
    model: BaseEstimator, X: Features, background: Features | None, **options: Any
) -> Attributions:
    """Return what each column adds to the risk under control, less what it adds under treatment."""
    trial = next((step for step in walk(model).wrappers if isinstance(step, BenefitCox)), None)
    if trial is None:
        raise ValueError("target='benefit' needs a fitted BenefitCox.")
    others = X if background is None else background
    control, treated = (
        explain(trial, trial.in_arm(X, arm), trial.in_arm(others, arm), **options)
        for arm in (False, True)
    )
    values, base, output = (
        (getattr(control, name) - getattr(treated, name)).to_numpy()
        for name in ("values", "base_value", "prediction")
    )
    data = model_views(trial, control.data)
    return Attributions(data, values, base, output, float(output.std()), "exact", "benefit")


def _attribute(
    way: Any, patients: EncodedPatients, width: int, draw: Callable[[str], Matrix], progress: bool
) -> tuple[Matrix, Matrix]:
    """Return the values, summed onto the user's columns, and the base values."""
    n, explained = len(patients.matrix), way.model
    values = np.zeros((n, width), np.float32 if n * width > _SINGLE_PRECISION_CELLS else np.float64)
    base = np.empty(n)
    with progress_meter("explain", n, "patients", progress) as advance:
        for group in explained.groups(patients, draw):
            base[group.rows], moved = group.base_value, np.flatnonzero(group.varied)
            cells = np.ones(len(moved)), (explained.sources[moved], moved)
            collect = sparse.csr_array(cells, shape=(width, len(group.varied)))
            for rows in explained.chunks(group.rows):
                if len(moved):
                    change = patients.output[rows] - group.base_value
                    part = way.attribute(patients.matrix[rows], change, group)
                    values[rows] = (collect @ part.T).T
                advance(len(rows))
    return values, base


def _steps_to_target(
    model: BaseEstimator, target: str | int
) -> tuple[list[BaseEstimator], int | None]:
    """Return the steps up to the one that gives the target, and the factor if it is one."""
    steps = risk_steps(model)
    if target == "risk":
        if not hasattr(steps[-1], "predict"):
            raise ValueError(
                f"{type(steps[-1]).__name__} predicts no risk. Add a head, or explain a latent "
                "factor with target=0."
            )
        return steps, None
    named = re.fullmatch(rf"{LATENT}{SEPARATOR}(\d+)", str(target))
    if not (named or isinstance(target, Integral)):
        raise ValueError(f"target must be 'risk' or a factor, as 0 or 'latent__0', not {target!r}.")
    factor = int(named[1] if named else target)
    for stop in range(len(steps), 0, -1):
        step = steps[stop - 1]
        size = getattr(step, "n_components_", getattr(step, "n_components", None))
        if isinstance(size, Integral) and hasattr(step, "transform"):
            if not 0 <= factor < int(size):
                who = type(step).__name__
                raise ValueError(f"{who} has the factors 0 to {int(size) - 1}, not {factor}.")
            return steps[:stop], factor
    raise ValueError("This model has no latent factors. Use target='risk'.")


def _with_same_columns(data: Views, background: Features) -> Views:
    """Return the background with the columns of ``X``, in their order."""
    table = parse_views(background).X
    if data.is_frame and isinstance(table, pd.DataFrame):
        order = table.columns.get_indexer(data.X.columns)
        if (order < 0).any():
            raise ValueError(f"background lacks X's columns {listing(data.X.columns[order < 0])}.")
        table = table if table.columns.equals(data.X.columns) else table.iloc[:, order]
    if isinstance(table, pd.DataFrame) != data.is_frame or table.shape[1] != data.X.shape[1]:
        raise ValueError("background must be the same kind of table as X, with the same columns.")
    return Views(table, data.positions)


class Baselines:
    """Makes baselines that have every view, from background patients who may not.

    Parameters
    ----------
    model : ExplainedModel
    data : Views
        The background, with the user's columns.
    background : EncodedPatients
        The same after the column-wise steps.
    rule : str or mapping of view to str
        The argument ``baseline`` of ``explain``.
    """

    def __init__(
        self,
        model: ExplainedModel,
        data: Views,
        background: EncodedPatients,
        rule: str | Mapping[str, str],
    ):
        rules = rule if isinstance(rule, Mapping) else dict.fromkeys(model.views, rule)
        check_view_names(rules, model.views, "baseline")
        if unknown := [rule for rule in rules.values() if rule not in _RULES]:
            raise ValueError(f"Unknown baseline {listing(unknown, 1)}. Use {listing(_RULES)}.")
        self.model, self.background = model, background
        self.rules = [rules.get(view, "sample") for view in model.views]
        zeroed = [view for view in model.views if rules.get(view) == "zero"]
        self.zero = model.encode(_zero_row(data, zeroed))[0] if zeroed else np.zeros(0)
        for j in model.labels:
            if (v := model.view_of[j]) >= 0 and self.rules[v] == "mean":
                raise ValueError(
                    f"View {model.views[v]!r} holds labels, which have no mean. Give it the "
                    "baseline 'sample', or put ViewScaler first."
                )

    def check_covers(self, patients: EncodedPatients) -> None:
        """Refuse a background that offers no comparison for a view that the patients have."""
        for v, view in enumerate(self.model.views):
            needed = patients.present[:, v].any() and (self.model.view_of == v).any()
            if needed and self.rules[v] != "zero" and not self.background.present[:, v].any():
                raise ValueError(
                    f"No background patient has the view {view!r}, so there is nothing to compare "
                    "it with. Pass the training patients as background."
                )

    def draw(self, stratum: str, count: int, match_mean: bool) -> Matrix:
        """Return at most ``count`` baselines for the patients of a stratum.

        They are the background patients at evenly spaced quantiles of the output. One who lacks
        a view borrows it from a neighbour in that order. With ``match_mean``, all are then
        shifted by the same amount, so that their mean is that of the whole background.
        """
        background = self.background
        ranked = np.argsort(background.output, kind="stable")
        peers = background.strata[ranked] == stratum
        pool = np.flatnonzero(peers) if peers.sum() > 1 else np.arange(len(ranked))
        count = min(count, len(pool)) if "sample" in self.rules else 1
        chosen = pool[((np.arange(count) + 0.5) * len(pool) / count).astype(np.intp)]
        baselines = background.matrix[ranked[chosen]]
        for v, rule in enumerate(self.rules):
            columns = as_index(np.flatnonzero(self.model.view_of == v))
            has = background.present[ranked, v]
            donors = pool[has[pool]] if has[pool].sum() > 1 else np.flatnonzero(has)
            if rule == "zero":
                baselines[:, columns] = self.zero[columns]
            elif len(donors) and rule == "mean":
                baselines[:, columns] = self._mean(ranked[donors], columns)
            elif len(donors):
                nearest = donors[np.searchsorted(donors, chosen).clip(max=len(donors) - 1)]
                block = background.matrix[ranked[nearest]][:, columns]
                if match_mean:
                    block = block + self._mean(ranked[donors], columns) - block.mean(0, np.float64)
                baselines[:, columns] = block
        return baselines

    def _mean(self, rows: Rows, columns: Rows | slice) -> Matrix:
        total, count = np.zeros((2, self.background.matrix[0, columns].size))
        for part in self.model.chunks(rows):
            block = self.background.matrix[part][:, columns]
            total += np.nansum(block, axis=0, dtype=np.float64)
            count += (~np.isnan(block)).sum(axis=0)
        with np.errstate(invalid="ignore"):
            return total / count


def _zero_row(data: Views, views: list[str]) -> Features:
    """Return one patient whose values in these views are 0, in the user's own units."""
    row = pd.DataFrame(data.X).iloc[:1]
    for view in views:
        frame = data.frame(view).infer_objects()
        if text := [name for name, dtype in frame.dtypes.items() if dtype.kind not in "biuf"]:
            raise ValueError(
                f"View {view!r} has no zero, as {listing(text)} hold labels. Set baselines by "
                "view, as in baseline={'mutation': 'zero'}."
            )
    where = np.concatenate([data.positions[view] for view in views])
    zeros = pd.DataFrame(np.zeros((1, len(where)), np.float32), row.index, row.columns[where])
    row = pd.concat([row.drop(columns=zeros.columns), zeros], axis=1)[row.columns]
    return row if data.is_frame else row.to_numpy()
