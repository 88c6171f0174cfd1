"""What the data can tell of a Cox model's coefficients: their precision, and score tests."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse, stats
from scipy.special import logsumexp

from sksurvomics.cox._likelihood import Floats, Likelihood, PartialLikelihood
from sksurvomics.cox._ridge import dot, information

_NO_INFORMATION = 1e-7  # per event, in a direction along which the columns have unit spread
_MAX_DENSE = 2500  # patients; more take stochastic traces
_MAX_NARROW = 1000  # columns
_PROBES, _PROBES_AT_ONCE = 256, 32
_TILE = 2**21
_SINGLE_FEATURE_SHARE = 0.2  # of the level, spent on the best single column
# Prior variances of an effect on signs: over the patients, and per unit of one strong column.
_SPREAD, _STRONG = 0.2, 0.25


def _informed_directions(Z: NDArray[Any], likelihood: Likelihood) -> tuple[Floats, Floats]:
    """Return the information's eigenvalues, 0 where they are negligible, and its eigenvectors."""
    values, vectors = np.linalg.eigh(information(np.asarray(Z, np.float64), likelihood))
    return values * (values > _NO_INFORMATION * likelihood.expected.sum()), vectors


def unidentified(Z: NDArray[Any], likelihood: Likelihood) -> Floats:
    """Return, as rows, the directions of standardised columns' coefficients that the data miss.

    The likelihood is flat along them: a column is set by the others or by the strata, or its
    coefficient has run off to infinity.
    """
    values, vectors = _informed_directions(Z, likelihood)
    flat = vectors.T[values == 0]
    return flat * (np.abs(flat) > 1e-4)


def coefficient_covariance(
    Z: NDArray[Any], cox: PartialLikelihood, risk: Floats, sampled: bool = True
) -> Floats:
    """Return the covariance of unpenalised coefficients, for the contrasts that are identified.

    With unequal weights, or a patient who counts twice, it is Lin and Wei's (1989) robust one.
    Where patients were ``sampled``, a heavily weighted one pulls the fit towards themself, so each
    residual is enlarged by its leverage.
    """
    outcome, likelihood = cox.outcome, cox.at(risk)
    spread = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z)) + 1e-300
    values, vectors = _informed_directions(Z / spread, likelihood)
    root = vectors[:, values > 0] / np.sqrt(values[values > 0]) * (spread > 1e-300)[:, None]
    root = root / spread[:, None]
    patients = outcome.patients
    once = np.bincount(patients, outcome.event).max() <= 1
    if once and not np.ptp(cox.weight) and (outcome.patient_weight <= cox.weight[0] * 1.001).all():
        return root @ root.T * cox.weight[0]
    members = sparse.csr_array((np.ones(len(Z)), (patients, np.arange(len(Z)))))
    whitened = Z @ root
    residuals = members @ likelihood.score_residuals(whitened)
    if sampled:
        leverage = members @ np.einsum("ij,ij->i", whitened, likelihood.hessian_dot(whitened))
        residuals /= 1 - leverage.clip(0, 0.75)[:, None]
    influence = residuals @ root.T
    return influence.T @ influence


def redundant_columns(Z: NDArray[Any], cox: PartialLikelihood) -> NDArray[np.bool_]:
    """Mark columns that the likelihood cannot tell from a mix of earlier ones."""
    Z = np.ascontiguousarray(Z, dtype=np.float64)
    likelihood = cox.at(np.zeros(len(Z)))
    rest = information(Z, likelihood)
    floor = 1e-10 * (likelihood.expected @ Z**2)
    redundant = np.zeros(len(rest), dtype=bool)
    for j in range(len(rest)):
        redundant[j] = rest[j, j] <= floor[j]
        if not redundant[j]:
            rest[j + 1 :, j + 1 :] -= np.outer(rest[j + 1 :, j], rest[j, j + 1 :] / rest[j, j])
    return redundant


def score_statistics(block: NDArray[Any], likelihood: Likelihood) -> Floats:
    """Return the signed score statistic, U / √I, of adding each column alone to the risk."""
    statistics = np.zeros(block.shape[1])
    width = max(64, 2**16 // len(block))
    for start in range(0, block.shape[1], width):
        Z = np.array(block[:, start : start + width], dtype=np.float64, order="C")
        Z -= Z[0]  # a constant column becomes exactly 0
        variance = np.einsum("ij,ij->j", Z, likelihood.hessian_dot(Z))
        usable = variance > 1e-10 * (likelihood.expected @ Z**2)
        score = -(likelihood.gradient @ Z)
        statistics[start : start + width][usable] = score[usable] / np.sqrt(variance[usable])
    return statistics


class ScoreTest:
    """A null model, against which any number of blocks of columns can be tested.

    With martingale residuals g, it takes Q = gᵀKg for K = ZZᵀ (Goeman et al., 2005). K's diagonal
    is set to 0, so that one outlying patient cannot carry it. If R is the covariance of g, Q's
    first three cumulants are tr(KR), 2 tr((KR)²) and 8 tr((KR)³), and a χ² is matched to them.

    Parameters
    ----------
    cox : PartialLikelihood
    risk : ndarray of shape (n,)
        The null model's risks.
    covariates : ndarray of shape (n, q)
        The columns of its terms.
    groups : ndarray of int
        Rows that share a code are not independent. With them or with weights, variances come from
        the residuals.
    """

    def __init__(
        self, cox: PartialLikelihood, risk: Floats, covariates: Floats, groups: NDArray[np.intp]
    ):
        n = len(cox)
        self._likelihood, self._weight = cox.at(risk), cox.weight
        self._covariates = np.hstack([covariates, np.eye(cox.strata.max() + 1)[cox.strata]])
        self._members = sparse.csr_array((np.ones(n), (groups, np.arange(n))))
        self._independent = self._members.shape[0] == n and not np.ptp(cox.weight)
        # The covariates, made orthonormal in the information, and W times them.
        if self._independent:
            weighted = self._likelihood.hessian_dot(self._covariates)
        else:
            weighted = self._likelihood.expected[:, None] * self._covariates
        values, vectors = np.linalg.eigh(self._covariates.T @ weighted)
        real = values > 1e-9 * self._likelihood.expected.sum()
        root = vectors[:, real] / np.sqrt(values[real])
        self._basis, self._weighted = self._covariates @ root, weighted @ root
        # One Newton step removes what the null model's penalties left in the residuals.
        self._residuals = self._project(-self._likelihood.gradient)
        if not self._independent:
            leverage = np.einsum("ij,ij->i", self._basis, self._weighted)
            left = np.maximum(1 - self._members.T @ (self._members @ leverage), 0.1)
            self._by_group = self._members * (self._residuals / np.sqrt(left))

    def adjust(self, Z: NDArray[Any], present: NDArray[np.bool_]) -> None:
        """Replace Z by its residuals on the covariates, and by 0 for patients without the view."""
        root = np.sqrt(self._weight * present)[:, None]
        basis = linalg.orth(root * self._covariates, rcond=1e-7)
        fitted = np.divide(basis, root, out=np.zeros_like(basis), where=root > 0)
        left, right = fitted.astype(Z.dtype), (basis * root).astype(Z.dtype)
        for tile in _tiles(Z):
            tile[~present] = 0
            before = np.einsum("ij,ij->j", tile, tile)
            tile -= left @ (right.T @ tile)
            tile *= np.einsum("ij,ij->j", tile, tile) > 1e-8 * before  # only rounding is left

    def test(self, Z: NDArray[Any]) -> tuple[float, float]:
        """Return the standardised statistic and the p-value of adjusted columns.

        Q finds many weak effects, but hardly one strong effect among thousands of columns. So the
        best single column is tested too, and the two tests share the level.
        """
        blocks = self._within_groups(Z)
        scores = dot(Z.T, self._residuals)
        statistic = scores @ scores - self._residuals @ (blocks @ self._residuals)
        if self._independent and Z.shape[1] <= min(len(Z) / 4, _MAX_NARROW):
            first, second, third = self._narrow_traces(Z.astype(np.float64), blocks.diagonal())
        elif len(Z) <= _MAX_DENSE:
            first, second, third = self._dense_traces(Z, blocks)
        else:
            first, second, third = self._stochastic_traces(Z, blocks)
        if not second > 1e-12 * (blocks.diagonal() @ self._likelihood.expected / len(Z)) ** 2:
            return np.nan, np.nan
        z = (statistic / self._dispersion(blocks.diagonal()) - first) / np.sqrt(2 * second)
        dof = second**3 / max(third, 1e-3 * second**1.5) ** 2
        overall = stats.chi2.sf(dof + z * np.sqrt(2 * dof), dof)
        share = _SINGLE_FEATURE_SHARE
        return float(z), min(overall / (1 - share), self._best_column(Z, scores) / share, 1.0)

    def _dispersion(self, lengths: Floats) -> float:
        """Return how far the squared residuals exceed the model's variances, as with few events."""
        if not self._independent:
            return 1.0
        squares = self._residuals**2
        overall = squares.sum() / self._variances.sum()
        return float(max(1, overall, lengths @ squares / (lengths @ self._variances)))

    def _best_column(self, Z: NDArray[Any], scores: Floats) -> float:
        """Return Bonferroni's p-value, on the larger of the model's and the observed variance."""
        by_group = (self._members * self._residuals).astype(Z.dtype)
        expected = self._likelihood.expected * self._weight
        modelled = np.concatenate([dot(np.square(tile).T, expected) for tile in _tiles(Z)])
        observed = np.concatenate([np.square(by_group @ tile).sum(axis=0) for tile in _tiles(Z)])
        variance = np.maximum(modelled, observed)
        used = variance > 0
        return float(used.sum() * stats.chi2.sf(np.max(scores[used] ** 2 / variance[used]), 1))

    def _project(self, matrix: Floats) -> Floats:
        return matrix - self._weighted @ (self._basis.T @ matrix)

    def _covariance_dot(self, matrix: NDArray[Any]) -> Floats:
        """Multiply by R: the model's own, or a sandwich estimate for groups and weights."""
        if self._independent:
            weighted = self._likelihood.hessian_dot(matrix)
            return self._weight[0] * (weighted - self._weighted @ (self._weighted.T @ matrix))
        matrix = matrix - self._basis @ (self._weighted.T @ matrix)
        return self._project(self._by_group.T @ (self._by_group @ matrix))

    def _within_groups(self, Z: NDArray[Any]) -> sparse.csr_array:
        """Return the entries of ZZᵀ that are set to 0: those of one patient, or one group."""
        if self._members.shape[0] == len(Z):
            return sparse.diags_array(np.einsum("ij,ij->i", Z, Z), format="csr", dtype=np.float64)
        rows, columns = (self._members.T @ self._members).nonzero()
        values = sum(np.einsum("ij,ij->i", tile[rows], tile[columns]) for tile in _tiles(Z))
        return sparse.csr_array((values, (rows, columns)), (len(Z), len(Z)), np.float64)

    @cached_property
    def _variances(self) -> Floats:
        own = self._likelihood.hessian_diagonal() - np.square(self._weighted).sum(axis=1)
        return self._weight[0] * own

    @cached_property
    def _covariance(self) -> NDArray[np.float32]:
        return self._covariance_dot(np.eye(len(self._weight))).astype(np.float32)

    def _narrow_traces(self, Z: Floats, diagonal: Floats) -> tuple[float, ...]:
        """Expand the traces of (ZZᵀ − D)R. Terms in D alone are small, and use R's diagonal."""
        Y = self._covariance_dot(Z)
        own, scaled = diagonal * self._variances, diagonal[:, None] * Y
        A, B = Z.T @ Y, Y.T @ scaled
        mixed = np.vdot(scaled, self._covariance_dot(scaled))
        return (
            np.trace(A) - own.sum(),
            np.vdot(A, A) - 2 * np.trace(B) + own @ own,
            np.vdot(A @ A, A) - 3 * np.vdot(A, B) + 3 * mixed - np.sum(own**3),
        )

    def _dense_traces(self, Z: NDArray[Any], blocks: sparse.csr_array) -> tuple[float, ...]:
        K = (Z @ Z.T).astype(np.float32, copy=False)
        K[blocks.nonzero()] = 0
        M = K @ self._covariance
        parts = M.diagonal(), M * M.T, M @ M * M.T
        return tuple(np.sum(part, dtype=np.float64) for part in parts)

    def _stochastic_traces(self, Z: NDArray[Any], blocks: sparse.csr_array) -> tuple[float, ...]:
        """Estimate the traces from seeded random probes (Hutchinson, 1989)."""

        def kernel_dot(matrix: Floats) -> Floats:
            return dot(Z, dot(Z.T, matrix)) - blocks @ matrix

        rng, total = np.random.default_rng(0), np.zeros(3)
        # On this scale KR is nearly symmetric, which makes the estimates far steadier.
        expected = self._likelihood.expected
        root = np.sqrt(expected + 0.01 * expected.mean())[:, None]
        for _ in range(_PROBES // _PROBES_AT_ONCE):
            probes = rng.choice([-1.0, 1.0], (len(Z), _PROBES_AT_ONCE))
            image = probes / root
            for power in range(3):
                image = kernel_dot(self._covariance_dot(image))
                total[power] += np.vdot(probes * root, image)
        return tuple(total / _PROBES)


def sign_evidence(Z: NDArray[Any], signs: NDArray[Any], size: float) -> Floats:
    """Return the evidence that some columns predict each row of ``signs``, such as a trial's arms.

    It is a log Bayes factor, for a small effect of every column or a large effect of any one. If
    the signs are tosses of a coin, the factor exceeds k in at most one trial in k, whatever the
    columns. ``Z`` is centred, and scaled by each patient's share. ``size`` is a row's mean squared
    length before that.
    """
    wide = Z.shape[1] > len(Z)
    values, vectors = np.linalg.eigh(Z @ Z.T if wide else Z.T @ Z)
    values = values.clip(0).astype(np.float64)
    squares = (signs @ vectors) ** 2 * values if wide else (signs @ Z @ vectors) ** 2
    spread = _log_factor(squares, values, _SPREAD / size).sum(axis=1)
    sums = [
        logsumexp(_log_factor((signs @ part) ** 2, np.square(part).sum(axis=0), _STRONG), axis=1)
        for part in _tiles(Z)
    ]
    strong = logsumexp(sums, axis=0) - np.log(Z.shape[1])
    return np.logaddexp(spread, strong) - np.log(2)


def _log_factor(squared_score: NDArray[Any], variance: NDArray[Any], prior: float) -> Floats:
    return (prior * squared_score / (1 + prior * variance) - np.log1p(prior * variance)) / 2


def _tiles(Z: NDArray[Any]) -> list[NDArray[Any]]:
    return np.array_split(Z, min(math.ceil(Z.size / _TILE), Z.shape[1]), axis=1)
