"""The held-out concordance that is lost when a view is withheld."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.utils.parallel import Parallel, delayed
from sklearn.utils.validation import check_is_fitted

from sksurvomics._base import ViewEstimator
from sksurvomics._messages import listing
from sksurvomics._outcome import check_y
from sksurvomics._views import Views, as_index, side_by_side
from sksurvomics.inspection._problem import has_view
from sksurvomics.inspection._steps import flatten, model_views, template_steps
from sksurvomics.metrics import concordance_index, predict_risk
from sksurvomics.model_selection import (
    RepeatedSurvivalKFold,
    bootstrap_concordance,
    corrected_interval,
    corrected_t_test,
    permutation_test,
)
from sksurvomics.model_selection._design import cohort_facts
from sksurvomics.model_selection._dispatch import progress_meter
from sksurvomics.model_selection._folds import Fold, align_groups, make_folds
from sksurvomics.model_selection._inference import check_level
from sksurvomics.model_selection._models import resolve_models

# Held-out risks with every view (under None), and without each.
Risks = dict[str | None, NDArray[np.float64]]

_COLUMNS = ["importance", "ci_lower", "ci_upper", "p_value", "c_index", "c_index_without"]


def view_importance(
    model: Any,
    X: Any,
    y: Any,
    cv: Any = None,
    *,
    refit: bool = True,
    groups: Any = None,
    confidence_level: float = 0.95,
    n_jobs: int | None = None,
    random_state: int | None = 0,
    progress: bool = False,
) -> pd.DataFrame:
    """Return how much held-out concordance is lost without each view.

    Fresh copies of the model are cross-validated, **even if it is already fitted**, so ``X`` may
    be its training data. To judge a fitted model as it is, on new patients, pass ``cv="prefit"``.

    A view scores 0 if the others carry the same information: two such views can each be
    skipped, but not both. With ``strata__*`` columns, patients are compared within strata.

    Parameters
    ----------
    model : estimator, pipeline, search or preset name
        It is not changed.
    X : DataFrame or array of shape (n_patients, n_features)
        Raw features, with two views or more.
    y : structured array of shape (n_patients,)
        Event indicator, then time.
    cv : int, splitter, list of (train, test) or "prefit", optional
        As in :func:`compare`; by default, 3 repeats of 5 folds.
    refit : bool, default=True
        True trains again without each view: could the assay be left out of the study? False, as
        with ``"prefit"``, marks the view as missing for the test patients only: can this model
        do without it? That takes one fit per fold, and a model that accepts missing views.
    groups : array or Series, optional
        Labels, such as sites, whose patients must stay on one side of each split.
    confidence_level : float, default=0.95
        Of the intervals: corrected for the overlap of several folds, or else bootstrapped.
    n_jobs : int, optional
        Number of processes; -1 for every core.
    random_state : int or None, default=0
        Seeds the folds, the statistics, and every unseeded part of the model.
    progress : bool, default=False
        Whether long runs show progress on standard error.

    Returns
    -------
    DataFrame
        A row per view, most important first. ``importance`` is ``c_index`` minus
        ``c_index_without``, with ``ci_lower``, ``ci_upper`` and an unadjusted two-sided
        ``p_value``. ``n_patients`` have the view. ``attrs["method"]`` says what was done.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> views = {"rna": ("count", 30), "junk": ("noise", 10)}
    >>> X, y = make_cohort(200, views, random_state=0).to_xy("os")
    >>> view_importance("linear-cox", X, y, cv=3).importance.idxmin()
    'junk'
    """
    check_level(confidence_level)
    data = model_views(model, X)
    check_y(y, len(data))
    y, groups = np.asarray(y), align_groups(groups, data)
    if len(data.features) < 2:
        raise ValueError(
            f"X has only the view {listing(data.features)}, so none can be withheld. Name the "
            "columns 'view__feature', with two views or more."
        )
    seed = int(np.random.default_rng().integers(2**31)) if random_state is None else random_state
    if isinstance(cv, str) and cv == "prefit":
        _check_prefit(model, y)
        folds = [Fold(0, 0, np.arange(0), np.arange(len(data)))]
        risks, how = [_withhold_at_prediction(model, data)], "the fitted model, on new patients"
        refit = False
    else:
        model = resolve_models({"model": model}, cohort_facts(data, y), seed)["model"]
        cv = RepeatedSurvivalKFold(5, 3) if cv is None else cv
        folds = make_folds(cv, data, y, groups, seed)[0]
        tasks = (delayed(_run_fold)(model, data, y, fold, refit) for fold in folds)
        risks, how = [], f"{len(folds)} held-out fold{'s' * (len(folds) > 1)}"
        with progress_meter(0, len(folds), progress, label="views", unit="folds") as advance:
            for result in Parallel(n_jobs, return_as="generator")(tasks):
                risks.append(result)
                advance()

    if len(folds) > 1:
        rows = _across_folds(risks, folds, y, data.strata(), confidence_level)
    else:
        labels = {"strata": data.strata(), "groups": groups}
        labels = {k: v[folds[0].test] for k, v in labels.items() if v is not None}
        rows = _within_split(risks[0], y[folds[0].test], labels, confidence_level, seed)
    table = pd.DataFrame(rows, pd.Index(data.features, name="view"), _COLUMNS)
    table["n_patients"] = [has_view(data, view).sum() for view in data.features]
    table = table.sort_values("importance", ascending=False, kind="stable")
    action = "the model is trained again without it" if refit else "it is marked as missing"
    kind = "intervals corrected for overlap" if len(folds) > 1 else "bootstrap intervals"
    table.attrs["method"] = (
        f"Loss in Harrell's C for each view when {action} ({how}), with "
        f"{100 * confidence_level:g}% {kind}."
    )
    return table


def _check_prefit(model: Any, y: Any) -> None:
    if isinstance(model, str):
        raise ValueError("cv='prefit' needs a fitted model, not a preset's name.")
    check_is_fitted(model)
    seen, times = getattr(flatten(model)[-1], "unique_times_", ()), np.unique(check_y(y)[1])
    if np.array_equal(seen, times):
        warnings.warn(
            "y has exactly the times that the model was trained on. If these are its training "
            "patients, nothing is held out and the losses are inflated: leave cv out.",
            stacklevel=3,
        )


def _run_fold(model: Any, data: Views, y: Any, fold: Fold, refit: bool) -> Risks:
    train, test = data.rows(fold.train), data.rows(fold.test)
    fitted = clone(model).fit(train.X, y[fold.train])
    if not refit:
        return _withhold_at_prediction(fitted, test)
    # Our steps may name a view or need several, so it stays, missing for everyone. Other
    # libraries' steps may refuse NaN, so there its columns go.
    ours = all(isinstance(step, ViewEstimator) for step in template_steps(model))
    without = _blank if ours or not data.is_frame else _drop
    risks: Risks = {None: predict_risk(fitted, test.X)}
    for view in data.features:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* as missing for everyone")
            try:
                fitted = clone(model).fit(without(train, view), y[fold.train])
            except ValueError as error:
                raise ValueError(
                    f"The model cannot be trained without the view {view!r}; refit=False does not "
                    f"need that. {error}"
                ) from error
        risks[view] = predict_risk(fitted, without(test, view))
    return risks


def _withhold_at_prediction(model: Any, data: Views) -> Risks:
    risks: Risks = {None: predict_risk(model, data.X)}
    return risks | {view: predict_risk(model, _blank(data, view)) for view in data.features}


def _drop(data: Views, view: str) -> pd.DataFrame:
    return data.X.iloc[:, as_index(np.delete(np.arange(data.X.shape[1]), data.positions[view]))]


def _blank(data: Views, view: str) -> Any:
    where = data.positions[view]
    if not data.is_frame:
        X = data.X.astype(np.result_type(data.X.dtype, np.float32))
        X[:, where] = np.nan
        return X
    block = np.full((len(data), len(where)), np.nan, dtype=np.float32)
    blank = pd.DataFrame(block, data.X.index, data.X.columns[where], copy=False)
    return side_by_side([_drop(data, view), blank])[data.X.columns]


def _across_folds(
    risks: list[Risks], folds: list[Fold], y: Any, strata: Any, level: float
) -> list[tuple[float, ...]]:
    scores: dict[str | None, list[float]] = {view: [] for view in risks[0]}
    for fold, held_out in zip(folds, risks, strict=True):
        within = None if strata is None else strata[fold.test]
        for view, risk in held_out.items():
            scores[view].append(concordance_index(y[fold.test], risk, strata=within))
    ratio = sum(len(fold.test) for fold in folds) / sum(len(fold.train) for fold in folds)
    full = np.array(scores.pop(None))
    return [
        (
            *corrected_interval(full - without, ratio, level),
            corrected_t_test(full, without, ratio).pvalue,
            full.mean(),
            without.mean(),
        )
        for without in map(np.array, scores.values())
    ]


def _within_split(
    risks: Risks, y: Any, labels: dict[str, Any], level: float, seed: int
) -> list[tuple[float, ...]]:
    named = {str(k): risk for k, risk in enumerate(risks.values())}
    full, *others = named
    boot = bootstrap_concordance(y, named, confidence_level=level, random_state=seed, **labels)
    return [
        (
            *boot.difference(full, k),
            permutation_test(y, named[full], named[k], random_state=seed, **labels).pvalue,
            boot.c_index[full],
            boot.c_index[k],
        )
        for k in others
    ]
