import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import sksurvomics as sk

GENES = [f"G{j}x" for j in range(300)]
EFFECTS = pd.Series(np.random.default_rng(0).normal(size=300), GENES)


def simulate(n, seed):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(n, 300))
    time = rng.exponential(np.exp(-0.6 * Z @ EFFECTS / np.sqrt(300)))
    return pd.DataFrame(Z, columns=GENES).add_prefix("rna__"), sk.make_outcome(np.ones(n), time)


TRAIN, TEST = simulate(100, 1), simulate(1000, 2)


@pytest.mark.parametrize("preset", ["auto", "multiview-cox"])
def test_a_prior_is_trusted_only_if_the_patients_bear_it_out(preset):
    plain = sk.make_model(preset).fit(*TRAIN).score(*TEST)
    right, wrong = (
        sk.make_model(preset, prior=sk.Prior(z)).fit(*TRAIN) for z in (EFFECTS, -EFFECTS)
    )
    assert right[-1].prior_trust_["rna"] > 0.95 and wrong[-1].prior_trust_["rna"] < 0.05
    assert right.score(*TEST) > plain + 0.05
    assert wrong.score(*TEST) > plain - 0.005
    assert sk.explain(right, TEST[0][:50]).completeness_gap < 1e-4


def test_the_scale_of_each_source_and_the_order_of_genes_do_not_matter():
    other = pd.Series(np.random.default_rng(1).normal(size=300), GENES)
    tables = pd.concat([EFFECTS, other], axis=1), pd.concat([1e3 * EFFECTS, other], axis=1)[::-1]
    risks = [sk.make_model("auto", prior=sk.Prior(z)).fit(*TRAIN).predict(TEST[0]) for z in tables]
    np.testing.assert_allclose(*risks, atol=1e-8)


def test_genes_match_by_identity_and_only_in_expression():
    X = (
        TRAIN[0]
        .iloc[:, :3]
        .set_axis(["mrna__ENSG00000141510.17", "mrna__MLL2", "cnv__TP53"], axis=1)
    )
    prior = sk.Prior({7157: 1.0, "KMT2D": -2.0})
    term = sk.MultiViewCox(prior=prior).fit(X, TRAIN[1]).terms_[-1]
    assert term.name == "mrna prior score"
    assert term.coef[1] == pytest.approx(-2 * term.coef[0])
    with pytest.raises(ValueError, match="none of the features"):
        sk.MultiViewCox(prior=sk.Prior({"EGFR": 1.0})).fit(X, TRAIN[1])


def test_a_fitted_model_is_a_prior_and_is_saved_with_the_next(tmp_path):
    prior = sk.Prior.from_model(sk.make_model("auto").fit(*simulate(1500, 3)))
    X, new = (table.rename(columns=lambda c: f"m{c}") for table in (TRAIN[0], TEST[0]))
    sk.save_model(sk.make_model("auto", prior=prior).fit(X, TRAIN[1]), tmp_path / "model.skops")
    loaded = sk.load_model(tmp_path / "model.skops")
    assert loaded.score(new, TEST[1]) > sk.make_model("auto").fit(*TRAIN).score(*TEST) + 0.03
    np.testing.assert_allclose(clone(loaded).fit(X, TRAIN[1]).predict(new), loaded.predict(new))


@pytest.mark.parametrize(
    ("z", "message"),
    [
        (pd.DataFrame({"gene": ["A"], "z": [1.0]}), "must be numbers"),
        (pd.Series([1.0, 2.0]), "row number"),
        ({"A": np.inf}, "finite"),
        ({"A": 0.0}, "not all 0"),
    ],
)
def test_bad_scores_are_refused(z, message):
    with pytest.raises(ValueError, match=message):
        sk.Prior(z)


def test_a_preset_that_would_ignore_a_prior_refuses_it():
    with pytest.raises(ValueError, match="takes no prior"):
        sk.make_model("linear-cox", prior=sk.Prior(EFFECTS))


def test_shuffled_scores_of_correlated_genes_are_doubted():
    X, y = sk.make_cohort(600, {"rna": ("continuous", 500)}, missing=0, random_state=0).to_xy("os")
    X = X.filter(like="rna__")
    real = sk.Prior.from_model(sk.make_model("multiview-cox").fit(X[60:], y[60:]))
    rng, trust = np.random.default_rng(0), []
    for scores in [real.scores, *(rng.permutation(real.scores) for _ in range(10))]:
        prior = sk.Prior(pd.Series(scores, real.features))
        trust.append(
            sk.make_model("multiview-cox", prior=prior).fit(X[:60], y[:60])[-1].prior_trust_["rna"]
        )
    assert trust[0] > 0.5 and np.mean(trust[1:]) < 0.1
