"""Penalised Cox regression on views, solved along a path of penalties."""

import warnings
from collections.abc import Mapping
from copy import copy
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.exceptions import ConvergenceWarning

from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Target
from sksurvomics.core.views import (
    CLINICAL,
    Features,
    Views,
    as_index,
    check_view_names,
    parse_views,
)
from sksurvomics.cox import (
    MAX_SQUARE,
    SINGLE_TOL,
    Block,
    Columns,
    Floats,
    KeptHessian,
    PartialLikelihood,
    Rotation,
    Solution,
    dot,
    elastic_net_path,
    newton,
    one_blas_pool,
    redundant_columns,
    ridge_path,
    training_data,
)
from sksurvomics.heads._baseline import groupings
from sksurvomics.heads._linear import Design
from sksurvomics.heads.terms import LinearTerm, Term, Uncertainty

PATH_TOL = 5e-5
_MAX_PENALTIES = 64  # distinct ones, for a posterior


class PenalizedPath:
    """The design, risk sets and per-column penalty factors of one fit."""

    def __init__(
        self,
        data: Views,
        cox: PartialLikelihood,
        l1_ratio: float,
        standardize: bool,
        penalty_factor: Any,
        single_from: int | None = None,
    ):
        self.cox, self.l1_ratio, self.hessian = cox, l1_ratio, KeptHessian()
        by_view = penalty_factor is None or isinstance(penalty_factor, Mapping)
        light = by_view and CLINICAL not in (penalty_factor or {})
        self.design = design = Design(data, cox.weight, standardize, light, single_from)
        self.Z, self._dropped = design.Z, np.zeros(0, np.intp)
        self._names = data.X.columns if data.is_frame else np.arange(data.X.shape[1])
        self.factor, self.light = np.ones(len(design.positions)), np.zeros(len(design.positions))
        if by_view:
            check_view_names(penalty_factor or {}, data.features, "penalty_factor")
            for view, value in (penalty_factor or {}).items():
                self.factor[design.slices[view]] = value
        elif np.shape(penalty_factor) == (data.X.shape[1],):
            self.factor = np.asarray(penalty_factor, dtype=np.float64)[design.positions]
        else:
            raise ValueError(
                "penalty_factor must map views to factors, or give one for each column."
            )
        if not (np.isfinite(self.factor) & (self.factor >= 0)).all():
            raise ValueError("penalty_factor must be finite and not negative.")
        if light and CLINICAL in design.slices:
            self.factor[design.slices[CLINICAL]] = 0
            self.light[design.slices[CLINICAL]] = cox.weight.mean()  # a unit normal prior

    def alphas(self, count: int, min_ratio: float | None = None) -> Floats:
        """Return a decreasing grid, from a penalty that leaves the shrunk columns no effect."""
        Z, shrunk = self.Z, self.factor > 0
        if not shrunk.any():
            return np.ones(1)
        gradient = dot(Z.T, self.cox.at(dot(Z, self._unshrunk_fit)).gradient)
        direction = np.divide(gradient, self.factor, out=np.zeros(len(gradient)), where=shrunk)
        if self.l1_ratio > 0:
            top, ratio = abs(direction).max() / self.l1_ratio, 0.01 if Z.shape[1] > len(Z) else 1e-3
        else:
            # Ridge reaches zero only in the limit: start where risks spread by about 0.01.
            top, ratio = dot(Z, direction).std() / 0.01, 1e-4
        top = max(top / self.cox.weight.sum(), 1e-12) * (1 + 1e-6)
        return np.geomspace(top, top * (min_ratio or ratio), count)

    def solve(self, alphas: Floats, max_iter: int, tol: float) -> list[Solution]:
        """Return the solution, on the design's scale, for each of the decreasing ``alphas``."""
        strengths = alphas[alphas > 0] * self.cox.weight.sum()
        path = []
        if len(strengths):
            path += self._solve(strengths, self.factor, self.light, max_iter, tol)
        if (alphas == 0).any():
            none = np.zeros_like(self.factor)
            path += self._solve(np.zeros(1), none, none, max_iter, tol) * int((alphas == 0).sum())
        return path

    def risks_from(self, train: NDArray[np.intp], alphas: Floats, max_iter: int, tol: float) -> Any:
        """Return everyone's risks, patients × alphas, from fits to the outcomes of ``train``."""
        self._drop_redundant(self.factor, self.light)
        fold, Z = copy(self), self.Z
        rotation = self._rotation if alphas.all() else None  # it stands only for shrunk columns
        if rotation is not None:  # all folds share it: it reads no outcome
            Z, fold.factor, fold.light = rotation.Z, rotation.factor, rotation.placed(self.light)
            tol = tol**0.5  # by default, this moves the summed loss by about 0.01
        fold.Z = Z[train].astype(np.float32 if tol >= SINGLE_TOL else Z.dtype, copy=False)
        fold.cox, fold._rotation = self.cox.rows(train), None
        vars(fold).pop("_unshrunk_fit", None)
        path = fold.solve(alphas, max_iter, tol)
        return dot(Z, np.column_stack([solution.coef for solution in path]))

    def uncertainty(self, data: Views, alpha: float, risk: Floats) -> Uncertainty | None:
        """Return the posterior that reads the penalty as a normal prior, unless it selects."""
        design, weight = self.design, self.cox.weight
        penalty = alpha * weight.sum() * self.factor + self.light * (alpha > 0)
        selects = alpha > 0 and self.l1_ratio > 0 and self.factor.any()
        if selects or len(np.unique(penalty)) > _MAX_PENALTIES:
            return None
        outcome = self.cox.outcome.with_effective_weights()
        unit = self.cox.outcome.information_per_weight
        blocks: dict[Term, Block] = {}
        for view, part in design.slices.items():
            present = design.present[view]
            squares = Columns(design.Z[:, part]).squares(weight)
            for value in np.unique(penalty[part][squares > 0]):
                # An empty column stays in a penalised block, which then needs no copy.
                own = np.flatnonzero((penalty[part] == value) & ((squares > 0) | (value > 0)))
                at, size = as_index(part.start + own), squares[own].sum() / (weight @ present)
                term = LinearTerm("linear", view, design.positions[at], 1 / design.scale[at])
                Z = Columns(design.Z[:, at], present=present)
                blocks[term] = Block(Z, size, size / max(unit * value, 1e-8), None)
        cox = PartialLikelihood(outcome, self.cox.ties)
        return Uncertainty(blocks, cox, groupings(data, outcome), risk)

    def warn(self, alphas: Floats, path: list[Solution]) -> None:
        """Warn about redundant columns, and the first solution that is not an optimum."""
        if len(redundant := self._names[self.design.positions[self._dropped]]):
            warnings.warn(
                f"Unpenalised columns {listing(redundant)} add nothing to earlier columns or the "
                "strata; their coefficients are set to 0.",
                stacklevel=2,
            )
        for alpha, solution in zip(alphas, path, strict=True):
            if not solution.converged:
                largest = self._names[self.design.positions[np.abs(solution.coef).argmax()]]
                warnings.warn(
                    f"The Cox fit did not converge at alpha={alpha:g}. Column {str(largest)!r} has "
                    "the largest coefficient, and may separate early from late events. "
                    "Raise alpha.",
                    ConvergenceWarning,
                    stacklevel=2,
                )
                return

    def _solve(
        self, strengths: Floats, factor: Floats, fixed: Floats, max_iter: int, tol: float
    ) -> list[Solution]:
        fixed = self._drop_redundant(factor, fixed)
        if self.l1_ratio == 0 or not factor.any():
            return self._ridge_path(strengths, factor, fixed, max_iter, tol)
        # A lone small penalty is reached faster, and more surely, down a short path.
        top = self.alphas(1)[0] * self.cox.weight.sum()
        lead = top * 0.7 ** np.arange(1, int(np.log(strengths[0] / top) / np.log(0.7)))
        path = elastic_net_path(
            self.Z,
            self.cox,
            np.append(lead, strengths),
            self.l1_ratio,
            factor,
            fixed,
            self._unshrunk_fit,
            max_iter,
            tol,
        )
        return path[len(lead) :]

    def _ridge_path(
        self, strengths: Floats, factor: Floats, fixed: Floats, max_iter: int, tol: float
    ) -> list[Solution]:
        rotation = self._rotation if factor.any() else None
        if rotation is None:
            top = self.alphas(1)[0] * self.cox.weight.sum()
            start = self._unshrunk_fit if factor.any() and strengths[0] > top / 10 else None
            return ridge_path(
                self.Z, self.cox, strengths, factor, fixed, max_iter, tol, self.hessian, start
            )
        factor, fixed = rotation.factor, rotation.placed(fixed)
        path = ridge_path(
            rotation.Z, self.cox, strengths, factor, fixed, max_iter, tol, self.hessian
        )
        coefs = rotation.to_features(np.array([solution.coef for solution in path]))
        return [replace(solution, coef=coef) for solution, coef in zip(path, coefs, strict=True)]

    @cached_property
    def _rotation(self) -> Rotation | None:
        is_wide = len(self.Z) < np.count_nonzero(self.factor) and len(self.Z) <= MAX_SQUARE
        return Rotation(self.Z, self.factor) if is_wide and self.l1_ratio == 0 else None

    @cached_property
    def _unshrunk_fit(self) -> Floats:
        coef, free = np.zeros(len(self.factor)), self.factor == 0
        coef[free] = newton(self.Z[:, free], self.cox, self.light[free] + 1e-8).coef
        return coef

    def _drop_redundant(self, factor: Floats, fixed: Floats) -> Floats:
        """Empty the unpenalised columns that add nothing; return penalties that hold them at 0."""
        Z, free = self.Z, np.flatnonzero((factor == 0) & (fixed == 0))
        used = free[Z[:, free].any(axis=0)]
        if len(used) >= len(Z):
            raise ValueError(
                f"{len(used)} unpenalised columns cannot be fitted on {len(Z)} patients. "
                "Use a positive alpha and penalty_factor, or fewer columns."
            )
        if len(used):
            redundant = used[redundant_columns(Z[:, used], self.cox)]
            Z[:, redundant], self._dropped = 0, np.union1d(self._dropped, redundant)
        fixed = fixed.copy()
        fixed[free[~Z[:, free].any(axis=0)]] = 1
        return fixed


def check_alphas(alphas: ArrayLike) -> Floats:
    """Return penalties as a flat array of floats."""
    values = np.atleast_1d(np.asarray(alphas, dtype=np.float64))
    if values.ndim != 1 or not len(values) or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError("alphas must be a list of finite numbers of 0 or more.")
    return values


def cox_path(
    X: Features,
    y: Target,
    alphas: ArrayLike | None = None,
    l1_ratio: float = 0.0,
    ties: str = "efron",
    standardize: bool = True,
    *,
    n_alphas: int = 100,
    alpha_min_ratio: float | None = None,
    penalty_factor: Any = None,
    sample_weight: ArrayLike | None = None,
    views: Mapping[str, Any] | None = None,
    max_iter: int = 100,
    tol: float = PATH_TOL,
) -> tuple[Floats, Floats]:
    """Fit :class:`PenalizedCox` for many penalties, each starting from the one before.

    Parameters
    ----------
    X, y, sample_weight
        As in :meth:`PenalizedCox.fit`.
    alphas : array of shape (n_alphas,), optional
        Penalties, in any order. By default, ``n_alphas`` of them fall geometrically from one
        that leaves the penalised columns no effect.
    l1_ratio, ties, standardize, penalty_factor, views, max_iter, tol
        As in :class:`PenalizedCox`.
    n_alphas : int, default=100
        Length of the default grid.
    alpha_min_ratio : float, optional
        Last over first penalty of the default grid: 1e-4 for ridge; otherwise 0.01 when
        features outnumber patients and 1e-3 when they do not.

    Returns
    -------
    alphas : ndarray of shape (n_alphas,)
        In the order given.
    coefs : ndarray of shape (n_features, n_alphas)
        On the scale of the input.

    Examples
    --------
    >>> from sksurvomics import make_cohort
    >>> X, y = make_cohort(80, missing=0, random_state=0).to_xy("os", views=["protein"])
    >>> alphas, coefs = cox_path(X, y, l1_ratio=1, n_alphas=5, alpha_min_ratio=0.1)
    >>> coefs.shape, int((coefs[:, 0] != 0).sum())
    ((60, 5), 0)
    """
    if not 0 <= l1_ratio <= 1 or ties not in ("efron", "breslow"):
        raise ValueError("l1_ratio must lie in [0, 1], and ties must be 'efron' or 'breslow'.")
    data, cox = training_data(parse_views(X, views), y, sample_weight, ties)
    solver = PenalizedPath(data, cox, l1_ratio, standardize, penalty_factor)
    grid = solver.alphas(n_alphas, alpha_min_ratio) if alphas is None else check_alphas(alphas)
    order = np.argsort(-grid, kind="stable")
    with one_blas_pool():
        path = solver.solve(grid[order], max_iter, tol)
    solver.warn(grid[order], path)
    return grid, solver.design.to_input(np.array([path[k].coef for k in np.argsort(order)])).T
