import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import r2_score
from sklearn.model_selection import GridSearchCV, KFold
from torch import nn
from torch.distributions import Normal, kl_divergence

from sksurvomics import (
    PenalizedCox,
    VAECox,
    ViewScaler,
    concordance_scorer,
    make_cohort,
    make_model,
)
from sksurvomics.core.outcome import make_outcome
from sksurvomics.nn import Batch, _cox_module, cox_loss

QUICK = {"max_epochs": 3, "n_components": 3, "width": 5, "random_state": 0}


def shapes(network):
    return [(m.in_features, m.out_features) for m in network.modules() if isinstance(m, nn.Linear)]


def batch_of(model, X, y):
    views = {v: torch.tensor(X.iloc[:, at].to_numpy("float32")) for v, at in model.views_.items()}
    present = {v: ~x.isnan().all(1) for v, x in views.items()}
    outcomes = {name: torch.tensor(y[name].copy()) for name in ("time", "event")}
    return Batch(
        {v: x[present[v]] for v, x in views.items()},
        {v: has.numpy() for v, has in present.items()},
        outcomes,
    )


def test_kl_is_zero_at_the_prior_and_matches_torch_elsewhere():
    assert not _cox_module.kl_divergence(torch.zeros(2, 3), torch.zeros(2, 3)).any()
    mean, log_variance = torch.randn(2, 5, 3, generator=torch.Generator().manual_seed(0))
    expected = kl_divergence(Normal(mean, (log_variance / 2).exp()), Normal(0, 1)).sum(1)
    torch.testing.assert_close(_cox_module.kl_divergence(mean, log_variance), expected)


def test_the_loss_is_the_stated_sum_over_observed_entries(scaled):
    X, y = scaled
    model = VAECox(**QUICK, kl_weight=4, cox_weight=0.5).fit(X, y)
    with torch.no_grad():
        terms = model.net_.module_.loss(batch_of(model, X, y))
    squares = ((model.reconstruct(X) - X) ** 2).filter(regex="^(?!clinical)")
    cox = cox_loss(torch.tensor(model.predict(X)), y["time"], y["event"]).item()
    expected = (squares.sum(axis=1).mean() + 4 * terms["kl"].item()) / 27 + 0.5 * cox
    assert terms["loss"].item() == pytest.approx(expected, rel=1e-5)
    for view in "rna", "protein", "fish":
        mean = np.nanmean(squares.filter(like=view))
        assert terms[f"reconstruction_{view}"].item() == pytest.approx(mean, rel=1e-5)
    names = ["loss", "kl", "cox", "c_index", *(f"reconstruction_{v}" for v in model.omics_views_)]
    assert set(model.history_) == {
        "epoch",
        *(f"{s}_{n}" for s in ("train", "valid") for n in names),
    }
    assert np.isfinite(model.history_).all(axis=None)


def test_training_samples_the_latent_for_the_decoder_but_not_for_the_risk(scaled):
    model = VAECox(**QUICK, dropout=0.0, input_dropout=0.0).fit(*scaled)
    with torch.random.fork_rng():
        first, second = (model.net_.module_.train().loss(batch_of(model, *scaled)) for _ in "ab")
    assert first["cox"] == second["cox"]
    assert first["reconstruction_rna"] != second["reconstruction_rna"]


def test_clinical_columns_bypass_the_autoencoder(scaled):
    X, y = scaled
    model, older = VAECox(**QUICK).fit(X, y), X.assign(clinical__age=X["clinical__age"] + 1)
    latent = model.transform(X).filter(like="latent")
    assert list(latent) == ["latent__0", "latent__1", "latent__2"]
    pd.testing.assert_frame_equal(model.transform(older).filter(like="latent"), latent)
    assert (model.predict(older) > model.predict(X)).all()
    batch = batch_of(model, X, y)
    views = {view: batch.spread(view, x) for view, x in batch.views.items()}
    np.testing.assert_allclose(model.forward_latent(views, batch.has).detach(), latent, atol=1e-5)


def test_held_out_views_are_reconstructed_also_where_missing():
    rng = np.random.default_rng(0)
    factors, loadings = rng.normal(size=(700, 5)), rng.normal(size=(5, 200))
    loadings *= np.sqrt(2 / 3) / np.linalg.norm(loadings, axis=0)
    truth = factors @ loadings + rng.normal(0, np.sqrt(1 / 3), (700, 200))
    y = make_outcome(np.ones(700), rng.exponential(np.exp(-factors[:, 0])))
    X = truth.copy()
    X[::4, 100:] = np.nan
    views = {"rna": slice(100), "cnv": slice(100, None)}
    decoded = (
        VAECox(lr=1e-3, views=views, random_state=0).fit(X[:500], y[:500]).reconstruct(X[500:])
    )
    assert r2_score(truth[500:], decoded) > 0.3
    assert r2_score(truth[500::4, 100:], decoded[::4, 100:]) > 0.3


def test_reconstruct_keeps_the_callers_columns_and_the_reserved_views(scaled):
    X = scaled[0].assign(strata__site="a").sample(frac=1, axis=1, random_state=0)
    model = VAECox(**QUICK).fit(X, scaled[1])
    decoded, reserved = model.reconstruct(X), list(X.filter(regex="^(clinical|strata)"))
    assert list(decoded) == list(X) and decoded.notna().all(axis=None)
    pd.testing.assert_frame_equal(decoded[reserved], X[reserved])
    pd.testing.assert_frame_equal(model.reconstruct(X.iloc[:, ::-1])[list(X)], decoded)
    with pytest.raises(ValueError, match="needs at least 1 omics view"):
        VAECox(**QUICK).fit(X[reserved], scaled[1]).reconstruct(X[reserved])


def test_the_myeloma_network_is_reachable():
    widths = {"rna": 64, "cnv": 16, "gistic": 8, "signature": 2, "fish": 2, "igh": 1}
    sizes = dict(zip(widths, [70, 30, 12, 5, 4, 1], strict=True))
    views = {view: ("continuous", size) for view, size in sizes.items()}
    X, y = make_cohort(60, views, random_state=0).to_xy("os")
    X = ViewScaler().fit_transform(X)
    model = VAECox(
        16,
        encoder="mlp",
        width=widths,
        activation="leaky_relu",
        decoder_activation="sigmoid",
        risk_widths=(4,),
        risk_activation="tanh",
        max_epochs=1,
    ).fit(X, y)
    module = model.net_.module_
    assert shapes(module.encoders) == [(sizes[v], widths[v]) for v in model.omics_views_]
    assert shapes(module.decoders) == [(widths[v], sizes[v]) for v in model.omics_views_]
    assert shapes(module.mean) == shapes(module.log_variance) == [(93, 32), (32, 16)]
    assert shapes(module.expand) == [(16, 93)]
    assert shapes(module.risk_network) == [(16 + len(model.views_["clinical"]), 4), (4, 1)]
    activations = module.mean[1], module.expand[1], module.risk_network[1]
    assert list(map(type, activations)) == [nn.LeakyReLU, nn.Sigmoid, nn.Tanh]
    # No activation follows an output layer.
    last = module.mean[-1], module.log_variance[-1], module.risk_network[-2]
    assert all(isinstance(m, nn.Linear) for m in [*last, *(d.inner[-1] for d in module.decoders)])


def test_decoders_mirror_deeper_encoders(scaled):
    model = VAECox(**QUICK, encoder="mlp", depth={"rna": 2}).fit(*scaled)
    decoder = model.net_.module_.decoders[model.omics_views_.index("rna")]
    assert shapes(decoder) == [(5, 5), (5, 20)]


def test_every_axis_of_the_myeloma_grid_changes_the_fit(cohort):
    axes = {
        "cox__n_components": 2,
        "cox__activation": "sigmoid",
        "cox__decoder_activation": "relu",
        "cox__risk_activation": "relu",
        "cox__lr": 1e-5,
        "cox__kl_weight": 4,
        "scale__method": "minmax",
    }
    model = make_model("vae", 0).set_params(cox__max_epochs=2, cox__batch_size=32)
    search = GridSearchCV(
        model,
        [{}, *({name: [value]} for name, value in axes.items())],
        scoring={"c": concordance_scorer, "sum": lambda m, X, y: m.predict(X).sum()},
        cv=KFold(2),
        refit=False,
        error_score="raise",
    ).fit(*cohort.to_xy("os"))
    assert len(set(search.cv_results_["mean_test_sum"])) == len(axes) + 1
    assert np.isfinite(search.cv_results_["mean_test_c"]).all()


def test_a_view_that_nobody_had_is_not_invented(scaled):
    X, protein = scaled[0].copy(), list(scaled[0].filter(like="protein"))
    X[protein] = np.nan
    decoded = VAECox(**QUICK).fit(X, scaled[1]).reconstruct(scaled[0])
    assert list(decoded.columns[decoded.isna().any()]) == protein


def test_patients_without_an_outcome_train_the_autoencoder_and_nothing_else(scaled):
    X, y = scaled[0].copy(), pd.DataFrame(scaled[1], index=scaled[0].index)
    protein = list(X.filter(like="protein"))
    X.loc[X.index[:80], protein] = np.nan  # only patients without an outcome have this view
    blanks = y[:80].reindex(X.index)
    model = VAECox(4, max_epochs=60, burn_in=60, lr=0.01, random_state=0).fit(X, blanks)
    having = X[80:].dropna()
    assert r2_score(having[protein], model.reconstruct(having)[protein]) > 0.3
    assert model.unique_times_.tolist() == PenalizedCox().fit(X[:80], y[:80]).unique_times_.tolist()
    assert X.index[-1].encode() not in pickle.dumps(model)

    still = {"lr": 1e-12, "max_epochs": 1, "validation_fraction": 0, "batch_size": 160}
    weight = 1 + np.arange(160) % 2
    model = VAECox(**still).fit(X, blanks[::-1], sample_weight=weight)
    alone = VAECox(**still).fit(X[:80], y[:80], sample_weight=weight[:80])
    np.testing.assert_allclose(model.predict(X), alone.predict(X), atol=1e-5)
    scores = ["train_cox", "train_c_index"]
    np.testing.assert_allclose(model.history_[scores], alone.history_[scores], rtol=1e-5)


def test_a_half_blank_outcome_is_still_refused(scaled):
    X, y = scaled[0], pd.DataFrame(scaled[1], index=scaled[0].index)
    with pytest.raises(ValueError, match="missing for 1 patient"):
        VAECox(**QUICK).fit(X, y.assign(time=y["time"][1:]))
    with pytest.raises(ValueError, match="blank for every patient"):
        VAECox(**QUICK).fit(X, y[:0].reindex(X.index))
