import math

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from sksurvomics.nn import _cox_loss, cox_loss

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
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


@pytest.mark.parametrize("entry", [None, "entry"])
def test_strata_weights_and_entry_match_lifelines(entry):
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
    # Half a unit early, so that nothing depends on who is at risk at the moment of entry.
    delay = {"entry": rng.integers(0, table.time) + 0.5} if entry else {}
    peer = CoxPHFitter().fit(
        table.assign(**delay),
        "time",
        "event",
        weights_col="weight",
        strata="site",
        entry_col=entry,
        fit_options={"precision": 1e-12, "r_precision": 1e-15},
    )
    beta = torch.tensor(peer.params_["x"], requires_grad=True)
    risk = beta * torch.tensor(table["x"])
    loss = cox_loss(risk, table.time, table.event, strata=table.site, weight=table.weight, **delay)
    loss.backward()
    assert loss.item() * table.weight[table.event].sum() == pytest.approx(-peer.log_likelihood_)
    assert abs(beta.grad) < 1e-6


@pytest.mark.parametrize("spread", [1, 50, 1000])
@pytest.mark.parametrize("ties", ["efron", "breslow"])
@given(
    n=st.integers(1, 70),
    seed=st.integers(0, 999),
    options=st.sets(st.sampled_from(["entry", "strata", "weight"])),
)
def test_value_and_gradient_on_a_gpu_are_those_on_the_host(ties, spread, n, seed, options):
    rng = np.random.default_rng(seed)
    time, event = rng.integers(1, 12, n), np.append(True, rng.random(n - 1) < 0.7)
    drawn = {
        "entry": rng.integers(0, time).astype(float),
        "strata": rng.integers(0, 3, n),
        "weight": rng.uniform(0.2, 3, n),
    }
    chosen = {name: drawn[name] for name in options}
    if "weight" in chosen:
        chosen["weight"][rng.random(n) < 0.2] = 0
    risk = torch.tensor(rng.normal(0, spread, n), requires_grad=True)
    fields = {"time": time, "event": event, **chosen}
    tensors = {name: torch.tensor(values, device=DEVICE) for name, values in fields.items()}
    losses = (
        cox_loss(risk, time, event, ties, **chosen),
        _cox_loss._over_pairs(risk.to(DEVICE), ties, **tensors).cpu(),
    )
    torch.testing.assert_close(*losses, rtol=1e-9, atol=1e-9)
    torch.testing.assert_close(*(torch.autograd.grad(x, risk) for x in losses), rtol=0, atol=1e-8)


def test_a_second_derivative_is_refused_and_not_returned_as_zero():
    with pytest.raises(RuntimeError, match="no second derivative"):
        torch.autograd.functional.hessian(lambda risk: cox_loss(risk, TIME, EVENT), RISK)


def test_a_huge_risk_that_enters_late_leaves_earlier_risk_sets_exact():
    risk = torch.tensor([0.0, 1.0, 900.0], dtype=torch.float64)
    loss = cox_loss(risk, [1, 2, 5], [1, 0, 0], entry=[0, 0, 1])  # not yet at risk at time 1
    assert loss.item() == pytest.approx(math.log(1 + math.e), abs=1e-14)


@given(cut=st.floats(0.1, 0.9))
def test_cutting_follow_up_into_two_rows_changes_nothing(cut):
    time, entry = np.append(cut * TIME, TIME), np.append(0 * TIME, cut * TIME)
    loss = cox_loss(RISK.repeat(2), time, np.append(0 * EVENT, EVENT), entry=entry)
    assert loss.item() == pytest.approx(1.502211, abs=1e-6)


def test_entry_at_the_exit_is_named():
    with pytest.raises(ValueError, match=r"entry is at or after the end of follow-up for row '?0"):
        cox_loss(RISK, TIME, EVENT, entry=np.full(10, 2))


@pytest.mark.parametrize("entry", [0 * TIME, TIME // 2])
@pytest.mark.parametrize("row", [1, 9])
def test_zero_weight_drops_the_row(row, entry):
    keep, risk = np.arange(10) != row, RISK.double().clone()
    risk[row] = 500
    weighted = cox_loss(risk.requires_grad_(), TIME, EVENT, weight=keep, entry=entry)
    dropped = cox_loss(risk[keep], TIME[keep], EVENT[keep], entry=entry[keep])
    torch.testing.assert_close(weighted, dropped)
    torch.testing.assert_close(*(torch.autograd.grad(loss, risk) for loss in (weighted, dropped)))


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
