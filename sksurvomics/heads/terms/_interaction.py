"""Products of two views' directions, admitted to a model only on strong evidence."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from sksurvomics.core.views import CLINICAL
from sksurvomics.cox import Block, Columns, Floats, Likelihood
from sksurvomics.heads.terms import _priors
from sksurvomics.heads.terms._base import Patients, Term
from sksurvomics.heads.terms._training import N_AXES, Training

_COMPONENTS, _CLINICAL_COMPONENTS = 5, 10
_PAIRED_COLUMNS = 1500  # whose every pair is screened
_SCREENED_PATIENTS = 20_000
_AT_ONCE = 100  # columns
_SHORTLIST = 3  # of each kind of candidate, whose evidence is worked out in full


@dataclass
class _Directions:
    """A few linear combinations of some columns of a view, and the training patients' scores."""

    view: str
    columns: NDArray[np.intp]
    loadings: Floats
    scores: NDArray[Any]


class Interaction(Term):
    """A term ``left(x) @ coef @ right(x) - mean``, for the patients who have both views.

    Attributes
    ----------
    views : list of str
        The two views, which may be the same.
    columns : list of ndarray
        For each side, the positions in ``X`` of the columns that it combines.
    loadings : list of ndarray
        For each side, how it combines the centred columns.
    """

    kind = "interaction"

    def __init__(self, sides: tuple[_Directions, ...], means: Floats, training: Training):
        self.views = [side.view for side in sides]
        self.columns, self.loadings = [], []
        for side in sides:
            view = training.views[side.view]
            self.columns.append(view.positions[side.columns])
            self.loadings.append(side.loadings / view.scale[side.columns, None])
        self.mean: Any = means

    def keep(self, coef: Floats) -> None:
        self.coef = coef.reshape(self.loadings[0].shape[1], -1)
        self.mean = float(self.mean @ coef)

    def features(self, patients: Patients) -> Floats:
        products = _products(*self._sides(patients)) - np.outer(self._both(patients), self.mean)
        return products @ self.axes

    def risk(self, patients: Patients) -> Floats:
        left, right = self._sides(patients)
        return (left @ self.coef * right).sum(axis=1) - self.mean * self._both(patients)

    def _both(self, patients: Patients) -> NDArray[np.bool_]:
        return patients.present(self.views[0]) & patients.present(self.views[1])

    def add_gradient(self, patients: Patients, out: Floats) -> None:
        for view, columns, slopes in self._gradients(patients):
            out[:, columns] += slopes * patients.present(view)[:, None]

    def add_attribution(self, patients: Patients, background: Patients, out: Floats) -> None:
        pairs = zip(self._gradients(patients), self._gradients(background), strict=True)
        for (view, columns, at_x), (_, _, at_b) in pairs:
            x, b = patients.values(view, columns), background.values(view, columns)
            out[:, columns] += quadratic_attribution(x, at_x, b, at_b)

    def _sides(self, patients: Patients) -> list[Floats]:
        return list(map(patients.dot, self.views, self.columns, self.loadings))

    def _gradients(self, patients: Patients) -> Iterator[tuple[str, NDArray[np.intp], Floats]]:
        left, right = self._sides(patients)
        slopes = right @ self.coef.T @ self.loadings[0].T, left @ self.coef @ self.loadings[1].T
        return zip(self.views, self.columns, slopes, strict=True)


def quadratic_attribution(x: Floats, at_x: Floats, b: Floats, at_b: Floats) -> Floats:
    """Return a quadratic function's Shapley values, from its gradients at x and the baselines b.

    They are the mean over b of (x − b) · (gradient(x) + gradient(b)) / 2, found without a pair.
    """
    centre = b.mean(axis=0)
    covariance = ((b - centre) * at_b).mean(axis=0)
    return ((x - centre) * (at_x + at_b.mean(axis=0)) - covariance) / 2


class _Candidate:
    """All products of two sets of directions, with the prior odds that they matter."""

    def __init__(self, left: _Directions, right: _Directions, log_odds: float):
        self.sides, self.log_odds = (left, right), log_odds

    def block(self, training: Training) -> tuple[Floats, Floats, float]:
        """Return the centred products, their means, and a row's mean squared length."""
        left, right = self.sides
        both = training.views[left.view].Z.present & training.views[right.view].Z.present
        share = training.cox.weight * both / max(float(training.cox.weight @ both), 1e-300)
        products = _products(left.scores, right.scores)
        products -= (means := share @ products)
        products[~both] = 0
        size = np.einsum("i,ij,ij", share, products, products)
        return products, means, size if size > 1e-12 * (means @ means) else 0.0

    def rough_log_odds(self, training: Training, likelihood: Likelihood) -> float:
        """Return the posterior odds if the products were unrelated to each other and the rest."""
        left, right = (side.scores.astype(np.float64) for side in self.sides)
        both = np.logical_and(*(training.views[side.view].Z.present for side in self.sides))
        weights = np.array([training.cox.weight, likelihood.gradient, likelihood.expected]) * both
        totals = weights.sum(axis=1)[:, None, None]
        sums = (left.T * weights[:, None]) @ right
        squares = (left.T**2 * weights[:, None]) @ right**2
        means = sums[0] / max(totals[0], 1e-300)
        squares += means * (means * totals - 2 * sums)
        if (size := squares[0].sum() / max(totals[0].item(), 1e-300)) <= 0:
            return -np.inf
        tau = np.array(_priors.INTERACTION_VARIANCES)[:, None, None] / size
        spread = 1 + tau * np.maximum(squares[2], 0)
        fit = tau * (sums[1] - means * totals[1]) ** 2 / spread
        return self.log_odds + float((fit - np.log(spread)).sum(axis=(1, 2)).max()) / 2


def add_interactions(training: Training) -> None:
    """Add products, best first, for as long as one is more likely real than not."""
    if not training.views:
        return
    axes = [_principal_directions(training, view) for view in training.views]
    pairs = list(combinations_with_replacement(axes, 2))
    prior_odds = _priors.INTERACTION_ODDS * _priors.event_factor(training.cox) ** 2
    # Clinical products keep the odds that they have without omics, so noise cannot hide them.
    waiting = [
        _Candidate(a, b, np.log(prior_odds / (1 if a.view == b.view == CLINICAL else len(pairs))))
        for a, b in pairs
    ]
    groups = [list(training.views)]
    if CLINICAL in training.views and training.omics:
        groups.append([CLINICAL])
    for _ in range(_priors.MAX_INTERACTIONS):
        likelihood = training.cox.at(training.posterior.risk)
        waiting.sort(key=lambda candidate: -candidate.rough_log_odds(training, likelihood))
        candidates = waiting[:_SHORTLIST]
        for views in groups:
            candidates += _feature_pairs(training, views, likelihood, prior_odds)
        odds = [c.log_odds + _log_bayes_factor(c, training) for c in candidates]
        if max(odds) < 0:
            return
        best = candidates[int(np.argmax(odds))]
        waiting = [candidate for candidate in waiting if candidate is not best]
        products, means, size = best.block(training)
        theta, prior = _priors.INTERACTION_VARIANCES[1], _priors.INTERACTION_GAMMA
        block = Block(Columns(products), size, theta, prior)
        training.add(Interaction(best.sides, means, training), block)


def _products(left: NDArray[Any], right: NDArray[Any]) -> Floats:
    return np.multiply(left[:, :, None], right[:, None, :], dtype=np.float64).reshape(len(left), -1)


def _principal_directions(training: Training, view: str) -> _Directions:
    axes, scores = training.views[view].Z.principal_axes(N_AXES, training.cox.weight)
    count = _CLINICAL_COMPONENTS if view == CLINICAL else _COMPONENTS
    variance = training.cox.weight @ scores[:, :count] ** 2
    real = np.flatnonzero(variance > 1e-6 * variance[0])
    return _Directions(view, np.arange(len(axes)), axes[:, real], scores[:, real])


def _feature_pairs(
    training: Training, names: list[str], likelihood: Likelihood, prior_odds: float
) -> Iterator[_Candidate]:
    """Yield the most promising products of two single features, squares included."""
    cox, views = training.cox, {name: training.views[name] for name in names}
    rows = slice(None, None, math.ceil(len(cox) / _SCREENED_PATIENTS))
    features: list[tuple[str, int]] = []
    width = min(sum(len(view.positions) for view in views.values()), _PAIRED_COLUMNS + len(views))
    Z = np.empty((width, len(cox.weight[rows])), np.float32)
    for done, view in enumerate(sorted(views, key=lambda view: len(views[view].positions))):
        score, variance = training.scores(views[view])
        room = max(1, (_PAIRED_COLUMNS - len(features)) // (len(views) - done))
        best = np.argsort(-(score**2) / variance, kind="stable")[:room]
        for part in np.array_split(best, len(best) // _AT_ONCE + 1):
            Z[len(features) : len(features) + len(part)] = views[view].Z.take(part, rows).T
            features += [(view, j) for j in part]
    spread = np.maximum(likelihood.expected, likelihood.gradient**2 / cox.weight)[rows]
    log_odds = np.log(prior_odds / (len(features) * (len(features) + 1) / 2))
    for pair in _best_pairs(Z[: len(features)], likelihood.gradient[rows], spread):
        left, right = (
            _Directions(view, np.array([j]), np.ones((1, 1)), views[view].Z.take([j]))
            for view, j in (features[k] for k in pair)
        )
        yield _Candidate(left, right, log_odds)


def _best_pairs(Z: NDArray[np.float32], gradient: Floats, spread: Floats) -> NDArray[np.intp]:
    """Return the pairs of rows of Z whose products have the highest scores against the gradient."""
    gradient, spread = gradient.astype(np.float32), spread.astype(np.float32)
    Z /= np.sqrt(np.einsum("ij,ij,j->i", Z, Z, spread / spread.sum()) + 1e-30)[:, None]
    # Split by sign, Z diag(g) Zᵀ is a sum of symmetric products, which take half the time.
    scores = np.zeros((len(Z), len(Z)), np.float32, order="F")
    for sign in 1, -1:
        patients = np.flatnonzero(sign * gradient > 0)
        for start in range(0, len(patients), 2000):
            at = patients[start : start + 2000]
            part = Z.take(at, axis=1) * np.sqrt(sign * gradient[at])
            scores = linalg.blas.ssyrk(sign, part.T, 1, scores, trans=1, overwrite_c=1)
    # Each feature's square and its best partner then get their own variance.
    np.fill_diagonal(scores, 0)
    features, partners = np.arange(len(Z)), np.abs(scores, out=scores).argmax(axis=0)
    pairs = np.vstack([np.c_[features, features], np.c_[partners, features][1:]])
    promise = []
    for some in np.array_split(pairs, len(pairs) // _AT_ONCE + 1):
        products = Z[some[:, 0]] * Z[some[:, 1]]
        promise.append((products @ gradient) ** 2 / (products**2 @ spread + 1e-6))
    return pairs[np.argsort(-np.concatenate(promise), kind="stable")[:_SHORTLIST]]


def _log_bayes_factor(candidate: _Candidate, training: Training) -> float:
    products, _, size = candidate.block(training)
    if not size:
        return -np.inf
    products /= np.sqrt(size)
    return training.posterior.log_bayes_factor(products, _priors.INTERACTION_VARIANCES)
