import numpy as np
import pandas as pd
import pytest
from sklearn.pipeline import make_pipeline

from sksurvomics import (
    DLVPM,
    Cohort,
    MultiViewCCA,
    PenalizedCox,
    ViewScaler,
    combine_cohorts,
    impute_views,
    load_model,
    make_model,
    make_outcome,
    save_model,
)


def patients(n=700, seed=0):
    """Two factors explain 80% of each gene and protein. The view 'junk' is noise."""
    rng = np.random.default_rng(seed)
    factors, angles = rng.normal(size=(n, 2)), np.arange(20)

    def view(name):
        signal = factors @ [np.cos(angles), np.sin(angles)]
        return pd.DataFrame(signal + 0.5 * rng.normal(size=(n, 20))).add_prefix(f"{name}__")

    X = pd.concat([7 + 3 * view("rna"), view("protein") / 10], axis=1).assign(rna__flat=2.0)
    X["mutation__A"], X["junk__a"], X["junk__b"] = factors[:, 0] > 0, *rng.normal(size=(2, n))
    X = X.astype("float32").assign(clinical__sex=rng.choice(["f", "m"], n))
    return X.set_axis([f"P{seed}-{i}" for i in range(n)])


X = patients()
TRAIN, NEW = X[:400], X[400:]
GENES = [f"rna__{j}" for j in range(20)]
Y = make_outcome(np.ones(len(X)), np.arange(len(X)) + 1)


def hide(X, view, rows=slice(None)):
    X = X.copy()
    X.iloc[rows, X.columns.str.startswith(f"{view}__")] = np.nan
    return X


def r_squared(truth, guess):
    return 1 - ((truth - guess) ** 2).mean() / truth.var(ddof=0)


@pytest.mark.parametrize("method", ["auto", "standard", "minmax", "tanh", "arcsinh", "rank"])
def test_a_hidden_view_comes_back_in_its_own_units_with_an_honest_r2(method):
    model, hidden = make_pipeline(ViewScaler(method), MultiViewCCA(1)).fit(TRAIN), hide(NEW, "rna")
    filled, r2 = impute_views(model, hidden, return_r2=True)
    assert r_squared(NEW[GENES], filled[GENES]).mean() > (0.7 if method == "tanh" else 0.74)
    assert r2[GENES].mean() == pytest.approx(0.77, abs=0.04) and r2["junk__a"] < 0.02
    assert (filled["rna__flat"] == 2).all() and hidden["rna__0"].isna().all()
    pd.testing.assert_frame_equal(hide(filled, "rna"), hidden)


def test_measured_values_scattered_blanks_and_patients_without_omics_are_left_alone():
    hidden = hide(NEW, "rna", slice(10))
    hidden.iloc[0, :-1], hidden.iloc[20, 3] = np.nan, np.nan
    hidden = hidden.iloc[:, ::-1].set_axis(["same ID"] * len(NEW))
    filled = impute_views(make_model("cca").fit(TRAIN, Y[:400]), hidden)
    changed = (filled.isna() != hidden.isna()).any(axis=1).to_numpy()
    assert np.flatnonzero(changed).tolist() == list(range(1, 10))
    pd.testing.assert_frame_equal(filled[10:], hidden[10:])


def test_counts_stay_positive_and_calls_become_probabilities():
    counts = X.assign(**{gene: np.exp(X[gene] / 3 + 2).round() for gene in GENES})
    model, new = make_pipeline(ViewScaler(), MultiViewCCA(2)).fit(counts[:400]), counts[400:]
    filled = impute_views(model, hide(hide(new, "rna"), "mutation"))
    assert r_squared(np.log1p(new[GENES]), np.log1p(filled[GENES])).mean() > 0.7
    assert filled["mutation__A"].between(0, 1).all()
    assert r_squared(new["mutation__A"], filled["mutation__A"]) > 0.6


def test_a_guess_from_noise_is_warned_of():
    model = make_pipeline(ViewScaler(), MultiViewCCA(2)).fit(TRAIN)
    with pytest.warns(UserWarning, match="'junk'"):
        impute_views(model, hide(NEW, "junk"))


def test_a_saved_network_imputes_as_the_closed_form_does(tmp_path):
    network = make_pipeline(ViewScaler(), DLVPM(2, max_epochs=1)).fit(TRAIN)
    save_model(network, tmp_path / "model.skops")
    linear, hidden = make_pipeline(ViewScaler(), MultiViewCCA(2)).fit(TRAIN), hide(NEW, "rna")
    found = impute_views(load_model(tmp_path / "model.skops"), hidden)
    np.testing.assert_allclose(found[GENES], impute_views(linear, hidden)[GENES], atol=1e-2)


def test_any_other_model_learns_from_the_patients_who_have_the_view():
    model = make_pipeline(ViewScaler(), PenalizedCox()).fit(X, Y)
    filled = impute_views(model, hide(X, "rna", slice(400, None)))
    assert r_squared(NEW[GENES], filled[GENES][400:]).mean() > 0.73
    with pytest.warns(UserWarning, match="'rna'"):
        assert impute_views(model, hide(X, "rna"))[GENES].isna().all(axis=None)
    with pytest.raises(ValueError, match="ViewScaler"):
        impute_views(PenalizedCox(), X)


def test_combined_cohorts_each_get_their_own_units():
    def cohort(table, gain):
        views = {v: table.filter(regex=f"^{v}__\\d").add_prefix("G") for v in ("rna", "protein")}
        return Cohort(
            {v: (gain * t).rename(columns=lambda c: c.replace("__", "")) for v, t in views.items()}
        )

    both = combine_cohorts({"a": cohort(X, 1), "b": cohort(patients(seed=1), 3)}).to_x()
    hidden, genes = hide(both, "rna", slice(None, None, 4)), both.filter(regex="^rna").columns
    filled = impute_views(make_pipeline(ViewScaler(), MultiViewCCA(2)).fit(hidden), hidden)
    for rows in slice(0, 700, 4), slice(700, None, 4):
        assert r_squared(both[genes][rows], filled[genes][rows]).mean() > 0.6
