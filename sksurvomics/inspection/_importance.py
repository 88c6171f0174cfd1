"""The held-out concordance that is lost when a view is withheld."""

import warnings
from contextlib import closing
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from sksurvomics.core.base import ViewEstimator
from sksurvomics.core.checks import check_level
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target
from sksurvomics.core.progress import progress_meter
from sksurvomics.core.views import UNNAMED, Features, Views, as_index, parse_views, side_by_side
from sksurvomics.core.walker import walk
from sksurvomics.evaluation import (
    N_COMPARED_FITS,
    Prediction,
    Record,
    Sample,
    Settings,
    WorkerDiedError,
    check_sample,
    prepare_model,
    run_tasks,
)
from sksurvomics.heads import CauseSpecific
from sksurvomics.inspection._steps import model_views
from sksurvomics.metrics import model_cause, predict_risk
from sksurvomics.model_selection import (
    Fold,
    RepeatedSurvivalKFold,
    can_resample,
    make_folds,
    spread,
)
from sksurvomics.preprocessing import ViewScaler

Risks = dict[str, NDArray[np.float64]]  # of all rows, by the view that was withheld

_NO_VIEW = "__"  # withheld from the whole model; no view can have this name
_COLUMNS = ["importance", "ci_lower", "ci_upper", "p_value", "c_index", "c_index_without"]


def view_importance(
    model: BaseEstimator | str,
    X: Features,
    y: Target,
    cv: Any = None,
    *,
    refit: bool = True,
    groups: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    cause: int | None = None,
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
        Raw features, with two views or more. A column that holds an outcome is refused.
    y : structured array or DataFrame
        Event, time and any entry time. A frame is matched to ``X`` by patient ID.
    cv : int, splitter, list of (train, test) or "prefit", optional
        As in :func:`compare`; by default, 3 repeats of 5 folds.
    refit : bool, default=True
        True trains again without each view: could the assay be left out of the study? False, as
        with ``"prefit"``, marks the view as missing for the test patients only: can this model
        do without it? That takes one fit per fold, and a model that accepts missing views.
    groups : array or Series, optional
        Labels, such as sites, whose patients must stay on one side of each split.
    sample_weight, cause
        As in :func:`compare`.
    confidence_level : float, default=0.95
        Of the intervals, which are those of :func:`compare`.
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
    sample = check_sample(data, y, groups, sample_weight, cause)
    if len(data.features) < 2:
        raise ValueError(
            f"X has only the view {listing(data.features)}, so none can be withheld. Name the "
            "columns 'view__feature', with two views or more."
        )
    seed = int(np.random.default_rng().integers(2**31)) if random_state is None else random_state
    if isinstance(cv, str) and cv == "prefit":
        _check_prefit(model, sample)
        folds = [Fold(0, 0, np.arange(0), np.arange(len(data)))]
        risks, how = [_withhold_at_prediction(model, data)], "the fitted model, on new patients"
        refit = False
    else:
        model = prepare_model("model", model, sample, seed)
        cv = RepeatedSurvivalKFold(5, 3) if cv is None else cv
        sample = sample.with_copies_grouped(cv)
        folds = make_folds(cv, data, sample.outcome, sample.groups, seed)[0]
        risks = _run_folds(model, sample, folds, refit, n_jobs, progress)
        how = "1 held-out fold" if len(folds) == 1 else f"{len(folds)} held-out folds"

    tests, no_times = [fold.test for fold in folds], np.zeros(0)
    everyone = sample.as_set(Settings(no_times, no_times, confidence_level, seed), None, tests)
    sets = [everyone.take(test) for test in tests]
    for held, test, by_view in zip(sets, tests, risks, strict=True):
        held.predictions = {
            v: Prediction(risk[test], cohort_risk=risk) for v, risk in by_view.items()
        }
    few_groups = sample.groups is not None and not can_resample(sample.groups, tests)
    found = Record(sets, everyone, float(np.mean([len(fold.train) for fold in folds])), few_groups)
    full, rows = found.score(_NO_VIEW).estimate, []
    for view in data.features:
        gain = found.gain(_NO_VIEW, view)
        rows.append((*gain[:3], gain.p_value, full, found.score(view).estimate))
    table = pd.DataFrame(rows, pd.Index(data.features, name="view"), _COLUMNS)
    table["n_patients"] = [data.present(view).sum() for view in data.features]
    table = table.sort_values("importance", ascending=False, kind="stable")
    action = "the model is trained again without it" if refit else "it is marked as missing"
    table.attrs["method"] = (
        f"Loss in Harrell's C for each view when {action} ({how}), with "
        f"{100 * confidence_level:g}% intervals."
    )
    return table


def _check_prefit(model: BaseEstimator | str, sample: Sample) -> None:
    if isinstance(model, str):
        raise ValueError("cv='prefit' needs a fitted model, not a preset's name.")
    check_is_fitted(model)
    walk(model).check_handles(sample.outcome)
    if (model_cause(model) or 1) != (sample.outcome.cause_of_interest or 1):
        raise ValueError(f"The model predicts cause {model_cause(model)}. Pass that as cause=.")
    seen, outcome = getattr(walk(model).head, "unique_times_", ()), sample.outcome
    if np.isin(outcome.time[outcome.event], seen).all() and np.isin(seen, outcome.time).all():
        warnings.warn(
            "y has exactly the times that the model was trained on. If these are its training "
            "patients, nothing is held out and the losses are inflated: leave cv out.",
            stacklevel=3,
        )


def _run_folds(
    model: BaseEstimator,
    sample: Sample,
    folds: list[Fold],
    refit: bool,
    n_jobs: int | None,
    progress: bool,
) -> list[Risks]:
    risks, tasks = {}, [(fold, position < N_COMPARED_FITS) for position, fold in enumerate(folds)]
    with (
        progress_meter("views", len(folds), "folds", progress) as advance,
        closing(run_tasks(partial(_run_fold, model, refit), sample, tasks, n_jobs)) as finished,
    ):
        for position, result in finished:
            if isinstance(result, WorkerDiedError):
                raise result
            risks[position] = result
            advance()
    return [risks[position] for position in range(len(folds))]


def _run_fold(model: BaseEstimator, refit: bool, sample: Sample, task: tuple[Fold, bool]) -> Risks:
    """Return the risks of a fold's test rows and, if asked, its training rows; NaN for the rest."""
    fold, with_training = task
    rows = np.concatenate([fold.test, fold.train]) if with_training else fold.test
    risks = _withhold_each(model, refit, sample.rows(fold.train), sample.data.rows(rows))
    return {view: spread(risk, rows, len(sample.data)) for view, risk in risks.items()}


def _withhold_each(model: BaseEstimator, refit: bool, train: Sample, test: Views) -> Risks:
    if not refit:
        return _withhold_at_prediction(train.fit_copy(model), test)
    first = model[0] if isinstance(model, Pipeline) else None
    if isinstance(first, ViewScaler) and first.views is None and test.omics != [UNNAMED]:
        # It scales each view on its own, so all the refits can share its work.
        scaler, model = clone(first), model[1:]
        train = replace(train, data=parse_views(scaler.fit_transform(train.data.X)))
        test = parse_views(scaler.transform(test.X))
    fitted = train.fit_copy(model)
    # Our steps may name a view or need several, so it stays, missing for everyone. Other
    # libraries' steps may refuse NaN, so there its columns go.
    steps = walk(model.estimator if isinstance(model, CauseSpecific) else model).steps
    ours = all(isinstance(step, ViewEstimator) for step in steps)
    without = _blank if ours or not test.is_frame else _drop
    risks: Risks = {_NO_VIEW: predict_risk(fitted, test.X)}
    for view in test.features:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", ".* as missing for everyone")
            try:
                fitted = replace(train, data=parse_views(without(train.data, view))).fit_copy(model)
            except ValueError as error:
                raise ValueError(
                    f"The model cannot be trained without the view {view!r}; refit=False does not "
                    f"need that. {error}"
                ) from error
        risks[view] = predict_risk(fitted, without(test, view))
    return risks


def _withhold_at_prediction(model: BaseEstimator, data: Views) -> Risks:
    risks: Risks = {_NO_VIEW: predict_risk(model, data.X)}
    return risks | {view: predict_risk(model, _blank(data, view)) for view in data.features}


def _drop(data: Views, view: str) -> pd.DataFrame:
    return data.X.iloc[:, as_index(np.delete(np.arange(data.X.shape[1]), data.positions[view]))]


def _blank(data: Views, view: str) -> Features:
    where = data.positions[view]
    if not data.is_frame:
        X = data.X.astype(np.result_type(data.X.dtype, np.float32))
        X[:, where] = np.nan
        return X
    block = np.full((len(data), len(where)), np.nan, dtype=np.float32)
    blank = pd.DataFrame(block, data.X.index, data.X.columns[where], copy=False)
    return side_by_side([_drop(data, view), blank])[data.X.columns]
