"""Products of two views' directions, admitted to a model only on strong evidence."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations_with_replacement
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from sksurvomics.core.views import CLINICAL, as_index
from sksurvomics.cox import Block, Floats, Posterior, dot, gram, marginal_scores
from sksurvomics.heads._linear import Design

_COMPONENTS, _CLINICAL_COMPONENTS = 5, 10
_PAIRED_COLUMNS = 1500  # whose every pair is screened
_THETAS = np.array([0.05, 0.2, 0.8])  # prior variances that a product's evidence averages over
_PRIOR = (2.0, 4.0)
_PRIOR_ODDS = 0.05  # that there is one more interaction to be found
_MOST = 6


@dataclass
class Directions:
    """A few linear combinations of some columns of one view."""

    view: str
    columns: NDArray[np.intp]
    loadings: Floats

    def project(self, design: Design) -> Floats:
        """Return the training patients' scores."""
        return dot(design.Z[:, as_index(self.columns)], self.loadings)


@dataclass
class Candidate:
    """All products of two sets of directions, for the patients who have both views."""

    left: Directions
    right: Directions
    block: Block
    mean: Floats
    log_odds: float


def principal_directions(design: Design, view: str, weight: Floats) -> Directions:
    """Return a view's leading principal axes."""
    part = design.slices[view]
    Z = design.Z[:, part]
    if (weight != 1).any():
        Z = Z * np.sqrt(weight, dtype=Z.dtype)[:, None]
    wide = Z.shape[1] > len(Z)
    square = gram(Z if wide else Z.T)
    count = min(_CLINICAL_COMPONENTS if view == CLINICAL else _COMPONENTS, len(square))
    values, vectors = linalg.eigh(square, subset_by_index=(len(square) - count, len(square) - 1))
    real = values > 1e-6 * values[-1]
    loadings = (
        Z.T @ (vectors[:, real] / np.sqrt(values[real])).astype(Z.dtype)
        if wide
        else vectors[:, real]
    )
    return Directions(view, np.arange(part.start, part.stop), loadings.astype(np.float64))


def _candidate(
    design: Design, weight: Floats, left: Directions, right: Directions, log_odds: float
) -> Iterator[Candidate]:
    both = design.present[left.view] & design.present[right.view]
    if both.sum() < 2:
        return
    a, b = (side.project(design) for side in (left, right))
    products = (a[:, :, None] * b[:, None, :]).reshape(len(a), -1)
    mean = np.average(products[both], axis=0, weights=weight[both])
    products = (products - mean) * both[:, None]
    if (size := (weight @ products**2).sum() / weight[both].sum()) > 1e-12 * (mean @ mean):
        yield Candidate(left, right, Block(products, size, _THETAS[1], _PRIOR), mean, log_odds)


def _feature_pairs(design: Design, views: list[str], fit: Posterior) -> Iterator[Candidate]:
    """Yield the most promising products of two single features, squares included."""
    score, variance = marginal_scores(design.Z, fit)
    owner, columns, room = [], [], _PAIRED_COLUMNS
    narrow_first = sorted(views, key=lambda view: design.Z[:, design.slices[view]].shape[1])
    for done, view in enumerate(narrow_first):
        part = design.slices[view]
        best = np.argsort(-(score[part] ** 2) / variance[part], kind="stable")[
            : max(1, room // (len(views) - done))
        ]
        owner += [view] * len(best)
        columns += (part.start + best).tolist()
        room -= len(best)
    Z, likelihood = design.Z[:, columns].astype(np.float32), fit.cox.at(fit.risk)
    spread = np.maximum(likelihood.expected, likelihood.gradient**2 / fit.cox.weight)
    pair_score = Z.T @ (Z * likelihood.gradient.astype(np.float32)[:, None])
    squares = Z * Z * np.sqrt(spread, dtype=np.float32)[:, None]
    promise = np.triu(pair_score**2 / (squares.T @ squares + 1e-6)).ravel()
    log_odds = np.log(_PRIOR_ODDS / (len(columns) * (len(columns) + 1) / 2))
    count = min(20, len(promise))
    for at in np.argpartition(promise, -count)[-count:]:
        sides = (
            Directions(owner[j], np.array([columns[j]]), np.ones((1, 1)))
            for j in divmod(at, len(columns))
        )
        yield from _candidate(design, fit.cox.weight, next(sides), next(sides), log_odds)


def _log_posterior_odds(candidates: list[Candidate], fit: Posterior) -> Iterator[float]:
    """Yield each candidate's odds, from a Bayes factor under the Laplace approximation."""
    likelihood = fit.cox.at(fit.risk)
    for candidate in candidates:
        Z = candidate.block.Z / np.sqrt(candidate.block.size)
        values, vectors = np.linalg.eigh(Z.T @ fit.precision_dot(Z))
        rotated = Z @ vectors
        # Products have heavy tails: one early event at an extreme value must not carry a term.
        seen = (likelihood.gradient**2 / fit.cox.weight) @ rotated**2
        inflation = np.maximum(1, seen / (likelihood.expected @ rotated**2 + 1e-300))
        score = (likelihood.gradient @ rotated) ** 2 / inflation
        spread = 1 + np.outer(_THETAS, np.maximum(values, 0))
        log_factors = (_THETAS[:, None] * score / spread - np.log(spread)).sum(axis=1) / 2
        yield candidate.log_odds + np.logaddexp.reduce(log_factors) - np.log(len(_THETAS))


def add_interactions(
    design: Design, views: list[str], fit: Posterior, max_iter: int
) -> list[Candidate]:
    """Add products to ``fit``, best first, for as long as one is more likely real than not."""
    weight = fit.cox.weight
    axes = [principal_directions(design, view, weight) for view in views]
    pairs = list(combinations_with_replacement(axes, 2))
    log_odds = np.log(_PRIOR_ODDS / len(pairs))
    waiting = [
        c for left, right in pairs for c in _candidate(design, weight, left, right, log_odds)
    ]
    chosen: list[Candidate] = []
    while len(chosen) < _MOST and (candidates := [*waiting, *_feature_pairs(design, views, fit)]):
        odds = list(_log_posterior_odds(candidates, fit))
        if max(odds) < 0:
            break
        chosen.append(candidates[int(np.argmax(odds))])
        waiting = [candidate for candidate in waiting if candidate is not chosen[-1]]
        fit.add(chosen[-1].block)
        fit.learn(max_iter)
    return chosen


class Interaction:
    """A fitted product term: ``left(x) @ coef @ right(x) - mean`` where both views are present.

    Attributes
    ----------
    views : list of str
        The two views, which may be the same.
    columns : list of ndarray
        For each side, the positions in ``X`` of the columns that it combines.
    loadings : list of ndarray
        For each side, how it combines the centred columns.
    """

    def __init__(self, candidate: Candidate, coef: Floats, design: Design):
        sides = candidate.left, candidate.right
        self.views = [side.view for side in sides]
        self.columns = [design.positions[side.columns] for side in sides]
        self.loadings = [side.loadings / design.scale[side.columns, None] for side in sides]
        self.coef = coef.reshape(self.loadings[0].shape[1], -1)
        self.mean = float(candidate.mean @ coef)

    def _sides(self, centred: Floats) -> list[Floats]:
        return [centred[:, at] @ by for at, by in zip(self.columns, self.loadings, strict=True)]

    def risk(self, centred: Floats, present: dict[str, Any]) -> Floats:
        """Return the term's share of the risk; ``centred`` is 0 in missing views."""
        left, right = self._sides(centred)
        both = present[self.views[0]] & present[self.views[1]]
        return (left @ self.coef * right).sum(axis=1) - self.mean * both

    def add_gradient(self, centred: Floats, gradient: Floats) -> None:
        """Add the term's gradient, patients × columns."""
        left, right = self._sides(centred)
        gradient[:, self.columns[0]] += right @ self.coef.T @ self.loadings[0].T
        gradient[:, self.columns[1]] += left @ self.coef @ self.loadings[1].T
