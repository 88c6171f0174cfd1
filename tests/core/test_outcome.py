import pickle

import numpy as np
import pandas as pd
import pytest

from sksurvomics import PenalizedCox, make_outcome
from sksurvomics.core.outcome import as_outcome
from tests.data import regression


@pytest.fixture
def named():
    X, y = regression()
    X.index = [f"p{i:03d}" for i in np.random.default_rng(0).permutation(len(X))]
    return X, y, pd.DataFrame(y, X.index)


def test_a_frame_is_matched_to_x_by_patient_id(named):
    X, y, frame = named
    weight = pd.Series(np.arange(len(X)) % 3 + 1.0, X.index)
    expected = PenalizedCox().fit(X, y, weight.to_numpy()).coef_
    for table in frame, frame.add_prefix("OS_").iloc[:, ::-1]:
        found = PenalizedCox().fit(X.sort_index(), table, weight).coef_
        np.testing.assert_allclose(found, expected)


def test_a_frame_that_cannot_be_matched_is_refused(named):
    X, _, frame = named
    with pytest.raises(ValueError, match=f"no row for patient '{X.index[0]}'"):
        PenalizedCox().fit(X, frame[1:])
    with pytest.raises(ValueError, match="no IDs to match"):
        PenalizedCox().fit(X.to_numpy(), frame)
    with pytest.raises(ValueError, match="no row for patient"):
        PenalizedCox().fit(X, frame.reset_index(drop=True))


def test_entry_at_or_after_exit_is_reported_by_patient():
    time = pd.Series([5, 3, 4], ["a", "b", "c"])
    with pytest.raises(ValueError, match="patient 'b', 'c'"):
        make_outcome([1, 0, 1], time, entry=[0, 3, 9])


def test_causes_are_refused_unless_asked_for():
    X, y = regression(n=30)
    causes = make_outcome(np.arange(30) % 3, y["time"])
    with pytest.raises(ValueError, match="CauseSpecific"):
        PenalizedCox().fit(X, causes)
    outcome = as_outcome(causes, causes=True)
    assert outcome.causes == [1, 2]
    assert outcome.of_cause(2).event.tolist() == [False, False, True] * 10


def test_the_time_unit_reaches_folds_and_other_processes():
    y = make_outcome([1, 0, 1], [2, 3, 4], time_unit="months", endpoint="os")
    fold = as_outcome(pickle.loads(pickle.dumps(y[[2, 0]])))
    assert (fold.time_unit, fold.endpoint) == ("months", "os")
