"""One model on one fold, wherever it runs; the result is a JSON record."""

import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.exceptions import UndefinedMetricWarning
from threadpoolctl import threadpool_limits

from sksurvomics.core.outcome import Outcome
from sksurvomics.core.output import jsonable
from sksurvomics.core.walker import walk
from sksurvomics.cox import PartialLikelihood
from sksurvomics.evaluation._fingerprint import describe
from sksurvomics.evaluation._sample import Sample
from sksurvomics.heads import SurvivalHead
from sksurvomics.metrics import (
    brier_score,
    concordance_index,
    integrated_brier_score,
    predict_risk,
    predict_survival,
    uno_concordance,
    within_follow_up,
)
from sksurvomics.model_selection import Fold

Record = dict[str, Any]

# Thread limits and warning filters belong to the whole process, so its fits take turns.
_TURN = threading.RLock()


@dataclass(frozen=True)
class Job:
    """What all fits of a comparison share. It is sent to each worker once."""

    sample: Sample
    times: NDArray[np.float64]  # the grid of the integrated Brier score; it ends at tau
    horizons: NDArray[np.float64]
    n_threads: int


@dataclass(frozen=True)
class Task:
    """A named model and a fold to fit it on."""

    name: str
    model: BaseEstimator
    fold: Fold


def run_task(job: Job, task: Task) -> Record:
    """Fit and score a model. An exception becomes a failed record, so that the others go on."""
    with (
        _TURN,
        _threads(job.n_threads),
        warnings.catch_warnings(record=True) as caught,
    ):
        try:
            result = _evaluate(job, task)
        except Exception as error:
            result = failure(task, error)
    messages = dict.fromkeys(f"{w.category.__name__}: {w.message}" for w in caught)
    return jsonable({**result, "warnings": list(messages)})


def failure(task: Task, error: BaseException) -> Record:
    """Return the record of a fit that raised an error."""
    return {
        **_place(task),
        "error": f"{type(error).__name__}: {str(error).strip()}",
        "traceback": "".join(traceback.format_exception(error)),
        "warnings": [],
    }


def _place(task: Task) -> Record:
    return {"model": task.name, "repeat": task.fold.repeat, "fold": task.fold.fold}


@contextmanager
def _threads(n_threads: int) -> Iterator[None]:
    """Give a fit the same threads wherever it runs: their number changes how sums round."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(n_threads)
        stack.enter_context(threadpool_limits(n_threads))
        yield


def _evaluate(job: Job, task: Task) -> Record:
    train, test = job.sample.rows(task.fold.train), job.sample.rows(task.fold.test)
    start = perf_counter()
    model = train.fit_copy(task.model)
    fit_time = perf_counter() - start
    train_c = concordance_index(train.outcome, predict_risk(model, train.data.X))
    risk = predict_risk(model, test.data.X)
    c_index = concordance_index(test.outcome, risk)
    brier, survival = _score_curves(model, test, job)
    history = {
        name or "model": _history(step)
        for name, step in walk(model).named_steps.items()
        if _has_history(step)
    }
    return {
        **_place(task),
        "error": None,
        "scores": {
            "c_index": c_index,
            "train_c_index": train_c,
            "uno_c_index": _uno(test.outcome, risk, job.times[-1]),
            "integrated_brier": brier,
            "fit_time": fit_time,
        },
        "best_params": {
            key: describe(value)
            for search in walk(model).searches
            for key, value in getattr(search, "best_params_", {}).items()
        },
        "best_epoch": {
            "epoch": [*history.values()][-1]["best_epoch"] if history else None,
            "valid_survival_loss": _cox_loss(model, test.outcome, risk),
            "valid_metric": c_index,
        },
        **({"history": history} if history else {}),
        "risk": risk,
        "survival": survival,
    }


def _uno(outcome: Outcome, risk: NDArray, tau: float) -> float:
    """Return Uno's C; NaN, for every model alike, in a fold with no event before tau."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UndefinedMetricWarning)
        return uno_concordance(outcome, risk, tau)


def _score_curves(model: BaseEstimator, test: Sample, job: Job) -> tuple[float, NDArray | None]:
    """Return the integrated Brier score and survival at the horizons, if the model has curves."""
    head = walk(model).head
    if not hasattr(head, "predict_survival_function"):
        return np.nan, None
    times = within_follow_up(job.times, test.outcome)
    try:
        curves = predict_survival(model, test.data.X, np.concatenate([times, job.horizons]))
    except (ValueError, NotImplementedError) as error:
        if isinstance(head, SurvivalHead):
            raise
        # Such as Coxnet without a baseline: the method exists, but refuses.
        warnings.warn(f"No Brier score, as the model gave no curves: {error}", stacklevel=1)
        return np.nan, None
    on_grid, at_horizons = np.hsplit(curves, [len(times)])
    if not np.ptp(times):
        return brier_score(test.outcome, on_grid, times)[0], at_horizons
    return integrated_brier_score(test.outcome, on_grid, times), at_horizons


def _cox_loss(model: BaseEstimator, outcome: Outcome, risk: NDArray) -> float | None:
    """Return Efron's loss per event, if the risk is known to be a log hazard ratio."""
    if not isinstance(walk(model).head, SurvivalHead):
        return None
    return float(PartialLikelihood(outcome).at(risk).loss / outcome.n_events)


def _has_history(step: BaseEstimator) -> bool:
    return isinstance(getattr(step, "history_", None), pd.DataFrame)


def _history(step: BaseEstimator) -> Record:
    return {
        "best_epoch": getattr(step, "best_epoch_", None),
        "burn_in": getattr(step, "burn_in", 0),
        "epochs": step.history_.to_dict("list"),
    }
