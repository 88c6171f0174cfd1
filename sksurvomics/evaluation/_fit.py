"""One model on one fold, wherever it runs; the result is JSON."""

import sys
import threading
import traceback
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from itertools import product
from time import perf_counter
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline
from threadpoolctl import threadpool_limits

from sksurvomics.core.output import jsonable
from sksurvomics.core.views import RESERVED, strata_codes
from sksurvomics.core.walker import walk
from sksurvomics.cox import PartialLikelihood
from sksurvomics.evaluation._fingerprint import SOURCE_DIGEST, describe, digest
from sksurvomics.evaluation._measures import MEASURES
from sksurvomics.evaluation._models import BASELINES, predict, without_omics
from sksurvomics.evaluation._record import HeldOutSet, Json
from sksurvomics.evaluation._reference import ranks
from sksurvomics.evaluation._sample import Sample
from sksurvomics.evaluation._scoring import score_set
from sksurvomics.heads import SignatureCox
from sksurvomics.metrics import concordance_index, predict_risk
from sksurvomics.model_selection import Fold, spread
from sksurvomics.preprocessing import NoSharedFeaturesError, without_checks

# Thread limits and warning filters belong to the whole process, so its fits take turns.
_TURN = threading.RLock()


@dataclass(frozen=True)
class Job:
    """What all fits of a comparison share. It is sent to each worker once."""

    sample: Sample
    everyone: HeldOutSet
    is_cross_validation: bool
    n_threads: int
    source: str = SOURCE_DIGEST  # of the caller; a cluster's workers have their own install


@dataclass(frozen=True)
class Task:
    """A fold, and a named model to fit on it; or several that one fit gives."""

    models: dict[str, BaseEstimator]
    fold: Fold
    in_depth: bool  # whether to keep the training risks too, and to try shuffled omics


def sharing_fits(models: dict[str, BaseEstimator]) -> list[dict[str, BaseEstimator]]:
    """Put signatures that differ only in their size together, and every other model by itself."""
    groups: dict[tuple[bool, str], dict[str, BaseEstimator]] = {}
    for name, model in models.items():
        head, key = _bare(model), (False, name)
        if type(head) is SignatureCox:
            key = True, digest(describe(head.get_params(deep=False) | {"n_features": None}))
        groups.setdefault(key, {})[name] = model
    return list(groups.values())


def _bare(model: BaseEstimator) -> BaseEstimator:
    return model[0] if isinstance(model, Pipeline) and len(model) == 1 else model


def run_task(job: Job, task: Task) -> list[Json]:
    """Fit and score the models. An exception gives failed records, so that the others go on."""
    with _TURN, limit_threads(job.n_threads), warnings.catch_warnings(record=True) as caught:
        try:
            results = _fit_and_evaluate(job, task)
        except Exception as error:
            results = failures(task, error)
            for result, key in product(results, ["error", "traceback"]):
                result[key] = job.sample.without_rare_labels(result[key])
    messages = dict.fromkeys(f"{w.category.__name__}: {w.message}" for w in caught)
    return [jsonable({**result, "warnings": list(messages)}) for result in results]


def failures(task: Task, error: BaseException) -> list[Json]:
    """Return the records of a fit that raised an error."""
    failed = {
        "error": f"{type(error).__name__}: {str(error).strip()}",
        "traceback": "".join(traceback.format_exception(error)),
        "warnings": [],
    }
    return [{**_place(name, task.fold), **failed} for name in task.models]


def _place(name: str, fold: Fold) -> Json:
    return {"model": name, "repeat": fold.repeat, "fold": fold.fold}


@contextmanager
def limit_threads(n_threads: int) -> Iterator[None]:
    """Give a fit the same threads wherever it runs: their number changes how sums round."""
    with ExitStack() as stack:
        if torch := sys.modules.get("torch"):
            stack.callback(torch.set_num_threads, torch.get_num_threads())
            torch.set_num_threads(n_threads)
        stack.enter_context(threadpool_limits(n_threads))
        yield


def _fit_and_evaluate(job: Job, task: Task) -> list[Json]:
    if job.source != SOURCE_DIGEST:
        raise RuntimeError("This worker has another version of sksurvomics. Install the caller's.")
    if len(task.models) == 1:
        return [_evaluate(job, task, name) for name in task.models]
    train, start = job.sample.rows(task.fold.train), perf_counter()
    heads = [clone(_bare(model)) for model in task.models.values()]
    fitted = heads[0].fit_sizes(train.data.X, train.outcome, [head.n_features for head in heads])
    seconds = perf_counter() - start
    return [
        _evaluate(job, task, name, (model, seconds))
        for name, model in zip(task.models, fitted, strict=True)
    ]


def _evaluate(job: Job, task: Task, name: str, fitted: tuple[Any, float] | None = None) -> Json:
    """Score a model, which is fitted here unless it is given with the seconds that it took."""
    fold, sample, as_published = task.fold, job.sample, None
    if (reference := sample.references.get(name)) is not None:
        sample, as_published = sample.of_reference(name), ranks(reference)
        fold = replace(fold, train=fold.train[reference.notna().to_numpy()[fold.train]])
    train, test = sample.rows(fold.train), sample.rows(fold.test)
    held = job.everyone.take(fold.test)
    if not job.is_cross_validation:
        held = held.as_cohort(fold.cohort)
    start = perf_counter()
    model, seconds = fitted or (train.fit_copy(task.models[name]), perf_counter() - start)
    scores = {"fit_time": seconds}
    train_risk = predict_risk(without_checks(model), train.data.X)  # they are what it checks by
    if as_published is not None:
        train_risk = as_published[fold.train]
    scores["train_c_index"] = concordance_index(train.outcome, train_risk)
    result = {**_place(name, fold), "error": None, "scores": scores, "risk": None}
    new = test
    if fold.cohort is not None:  # its case mix is that of all its patients, scored or not
        new = sample.rows(sample.data.cohorts()[fold.cohort])
    try:
        carried = train.carried_to(new, model)
    except NoSharedFeaturesError:
        if fold.cohort is None:
            raise
        return result  # the other cohorts are pooled without this one
    if carried is not model:  # that is the design
        warnings.filterwarnings("ignore", "No training patient was in stratum")
    found = held.predictions[name] = predict(carried, test.data.X, held)
    if as_published is not None:
        found.risk, found.log_hazard = as_published[fold.test], None
    if name not in BASELINES and found.log_hazard is not None:
        found.without_omics = without_omics(carried, test.data.X)
    score_set(held, name, [m for m in MEASURES if m.by_fold], not job.is_cross_validation)
    found.scores |= scores
    if task.in_depth:
        rows = np.concatenate([fold.train, fold.test])
        found.cohort_risk = spread(np.append(train_risk, found.risk), rows, len(job.sample.data))
    if task.in_depth and reference is None:
        shuffled = _c_if_omics_shuffled(carried, test, held)
        found.scores["loss_if_omics_shuffled"] = found.scores["c_index"] - shuffled
    result |= found.to_json(held.curve_name)

    parts = walk(model if held.curve_name == "survival" else getattr(model, "estimator_", model))
    history = {
        key or "model": {
            "best_epoch": getattr(step, "best_epoch_", None),
            "burn_in": getattr(step, "burn_in", 0),
            "epochs": step.history_.to_dict("list"),
        }
        for key, step in parts.named_steps.items()
        if isinstance(getattr(step, "history_", None), pd.DataFrame)
    }
    result["best_params"] = {
        key: describe(value)
        for search in parts.searches
        for key, value in getattr(search, "best_params_", {}).items()
    }
    loss, own = None, held.followed.of_interest
    if found.log_hazard is not None:
        loss = PartialLikelihood(own).at(found.log_hazard).loss / own.n_events
    result["best_epoch"] = {
        "epoch": [*history.values()][-1]["best_epoch"] if history else None,
        "valid_survival_loss": loss,
        "valid_metric": found.scores["c_index"],
    }
    return result | ({"history": history} if history else {})


def _c_if_omics_shuffled(model: BaseEstimator, test: Sample, held: HeldOutSet) -> float:
    """Return C when patients get one another's omics; the same C if the model ignores it."""
    data = test.data
    if not data.is_frame:
        return np.nan
    # Within strata, since combined cohorts are each on a scale of their own.
    strata, order = strata_codes(data.strata(), len(data)), np.empty(len(data), dtype=np.intp)
    mixed = np.random.default_rng(0).permutation(len(data))
    order[np.argsort(strata, kind="stable")] = mixed[np.argsort(strata[mixed], kind="stable")]
    shuffled = data.X.iloc[order]
    shuffled.index = data.X.index
    for position in (at for view in RESERVED for at in data.positions.get(view, ())):
        shuffled.isetitem(position, data.X.iloc[:, position].array)
    risk = predict_risk(without_checks(model), shuffled)  # the true patients were checked already
    return concordance_index(held.followed, risk)
