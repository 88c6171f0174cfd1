"""Products of two views' directions, admitted to a model only on strong evidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.views import CLINICAL
from sksurvomics.cox import Block, Columns, Floats
from sksurvomics.heads.terms import _priors
from sksurvomics.heads.terms._base import Patients, Term
from sksurvomics.heads.terms._training import N_AXES, Training

_COMPONENTS, _CLINICAL_COMPONENTS = 5, 10
_PAIRED_COLUMNS = 1500  # whose every pair is screened
_SCREENED_PATIENTS = 20_000
_BEST_PAIRS = 20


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


def add_interactions(training: Training) -> None:
    """Add products, best first, for as long as one is more likely real than not."""
    if not training.views:
        return
    axes = [_principal_directions(training, view) for view in training.views]
    pairs = list(combinations_with_replacement(axes, 2))
    prior_odds = _priors.INTERACTION_ODDS * _priors.event_factor(training.cox) ** 2
    waiting = [_Candidate(*pair, np.log(prior_odds / len(pairs))) for pair in pairs]
    for _ in range(_priors.MAX_INTERACTIONS):
        candidates = [*waiting, *_feature_pairs(training, prior_odds)]
        odds = [c.log_odds + _log_bayes_factor(c, training) for c in candidates]
        if max(odds) < 0:
            return
        best = candidates[int(np.argmax(odds))]
        waiting = [candidate for candidate in waiting if candidate is not best]
        products, means, size = best.block(training)
        theta, prior = _priors.INTERACTION_VARIANCES[1], _priors.INTERACTION_GAMMA
        training.add(
            Interaction(best.sides, means, training), Block(Columns(products), size, theta, prior)
        )


def _products(left: NDArray[Any], right: NDArray[Any]) -> Floats:
    return np.multiply(left[:, :, None], right[:, None, :], dtype=np.float64).reshape(len(left), -1)


def _principal_directions(training: Training, view: str) -> _Directions:
    axes, scores = training.views[view].Z.principal_axes(N_AXES, training.cox.weight)
    count = _CLINICAL_COMPONENTS if view == CLINICAL else _COMPONENTS
    variance = training.cox.weight @ scores[:, :count] ** 2
    real = np.flatnonzero(variance > 1e-6 * variance[0])
    return _Directions(view, np.arange(len(axes)), axes[:, real], scores[:, real])


def _feature_pairs(training: Training, prior_odds: float) -> Iterator[_Candidate]:
    """Yield the most promising products of two single features, squares included."""
    cox, views = training.cox, training.views
    rows = slice(None, None, -(-len(cox) // _SCREENED_PATIENTS))
    features: list[tuple[str, int]] = []
    parts = []
    for done, view in enumerate(sorted(views, key=lambda view: len(views[view].positions))):
        score, variance = training.scores(view)
        room = max(1, (_PAIRED_COLUMNS - len(features)) // (len(views) - done))
        best = np.argsort(-(score**2) / variance, kind="stable")[:room]
        features += [(view, j) for j in best]
        parts.append(views[view].Z.take(best, rows))
    Z, likelihood = np.hstack(parts, dtype=np.float32), cox.at(training.posterior.risk)
    spread = np.maximum(likelihood.expected, likelihood.gradient**2 / cox.weight)[rows]
    pair_score = Z.T @ (Z * likelihood.gradient[rows, None].astype(np.float32))
    squares = Z * Z * np.sqrt(spread, dtype=np.float32)[:, None]
    promise = np.triu(pair_score**2 / (squares.T @ squares + 1e-6)).ravel()
    log_odds = np.log(prior_odds / (len(features) * (len(features) + 1) / 2))
    count = min(_BEST_PAIRS, len(promise))
    for at in np.argpartition(promise, -count)[-count:]:
        left, right = (
            _Directions(view, np.array([j]), np.ones((1, 1)), views[view].Z.take([j]))
            for view, j in (features[k] for k in divmod(at, len(features)))
        )
        yield _Candidate(left, right, log_odds)


def _log_bayes_factor(candidate: _Candidate, training: Training) -> float:
    products, _, size = candidate.block(training)
    if not size:
        return -np.inf
    products /= np.sqrt(size)
    return training.posterior.log_bayes_factor(products, _priors.INTERACTION_VARIANCES)
