import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln, logsumexp

from sksurvomics.core.outcome import Outcome, as_outcome, make_outcome
from sksurvomics.cox import PartialLikelihood
from tests.data import X1, Y


def direct_loss(risk, event, time, weight, strata, entry, ties):
    loss = -(weight * event) @ risk
    for stratum, moment in set(zip(strata[event], time[event], strict=True)):
        at_risk = (
            (strata == stratum) & (time >= moment) & (True if entry is None else entry < moment)
        )
        tied = at_risk & event & (time == moment)
        for step in range(tied.sum()):
            share = weight * (1 - tied * step / tied.sum() * (ties == "efron"))
            loss += weight[tied].mean() * logsumexp(risk[at_risk], b=share[at_risk])
    return loss


@pytest.mark.parametrize(("ties", "expected"), [("breslow", 11.082842), ("efron", 10.515480)])
def test_tied_patients_share_a_risk_set_in_any_row_order(ties, expected):
    for seed in range(3):
        rows = np.random.default_rng(seed).permutation(10)
        loss = PartialLikelihood(as_outcome(Y[rows]), ties=ties).at(X1[rows] + 50 * seed).loss
        assert loss == pytest.approx(expected, abs=1e-6)


def test_huge_risks_do_not_overflow():
    likelihood = PartialLikelihood(as_outcome(Y), ties="breslow").at(1000 * X1)
    assert likelihood.loss == pytest.approx(3900)
    assert np.isfinite(likelihood.gradient).all()
    assert np.isfinite(likelihood.hessian_dot(np.eye(10))).all()


def test_zero_risks_give_log_factorial():
    outcome = as_outcome(make_outcome(np.ones(9), np.arange(9.0)))
    assert PartialLikelihood(outcome).at(np.zeros(9)).loss == pytest.approx(gammaln(10))


@pytest.mark.parametrize("spread", [1, 30, 1000])
@pytest.mark.parametrize("delayed", [False, True])
@given(st.integers(0, 10**6), st.sampled_from(["efron", "breslow"]), st.sampled_from([4, 30]))
def test_value_and_derivatives_match_a_direct_sum(spread, delayed, seed, ties, n_times):
    rng, n = np.random.default_rng(seed), 24
    time = rng.integers(1, n_times + 1, size=n) * 1.0
    entry = rng.integers(time) * 1.0 if delayed else None
    outcome = rng.random(n) < 0.7, time, rng.uniform(0.2, 3, n), rng.integers(2, size=n), entry
    risk, cox = spread * rng.normal(size=n), PartialLikelihood(Outcome(*outcome), ties)
    here, steps = cox.at(risk), 1e-4 * np.eye(n)
    assert here.loss == pytest.approx(direct_loss(risk, *outcome, ties), rel=1e-10)
    slopes = [(cox.at(risk + h).loss - cox.at(risk - h).loss) / 2e-4 for h in steps]
    curvature = [(cox.at(risk + h).gradient - cox.at(risk - h).gradient) / 2e-4 for h in steps]
    np.testing.assert_allclose(here.gradient, slopes, atol=1e-6)
    np.testing.assert_allclose(here.hessian_dot(np.eye(n)), curvature, atol=1e-6)
    np.testing.assert_allclose(here.hessian_diagonal(), np.diagonal(curvature), atol=1e-5)
