"""Cross-validation folds that are balanced on events and strata."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import BaseCrossValidator

from sksurvomics.core.checks import check_count
from sksurvomics.core.outcome import Outcome, Target, as_outcome, by_patient
from sksurvomics.core.views import Features, parse_views, strata_codes, strata_of

Indices = NDArray[np.intp]
Split = tuple[Indices, Indices]


class RepeatedSurvivalKFold(BaseCrossValidator):
    """Repeated K-fold splits with an equal share of the events, and of each stratum, per fold.

    Strata are read from the ``strata__*`` columns of ``X``. Competing causes are each balanced.
    Rows of ``X`` that share a patient ID stay in one fold. If ``split`` is given ``groups``, such
    as sites, a group is never on both sides of a split either, and the folds are as balanced as
    whole groups allow.

    Parameters
    ----------
    n_splits : int, default=5
        Number of folds.
    n_repeats : int, default=10
        Number of shuffles.
    random_state : int, optional
        Seed of the shuffles.
    complete_only : bool, default=False
        Whether to validate only on patients who have every view. The others always train,
        except when their group is being validated on.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> X, y = make_cohort(100, random_state=0).to_xy("os")
    >>> cv = RepeatedSurvivalKFold(n_splits=5, n_repeats=1, random_state=0)
    >>> [int(y["event"][test].sum()) for _, test in cv.split(X, y)]
    [13, 13, 13, 13, 13]
    """

    __metadata_request__split = {"groups": True}

    def __init__(
        self,
        n_splits: int = 5,
        n_repeats: int = 10,
        random_state: int | None = None,
        *,
        complete_only: bool = False,
    ):
        check_count(n_splits, "n_splits", least=2)
        check_count(n_repeats, "n_repeats")
        self.n_splits = n_splits
        self.n_repeats = n_repeats
        self.random_state = random_state
        self.complete_only = complete_only

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of splits, over all repeats."""
        return self.n_splits * self.n_repeats

    def split(self, X: Features, y: Target, groups: ArrayLike | None = None) -> Iterator[Split]:
        """Yield the training and test positions of each fold, one repeat after another.

        Parameters
        ----------
        X : DataFrame or array of shape (n_patients, n_features)
            Read for its strata, and for missing views if ``complete_only``.
        y : structured array or DataFrame
            The outcomes.
        groups : array of shape (n_patients,), optional
            Labels of patients who must stay together. A Series is matched by patient ID.

        Yields
        ------
        train, test : ndarray
        """
        outcome = as_outcome(y, X, strata=strata_of(X), entry=True, causes=True)
        event, units = outcome.event, patient_codes(X)
        if groups is not None:
            units = _joined(group_codes(groups, X), units)
        eligible = _complete(X) if self.complete_only else np.ones(len(event), dtype=bool)
        if (count := len(np.unique(units[event & eligible]))) < self.n_splits:
            raise ValueError(
                f"Each of {self.n_splits} folds needs an event, but only {count} "
                f"{'patient(s)' if groups is None else 'group(s)'} have one"
                f"{' among the complete patients' if self.complete_only else ''}. "
                "Use fewer folds, or more patients. Rows that share an ID count as one patient."
            )
        rng = np.random.default_rng(self.random_state)
        deal = _deal_patients if groups is None and units.max() + 1 == len(units) else _deal_groups
        for _ in range(self.n_repeats):
            folds = np.full(units.max() + 1, -1)
            dealt, where = deal(units[eligible], outcome.rows(eligible), self.n_splits, rng)
            folds[dealt] = where
            for k in range(self.n_splits):
                held = folds[units] == k
                yield np.flatnonzero(~held), np.flatnonzero(held & eligible)


def group_codes(groups: ArrayLike, X: Features | ArrayLike) -> Indices:
    """Return the group of each row of ``X`` as 0, 1, ... A Series is matched by patient ID."""
    n_rows = np.shape(X)[0]
    groups = by_patient(groups, X.index if isinstance(X, pd.DataFrame) else None, "groups")
    if np.shape(groups) != (n_rows,) or pd.isna(np.asarray(groups)).any():
        raise ValueError(f"groups must hold one label for each of {n_rows} patients, none blank.")
    return strata_codes(groups, n_rows)


def patient_codes(rows: Features | ArrayLike | Outcome) -> Indices:
    """Return the patient of each row as 0, 1, ... Without IDs, each row is another patient."""
    if isinstance(rows, pd.DataFrame | pd.Series):
        return rows.index.factorize(use_na_sentinel=False)[0]
    return np.arange(len(rows) if isinstance(rows, Outcome) else np.shape(rows)[0])


def _joined(groups: Indices, patients: Indices) -> Indices:
    """Join the groups that share a patient, as when somebody was seen at two sites."""
    members = csr_array((np.ones(len(groups)), (groups, patients)))
    return connected_components(members @ members.T, directed=False)[1][groups]


def _status(outcome: Outcome) -> Indices:
    """Return 0 for the censored, and 1, 2, ... for the causes."""
    status = outcome.event if outcome.cause is None else outcome.cause
    return np.searchsorted([0, *outcome.causes], status)


def _complete(X: Features) -> NDArray[np.bool_]:
    data = parse_views(X)
    return np.logical_and.reduce([data.present(view) for view in data.features])


def _deal_patients(
    patients: Indices, outcome: Outcome, n_splits: int, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """Deal like cards: the events of each cause and stratum in turn, then the censored."""
    chance, strata = rng.random(len(outcome)), rng.permutation(outcome.strata.max() + 1)
    order = np.lexsort((chance, strata[outcome.strata], -_status(outcome)))
    return patients[order], np.arange(len(order)) % n_splits


def _deal_groups(
    groups: Indices, outcome: Outcome, n_splits: int, rng: np.random.Generator
) -> tuple[Indices, Indices]:
    """Give each group, roughly the largest first, to the fold that most lacks its patients."""
    labels, groups = np.unique(groups, return_inverse=True)
    status = _status(outcome)
    cells = np.zeros((len(labels), outcome.strata.max() + 1, status.max() + 1))
    np.add.at(cells, (groups, outcome.strata, status), 1)
    by_status = cells.sum(axis=1)
    counts = np.hstack([by_status, cells.reshape(len(labels), -1)])
    scaled = counts / np.maximum(counts.sum(axis=0), 1)
    n_events = by_status[:, 1:].sum(axis=1)
    # The jitter makes repeats differ. Groups with events go first, and start a fold each.
    size = by_status.sum(axis=1) * rng.lognormal(0, 0.7, len(labels))
    order = np.lexsort((-size, n_events == 0))
    held = np.zeros((n_splits, counts.shape[1]))
    folds = np.empty(len(labels), dtype=np.intp)
    for turn, group in enumerate(order):
        folds[group] = turn if turn < n_splits else np.argmin(held @ scaled[group])
        held[folds[group]] += counts[group]
    return labels, folds
