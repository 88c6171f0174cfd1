"""Each loss against a closed form, or a slow and obvious formula."""

import math
from itertools import combinations, permutations

import numpy as np
import pytest
import torch
from scipy.linalg import subspace_angles

from sksurvomics.nn import Batch
from sksurvomics.representation.clip import clip_loss
from sksurvomics.representation.dgcca import dgcca_alignment, dgcca_loss
from sksurvomics.representation.dlvpm import impute_factors, path_loss
from sksurvomics.representation.lejepa import prediction_loss, sigreg
from sksurvomics.representation.vicreg import vicreg_terms


def normal(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).normal(size=shape))


def everyone(z):
    return torch.ones(z.shape[:2], dtype=z.dtype)


def with_gaps(seed=0):
    mask = (normal(3, 40, seed=9) > -0.6).double()
    return normal(3, 40, 4, seed=seed) * mask[..., None], mask


def both(mask, v, u):
    return mask[v] * mask[u] > 0


def patients(mask):
    return Batch(dict.fromkeys("abc", mask), dict(zip("abc", mask.numpy() > 0, strict=True)), {})


def test_clip_of_identical_embeddings_is_log_batch():
    z = torch.full((3, 20, 4), 0.5)
    assert clip_loss(z, patients(everyone(z)), 14.0) == pytest.approx(math.log(20))


def test_clip_uses_shared_rows_and_ignores_a_common_rotation():
    z, mask = with_gaps()
    rows = []
    for v, u in permutations(range(3), 2):
        logits = 2 * z[v, both(mask, v, u)] @ z[u, both(mask, v, u)].T
        rows.append(logits.logsumexp(1) - logits.diag())
    rotation = torch.linalg.qr(normal(4, 4))[0]
    assert clip_loss(z @ rotation, patients(mask), 2.0) == pytest.approx(torch.cat(rows).mean())


def vicreg(z):
    terms = vicreg_terms(z, everyone(z))
    return 25 * terms["invariance"] + 25 * terms["variance"] + terms["covariance"]


def test_vicreg_known_values():
    white = torch.linalg.qr(normal(50, 4) - normal(50, 4).mean(0))[0] * 50**0.5
    assert vicreg(white.repeat(3, 1, 1)) == pytest.approx(0, abs=1e-9)
    assert vicreg(torch.ones(3, 50, 4)) == pytest.approx(24.75)
    copies = (white[:, :1] / white[:, 0].std()).repeat(3, 1, 4)
    assert vicreg_terms(copies, everyone(copies))["covariance"] == pytest.approx(2 * 3)


def test_vicreg_uses_present_rows():
    z, mask = with_gaps()
    terms, own = vicreg_terms(z, mask), [z[v, mask[v] > 0] for v in range(3)]
    gaps = torch.cat([(z[v] - z[u])[both(mask, v, u)] for v, u in combinations(range(3), 2)])
    hinge = torch.stack([torch.relu(1 - (x.var(0, False) + 1e-4).sqrt()) for x in own])
    off_diagonal = sum(x.T.cov().fill_diagonal_(0).square().sum() for x in own)
    assert terms["invariance"] == pytest.approx(gaps.square().mean())
    assert terms["variance"] == pytest.approx(hinge.mean())
    assert terms["covariance"] == pytest.approx(2 / 3 * off_diagonal / 4)


@pytest.mark.parametrize("n", [10, 100])
def test_sigreg_known_values(n):
    z, directions = normal(300, n, 16), normal(16, 16, seed=1)
    assert sigreg(z, everyone(z), directions) == pytest.approx(1.059, abs=0.05)
    assert sigreg(0 * z, everyone(z), directions) == pytest.approx(0.409 * n, rel=2e-3)


def test_lejepa_terms_use_present_rows():
    (z, mask), direction, points = with_gaps(), normal(4, 1), np.linspace(-5, 5, 17)
    gaussian, statistics = np.exp(-(points**2) / 2), []
    for v in range(3):
        scores = (z[v, mask[v] > 0] @ direction / direction.norm()).numpy()
        distance = np.abs(np.exp(1j * scores * points).mean(0) - gaussian) ** 2
        statistics.append(len(scores) * np.trapezoid(distance * gaussian, points))
    assert sigreg(z, mask, direction) == pytest.approx(np.mean(statistics))
    deviations = (z - z.sum(0) / mask.sum(0)[:, None])[mask > 0]
    assert prediction_loss(z, mask) == pytest.approx(deviations.square().mean())
    assert prediction_loss(normal(40, 4) * mask[..., None], mask) == pytest.approx(0)


def test_sigreg_gradient_matches_finite_differences():
    (z, mask), directions = with_gaps(), normal(4, 3)
    assert torch.autograd.gradcheck(lambda z: sigreg(z, mask, directions), z.requires_grad_())


def test_dgcca_of_two_views_sums_one_minus_canonical_correlations():
    z, mask = (part[:2] for part in with_gaps())
    a, b = (x - x.mean(0) for x in z[:, both(mask, 0, 1)])
    expected = (1 - np.cos(subspace_angles(a.numpy(), b.numpy()))).sum()
    assert dgcca_loss(z, mask, 1e-9) == pytest.approx(expected)


def test_dgcca_matches_the_patient_space_formula_on_complete_data():
    z = normal(3, 30, 4)
    z -= z.mean(1, keepdim=True)
    inverse = torch.linalg.inv(z.mT @ z + 0.5 * torch.eye(4))
    values, vectors = torch.linalg.eigh((z @ inverse @ z.mT).sum(0))
    assert dgcca_loss(z, everyone(z), 0.5) == pytest.approx(12 - values[-4:].sum())
    expected = 30**0.5 * inverse @ z.mT @ vectors[:, -4:].flip(1)
    torch.testing.assert_close(dgcca_alignment(z, everyone(z), 0.5)[1].abs(), expected.abs())


def test_dgcca_gradient_matches_finite_differences():
    z, mask = with_gaps()
    assert torch.autograd.gradcheck(lambda z: dgcca_loss(z, mask, 0.5), z.requires_grad_())


def test_dgcca_ignores_each_views_basis():
    z, mask = with_gaps()
    mixed = torch.stack([z[0] @ normal(4, 4, seed=3), z[1], z[2]])
    assert dgcca_loss(mixed, mask, 1e-9) == pytest.approx(dgcca_loss(z, mask, 1e-9))
    aligned = [(x - (a := dgcca_alignment(x, mask, 1e-9))[0]) @ a[1] for x in (z, mixed)]
    torch.testing.assert_close(*aligned, atol=1e-5, rtol=0)


def test_dgcca_is_zero_for_equal_views_with_no_complete_patient():
    mask = 1 - torch.eye(3, dtype=torch.float64).repeat(1, 20)
    shared = normal(20, 3, 4)
    z = (shared - shared.mean(0)).flatten(0, 1) * mask[..., None]
    assert dgcca_loss(z, mask, 1e-9) == pytest.approx(0, abs=1e-6)


def test_path_loss_follows_its_formula():
    (y, mask), (targets, _) = with_gaps(), with_gaps(seed=1)
    paths = torch.tensor([[0, 1, 0], [0.5, 0, 2], [0, 2, 0]], dtype=torch.float64)
    expected = sum(
        paths[v, u] / 2 * (y[v] - targets[u])[both(mask, v, u)].square().sum(1).mean()
        for v, u in permutations(range(3), 2)
    )
    assert path_loss(y, mask, targets, mask, paths) == pytest.approx(expected)


@pytest.mark.parametrize("n_views, rank", [(2, 1), (3, 2)])
def test_imputation_is_a_truncated_svd_below_full_rank(n_views, rank):
    y, mask = (part[:n_views] for part in with_gaps())
    rows = mask.any(0)
    matrix, gaps = y[:, rows, 0].T.numpy(), (mask[:, rows] == 0).T.numpy()
    matrix = np.where(gaps, matrix.sum(0) / (~gaps).sum(0), matrix)
    for _ in range(3):
        u, s, vt = np.linalg.svd(matrix, full_matrices=False)
        matrix = np.where(gaps, u[:, :rank] * s[:rank] @ vt[:rank], matrix)
    absent = [torch.cat([part, 0 * part[:1]]) for part in (y, mask)]
    filled, known = impute_factors(*absent, rank=2, n_iterations=3)
    np.testing.assert_allclose(filled[:-1, rows, 0].T, matrix, atol=1e-9)
    assert not known[-1].any() and not filled[-1].any() and known[:-1, rows].all()
