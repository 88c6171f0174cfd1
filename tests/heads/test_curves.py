import numpy as np
import pytest

from sksurvomics import PenalizedCox, median_survival_time, restricted_mean_survival_time
from sksurvomics.core.outcome import make_outcome
from sksurvomics.heads import BeyondFollowUpWarning
from tests.data import X1, Y, regression


def test_curves_can_be_read_at_any_time():
    model = PenalizedCox(0, ties="breslow").fit(X1[:, None], Y)
    times, expected = [0, 1, 2, 12, 20], [1, 1, 0.936022, 0.165537, 0.165537]
    with pytest.warns(BeyondFollowUpWarning, match="time 12"):
        assert model.predict_survival_function([[0]], times=times)[0] == pytest.approx(
            expected, abs=1e-6
        )
    with pytest.warns(BeyondFollowUpWarning, match="time 12"):
        assert model.predict_survival_function([[0]])[0](times) == pytest.approx(expected, abs=1e-6)
    with pytest.raises(ValueError, match="0 or more"):
        model.predict_survival_function([[0]], times=[-1])


def test_each_stratum_has_its_own_nelson_aalen_baseline():
    X, _ = regression(6, 1)
    X = X.assign(a__0=1.0, strata__site=list("aaabbb"))
    model = PenalizedCox().fit(X, make_outcome(np.ones(6), [0, 2, 3, 1, 3, 3]))
    hazard = model.predict_cumulative_hazard_function(X.iloc[[0, 3]], times=[0, 1, 3])
    np.testing.assert_allclose(hazard, [[1 / 3, 1 / 3, 11 / 6], [0, 1 / 3, 4 / 3]])
    with pytest.warns(UserWarning, match="stratum 'new'"):
        pooled = model.predict_cumulative_hazard_function(
            X[:1].assign(strata__site="new"), times=[1]
        )
    assert pooled[0, 0] == pytest.approx(1 / 6 + 1 / 5)


def test_median_and_restricted_mean_match_the_exponential_distribution():
    rng = np.random.default_rng(0)
    x = rng.integers(2, size=(20_000, 1))
    time = rng.exponential(1 / (1 + 3 * x[:, 0]))
    model, rate = (
        PenalizedCox(0).fit(x, make_outcome(time < 2, np.minimum(time, 2))),
        np.array([1, 4]),
    )
    new = np.array([[0], [1]])
    assert median_survival_time(model, new) == pytest.approx(np.log(2) / rate, rel=0.04)
    assert restricted_mean_survival_time(model, new, 1) == pytest.approx(
        (1 - np.exp(-rate)) / rate, rel=0.04
    )
    assert model.predict_median_survival_time(np.array([[-3]])) == np.inf


@pytest.mark.parametrize("times", [[3, 5], np.array([3, 5]), 365])
def test_times_in_the_place_of_return_array_are_refused(times):
    with pytest.raises(ValueError, match="times by name"):
        PenalizedCox().fit(X1[:, None], Y).predict_survival_function([[0]], times)
