import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln, logsumexp

from sksurvomics.cox import RiskSets
from tests.data import EVENT, TIME, X1


def direct_loss(risk, event, time, weight, strata, ties):
    loss = -(weight * event) @ risk
    for stratum, moment in set(zip(strata[event], time[event], strict=True)):
        at_risk = (strata == stratum) & (time >= moment)
        tied = at_risk & event & (time == moment)
        for step in range(tied.sum()):
            share = weight * (1 - tied * step / tied.sum() * (ties == "efron"))
            loss += weight[tied].mean() * logsumexp(risk[at_risk], b=share[at_risk])
    return loss


@pytest.mark.parametrize(("ties", "expected"), [("breslow", 11.082842), ("efron", 10.515480)])
def test_tied_patients_share_a_risk_set_in_any_row_order(ties, expected):
    for seed in range(3):
        rows = np.random.default_rng(seed).permutation(10)
        loss = RiskSets(EVENT[rows], TIME[rows], ties=ties).at(X1[rows] + 50 * seed).loss
        assert loss == pytest.approx(expected, abs=1e-6)


def test_huge_risks_do_not_overflow():
    likelihood = RiskSets(EVENT, TIME, ties="breslow").at(1000 * X1)
    assert likelihood.loss == pytest.approx(3900)
    assert np.isfinite(likelihood.gradient).all()
    assert np.isfinite(likelihood.hessian_dot(np.eye(10))).all()


def test_zero_risks_give_log_factorial():
    assert RiskSets(np.ones(9, bool), np.arange(9.0)).at(np.zeros(9)).loss == pytest.approx(
        gammaln(10)
    )


@given(st.integers(0, 10**6), st.sampled_from(["efron", "breslow"]), st.sampled_from([1, 30]))
def test_value_and_derivatives_match_a_direct_sum(seed, ties, spread):
    rng = np.random.default_rng(seed)
    outcome = (
        rng.random(14) < 0.7,
        rng.integers(4, size=14) * 1.0,
        rng.uniform(0.2, 3, 14),
        rng.integers(2, size=14),
    )
    risk, sets = spread * rng.normal(size=14), RiskSets(*outcome, ties)
    here, steps = sets.at(risk), 1e-5 * np.eye(14)
    assert here.loss == pytest.approx(direct_loss(risk, *outcome, ties))
    slopes = [(sets.at(risk + h).loss - sets.at(risk - h).loss) / 2e-5 for h in steps]
    bends = [(sets.at(risk + h).gradient - sets.at(risk - h).gradient) / 2e-5 for h in steps]
    np.testing.assert_allclose(here.gradient, slopes, atol=1e-6)
    np.testing.assert_allclose(here.hessian_dot(np.eye(14)), bends, atol=1e-6)
