import numpy as np
import pytest
from torch import nn

from sksurvomics import DeepCox, PenalizedCox
from sksurvomics.core.outcome import make_outcome
from sksurvomics.heads.deep_cox import DeepCoxModule

STUDY = {
    "encoder": "residual",
    "width": 256,
    "depth": 1,
    "activation": "gelu",
    "layer_norm": True,
    "dropout": 0.3,
    "input_dropout": 0.0,
    "risk_widths": (128, 64),
    "risk_activation": "relu",
    "risk_batch_norm": True,
    "risk_dropout": 0.6,
    "clinical_start": False,
    "weight_decay": 0.02,
    "lr": 1e-4,
    "batch_size": 1024,
    "validation_fraction": 0,
    "random_state": 42,
}


def test_the_pan_cancer_network_is_reachable(scaled):
    X, y = scaled[0].filter(regex="^(rna|protein)"), scaled[1]
    model = DeepCox(**STUDY, max_epochs=2).fit(X, y)
    layers = list(model.net_.module_.risk_network)[:-1]
    kinds = [nn.Linear, nn.ReLU, nn.BatchNorm1d, nn.Dropout, nn.Linear, nn.ReLU, nn.Linear]
    assert all(isinstance(layer, kind) for layer, kind in zip(layers, kinds, strict=True))
    shapes = [tuple(layer.weight.shape) for layer in layers if isinstance(layer, nn.Linear)]
    assert shapes == [(128, 257 * 2), (64, 128), (1, 64)] and layers[3].p == 0.6
    # Running statistics, not the batch's, normalise a prediction.
    alone = [model.predict(X[i : i + 1])[0] for i in range(5)]
    np.testing.assert_allclose(alone, model.predict(X)[:5], atol=1e-10)


def test_the_penalty_spares_biases_and_gains(scaled):
    settings = STUDY | {"weight_decay": 1e6, "lr": 0.01, "width": 4, "risk_widths": (4,)}
    network = DeepCox(**settings, max_epochs=80).fit(*scaled).net_.module_.risk_network
    assert network[0].weight.abs().max() < 0.02 < network[0].bias.abs().max()
    assert network[2].weight.min() > 0.5


def test_a_linear_network_converges_to_cox_regression(scaled):
    X, y = scaled[0].filter(like="protein").dropna(), scaled[1]
    y = y[scaled[0].index.isin(X.index)]
    linear = {"encoder": "linear", "width": 4, "risk_widths": (), "weight_decay": 0.0}
    training = {"validation_fraction": 0, "batch_size": 500, "max_epochs": 150, "lr": 0.03}
    model = DeepCox(**linear, **training, random_state=0).fit(X, y)
    np.testing.assert_allclose(model.predict(X), PenalizedCox(0).fit(X, y).predict(X), atol=0.01)


def test_the_flags_carry_availability():
    rng = np.random.default_rng(0)
    assayed = np.arange(200) % 2 == 0
    X = np.where(assayed, 0.0, np.nan)[:, None]
    y = make_outcome(np.ones(200), rng.exponential(np.exp(-2.0 * assayed)))

    def silent(n_features):
        return nn.Sequential(nn.Linear(n_features, 1), nn.Threshold(np.inf, 0))

    risk = DeepCox(encoder=silent, lr=0.03, max_epochs=30, random_state=0).fit(X, y).predict(X)
    assert risk[0] - risk[1] == pytest.approx(2, abs=0.7)


def test_it_learns_an_interaction_that_a_linear_model_cannot():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1000, 2))
    y = make_outcome(np.ones(1000), rng.exponential(np.exp(-2 * X[:, 0] * X[:, 1])))
    views = {"rna": [0], "clinical": [1]}
    model = DeepCox(views=views, random_state=0).fit(X[:600], y[:600])
    assert PenalizedCox().fit(X[:600], y[:600]).score(X[600:], y[600:]) < 0.55
    assert model.score(X[600:], y[600:]) > 0.72


def test_a_loss_of_ones_own_logs_just_the_terms_that_it_returns(scaled, monkeypatch):
    def loss(self, batch):
        cox = self.survival_terms(batch, self.correction(batch))["cox"]
        return {"loss": 2 * cox, "half": cox.reshape(1), "constant": 3.0}

    monkeypatch.setattr(DeepCoxModule, "loss", loss)
    history = DeepCox(max_epochs=2, validation_fraction=0).fit(*scaled).history_
    assert list(history) == ["epoch", "train_loss", "train_half", "train_constant"]
    np.testing.assert_allclose(history["train_loss"], 2 * history["train_half"])
