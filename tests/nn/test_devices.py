"""What a GPU needs of training, shown on torch's meta device, whose tensors hold no values.

Code that reads a value there, selects by a boolean mask or mixes in a CPU tensor raises an error.
"""

import numpy as np
import pytest
import torch
from skorch.callbacks import Callback
from torch.utils._python_dispatch import TorchDispatchMode

import sksurvomics as sk
from sksurvomics.nn import _estimator
from sksurvomics.representation import _module

# On a GPU, these check their result on the host, or have a shape that depends on values.
WAITS = ("eig", "svd", "_linalg_check_errors", "nonzero", "masked_select", "unique", "bincount")


class EpochDone(Exception):
    pass


class Waits(TorchDispatchMode):
    """Record the operations at which the host would wait for a device."""

    def __init__(self):
        super().__init__()
        self.found = []

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        name, kwargs = function.name(), kwargs or {}
        blocking_upload = (
            name == "aten::_to_copy"
            and args[0].is_cpu
            and kwargs.get("device") == torch.device("meta")
            and not kwargs.get("non_blocking")
        )
        indices = args[1] if name.startswith(("aten::index.", "aten::index_put")) else []
        by_mask = any(index is not None and index.dtype == torch.bool for index in indices)
        if blocking_upload or by_mask or any(word in name for word in WAITS):
            self.found.append(name)
        return function(*args, **kwargs)


class Watch(Callback):
    """Watch the first epoch up to its last validation batch, after which the log is read back."""

    def __init__(self):
        self.waits, self.batches = Waits(), []

    def on_epoch_begin(self, net, dataset_valid, **kwargs):
        self.n_valid = len(dataset_valid)
        self.waits.__enter__()

    def on_batch_end(self, net, training, loss, **kwargs):
        assert loss.is_meta
        self.batches.append(training)
        if self.batches.count(False) == self.n_valid:
            raise EpochDone


def watched_epoch(model, monkeypatch, on_device=True):
    views = {"rna": ("continuous", 20), "protein": ("continuous", 6), "mutation": ("binary", 3)}
    X, y = sk.make_cohort(60, views, random_state=0).to_xy("os", strata="sex")
    y = sk.make_outcome(y["event"], y["time"] + 1, y["time"] / 3)
    weights = {"sample_weight": 1 + np.arange(len(y)) % 2} if hasattr(model, "predict") else {}
    monkeypatch.setattr(_estimator, "choose_device", lambda _: torch.device("meta"))
    monkeypatch.setattr(_estimator, "fits_on", lambda *_: on_device)
    watch = Watch()
    model.set_params(batch_size=24, validation_fraction=0.2, callbacks=[watch], random_state=0)
    try:
        with pytest.raises(EpochDone):
            model.fit(sk.ViewScaler().fit_transform(X), y, **weights)
    finally:
        watch.waits.__exit__(None, None, None)
    assert watch.batches == [True, True, False]
    return watch.waits.found


@pytest.mark.parametrize(
    "model",
    [
        sk.DLVPM(2, missing_strategy="impute", imputation_iterations=1, l1=0.1),
        sk.DLVPM(2, orthogonalization="moore-penrose", target_statistics="running"),
        sk.CLIP(2),
        sk.VICReg(2, encoder="residual"),
        sk.LeJEPA(2),
        sk.DGCCA(2),
        sk.DeepCox(risk_batch_norm=True),
        sk.VAECox(2),
    ],
    ids=lambda model: type(model).__name__,
)
def test_an_epoch_never_waits_for_the_device(model, monkeypatch):
    assert watched_epoch(model, monkeypatch) == []


def test_nor_does_it_when_batches_are_streamed(monkeypatch):
    assert watched_epoch(sk.CLIP(2), monkeypatch, on_device=False) == []


@pytest.mark.parametrize(
    "fault",
    [
        lambda z: z.sum().item(),
        lambda z: z.tolist(),
        lambda z: z.numpy(force=True),
        lambda z: z[z > 0],
        lambda z: z + torch.ones(2),
        lambda z: torch.ones(2).to(z.device),
        lambda z: torch.linalg.eigh(z.mT @ z),
        lambda z: torch.linalg.cholesky(z.mT @ z),
    ],
)
def test_the_watch_catches_each_kind_of_wait(fault):
    try:
        with Waits() as waits:
            fault(torch.ones(3, 4, 2, device="meta"))
    except (RuntimeError, NotImplementedError):
        return
    assert waits.found


def moments(rank):
    z = torch.from_numpy(np.random.default_rng(0).normal(size=(3, rank, 12))).float()
    return z.mT @ z / rank


@pytest.mark.parametrize("rank", [1, 6, 100])
def test_the_inverse_root_by_products_is_that_by_eigenvectors(rank):
    found = _module._newton_schulz(moments(rank).double(), 2e-3)
    torch.testing.assert_close(
        found.float(), _module.inverse_root(moments(rank), 2e-3), rtol=0, atol=0.01
    )
    assert _module._newton_schulz(moments(rank).double(), 1e-30).isfinite().all()


@pytest.mark.parametrize("rank, count", [(1, 1), (6, 3), (6, 6), (100, 1), (100, 11), (100, 12)])
def test_the_projector_by_products_is_that_by_eigenvectors(rank, count):
    matrix = moments(rank).double()
    expected = _module.leading_projector(matrix, count)
    torch.testing.assert_close(_module._purify(matrix, count), expected, rtol=0, atol=1e-6)


def test_a_projector_on_more_directions_than_there_are_keeps_them_all():
    for matrix in moments(2).double(), torch.zeros(1, 4, 4, dtype=torch.float64):
        torch.testing.assert_close(_module._purify(matrix, 3) @ matrix, matrix, rtol=0, atol=1e-5)
