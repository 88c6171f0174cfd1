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
from threadpoolctl import threadpool_limits

from sksurvomics.core.output import jsonable
from sksurvomics.core.walker import walk
from sksurvomics.evaluation._fingerprint import SOURCE_DIGEST, describe
from sksurvomics.evaluation._sample import Sample
from sksurvomics.evaluation._scores import cox_loss, loss_if_omics_shuffled, score_fold
from sksurvomics.evaluation._tables import SCORES
from sksurvomics.metrics import concordance_index, predict_risk
from sksurvomics.model_selection import Fold, spread
from sksurvomics.preprocessing import NoSharedFeaturesError, without_checks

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
    source: str = SOURCE_DIGEST  # of the caller; a cluster's workers have their own install


@dataclass(frozen=True)
class Task:
    """A named model and a fold to fit it on."""

    name: str
    model: BaseEstimator
    fold: Fold
    in_depth: bool  # whether to keep the training risks too, and to try shuffled omics


def run_task(job: Job, task: Task) -> Record:
    """Fit and score a model. An exception becomes a failed record, so that the others go on."""
    with (
        _TURN,
        limit_threads(job.n_threads),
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
def limit_threads(n_threads: int) -> Iterator[None]:
    """Give a fit the same threads wherever it runs: their number changes how sums round."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(n_threads)
        stack.enter_context(threadpool_limits(n_threads))
        yield


def _evaluate(job: Job, task: Task) -> Record:
    if job.source != SOURCE_DIGEST:
        raise RuntimeError("This worker has another version of sksurvomics. Install the caller's.")
    train, test = job.sample.rows(task.fold.train), job.sample.rows(task.fold.test)
    start = perf_counter()
    model = train.fit_copy(task.model)
    fit_time = perf_counter() - start
    train_risk = predict_risk(without_checks(model), train.data.X)  # they are what it checks by
    scores: dict[str, Any] = dict.fromkeys([*SCORES, "auc", "brier"])
    scores["train_c_index"] = concordance_index(train.outcome, train_risk, cause=train.cause)
    scores["fit_time"] = fit_time
    curve = "survival" if test.cause is None else "incidence"
    record = {**_place(task), "error": None, "scores": scores, "risk": None, curve: None}
    try:
        carried = train.carried_to(test, model)
    except NoSharedFeaturesError:
        if task.fold.cohort is None:
            raise
        return record  # the other cohorts are pooled without this one
    if carried is not model:  # that is the design
        warnings.filterwarnings("ignore", "No training patient was in stratum")
    record["risk"] = risk = predict_risk(carried, test.data.X)
    held_out, record[curve] = score_fold(carried, test, risk, job.times, job.horizons)
    scores |= held_out
    if task.in_depth:
        rows = np.concatenate([task.fold.train, task.fold.test])
        record["cohort_risk"] = spread(np.append(train_risk, risk), rows, len(job.sample.data))
        scores["loss_if_omics_shuffled"] = loss_if_omics_shuffled(carried, test, scores["c_index"])

    parts = walk(getattr(model, "estimator_", model) if test.cause is not None else model)
    history = {
        name or "model": _history(step)
        for name, step in parts.named_steps.items()
        if _has_history(step)
    }
    record["best_params"] = {
        key: describe(value)
        for search in parts.searches
        for key, value in getattr(search, "best_params_", {}).items()
    }
    record["best_epoch"] = {
        "epoch": [*history.values()][-1]["best_epoch"] if history else None,
        "valid_survival_loss": cox_loss(model, test, risk),
        "valid_metric": scores["c_index"],
    }
    return record | ({"history": history} if history else {})


def _has_history(step: BaseEstimator) -> bool:
    return isinstance(getattr(step, "history_", None), pd.DataFrame)


def _history(step: BaseEstimator) -> Record:
    return {
        "best_epoch": getattr(step, "best_epoch_", None),
        "burn_in": getattr(step, "burn_in", 0),
        "epochs": step.history_.to_dict("list"),
    }
