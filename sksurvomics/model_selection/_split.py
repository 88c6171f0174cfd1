"""Folds: a splitter that balances events and strata, and the checked folds of any ``cv``."""

import warnings
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components
from sklearn.model_selection import (
    BaseCrossValidator,
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
)

from sksurvomics.core.checks import check_count
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, as_outcome, by_patient
from sksurvomics.core.views import Features, Views, parse_views, strata_codes, strata_of
from sksurvomics.metrics import Pairs

Indices = NDArray[np.intp]
Split = tuple[Indices, Indices]
#: Fewer groups than this are taken to be sites, whose variation the data cannot show well.
ENOUGH_GROUPS = 20
_ENOUGH_PER_FOLD = 5
_NEED_CLASSES = (
    StratifiedKFold,
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    StratifiedShuffleSplit,
)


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


@dataclass(frozen=True)
class Fold:
    """One split, and its place in the design."""

    repeat: int
    fold: int
    train: Indices
    test: Indices
    cohort: str | None = None  # the test cohort, in a design that leaves each out in turn


def spread(values: ArrayLike, rows: Indices, n_rows: int) -> NDArray[np.float64]:
    """Return a value for every row of the cohort: the given ones at ``rows``, and else NaN."""
    everyone = np.full(n_rows, np.nan)
    everyone[rows] = values
    return everyone


def can_resample(groups: Indices | None, tests: Sequence[Indices]) -> bool:
    """Whether the test sets hold enough groups to count each group as one observation."""
    if groups is None:
        return False
    per_fold = np.mean([len(np.unique(groups[test])) for test in tests])
    in_all = len(np.unique(groups[np.concatenate(tests)]))
    return bool(in_all >= ENOUGH_GROUPS and per_fold >= _ENOUGH_PER_FOLD)


class OnEvents:
    """One of scikit-learn's stratified splitters, given the event flag or cause as its class."""

    def __init__(self, cv: Any):
        self.cv = cv

    def split(self, X: Features, y: Target, groups: ArrayLike | None = None) -> Iterator[Split]:
        """Yield the splitter's folds."""
        status = as_outcome(y, X, entry=True, causes=True).to_array()["event"]
        return self.cv.split(X, status, groups)

    def get_n_splits(self, X: Any = None, y: Any = None, groups: Any = None) -> int:
        """Return the number of folds."""
        return self.cv.get_n_splits()

    def __repr__(self) -> str:
        return repr(self.cv)


def seeded_splitter(cv: Any, seed: int) -> Any:
    """Return a copy of a splitter that is seeded, and accepts a survival outcome."""
    cv = deepcopy(cv)
    if getattr(cv, "random_state", seed) is None and getattr(cv, "shuffle", True):
        cv.random_state = seed
    return OnEvents(cv) if type(cv) in _NEED_CLASSES else cv


def make_folds(
    cv: Any,
    data: Views,
    outcome: Outcome,
    groups: Indices | None,
    seed: int,
    given: Any = None,
    is_scored: Any = True,
) -> tuple[list[Fold], int, str]:
    """Return the folds that can be scored, the number that cannot, and the splitter's name.

    Rows whose follow-up ends by ``given``, or not marked in ``is_scored``, are only trained on.
    """
    cohorts = data.cohorts()
    if cv is None and len(cohorts) > 1:
        cv = [(np.delete(np.arange(len(data)), rows), rows) for rows in cohorts.values()]
    elif cv is None:
        cv = RepeatedSurvivalKFold()
    elif isinstance(cv, Integral):
        cv = RepeatedSurvivalKFold(int(cv), n_repeats=1)
    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise ValueError(
            f"cv must be a number of folds, a splitter or (train, test) pairs: {cv!r}."
        )
    name, splits = "given splits", cv
    if hasattr(cv, "split"):
        cv = seeded_splitter(cv, seed)
        name, splits = " ".join(repr(cv).split()), cv.split(data.X, outcome.to_array(), groups)
        if "(" not in name:  # the default repr is a memory address
            name = f"{type(cv).__name__}()"
    checked = [_check_split(split, data, groups) for split in splits]
    folds = [
        Fold(repeat, number, *split)
        for repeat, members in enumerate(_distinct_repeats(checked))
        for number, split in enumerate(members)
    ]
    whole = {rows.tobytes(): cohort for cohort, rows in cohorts.items()}
    is_later = np.ones(len(data), dtype=bool) if given is None else outcome.time > given
    followed = outcome if given is None else outcome.given(given)[0]
    position = is_later.cumsum() - 1
    usable = []
    for fold in folds:
        test = fold.test[(is_later & is_scored)[fold.test]]
        if len(test) and len(Pairs(followed.rows(position[test]))):
            usable.append(replace(fold, test=test, cohort=whole.get(np.sort(fold.test).tobytes())))
    if not usable:
        raise ValueError(
            "No test fold has a comparable pair: an event, and someone in the same stratum who is "
            "followed for longer. Use fewer, larger folds."
        )
    held_out = [fold.cohort for fold in usable]
    by_cohort = None not in held_out and len(set(held_out)) == len(held_out) > 1
    if not by_cohort:
        usable = [replace(fold, cohort=None) for fold in usable]
    n_skipped = len(folds) - len(usable)
    if n_skipped:
        what, remedy = ("cohorts", "") if by_cohort else ("folds", " Use fewer, larger folds.")
        message = f"{n_skipped} of {len(folds)} test {what} have no comparable pair"
        warnings.warn(f"{message}, and are not scored.{remedy}", stacklevel=3)
    return usable, n_skipped, name


def _check_split(split: Any, data: Views, groups: Indices | None) -> Split:
    rows = np.arange(len(data))
    try:
        train, test = (rows[np.asarray(side)] if len(side) else rows[:0] for side in split)
    except (IndexError, TypeError, ValueError):
        raise ValueError(
            f"cv must give (train, test) pairs of row positions below {len(rows)}, or of masks. "
            "Put a single pair in a list: cv=[(train, test)]."
        ) from None
    if not len(train) or not len(test):
        raise ValueError("cv gave a split with no training or no test patient. Check its labels.")
    if np.isin(test, train).any() or len(np.unique(test)) < len(test):
        raise ValueError("cv tests on a patient twice, or on one it trains on. Use disjoint sets.")
    if groups is not None and np.isin(groups[test], groups[train]).any():
        raise ValueError(
            "cv puts a group on both sides of a split. Use a splitter that respects groups, such "
            "as RepeatedSurvivalKFold or GroupKFold."
        )
    if data.is_frame and len(shared := data.X.index[test].intersection(data.X.index[train])):
        raise ValueError(
            f"Patient {listing(shared, 3)} has rows in both a training and a test fold. Use "
            "RepeatedSurvivalKFold, or a splitter for groups with groups=X.index; or, if these "
            "are different patients, give them different IDs."
        )
    return train, test


def _distinct_repeats(splits: list[Split]) -> list[list[Split]]:
    """Start a repeat whenever a patient is tested again, and drop copies of an earlier repeat.

    Five sites in five folds split the same way each time; copies would pass for new evidence.
    """
    repeats: list[list[Split]] = []
    tested: set[int] = set()
    for train, test in splits:
        if not repeats or not tested.isdisjoint(test.tolist()):
            repeats.append([])
            tested = set()
        repeats[-1].append((train, test))
        tested.update(test.tolist())
    distinct: dict[frozenset, list[Split]] = {}
    for members in repeats:
        key = frozenset(tuple(np.sort(side).tobytes() for side in split) for split in members)
        distinct.setdefault(key, members)
    return list(distinct.values())
