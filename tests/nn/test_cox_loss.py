import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sksurvomics.nn import cox_loss

TIME = np.array([2, 3, 3, 3, 5, 7, 7, 9, 11, 12])
EVENT = np.array([1, 1, 1, 0, 1, 1, 1, 0, 1, 0])
RISK = torch.tensor([1.5, 0.5, 1, -0.5, -1, 0.8, 0, 0.3, -1.2, -0.4])


@pytest.mark.parametrize("ties, expected", [("breslow", 1.583263), ("efron", 1.502211)])
@given(order=st.permutations(range(10)), shift=st.floats(-20, 20))
def test_known_value_in_any_row_order_and_shift(ties, expected, order, shift):
    loss = cox_loss(RISK.double()[order] + shift, TIME[order], EVENT[order], ties)
    assert loss.item() == pytest.approx(expected, abs=1e-6)


@pytest.mark.parametrize("dtype", [torch.bool, torch.int64, torch.float32])
def test_event_is_a_mask_whatever_its_type(dtype):
    loss = cox_loss(RISK[:, None], torch.arange(1, 11), torch.tensor(EVENT).to(dtype))
    assert 7 * loss.item() == pytest.approx(10.405786, abs=1e-5)


def test_huge_risks_stay_finite():
    risk = (1000 * RISK).requires_grad_()
    assert 7 * cox_loss(risk, TIME, EVENT, "breslow").item() == pytest.approx(3900)
    cox_loss(risk, TIME, EVENT, strata=np.arange(10) % 2).backward()
    assert risk.grad.isfinite().all()


def test_zero_risks_give_log_factorial():
    loss = cox_loss(torch.zeros(12), np.arange(12), np.ones(12))
    assert 12 * loss.item() == pytest.approx(math.lgamma(13))


@pytest.mark.parametrize("event, weight", [(np.zeros(10), None), (EVENT, 1.0 - EVENT)])
def test_no_events_give_a_differentiable_zero(event, weight):
    risk = RISK.clone().requires_grad_()
    loss = cox_loss(risk, TIME, event, weight=weight)
    loss.backward()
    assert loss == 0 and (risk.grad == 0).all()


def test_strata_and_weights_match_lifelines():
    from lifelines import CoxPHFitter

    rng = np.random.default_rng(0)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=80),
            "time": rng.integers(1, 9, 80),
            "event": rng.random(80) < 0.7,
            "site": rng.choice(["a", "b", "c"], 80),
            "weight": rng.integers(1, 5, 80).astype(float),
        }
    )
    peer = CoxPHFitter().fit(table, "time", "event", strata="site", weights_col="weight")
    beta = torch.tensor(peer.params_["x"], requires_grad=True)
    risk = beta * torch.tensor(table["x"])
    loss = cox_loss(risk, table.time, table.event, strata=table.site, weight=table.weight)
    loss.backward()
    assert loss.item() * table.weight[table.event].sum() == pytest.approx(-peer.log_likelihood_)
    assert abs(beta.grad) < 1e-6


def test_zero_weight_drops_the_row():
    keep = np.arange(10) != 1
    weighted = cox_loss(RISK, TIME, EVENT, weight=keep)
    assert weighted == pytest.approx(cox_loss(RISK[keep], TIME[keep], EVENT[keep]))


@pytest.mark.parametrize(
    "arguments, message",
    [
        ((RISK, TIME, EVENT + 1), "coded 1/2"),
        ((RISK, -TIME, EVENT), "negative"),
        ((RISK[:5], TIME, EVENT), "one value per patient"),
        ((RISK, TIME, EVENT, "exact"), "ties must be"),
    ],
)
def test_bad_input_is_named(arguments, message):
    with pytest.raises(ValueError, match=message):
        cox_loss(*arguments)
