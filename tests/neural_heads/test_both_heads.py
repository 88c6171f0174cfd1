"""What DeepCox and VAECox share: the clinical start, stopping, calibration and odd cohorts."""

import pickle
from copy import deepcopy

import numpy as np
import pandas as pd
import pytest
import torch
from lifelines import CoxPHFitter
from skorch.callbacks import Callback

from sksurvomics import (
    MultiViewCox,
    PenalizedCox,
    concordance_index,
    integrated_brier_score,
    make_cohort,
    make_model,
)
from sksurvomics.core.outcome import make_outcome
from sksurvomics.heads.neural_head import NeuralHead
from sksurvomics.nn import CoxModule, cox_loss


def view(X, *names):
    return [column for column in X if column.startswith(names)]


def tensors(model, X):
    views = {v: torch.tensor(X.iloc[:, at].to_numpy("float32")) for v, at in model.views_.items()}
    return views, {v: ~x.isnan().all(1) for v, x in views.items()}


class SeenTimes(Callback):
    """Record who was trained and validated on, by their distinct times."""

    def initialize(self):
        self.times = {True: set(), False: set()}
        return self

    def on_batch_begin(self, net, batch, training, **kwargs):
        self.times[training].update(batch["time"].tolist())


def untied(y):
    return make_outcome(y["event"], y["time"] + np.arange(len(y)) / 1000)


def test_training_starts_at_the_clinical_model(head, scaled):
    X, y = scaled
    clinical = X[view(X, "clinical")]
    expected = PenalizedCox().fit(clinical, y).predict(clinical)
    np.testing.assert_allclose(
        head(lr=1e-12, omics_start=False).fit(X, y).predict(X), expected, atol=1e-5
    )
    assert (
        np.corrcoef(head(clinical_start=False, lr=1e-12).fit(X, y).predict(X), expected)[0, 1] < 0.9
    )


def test_training_starts_at_a_ridge_fit_that_the_held_out_patients_had_no_part_in(head, scaled):
    X, y = scaled[0], untied(scaled[1])
    seen = SeenTimes()
    model = head(lr=1e-12, callbacks=[seen]).fit(X, y)
    np.testing.assert_allclose(model.predict(X), MultiViewCox().fit(X, y).predict(X), atol=1e-4)
    held = np.isin(y["time"], list(seen.times[False]))
    expected = MultiViewCox().fit(X[~held], y[~held]).score(X[held], y[held])
    assert model.history_.valid_c_index.iloc[-1] == pytest.approx(expected)


class ProteinModule(CoxModule):
    def correction(self, batch):
        return self.risk_network(torch.cat([self.encode(batch)[0], self.clinical(batch)], 1))


class ProteinCox(NeuralHead):
    """A user's head, whose network reads one of the views."""

    def _build_module(self):
        encoders, network = self._build_encoders(["protein"]), self._build_risk_network(self.width)
        return ProteinModule(encoders, self._n_clinical, network, self.ties)


def test_a_users_own_head_starts_at_the_ridge_fit_too(scaled):
    X, y = scaled
    model = deepcopy(ProteinCox(lr=1e-12, max_epochs=1, random_state=0).fit(X, y))
    np.testing.assert_allclose(model.predict(X), MultiViewCox().fit(X, y).predict(X), atol=1e-4)


def test_logged_loss_is_the_stratified_weighted_efron_likelihood(head, scaled):
    X, y = scaled
    X = X[view(X, "rna")].assign(strata__site=np.arange(len(X)) % 2, clinical__age=X.clinical__age)
    y, weight = make_outcome(y["event"], np.ceil(y["time"] / 200)), 1 + np.arange(len(y)) % 3
    model = head(
        lr=1e-12, max_epochs=1, validation_fraction=0, batch_size=len(X), omics_start=False
    )
    risk = model.fit(X, y, sample_weight=weight).predict(X)
    table = pd.DataFrame({"t": y["time"], "e": y["event"], "w": weight, "r": risk})
    table["site"] = X["strata__site"].to_numpy()
    oracle = CoxPHFitter().fit(table, "t", "e", weights_col="w", strata="site")
    assert oracle.params_["r"] == pytest.approx(1, abs=0.03)
    # The model rescales weights to a mean of 1, which moves every log of a sum by a constant.
    expected = -oracle.log_likelihood_ / weight[y["event"]].sum() - np.log(weight.mean())
    assert model.history_["train_cox"][0] == pytest.approx(expected, abs=1e-4)
    assert model.history_["train_c_index"][0] == pytest.approx(model.score(X, y, weight))


def test_restored_model_reproduces_the_best_recorded_loss(head, scaled):
    X, y, seen = scaled[0], untied(scaled[1]), SeenTimes()
    settings = {"max_epochs": 80, "burn_in": 3, "patience": 4, "lr": 0.03, "batch_size": 16}
    model = head(calibrate=False, omics_start=False, callbacks=[seen], **settings).fit(X, y)
    history, held = model.history_.set_index("epoch"), np.isin(y["time"], [*seen.times[False]])
    assert not seen.times[True] & seen.times[False]
    assert model.best_epoch_ == history["valid_cox"].loc[4:].idxmin() == len(history) - 4
    best, risk = history.loc[model.best_epoch_], model.predict(X[held])
    loss = cox_loss(torch.tensor(risk), y["time"][held], y["event"][held])  # one risk set
    assert loss.item() == pytest.approx(best["valid_cox"], abs=1e-5)
    assert concordance_index(y[held], risk) == pytest.approx(best["valid_c_index"])


def test_without_validation_all_rows_train_for_all_epochs(head, scaled):
    X, y, seen = scaled[0], untied(scaled[1]), SeenTimes()
    model = head(validation_fraction=0, patience=1, callbacks=[seen]).fit(X, y)
    assert seen.times == {True: set(y["time"]), False: set()}
    assert model.best_epoch_ == len(model.history_) == 6 and model.calibration_slope_ == 1
    assert not model.history_.filter(like="valid").size


@pytest.mark.parametrize("omics_start", [False, True])
def test_calibration_tames_a_network_that_memorised_noise(head, omics_start):
    X, y = make_cohort(700, {"junk": ("noise", 60)}, missing=0, random_state=0).to_xy(
        "os", ["junk"]
    )
    train, test, times = slice(200), slice(200, None), np.quantile(y["time"], [0.2, 0.4, 0.6, 0.8])
    overfit = {"max_epochs": 40, "burn_in": 40, "input_dropout": 0.0, "dropout": 0.0, "lr": 0.02}
    overfit["omics_start"] = omics_start
    raw, tamed = (
        head(calibrate=on, encoder="mlp", weight_decay=0.0, **overfit).fit(X[train], y[train])
        for on in (False, True)
    )
    null = PenalizedCox(alpha=1e9).fit(X[train], y[train])
    brier = [
        integrated_brier_score(y[test], m.predict_survival_function(X[test], times=times), times)
        for m in (raw, tamed, null)
    ]
    assert brier[0] > brier[2] + 0.05 and brier[1] < brier[2] + 0.005
    if not omics_start:  # the network's ranking is kept, whatever the held-out patients say
        assert np.corrcoef(raw.predict(X), tamed.predict(X))[0, 1] == pytest.approx(1)


def test_forward_is_predict_and_only_present_views_get_gradients(head, scaled):
    X, y = scaled
    model = head().fit(X, y)
    views, present = tensors(model, X)
    for x in views.values():
        x.requires_grad_()
    risk = model.forward(views, present)
    np.testing.assert_allclose(risk.detach(), model.predict(X), atol=1e-5)
    risk.sum().backward()
    for name, x in views.items():
        assert x.grad[present[name]].any(1).all() and not x.grad[~present[name]].any()


def test_a_missing_views_encoder_gets_no_gradient_from_that_patient(head, scaled):
    X, y = scaled
    model = head().fit(X, y)
    module = model.net_.module_
    patients = X[X["rna__RNA1"].isna() & X["protein__PROT1"].notna()]
    model.forward(*tensors(model, patients)).sum().backward()
    assert all(p.grad is None for p in module.encoders["rna"].parameters())
    assert all(p.grad.any() for p in module.encoders["protein"].parameters())


def test_a_view_absent_from_training_is_ignored_later(head, scaled):
    X, y = scaled
    without = X.assign(**dict.fromkeys(view(X, "protein"), np.nan))
    model = head().fit(without, y)
    np.testing.assert_allclose(model.predict(X), model.predict(without), atol=1e-12)


def test_a_missing_clinical_row_counts_as_the_average_patient(head, scaled):
    X, y = scaled
    X = X.copy()
    X.loc[X.index[:5], view(X, "clinical")] = np.nan
    model = head().fit(X, y)
    filled = X.fillna(X[view(X, "clinical")].mean())
    np.testing.assert_allclose(model.predict(X), model.predict(filled), atol=1e-5)


def test_clinical_units_and_the_scale_of_the_weights_do_not_matter(head, scaled):
    X, y = scaled[0], untied(scaled[1])
    years = X.assign(clinical__age=62 + 10 * X["clinical__age"])
    model = head().fit(years, y, sample_weight=np.full(len(y), 50))
    np.testing.assert_allclose(model.predict(years), head().fit(X, y).predict(X), atol=1e-3)


@pytest.mark.parametrize(
    "views", [("clinical",), ("rna",), ("rna", "protein", "fish"), ("fish", "clinical")], ids=str
)
def test_any_mix_of_views_learns(head, scaled, views):
    X, y = scaled
    X = X[view(X, *views)]
    assert head(max_epochs=20).fit(X, y).score(X, y) > 0.58


def test_a_bare_array_is_one_view(head, scaled):
    X, y = scaled
    rna = X[view(X, "rna")]
    array = rna.to_numpy()
    np.testing.assert_array_equal(
        head().fit(array, y).predict(array), head().fit(rna, y).predict(rna)
    )


@pytest.mark.parametrize(
    ("n", "events", "batch"), [(64, 2, 8), (33, 9, 16), (10, 1, 16), (2, 1, 16)]
)
def test_tiny_cohorts_and_batches_without_events(head, scaled, n, events, batch):
    X, y = scaled[0][:n], make_outcome(np.arange(n) < events, np.arange(n) + 1)
    model = head(batch_size=batch, risk_batch_norm=True).fit(X, y)
    assert np.ptp(model.predict(X)) > 0 and model.calibration_slope_ > 0
    survival = model.predict_survival_function(X[:1], times=[0, n])[0]
    assert survival[0] == 1 > survival[1] >= 0


def test_weights_decide_whose_outcomes_are_learned(head):
    rng = np.random.default_rng(0)
    X, first = rng.normal(size=(300, 2)), np.arange(300) < 150
    y = make_outcome(np.ones(300), rng.exponential(np.exp(-2 * np.where(first, 1, -1) * X[:, 0])))
    for favoured, sign in (first, 1), (~first, -1):
        model = head(max_epochs=20).fit(X, y, sample_weight=np.where(favoured, 1, 0.01))
        assert sign * np.corrcoef(model.predict(X), X[:, 0])[0, 1] > 0.8


def test_a_difference_between_strata_is_left_to_their_baselines(head):
    rng = np.random.default_rng(0)
    site, signal = np.arange(300) % 2, rng.normal(size=300)
    X = pd.DataFrame({"rna__site": site + rng.normal(0, 0.3, 300), "rna__signal": signal})
    y = make_outcome(np.ones(300), rng.exponential(np.exp(-signal - 3 * site)))
    gaps = []
    for table in X, X.assign(strata__site=site):
        risk = head(max_epochs=30).fit(table, y).predict(table)
        gaps.append(risk[site == 1].mean() - risk[site == 0].mean())
    assert gaps[0] > 1 and abs(gaps[1]) < 0.4


def test_divergence_names_the_epoch_and_the_cause(head, scaled):
    X, y = scaled
    with pytest.raises(ValueError, match=r"NaN or infinite in epoch \d+.*learning rate"):
        head(lr=1e30, activation="relu", risk_activation="relu").fit(X, y)


def test_bad_settings_and_inputs_are_named(head, scaled):
    X, y = scaled
    with pytest.raises(ValueError, match="risk_widths must list positive"):
        head(risk_widths=(8, 0)).fit(X, y)
    with pytest.raises(ValueError, match="width names the unknown view 'RNA'"):
        head(width={"RNA": 4}).fit(X, y)
    with pytest.raises(ValueError, match="only strata"):
        head().fit(pd.DataFrame({"strata__site": np.zeros(len(y))}), y)


def test_seeds_differ_and_a_saved_model_ignores_later_settings(head, scaled):
    X, y = scaled
    model = head().fit(X, y)
    expected = model.predict(X)
    assert not np.allclose(head(random_state=1).fit(X, y).predict(X), expected)
    model.set_params(width=3, risk_widths=(2, 2), clinical_start=False)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).predict(X), expected)


def late_entries(n):
    """Simulate a log hazard ratio of 1 for ``a``. Patients high in ``b`` enter late, if alive."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"rna__a": rng.normal(size=n), "rna__b": rng.choice([-1.0, 1.0], n)})
    time = rng.exponential(np.exp(-X["rna__a"]))
    entry = np.where(X["rna__b"] > 0, rng.uniform(0.5, 1.5, n), 0)
    seen = entry < time
    return X[seen], make_outcome(np.ones(n)[seen], time[seen], entry[seen])


def test_delayed_entry_recovers_what_ignoring_it_gets_wrong(head):
    X, y = late_entries(1500)
    right, wrong = (
        head(max_epochs=25).fit(X, target) for target in (y, make_outcome(y["event"], y["time"]))
    )
    effects = [np.linalg.lstsq(X - X.mean(), m.predict(X))[0] for m in (right, wrong)]
    assert effects[0] == pytest.approx([1, 0], abs=0.15) and effects[1][1] < -0.15
    average = pd.DataFrame({"rna__a": [0.0], "rna__b": [1.0]})
    survival = [m.predict_survival_function(average, times=[1]).item() for m in (right, wrong)]
    assert survival[0] == pytest.approx(np.exp(-1), abs=0.08) and survival[1] > 0.6


def test_entry_reaches_the_clinical_start_and_the_history(head):
    X, y = late_entries(200)
    X = X.rename(columns={"rna__b": "clinical__b"})
    still = {"omics_start": False, "lr": 1e-12, "max_epochs": 2, "validation_fraction": 0}
    model = head(**still, batch_size=200).fit(X, y)
    risk = PenalizedCox().fit(X[["clinical__b"]], y).predict(X[["clinical__b"]])
    np.testing.assert_allclose(model.predict(X), risk, atol=1e-5)
    loss = cox_loss(torch.tensor(risk), y["time"], y["event"], entry=y["entry"])
    assert model.history_["train_cox"][0] == pytest.approx(loss.item(), abs=1e-5)
    for history in model.history_, head(**still, batch_size=50).fit(X, y).history_:
        np.testing.assert_allclose(history["train_c_index"], concordance_index(y, risk))


def test_the_rows_of_one_patient_stay_on_one_side_of_the_inner_split(head, scaled):
    X, y, seen = scaled[0], untied(scaled[1]), SeenTimes()
    cut = y["time"] * 0.499
    rows = make_outcome(
        np.append(0 * cut, y["event"]), np.append(cut, y["time"]), np.append(0 * cut, cut)
    )
    head(max_epochs=1, callbacks=[seen]).fit(pd.concat([X, X + 0.1]), rows)
    first, second = np.isin(rows["time"], [*seen.times[False]]).reshape(2, -1)
    assert (first == second).all()
    assert y["event"][first].sum() == np.ceil(0.2 * y["event"].sum())


@pytest.mark.parametrize("preset", ["deep-cox", "vae"])
@pytest.mark.parametrize("seed", range(3))
def test_defaults_come_close_to_the_true_risk_and_its_scale(preset, seed):
    cohort = make_cohort(2600, random_state=seed)
    X, y = cohort.to_xy("os")
    risk = make_model(preset, random_state=seed).fit(X[:600], y[:600]).predict(X[600:])
    truth = concordance_index(y[600:], cohort.true_risk[X.index[600:]])
    assert concordance_index(y[600:], risk) > truth - 0.04
    assert 0.7 < PenalizedCox(0).fit(risk[:, None], y[600:]).coef_[0] < 1.3


def test_auto_settings_follow_the_width_of_the_views(head):
    X, y = make_cohort(40, {"a": ("noise", 990), "b": ("noise", 10)}, random_state=0).to_xy(
        "os", ["a", "b"]
    )
    for setting, expected in ("auto", [0.6, 0.06]), ({"a": 0.1}, [0.1, 0.06]):
        net = head(lr="auto", input_dropout=setting, max_epochs=1).fit(X, y).net_
        assert [net.module_.encoders[view][0].p for view in "ab"] == pytest.approx(expected)
        assert net.optimizer_.param_groups[0]["lr"] == pytest.approx(0.0011)
