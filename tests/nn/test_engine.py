import pickle
import random
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.base import clone
from skorch.callbacks import Callback, EarlyStopping, GradientNormClipping, LRScheduler
from torch import nn

from sksurvomics import DLVPM, VICReg, ViewScaler
from sksurvomics.core.views import parse_views
from sksurvomics.nn import Batch, MixedPrecision, _estimator
from sksurvomics.nn._batch import Batches
from sksurvomics.nn._net import FusedAdam, bfloat16_pays

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")


@pytest.fixture
def X(cohort):
    return ViewScaler().fit_transform(cohort.to_x())


def small(**parameters):
    return VICReg(**dict(n_components=3, width=16, max_epochs=3, random_state=0) | parameters)


class Hook(Callback):
    def __init__(self, function):
        self.function = function

    def on_epoch_end(self, net, **kwargs):
        self.function(net)


@given(n=st.integers(2, 70), size=st.integers(2, 40))
def test_batches_are_near_equal_and_hold_every_row_once(n, size):
    X = np.arange(n, dtype=float)[:, None]
    X[::3] = np.nan
    table = Batch.from_views(parse_views(X), ["x"], row=np.arange(n))
    with torch.random.fork_rng([]):
        batches = list(Batches(table, np.arange(n), size, torch.device("cpu"), shuffle=True))
    sizes = [len(batch) for batch in batches]
    assert min(sizes) >= max(2, max(sizes) - 1) and max(sizes) <= max(size, 3)
    assert sorted(torch.cat([batch["row"] for batch in batches]).tolist()) == list(range(n))
    for batch in batches:
        assert batch.views["x"][:, 0].tolist() == [r for r in batch["row"].tolist() if r % 3]


def test_split_shares_out_events_and_keeps_one_for_training():
    table = Batch.from_views(parse_views(np.arange(100.0)[:, None]), ["x"])
    train, valid = small(validation_fraction=0.2)._split(table, np.arange(100) < 10)
    assert sorted([*train, *valid]) == list(range(100))
    assert (len(valid), (valid < 10).sum()) == (20, 2)
    assert 0 in small(validation_fraction=0.9)._split(table, np.arange(100) < 1)[0]


def test_held_out_patients_reach_no_weight(X, monkeypatch):
    monkeypatch.setattr(VICReg, "_split", lambda *_: (np.arange(100), np.arange(100, 150)))
    changed = X.copy()
    changed.iloc[100:] *= 2
    first, second = (
        small(max_epochs=1, order=False).fit(x).transform_views(X) for x in (X, changed)
    )
    pd.testing.assert_frame_equal(first["rna"], second["rna"], check_exact=True)


def test_seed_fixes_the_result_and_spares_global_generators(X):
    def generators():
        return pickle.dumps(
            (torch.get_rng_state().numpy(), np.random.get_state(), random.getstate())
        )

    first = small(batch_size=32).fit_transform(X)
    torch.rand(3)
    before = generators()
    again = pickle.loads(pickle.dumps(small(batch_size=32).fit(X)))
    assert again.transform(X).equals(first)
    assert not small(batch_size=32, random_state=1).fit_transform(X).equals(first)
    assert not small(random_state=None).fit_transform(X).equals(first)
    assert generators() == before


@pytest.mark.parametrize("width, expected", [(16, 1), (1024, 2)])
def test_only_a_small_network_trains_on_one_thread(X, width, expected):
    before, seen = torch.get_num_threads(), []
    hook = Hook(lambda net: seen.append(torch.get_num_threads()))
    torch.set_num_threads(2)
    try:
        small(width=width, max_epochs=1, callbacks=[hook]).fit(X)
        assert seen == [expected] and torch.get_num_threads() == 2
    finally:
        torch.set_num_threads(before)


def test_threads_give_the_serial_result(X):
    model = small(batch_size=32)
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda m: m.fit_transform(X), [clone(model) for _ in range(3)]))
    assert all(result.equals(model.fit_transform(X)) for result in results)


@pytest.mark.parametrize(
    "burn_in, max_epochs, best, ran", [(0, 9, 1, 3), (2, 9, 4, 6), (2, 5, 4, 5), (8, 5, 5, 5)]
)
def test_rollback_restores_the_best_epoch_after_burn_in(X, burn_in, max_epochs, best, ran):
    weights = {}

    def script(net):
        net.history.record("valid_loss", [0, 9, 5, 3, 4, 4, 1, 1, 1][len(net.history) - 1])
        weights[len(net.history)] = net.module_.projections[0].weight.clone()

    model = small(validation_fraction=0.2, patience=2, burn_in=burn_in, max_epochs=max_epochs)
    model.set_params(callbacks=[Hook(script)]).fit(X)
    assert (model.best_epoch_, len(model.history_)) == (best, ran)
    kept = model.net_.module_.projections[0].weight
    assert [epoch for epoch, weight in weights.items() if weight.equal(kept)] == [best]


def test_history_has_each_term_for_both_sides(X):
    history = small(validation_fraction=0.2).fit(X).history_
    terms = ["loss", "invariance", "variance", "covariance"]
    assert list(history) == ["epoch", *(f"{s}_{t}" for s in ("train", "valid") for t in terms)]
    assert history["epoch"].tolist() == [1, 2, 3]
    assert not small().fit(X).history_.columns.str.startswith("valid").any()


def test_ctrl_c_interrupts_and_leaves_no_model(X):
    def interrupt(net):
        raise KeyboardInterrupt

    model = small(callbacks=[Hook(interrupt)], verbose=True)
    with pytest.raises(KeyboardInterrupt):
        model.fit(X)
    assert not hasattr(model, "net_")


def test_skorch_callbacks_work(X):
    callbacks = [
        GradientNormClipping(1.0),
        LRScheduler("StepLR", step_size=1, gamma=0.5),
        EarlyStopping("train_loss", patience=2, threshold=1e6, threshold_mode="abs"),
    ]
    history = small(callbacks=callbacks, max_epochs=20, lr=0.01).fit(X).history_
    assert history["event_lr"].tolist() == [0.01, 0.005, 0.0025]


def test_cooldown_lowers_the_rate_linearly(X):
    rates = []
    hook = Hook(lambda net: rates.append(net.optimizer_.param_groups[0]["lr"]))
    small(callbacks=[hook], max_epochs=6, lr=0.004, cooldown=0.5).fit(X)
    assert rates == pytest.approx([0.004, 0.004, 0.004, 0.003, 0.002, 0.001])


def test_progress_shows_only_when_verbose(X, capsys):
    small().fit(X)
    assert capsys.readouterr() == ("", "")
    small(verbose=1).fit(X)
    assert "3/3" in capsys.readouterr().err


@pytest.mark.parametrize("kind", [VICReg, DLVPM])
def test_divergence_names_the_epoch_and_cause(X, kind):
    def spoil(net):
        if len(net.history) == 2:
            net.module_.projections[0].weight.data.fill_(np.inf)

    with pytest.raises(ValueError, match=r"epoch 3.*ViewScaler.*learning rate"):
        kind(3, callbacks=[Hook(spoil)]).fit(X)


def test_adam_takes_torchs_steps_and_skips_a_parameter_without_a_gradient():
    def trained(kind):
        a, b = (nn.Parameter(torch.linspace(-1, 2, 6).reshape(2, 3)) for _ in range(2))
        optimizer = kind([{"params": [a, b]}], lr=0.1, weight_decay=0.3)
        for step in range(6):
            a.grad, b.grad = a.detach().cos(), b.detach().exp() if step % 2 else None
            optimizer.step()
        return a, b

    torch.testing.assert_close(trained(FusedAdam), trained(torch.optim.Adam))


def test_weight_decay_spares_biases_and_gains(X):
    optimizer = small(encoder="residual", weight_decay=0.1).fit(X).net_.optimizer_
    decays = {(p.ndim, g["weight_decay"]) for g in optimizer.param_groups for p in g["params"]}
    assert decays == {(2, 0.1), (1, 0.0)}


def test_settings_by_view_and_an_encoder_of_ones_own(X):
    def own(n_features):
        return nn.Sequential(nn.Linear(n_features, 7), nn.BatchNorm1d(7))

    model = small(encoder={"rna": own, "protein": "linear"}, width={"protein": 5}, batch_size=2)
    widths = model.fit(X.iloc[:20]).net_.module_.encoders.widths
    assert widths == {"rna": 7, "protein": 5, "mutation": 3 + VICReg.width}


@pytest.mark.parametrize(
    "parameters, message",
    [
        ({"width": {"rnaa": 4}}, "unknown view 'rnaa'"),
        ({"width": {"rna": 0}}, "'width' parameter of view 'rna'"),
        ({"encoder": nn.Linear(30, 4)}, "factory, not a module"),
        ({"encoder": lambda n: None}, "returned NoneType"),
        ({"device": "gpu"}, "Unknown device"),
        ({"device": "cuda:99"}, "torch sees"),
    ],
)
def test_bad_settings_are_named(X, parameters, message):
    with pytest.raises(ValueError, match=message):
        small(**parameters).fit(X)


def test_bfloat16_is_used_in_training_only(X):
    seen = set()

    def spy(n_features):
        layer = nn.Linear(n_features, 8)
        layer.register_forward_hook(lambda m, _, out: seen.add((m.training, out.dtype)))
        return layer

    half = small(encoder=spy, precision="bfloat16").fit_transform(X)
    assert {training for training, dtype in seen if dtype == torch.bfloat16} == {True}
    np.testing.assert_allclose(half, small(encoder=spy).fit_transform(X), atol=0.02)
    parts = small().fit(X).net_.module_.modules()
    assert {part.enabled for part in parts if isinstance(part, MixedPrecision)} == {False}


@pytest.mark.parametrize(
    "shape, n_rows, native, expected",
    [
        ((2000, 256), 128, True, True),
        ((2000, 256), 128, False, False),
        ((2000, 256), 64, True, False),
        ((200, 256), 128, True, False),
        ((20_000, 32), 128, True, False),
    ],
)
def test_auto_precision_needs_large_products(monkeypatch, shape, n_rows, native, expected):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    layer = nn.Linear(*shape, device="meta")
    assert bfloat16_pays(torch.device("cpu"), layer, n_rows) == expected


def test_state_is_plain_and_survives_later_set_params(X):
    def leaves(value):
        if isinstance(value, dict | list):
            for item in value.values() if isinstance(value, dict) else value:
                yield from leaves(item)
        else:
            yield value

    views = ["rna", "protein", "mutation"]
    paths = pd.DataFrame(1 - np.eye(3), views, views)
    model = DLVPM(3, path_matrix=paths, max_epochs=2).fit(X).set_params(width=3)
    values = list(leaves(model.__getstate__()))
    assert all(v is None or isinstance(v, np.ndarray | str | int | float) for v in values)
    assert not any(len(X) in np.shape(value) for value in values)
    assert not model.net_.optimizer_.state and X.index[0].encode() not in pickle.dumps(model)
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.transform(X).equals(model.transform(X))
    assert loaded.history_.equals(model.history_) and loaded.path_matrix_.equals(paths)


def test_missing_torch_names_the_extra():
    code = "import sys; sys.modules['torch'] = None; from sksurvomics import DLVPM"
    run = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert 'pip install "sksurvomics[neural]"' in run.stderr


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_gpu)])
def test_streaming_equals_resident_data(X, device, monkeypatch):
    model = small(device=device, batch_size=32, validation_fraction=0.2)
    resident = model.fit_transform(X)
    monkeypatch.setattr(_estimator, "fits_on", lambda *_: False)
    np.testing.assert_allclose(model.fit_transform(X), resident, atol=1e-4)


@needs_gpu
@pytest.mark.parametrize("name", ["DLVPM", "CLIP", "VICReg", "DGCCA"])
def test_gpu_agrees_with_cpu_and_loads_on_cpu(X, name):
    import sksurvomics

    model = getattr(sksurvomics, name)(3, dropout=0, input_dropout=0, max_epochs=3, random_state=0)
    on_cpu = model.set_params(device="cpu").fit_transform(X)
    on_gpu = model.set_params(device="cuda").fit_transform(X)
    np.testing.assert_allclose(on_gpu, on_cpu, atol=0.02)
    loaded = pickle.loads(pickle.dumps(model))
    assert loaded.net_.device.type == "cpu"
    np.testing.assert_allclose(loaded.transform(X), on_gpu, atol=1e-5)
