"""Ridge Cox regression by Newton's method, in feature or patient space."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, optimize
from scipy.sparse.linalg import LinearOperator, cg

from sksurvomics.core.views import as_index
from sksurvomics.cox._likelihood import Floats, Likelihood, PartialLikelihood

# Past this many patients and features, no square matrix is formed.
MAX_SQUARE = 6000
_LARGE, _COLUMNS_AT_ONCE = 2**21, 64
_SHORT = 1e-3
_UNSOLVED = 1e-2  # the share of a Newton step that conjugate gradients may miss
SINGLE_TOL = 1e-5  # the tightest tolerance that float32 products can meet
_STALE = 0.25  # root mean square change of the risks, after which a Hessian is made anew


@dataclass
class Solution:
    """Coefficients, and whether the solver reached the optimum."""

    coef: Floats
    n_iter: int
    converged: bool


def gram(Z: NDArray[Any]) -> Floats:
    """Return Z Zᵀ in float64; the product runs in Z's own precision."""
    return np.asarray(Z @ Z.T, dtype=np.float64)


def dot(Z: NDArray[Any], vector: NDArray[Any]) -> Floats:
    """Multiply without promoting a large float32 matrix to float64."""
    return np.asarray(Z @ vector.astype(Z.dtype, copy=False), dtype=np.float64)


class Rotation:
    """The shrunk columns of a wide matrix, rotated into at most one column per patient.

    Ridge regression on ``Z``, with the penalty factors ``factor``, has the same fit and penalty as
    on the matrix itself, for all its patients or for some. The other columns come last.
    """

    def __init__(self, Z: NDArray[Any], factor: Floats):
        self.shrunk = factor > 0
        self._root = np.sqrt(factor[self.shrunk] / factor.max())
        self._block = Z[:, as_index(np.flatnonzero(self.shrunk))]
        if (self._root != 1).any():
            self._block = self._block / self._root.astype(Z.dtype)
        kernel = gram(self._block)
        noise = 10 * np.finfo(Z.dtype).eps * kernel.diagonal().max()
        triangle, pivots, rank, _ = linalg.lapack.dpstrf(
            kernel.T, tol=noise, lower=1, overwrite_a=1
        )
        triangle = np.tril(triangle[:, :rank])
        self.Z = np.hstack([triangle[np.argsort(pivots)], Z[:, ~self.shrunk]])
        self.factor = np.append(np.full(rank, factor.max()), factor[~self.shrunk])
        self._pivots, self._corner = pivots[:rank] - 1, triangle[:rank]

    def placed(self, values: Floats) -> Floats:
        """Return the unshrunk columns' values in their new places, and 0 for the rotated ones."""
        return np.append(np.zeros(len(self._pivots)), values[~self.shrunk])

    def to_features(self, rotated: Floats) -> Floats:
        """Turn coefficients of ``Z``, a row per solution, into those of the matrix itself."""
        rank = len(self._pivots)
        dual = np.zeros((len(self.Z), len(rotated)))
        if rank:
            dual[self._pivots] = linalg.solve_triangular(
                self._corner, rotated[:, :rank].T, lower=True, trans="T", check_finite=False
            )
        coefs = np.empty((len(rotated), len(self.shrunk)))
        coefs[:, self.shrunk] = dot(self._block.T, dual).T / self._root
        coefs[:, ~self.shrunk] = rotated[:, rank:]
        return coefs


def information(Z: NDArray[Any], likelihood: Likelihood) -> Floats:
    """Return the Hessian of the loss in the coefficients; the products run in Z's precision."""
    if Z.size <= _LARGE:
        return dot(Z.T, likelihood.hessian_dot(Z))
    matrix = np.empty((Z.shape[1], Z.shape[1]))
    for start in range(0, len(matrix), _COLUMNS_AT_ONCE):  # one triangle, and no copy of Z
        at = slice(start, start + _COLUMNS_AT_ONCE)
        matrix[start:, at] = dot(Z[:, start:].T, likelihood.hessian_dot(Z[:, at]))
        matrix[at, start:] = matrix[start:, at].T.copy()
    return matrix


def add_diagonal(matrix: Floats, values: Any) -> Floats:
    """Add to a square matrix's diagonal, in place."""
    matrix[np.diag_indices_from(matrix)] += values
    return matrix


def descend(objective: Callable[[float], Any], current: Any) -> float:
    """Return the longest of the steps 1, 1/2, ... that does not raise the objective, or 0."""
    slack = 1e-13 * (1 + abs(current))  # rounding, which decides once the steps are tiny
    for halvings in range(30):
        if objective(0.5**halvings) <= current + slack:
            return 0.5**halvings
    return 0.0


def newton_step(
    Z: Floats,
    cox: PartialLikelihood,
    penalty: Floats,
    coef: Floats,
    step: Floats,
    risk: Floats,
    loss: float,
) -> tuple[Floats, Floats, float]:
    """Take a damped step; return the coefficients, the risks and the full step's largest change."""
    change = dot(Z, step)

    def objective(size: float) -> Any:
        return cox.at(risk + size * change).loss + penalty @ (coef + size * step) ** 2 / 2

    moved = float(np.abs(change).max())
    # Over so short a step the loss is quadratic, and the step cannot overshoot.
    size = 1.0 if moved < _SHORT else descend(objective, loss + penalty @ coef**2 / 2)
    return coef + size * step, risk + size * change, moved


class KeptHessian:
    """The information matrix, kept from step to step and from penalty to penalty.

    With many patients, it is also kept from one inner fold to the next.
    """

    def __init__(self) -> None:
        self._per_event = np.zeros((0, 0))

    def start(self, Z: NDArray[Any], cox: PartialLikelihood) -> "KeptHessian":
        """Turn to these columns and patients."""
        self._Z, self._events, self._penalty = Z, cox.outcome.n_events, None
        vars(self).pop("rough", None)
        # On many patients a new matrix costs as much as this many steps, so it can wait.
        self._patience = min(Z.shape[1] // 25, 20) if len(Z) > 20 * Z.shape[1] else 0
        inherited = self._patience and len(self._per_event) == Z.shape[1]
        self._slow_steps = 0 if inherited else self._patience
        self._risk = np.full(len(Z), np.nan if inherited else np.inf)
        return self

    @cached_property
    def rough(self) -> tuple[NDArray[np.float32], Floats]:
        """The columns in float32, which will do for a Hessian, and their sums of squares."""
        return self._Z.astype(np.float32, copy=False), np.einsum("ij,ij->j", self._Z, self._Z)

    def solve(
        self, slope: Floats, likelihood: Likelihood, risk: Floats, penalty: Any, stalled: bool
    ) -> Floats:
        """Return the Newton step, on a new matrix if the risks have moved or the steps stalled."""
        self._slow_steps += stalled or np.sqrt(np.mean((risk - self._risk) ** 2)) > _STALE
        if self._slow_steps > self._patience:
            self._per_event = information(self._Z, likelihood) / self._events
            self._risk, self._penalty, self._slow_steps = risk, None, 0
        if penalty is not self._penalty:
            hessian = add_diagonal(self._events * self._per_event, penalty)
            self._factor = linalg.cho_factor(hessian.T, overwrite_a=True, check_finite=False)
            self._penalty = penalty
        return -linalg.cho_solve(self._factor, slope, check_finite=False)


def newton(
    Z: NDArray[Any],
    cox: PartialLikelihood,
    penalty: Floats,
    start: Floats | None = None,
    max_iter: int = 100,
    tol: float = 1e-8,
    hessian: KeptHessian | None = None,
) -> Solution:
    """Minimise the summed loss + ½ Σ penalty·β², until no risk would move by ``tol``."""
    coef = np.zeros(Z.shape[1]) if start is None else start
    if not Z.shape[1]:
        return Solution(coef, 1, True)
    Z = _for_solving(Z, tol)
    tol = max(tol, SINGLE_TOL) if Z.dtype == np.float32 else tol
    hessian = hessian or KeptHessian().start(Z, cox)
    # With many columns, a Hessian costs more than the products that it would save.
    iterative = Z.shape[1] > min(max(200, len(Z) / 4), MAX_SQUARE)
    if iterative and start is None:
        coef = _rough_optimum(Z, cox, penalty)
    before = moved = np.inf
    risk = dot(Z, coef)
    for n_iter in range(1, max_iter + 1):
        likelihood = cox.at(risk)
        slope = dot(Z.T, likelihood.gradient) + penalty * coef
        if iterative:
            step, solved = _conjugate_gradient(*hessian.rough, likelihood, penalty, slope)
            iterative = solved or Z.shape[1] > 1.1 * MAX_SQUARE
        if not iterative:
            try:
                step = hessian.solve(slope, likelihood, risk, penalty, stalled=moved > before / 4)
            except linalg.LinAlgError:
                break
        before = moved
        coef, risk, moved = newton_step(Z, cox, penalty, coef, step, risk, likelihood.loss)
        if before < np.inf:
            shrinking = moved / before if moved < before else 1.0
        else:  # a step on the exact Hessian leaves its square, and what the solver left
            shrinking = min(max(moved, _UNSOLVED), 1.0) if iterative else 1.0
        if moved * shrinking < tol:  # the size of the next step
            return Solution(coef, n_iter, True)
        if abs(slope @ step) < 1e-11 * cox.weight.mean() and moved > 0.1:
            break  # long steps that gain nothing: a coefficient is heading for infinity
    return Solution(coef, n_iter, False)


def _for_solving(Z: NDArray[Any], tol: float) -> NDArray[Any]:
    """Return Z in float64 and C order, unless a copy would hurt or a rough answer will do."""
    tall = Z.size > _LARGE and len(Z) > 4 * Z.shape[1]
    return Z if tall or tol > _SHORT else np.ascontiguousarray(Z, dtype=np.float64)


def _rough_optimum(Z: Floats, cox: PartialLikelihood, penalty: Floats) -> Floats:
    """Approach the optimum by L-BFGS: a near-saturated fit takes Newton many costly steps."""
    unit = 1 / np.sqrt(cox.weight @ Z**2 + penalty + 1e-300)

    def objective(scaled: Floats) -> tuple[Any, Floats]:
        coef = unit * scaled
        likelihood = cox.at(Z @ coef)
        slope = Z.T @ likelihood.gradient + penalty * coef
        return likelihood.loss + penalty @ coef**2 / 2, unit * slope

    options = {"maxiter": 200, "ftol": 1e-7}
    start = np.zeros(len(unit))
    found = optimize.minimize(objective, start, jac=True, method="L-BFGS-B", options=options)
    return unit * found.x


def _conjugate_gradient(
    Z: NDArray[Any], squares: Floats, likelihood: Likelihood, penalty: Floats, slope: Floats
) -> tuple[Floats, bool]:
    """Return an approximate Newton step, and whether it was found for less than a Hessian costs."""

    def product(vector: Floats) -> Floats:
        return dot(Z.T, likelihood.hessian_dot(dot(Z, vector))) + penalty * vector

    shape = (len(slope), len(slope))
    diagonal = squares * likelihood.expected.mean() + penalty + 1e-12
    scaling = LinearOperator(shape, lambda vector: vector / diagonal, dtype=float)
    hessian = LinearOperator(shape, product, dtype=float)
    step, failed = cg(hessian, -slope, rtol=_UNSOLVED, maxiter=max(30, len(slope) // 20), M=scaling)
    return step, not failed


def ridge_path(
    Z: NDArray[Any],
    cox: PartialLikelihood,
    strengths: Floats,
    factor: Floats,
    fixed: Floats,
    max_iter: int,
    tol: float,
    hessian: KeptHessian,
    start: Floats | None = None,
) -> list[Solution]:
    """Solve for each penalty ``strength·factor + fixed``, each from the one before.

    A column has a positive ``factor`` or a ``fixed`` penalty, never both.
    """
    Z = _for_solving(Z, tol)
    path: list[Solution] = []
    hessian.start(Z, cox)
    for k, strength in enumerate(strengths):
        start = path[-1].coef if path else start
        if k >= 2 and strengths[k - 2] > strengths[k - 1]:  # go on in the direction of the path
            start = path[-1].coef + reach(strengths, k) * (path[-1].coef - path[-2].coef)
        path.append(newton(Z, cox, strength * factor + fixed, start, max_iter, tol, hessian))
    return path


def reach(strengths: Floats, k: int) -> float:
    """Return the k-th step along a path of penalties, as a share of the step before, up to 1."""
    ratios = np.log(strengths[k - 2 : k] / strengths[k - 1 : k + 1])
    return float(min(1.0, ratios[1] / ratios[0]))
