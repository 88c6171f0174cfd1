"""Every pair of designs gives probabilities near the truth, after saving and after adapting."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest

import sksurvomics as sk
from sksurvomics.core.walker import walk

DESIGNS = ["entry", "rows", "causes", "strata", "weights", "cohorts", "prior", "missing"]
GENES = [f"rna__g{j}" for j in range(12)]
HORIZON, LANDMARK, OTHER_CAUSE = 1.0, 0.3, 0.4
MODELS = {
    "auto": {},
    "signature": {"cox__n_features": 8},
    "deep-cox": {"cox__max_epochs": 30, "cox__burn_in": 0, "cox__lr": 0.01},
}
pytestmark = pytest.mark.filterwarnings("ignore")


def patients(rng, n, designs):
    """Return features, and the hazard of the event of interest."""
    state = rng.normal(size=n)
    genes = rng.normal(0, 0.4, (n, 12)) + np.outer(state, [1] * 4 + [0] * 8) + np.arange(4, 16)
    X = pd.DataFrame(genes, columns=GENES).assign(protein__a=state + rng.normal(0, 0.3, n))
    X["clinical__age"] = 60 + 10 * rng.normal(size=n)
    hazard = 0.5 * np.exp(0.5 * state + 0.04 * (X.clinical__age.to_numpy() - 60))
    if "strata" in designs:
        X["strata__site"] = rng.choice(["north", "south"], n)
        hazard *= np.where(X.strata__site == "north", 0.4, 2)
    if "missing" in designs:
        X.loc[rng.random(n) < 0.3, "protein__a"] = np.nan
    return X, hazard


def training(rng, designs):
    """Return X, y and any weights, of about 1,000 patients."""
    n = 1000 * (1 + ("weights" in designs) + ("entry" in designs))
    X, hazard = patients(rng, n, designs)
    other = rng.exponential(1 / OTHER_CAUSE, n) if "causes" in designs else np.full(n, np.inf)
    times = np.array([rng.uniform(0.5, 3, n), rng.exponential(1 / hazard), other])
    y = pd.DataFrame({"event": times.argmin(axis=0), "time": times.min(axis=0), "entry": 0.0})
    if "cohorts" in designs:  # the second is on another scale
        X["strata__cohort_of_origin"] = rng.choice(["first", "second"], n)
        X.loc[X.strata__cohort_of_origin == "second", GENES] += 3
    if "entry" in designs:  # nobody is seen at first
        y["entry"] = rng.uniform(0.2, 0.6, n)
    weight = pd.Series(np.where((y.event == 0) & ("weights" in designs), 4, 1))
    kept = y.index[(y.entry < y.time) & (rng.random(n) < 1 / weight)]
    y = y.loc[kept]
    if "rows" in designs:  # those who last longer have more visits
        cut = y[y.time > 0.8]
        y = pd.concat([cut.assign(event=0, time=0.8), cut.assign(entry=0.8), y[y.time <= 0.8]])
    entry = y.entry.to_numpy() if {"entry", "rows"} & designs else None
    outcome = sk.make_outcome(y.event.to_numpy(), y.time.to_numpy(), entry, time_unit="years")
    return X.loc[y.index], outcome, weight[y.index].to_numpy() if "weights" in designs else None


def by_formula(table, X):
    """Work out each patient's chance of no event, by the rules that the table states."""
    survival = np.ones(len(X))
    for _, rows in table.groupby("cause") if "cause" in table else [(1, table)]:
        risk = np.zeros(len(X))
        for row in rows[~rows.kind.isin(["baseline", "step"])].itertuples():
            has_view = X.filter(like=f"{row.view}__").notna().any(axis=1) | pd.isna(row.view)
            z = 1
            if row.kind == "number":
                assert row.transform == "none"
                z = ((X[row.column] - row.centre) / row.scale).clip(row.lower, row.upper)
            risk += np.where(has_view, row.coefficient * z, 0)
        baselines = rows[rows.kind == "baseline"]
        if "strata__site" in X:
            baseline = baselines.set_index(baselines.stratum.str[:5]).survival[X.strata__site]
        else:
            baseline = baselines.survival.item()
        survival *= np.asarray(baseline) ** np.exp(risk)
    return survival


@pytest.mark.parametrize("preset", MODELS)
@pytest.mark.parametrize("pair", combinations(DESIGNS, 2), ids="+".join)
def test_pair(pair, preset, tmp_path):
    designs, rng = set(pair), np.random.default_rng([DESIGNS.index(name) for name in pair])
    prior = sk.Prior({f"g{j}": 1.0 for j in range(4)}) if "prior" in designs else None
    if prior and preset == "deep-cox":
        with pytest.raises(ValueError, match="'deep-cox' takes no prior"):
            sk.make_model(preset, prior=prior)
        return
    X, y, weight = training(rng, designs)
    model = sk.make_model(preset, 0, prior=prior).set_params(**MODELS[preset])
    model = sk.CauseSpecific(model) if "causes" in designs else model
    model.fit(X, y, **dict.fromkeys(walk(model).weight_parameters(), weight))
    sk.save_model(model, tmp_path / "model.skops")
    model = sk.load_model(tmp_path / "model.skops")

    new, hazard = patients(rng, 400, designs)
    given = LANDMARK if "entry" in designs else None
    total = hazard + OTHER_CAUSE * ("causes" in designs)
    truth = hazard / total * -np.expm1(-total * (HORIZON - (given or 0)))
    elsewhere = new.assign(**(new[GENES] * 2 + 8))
    adapted = sk.adapt(model, elsewhere, same_case_mix=True)
    at_home = new.assign(strata__cohort_of_origin="first") if "cohorts" in designs else new
    if given:
        with pytest.raises(ValueError, match="given="):
            model.predict_survival_function(at_home, times=[HORIZON])
    for fitted, table in (model, at_home), (adapted, elsewhere):
        survival = fitted.predict_survival_function(table, times=[HORIZON], given=given)[:, 0]
        incidence = 1 - survival
        if "causes" in designs:
            incidence = fitted.predict_cumulative_incidence(table, [HORIZON], given=given)[:, 0]
        assert abs(np.mean(incidence - truth)) < 0.05
        assert np.abs(incidence - truth).mean() < (0.08 if preset == "deep-cox" else 0.065)
        if preset == "signature":
            cohort = "first" if fitted is model and "cohorts" in designs else None
            formula = sk.formula(fitted, [HORIZON], given=given, cohort=cohort)
            np.testing.assert_allclose(by_formula(formula, table), survival, atol=1e-5)
