"""Gray's test, Fine and Gray's ratios and ROC curves, against R."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from sksurvomics import cumulative_auc, make_outcome
from sksurvomics.metrics import cox_ratios, gray_test, roc_curve

R = json.loads((Path(__file__).parent / "reference/causes.json").read_text())


@pytest.mark.parametrize("case", ["tied", "untied", "strata"])
def test_grays_test_equals_that_of_cmprsk(d, case):
    y = make_outcome(d.cause, d.untied if case == "untied" else d.time)
    strata = d.stratum if case == "strata" else None
    found = [gray_test(y, d.third, cause=cause, strata=strata).statistic for cause in (1, 2)]
    assert_allclose(found, R["gray"][case], rtol=1e-9)


@pytest.mark.parametrize("case", ["tied", "untied", "entry"])
def test_fine_and_grays_ratios_equal_those_of_r(d, case):
    y = make_outcome(d.cause, d.untied if case == "untied" else d.time)
    if case == "entry":
        y = make_outcome(d.cause, d.untied + 1e-5, d.entry + (d.index + 1) / 1e6)
    table = cox_ratios(y, d[["risk", "third"]], cause=1, subdistribution=True)
    assert_allclose(np.log(table.hazard_ratio), R["fine_gray"][case]["coef"], atol=1e-6)
    # cmprsk also allows for the error of the censoring weights; survival, like us, does not.
    error = np.log(table.ci_upper / table.hazard_ratio) / 1.959964
    assert_allclose(error, R["fine_gray"][case]["error"], rtol=0.01 if case == "untied" else 1e-5)


def test_the_roc_curve_equals_that_of_risk_regression(d):
    y = make_outcome(d.cause, d.untied)
    curve = roc_curve(y, d.incidence, 8.5, cause=1)
    ours, theirs = (
        np.unique(np.round(pd.DataFrame(points)[["sensitivity", "specificity"]], 9), axis=0)
        for points in (curve, R["roc"])
    )
    assert_allclose(ours, np.unique([*theirs, (0, 1), (1, 0)], axis=0), atol=1e-8)
    area = np.trapezoid(curve.sensitivity, 1 - curve.specificity)
    assert area == pytest.approx(cumulative_auc(y, d.incidence, 8.5, cause=1)[0])


def simulated(rng, n, ratio=1.0):
    """Return two groups whose subdistribution hazards of cause 1 have a known ratio."""
    group = rng.integers(2, size=n)
    power, drawn = ratio**group, rng.random(n)
    first = drawn < 1 - 0.5**power
    time = -np.log(1 - 2 * (1 - (1 - drawn * first) ** (1 / power)))
    time = np.where(first, time, rng.exponential(1 / (1 + 2 * group)))
    end = rng.uniform(0.2, 3, n)
    return group, np.where(time < end, 2 - first, 0), np.minimum(time, end)


def test_a_large_cohorts_rounded_weights_still_give_the_true_ratio():
    group, cause, time = simulated(np.random.default_rng(0), 20_000, ratio=2)
    y = make_outcome(cause, time)
    table = cox_ratios(y, pd.DataFrame({"group": group}), cause=1, subdistribution=True)
    assert table.hazard_ratio.item() == pytest.approx(2, rel=0.05)


def test_with_weights_the_test_holds_its_level_though_the_hazards_differ():
    rng, pvalues = np.random.default_rng(0), []
    for _ in range(200):
        group, cause, time = simulated(rng, 200)
        weight = rng.uniform(0.5, 3, 200)
        pvalues.append(
            gray_test(make_outcome(cause, time), group, cause=1, sample_weight=weight)[1]
        )
    assert 0.02 <= np.mean(np.array(pvalues) < 0.05) <= 0.08
