"""How long a signature need be, and how stable its features are."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.utils.parallel import Parallel, delayed

from sksurvomics.core.checks import check_count
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.views import ORIGIN
from sksurvomics.core.walker import walk
from sksurvomics.evaluation._compare import compare
from sksurvomics.heads import CauseSpecific, SignatureCox
from sksurvomics.model_selection import RepeatedSurvivalKFold

_FOLDS = 5  # each resample leaves one out


def signature_sizes(
    model: BaseEstimator,
    X: pd.DataFrame,
    y: Target,
    sizes: Sequence[int] = (1, 2, 5, 10, 20, 50),
    **options: Any,
) -> pd.DataFrame:
    """Return the held-out concordance of a signature of each size.

    Read it to see where the curve levels off. The best size's C is a little too good, because it
    was picked from several: report that of a size fixed in advance, or of another cohort.

    Parameters
    ----------
    model : estimator
        The preset ``signature``, or any model that ends in :class:`SignatureCox`.
    X, y
        As in :func:`compare`.
    sizes : list of int, default=(1, 2, 5, 10, 20, 50)
        Numbers of omics features.
    **options
        Passed to :func:`compare`. By default there are 3 repeats of 5 folds, or each of several
        cohorts is left out in turn.

    Returns
    -------
    DataFrame
        ``n_features``, ``c_index``, ``ci_lower`` and ``ci_upper``, for
        :func:`~sksurvomics.plotting.plot_signature_size`. Size 0 is the clinical baseline.
    """
    models = {}
    for size in sorted(set(sizes)):
        models[str(size)] = clone(model)
        _signature(models[str(size)]).set_params(n_features=size)
    if ORIGIN not in X:
        options.setdefault("cv", RepeatedSurvivalKFold(5, 3))
    summary = compare(models, X, y, **options).summary.rename(index={"clinical": "0"})
    table = summary.loc[summary.index.isin(["0", *models]), ["c_index", "ci_lower", "ci_upper"]]
    return table.rename(index=int).sort_index().reset_index(names="n_features")


def selection_frequency(
    model: BaseEstimator,
    X: pd.DataFrame,
    y: Target,
    n_resamples: int = 100,
    *,
    n_jobs: int | None = None,
    random_state: int | None = 0,
) -> pd.Series:
    """Return how often each feature is chosen when a signature is fitted to 80% of the patients.

    Correlated genes stand in for one another, so a low frequency says that a gene is replaceable,
    not that it is useless.

    Parameters
    ----------
    model : estimator
        The preset ``signature``, or any model that ends in :class:`SignatureCox`.
    X, y
        As in :func:`compare`.
    n_resamples : int, default=100
        Number of fits. Each keeps the share of events, and a patient's rows together.
    n_jobs : int, optional
        Number of processes; -1 for every core.
    random_state : int or None, default=0
        Seeds the resamples.

    Returns
    -------
    Series
        From 0 to 1, highest first, for the features that were ever chosen and those of ``model``.
    """
    check_count(n_resamples, "n_resamples")
    own = getattr(_signature(model), "features_", [])
    outcome = as_outcome(y, X, entry=True, causes=True)
    splits = RepeatedSurvivalKFold(_FOLDS, math.ceil(n_resamples / _FOLDS), random_state)
    resamples = [train for train, _ in splits.split(X, outcome.to_array())][:n_resamples]
    found = Parallel(n_jobs)(delayed(_chosen)(model, X, outcome, rows) for rows in resamples)
    counts = pd.Series(np.concatenate(found)).value_counts()
    counts = counts.reindex(counts.index.union(own, sort=False), fill_value=0)
    return (counts / n_resamples).rename("frequency").rename_axis("feature")


def _chosen(model: BaseEstimator, X: pd.DataFrame, outcome: Outcome, rows: np.ndarray) -> list[str]:
    return _signature(clone(model).fit(X.iloc[rows], outcome.rows(rows).to_array())).features_


def _signature(model: BaseEstimator) -> SignatureCox:
    parts = walk(model)
    if isinstance(head := parts.head, CauseSpecific):
        return _signature(getattr(head, "estimator_", head.estimator))
    for step in *parts.wrappers, head:
        if isinstance(step, SignatureCox):
            return step
    raise ValueError("This needs a signature: make_model('signature'), or SignatureCox().")
