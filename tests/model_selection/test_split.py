import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import config_context
from sklearn.model_selection import cross_validate
from sksurv.util import Surv

from sksurvomics import PenalizedCox, RepeatedSurvivalKFold, make_outcome

seeds = st.integers(0, 10_000)


def draw(seed, n=120):
    rng = np.random.default_rng(seed)
    X = pd.DataFrame({"rna__a": rng.normal(size=n), "strata__type": rng.choice(list("aabc"), n)})
    return X, Surv.from_arrays(rng.random(n) < 0.4, rng.random(n)), rng


def test_balances_the_event_flag_not_each_time():
    y = Surv.from_arrays([1, 1, 1, 0, 1, 1, 1, 0, 1, 0], [2, 3, 3, 3, 5, 7, 7, 9, 11, 12])
    folds = RepeatedSurvivalKFold(3, 1, 0).split(np.ones((10, 1)), y)
    assert [y["event"][test].sum() for _, test in folds] == [3, 2, 2]


@given(seeds)
def test_each_repeat_is_a_balanced_partition(seed):
    X, y, _ = draw(seed)
    folds = list(RepeatedSurvivalKFold(5, 2, seed).split(X, y))
    assert not np.array_equal(folds[0][1], folds[5][1])
    for repeat in folds[:5], folds[5:]:
        assert sorted(np.concatenate([test for _, test in repeat])) == list(range(120))
        assert all(sorted([*train, *test]) == list(range(120)) for train, test in repeat)
        cells = [(X.strata__type == s) & (y["event"] == e) for s in "abc" for e in (True, False)]
        for members in np.ones(120), y["event"], *map(np.asarray, cells):
            assert np.ptp([members[test].sum() for _, test in repeat]) <= 1


@given(seeds, st.sampled_from([12, 60]))
def test_groups_stay_whole_and_every_fold_has_events(seed, n_groups):
    X, y, rng = draw(seed)
    groups = rng.integers(n_groups, size=120).astype(str)
    folds = list(RepeatedSurvivalKFold(4, 3, seed).split(X, y, groups))
    for train, test in folds:
        assert not set(groups[train]) & set(groups[test])
        assert len(train) + len(test) == 120
        assert abs(y["event"][test].sum() - y["event"].sum() / 4) <= (8 if n_groups == 12 else 3)
    assert len({test.tobytes() for _, test in folds}) > 4


@pytest.mark.parametrize("grouped", [False, True])
def test_complete_only(grouped):
    X, y, _ = draw(0)
    X["cnv__a"] = np.where(np.arange(120) % 3 == 0, np.nan, 1)
    incomplete, groups = np.arange(0, 120, 3), np.arange(120) // 2 if grouped else None
    folds = list(RepeatedSurvivalKFold(4, 1, 0, complete_only=True).split(X, y, groups))
    assert sorted([*np.concatenate([test for _, test in folds]), *incomplete]) == list(range(120))
    for train, test in folds:
        barred = incomplete[np.isin(groups[incomplete], groups[test])] if grouped else []
        assert set(incomplete) - set(train) == set(barred)


def test_seeded_and_leaves_the_global_generator_alone():
    X, y, _ = draw(0)
    before = np.random.get_state()[1].copy()
    tests = [next(RepeatedSurvivalKFold(random_state=s).split(X, y))[1] for s in (1, 1, 2, None)]
    assert [np.array_equal(tests[0], test) for test in tests] == [True, True, False, False]
    assert np.array_equal(before, np.random.get_state()[1])


def test_groups_arrive_with_and_without_routing():
    X, y, _ = draw(0)
    groups, options = np.arange(120) // 10, {"cv": RepeatedSurvivalKFold(3, 1, 0)}
    plain = cross_validate(PenalizedCox(), X, y, groups=groups, **options)
    with config_context(enable_metadata_routing=True):
        routed = cross_validate(PenalizedCox(), X, y, params={"groups": groups}, **options)
    assert plain["test_score"].tolist() == routed["test_score"].tolist()


def test_groups_are_matched_by_patient_id():
    X, y, rng = draw(0)
    X.index = [f"s{i}" for i in range(120)]
    groups = pd.Series(rng.integers(12, size=120), X.index)
    for train, test in RepeatedSurvivalKFold(3, 1, 0).split(X, y, groups[::-1]):
        assert not set(groups.iloc[train]) & set(groups.iloc[test])
    with pytest.raises(ValueError, match="groups has no row for patient"):
        next(RepeatedSurvivalKFold().split(X, y, groups.rename(str.upper)))


@given(seeds, st.sampled_from([None, 12]))
def test_a_patients_rows_stay_in_one_fold(seed, n_sites):
    X, y, rng = draw(seed)
    X.index = patients = np.arange(120) // 2
    sites = None
    if n_sites:
        sites = rng.integers(n_sites, size=60)[patients]
        sites[0] = (sites[1] + 1) % n_sites  # one patient was seen at two sites
    for train, test in RepeatedSurvivalKFold(3, 2, seed).split(X, y, sites):
        assert not set(patients[train]) & set(patients[test])
        assert sites is None or not set(sites[train]) & set(sites[test])


@given(seeds)
def test_each_cause_is_balanced(seed):
    X, y, rng = draw(seed)
    cause = rng.choice([0, 1, 2, 7], 120, p=[0.4, 0.1, 0.4, 0.1])
    folds = list(
        RepeatedSurvivalKFold(5, 1, seed).split(X, make_outcome(cause, 1 + y["time"], y["time"]))
    )
    for code in 0, 1, 2, 7:
        assert np.ptp([(cause[test] == code).sum() for _, test in folds]) <= 1


def test_bad_input():
    X, y, _ = draw(0)
    with pytest.raises(ValueError, match="n_splits must be"):
        RepeatedSurvivalKFold(1)
    with pytest.raises(ValueError, match="Each of 100 folds needs an event"):
        next(RepeatedSurvivalKFold(100).split(X, y))
    with pytest.raises(ValueError, match="only 3 group"):
        next(RepeatedSurvivalKFold().split(X, y, X.strata__type))
    with pytest.raises(ValueError, match="groups must hold"):
        next(RepeatedSurvivalKFold().split(X, y, [None] * 120))
