"""From any ``cv`` argument to the checked folds that all models share."""

import warnings
from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.model_selection import (
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    StratifiedKFold,
    StratifiedShuffleSplit,
)

from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.views import Features, Views
from sksurvomics.metrics import Pairs
from sksurvomics.model_selection._split import Indices, RepeatedSurvivalKFold, Split

#: Fewer groups than this are taken to be sites, whose variation the data cannot show well.
ENOUGH_GROUPS = 20
_ENOUGH_PER_FOLD = 5
_NEED_CLASSES = (
    StratifiedKFold,
    RepeatedStratifiedKFold,
    StratifiedGroupKFold,
    StratifiedShuffleSplit,
)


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
    followed, position = (
        outcome if given is None else outcome.given(given)[0],
        is_later.cumsum() - 1,
    )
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
