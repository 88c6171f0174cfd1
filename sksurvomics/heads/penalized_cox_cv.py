"""Penalised Cox regression that tunes its own penalty."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass
from numbers import Real
from typing import Any

import numpy as np

from sksurvomics.core.base import COUNT, Interval
from sksurvomics.core.views import Views
from sksurvomics.cox import Floats, PartialLikelihood
from sksurvomics.heads._closed_form import ClosedFormHead
from sksurvomics.heads._path import PATH_TOL, PenalizedPath, check_alphas
from sksurvomics.heads._patients import inner_folds
from sksurvomics.heads.penalized_cox import PenalizedCox

_SINGLE_PRECISION = 200_000  # cells, from which wide float32 input is rotated as it is


@dataclass(eq=False, repr=False)
class PenalizedCoxCV(ClosedFormHead):
    """:class:`PenalizedCox` with ``alpha`` chosen along a path, by inner cross-validation.

    The criterion is the cross-validated partial likelihood of Verweij and van Houwelingen
    (1993): the loss of all patients minus that of the training fold. Unlike a fold's
    C-index, it is defined however few events the fold has.

    Parameters
    ----------
    alphas : array of float, optional
        Penalties to try. By default, a grid as in :func:`cox_path`, whose last third is
        skipped if the loss has already passed its minimum.
    l1_ratio, ties, standardize, penalty_factor, views, max_iter
        As in :class:`PenalizedCox`.
    n_alphas : int, default=20
        Length of the default grid.
    alpha_min_ratio : float, optional
        Its last penalty over its first: by default 1e-4 for ridge; otherwise 0.01 when features
        outnumber patients, and 1e-3 when they do not.
    cv : int, splitter or list of splits, default=5
        A number gives folds balanced on status, stratum and time, with no randomness.
    tol : float, default=5e-5
        Along the path, the solver stops when its steps move the risks by less than this. The
        inner folds of ridge on more features than patients stop at its square root.

    Attributes
    ----------
    alpha_ : float
        The chosen penalty.
    alphas_ : ndarray
        The penalties tried, decreasing.
    cv_loss_ : ndarray
        Cross-validated loss per event, for each penalty.
    mean_ : ndarray of shape (n_features,)
        The risk is ``(x - mean_) @ coef_``, refitted on all patients.

    References
    ----------
    Verweij and van Houwelingen (1993). Cross-validation in survival analysis. Statistics in
    Medicine 12:2305.
    """

    alphas: Any = None
    l1_ratio: float = 0.0
    ties: str = "efron"
    standardize: bool = True
    penalty_factor: Any = None
    _: KW_ONLY
    n_alphas: int = 20
    alpha_min_ratio: float | None = None
    cv: Any = 5
    views: Mapping[str, Any] | None = None
    max_iter: int = 100
    tol: float = PATH_TOL

    _parameter_constraints = {
        **{k: v for k, v in PenalizedCox._parameter_constraints.items() if k != "alpha"},
        "alphas": ["array-like", None],
        "n_alphas": [COUNT],
        "alpha_min_ratio": [Interval(Real, 0, 1, closed="neither"), None],
        "cv": ["cv_object"],
    }

    def _fit(self, data: Views, cox: PartialLikelihood) -> Floats:
        is_wide_ridge = self.l1_ratio == 0 and data.X.shape[1] > len(data)
        settings = self.l1_ratio, self.standardize, self.penalty_factor
        solver = PenalizedPath(data, cox, *settings, _SINGLE_PRECISION if is_wide_ridge else None)
        folds = list(inner_folds(self.cv, data, cox))
        if self.alphas is None:
            grid = solver.alphas(self.n_alphas, self.alpha_min_ratio)
            # The weakest penalties cost the most, and are tried only if the loss still falls.
            few_features = data.X.shape[1] < cox.outcome.n_events / 10  # then it nearly always does
            first = len(grid) if few_features else max(4, 2 * len(grid) // 3)
            loss = self._cv_loss(grid[:first], folds, solver)
            if len(loss) < len(grid) and loss.argmin() >= len(loss) - 2:
                loss = np.append(loss, self._cv_loss(grid[len(loss) :], folds, solver))
        else:
            grid = np.sort(check_alphas(self.alphas))[::-1]
            loss = self._cv_loss(grid, folds, solver)
        self.alphas_, self.cv_loss_ = grid[: len(loss)].copy(), loss
        best = self.alphas_[[np.nanargmin(self.cv_loss_)]]
        (solution,) = solver.solve(best, self.max_iter, min(self.tol, 1e-9))
        solver.warn(best, [solution])
        self.alpha_, self.n_iter_ = float(best[0]), solution.n_iter
        risk = self._store(solver.design, solution.coef)
        self.uncertainty_ = solver.uncertainty(data, self.alpha_, risk)
        return risk

    def _cv_loss(self, alphas: Floats, folds: list[Any], solver: PenalizedPath) -> Floats:
        cox, loss, events = solver.cox, np.zeros(len(alphas)), 0.0
        for train, test in folds:
            if not cox.event[train].any():
                raise ValueError("An inner training fold has no events. Pass a number as cv.")
            risks = solver.risks_from(train, alphas, self.max_iter, self.tol)
            both = np.append(train, test)
            whole, part = cox.rows(both), cox.rows(train)
            loss += [whole.at(risk[both]).loss - part.at(risk[train]).loss for risk in risks.T]
            events += cox.weight[test] @ cox.event[test]
        return loss / max(events, 1e-300)
