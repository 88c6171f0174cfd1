import numpy as np
import pytest
import torch
from sklearn.decomposition import PCA
from torch import nn

from sksurvomics.core.views import parse_views
from sksurvomics.nn import (
    Batch,
    Dropout,
    PrincipalComponents,
    ResidualEncoder,
    ViewEncoders,
    _layers,
)


@pytest.fixture(autouse=True)
def seed():
    with torch.random.fork_rng([]):
        torch.manual_seed(0)
        yield


def test_residual_encoder_follows_its_formula():
    encoder, x = ResidualEncoder(20, 8).eval(), torch.randn(5, 20)
    down, up, out = (m for m in encoder.modules() if isinstance(m, nn.Linear))

    def norm(a):
        return (a - a.mean(1, keepdim=True)) / (a.var(1, False, keepdim=True) + 1e-5).sqrt()

    a = norm(x)
    a = a + up(nn.functional.gelu(down(norm(a))))
    torch.testing.assert_close(encoder(x), nn.functional.gelu(out(norm(a))))


@pytest.mark.parametrize("depth", [1, 2])
def test_residual_encoder_has_the_same_values_and_gradients_while_training(depth):
    encoder, x = ResidualEncoder(20, 8, depth, dropout=0).double(), 3 * torch.randn(5, 20) + 1
    x = x.double().requires_grad_()
    for parameter in encoder.parameters():
        nn.init.normal_(parameter)

    def results(training):
        output = encoder.train(training)(x)
        return output, *torch.autograd.grad(output.sin().sum(), [x, *encoder.parameters()])

    torch.testing.assert_close(results(True), results(False))


def test_layer_norm_erases_shift_and_scale_unless_switched_off():
    x, normed = torch.randn(5, 20), ResidualEncoder(20, 8).eval()
    torch.testing.assert_close(normed(3 * x + 2), normed(x), atol=1e-4, rtol=0)
    assert ResidualEncoder(1, 8, layer_norm=False).eval()(x[:, :1]).std(0).min() > 1e-3


def test_missing_rows_give_zero_and_finite_gradients():
    X = np.random.default_rng(0).normal(size=(6, 20))
    X[[1, 4]] = np.nan
    batch = Batch.from_views(parse_views(X), ["x"])
    encoders = ViewEncoders({"x": ResidualEncoder(20, 8)}, {"x": 20}).train()
    hidden = batch.spread("x", encoders(batch)["x"])
    hidden.square().sum().backward()
    assert hidden.any(1).tolist() == [True, False, True, True, False, True]
    assert all(p.grad.isfinite().all() and p.grad.any() for p in encoders.parameters())


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_dropout_is_unbiased_and_off_in_evaluation(dtype):
    ones = torch.ones(401, 499, dtype=dtype)
    dropped, again = (Dropout(0.3)(ones).double() for _ in range(2))
    assert abs(np.corrcoef(dropped.flatten(), again.flatten())[0, 1]) < 0.01
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.005)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert abs(np.corrcoef(dropped.flatten()[1:], dropped.flatten()[:-1])[0, 1]) < 0.01
    assert Dropout(0.3).eval()(ones).equal(ones)


@pytest.mark.parametrize("shape", [(600, 130), (130, 600)])
def test_onednn_products_have_torchs_values_and_gradients(shape, monkeypatch):
    if not torch.backends.mkldnn.is_available():
        pytest.skip("this build of torch has no oneDNN")
    monkeypatch.setattr(_layers, "_USE_ONEDNN", True)  # it is slower without AVX-512, but works
    layer, x = _layers.Linear(*shape), torch.randn(300, shape[0], requires_grad=True)
    ours, stock = layer(x), nn.functional.linear(x, layer.weight, layer.bias)
    assert "OneDNN" in ours.grad_fn.name()
    upstream, inputs = torch.randn_like(stock), (x, layer.weight, layer.bias)
    torch.testing.assert_close(
        (ours, *torch.autograd.grad(ours, inputs, upstream)),
        (stock, *torch.autograd.grad(stock, inputs, upstream)),
        atol=1e-3,
        rtol=1e-4,
    )


@pytest.mark.parametrize("unit", [1e-20, 1, 1e30])
def test_principal_components_match_scikit_learn_in_any_unit(unit):
    x = torch.randn(80, 30) * 0.7 ** torch.arange(30) + 2
    layer = PrincipalComponents(30, 4)
    layer.fit(x * unit)
    expected = PCA(4).fit_transform(x)
    expected /= np.sqrt(np.mean(expected**2))
    np.testing.assert_allclose(layer(x * unit).abs(), np.abs(expected), atol=2e-3)


def test_constant_view_has_no_components():
    layer = PrincipalComponents(5, 3)
    layer.fit(torch.tensor([0.1, 0.7, 3, 4, 5]).repeat(33, 1))
    assert not layer(torch.randn(4, 5)).any()
