"""Blocks of centred columns that share a prior variance, and their posterior's curvature."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from sksurvomics.cox._likelihood import Floats, PartialLikelihood
from sksurvomics.cox._ridge import add_diagonal, dot

_TILE = 2**21  # cells that are copied at a time
_POWER_STEPS = 2
_PROBES = 12
_COLUMNS_AT_ONCE = 32


class Columns:
    """The matrix ``(values - mean) * present``, patients × columns, through its products.

    Parameters
    ----------
    values : ndarray of shape (n, p)
        Never written to. The rows of absent patients may hold NaN.
    mean : ndarray of shape (p,), optional
        By default ``values`` are centred already, and 0 for absent patients.
    present : ndarray of shape (n,), optional
    """

    def __init__(
        self,
        values: NDArray[Any],
        mean: Floats | None = None,
        present: NDArray[np.bool_] | None = None,
    ):
        self._values, self._mean = values, mean
        self.present = np.ones(len(values), dtype=bool) if present is None else present
        self.shape: tuple[int, ...] = values.shape
        self._axes: tuple[Floats, NDArray[Any]] | None = None

    def take(self, columns: Any = slice(None), rows: Any = slice(None)) -> NDArray[Any]:
        """Return some columns, for some patients, in the data's precision; do not write to them."""
        part = self._values[rows].T[columns].T
        if self._mean is not None:
            part = part - self._mean[columns].astype(part.dtype)
            part[~self.present[rows]] = 0
        return part

    def dot(self, coef: Floats) -> Floats:
        """Return Z @ coef."""
        product = dot(self._values, coef)
        if self._mean is not None:
            product -= self._mean @ coef
            product[~self.present] = 0
        return product

    def transposed_dot(self, matrix: NDArray[Any]) -> Floats:
        """Return Zᵀ @ matrix."""
        if self._mean is None:
            return dot(self._values.T, matrix)
        if self.present.all():
            return dot(self._values.T, matrix) - np.multiply.outer(self._mean, matrix.sum(axis=0))
        matrix = matrix.astype(self._values.dtype)
        return np.concatenate([dot(tile.T, matrix) for tile in self._tiles()])

    def squares(self, weight: Floats) -> Floats:
        """Return each column's weighted sum of squares."""
        return np.concatenate([dot(np.square(tile).T, weight) for tile in self._tiles()])

    def principal_axes(self, count: int, weight: Floats) -> tuple[Floats, NDArray[Any]]:
        """Return at least ``count`` leading axes, or all, and the patients' scores on them.

        Wide matrices take subspace iteration from a fixed start (Halko et al., 2011).
        """
        n, p = self.shape
        if self._axes is None or self._axes[0].shape[1] < min(count, n, p):
            axes = np.eye(p) if p <= count else np.random.default_rng(0).normal(size=(p, count))
            for _ in range(_POWER_STEPS if p > count else 0):
                axes = self.transposed_dot(weight[:, None] * self.dot(axes))
                axes = linalg.qr(axes, mode="economic", overwrite_a=True, check_finite=False)[0]
            scores = self.dot(axes)
            rotation = np.linalg.eigh(scores.T @ (weight[:, None] * scores))[1][:, ::-1]
            self._axes = axes @ rotation, (scores @ rotation).astype(self._values.dtype)
        return self._axes

    def _tiles(self) -> Iterator[NDArray[Any]]:
        width = max(1, _TILE // self.shape[0])
        return (self.take(slice(at, at + width)) for at in range(0, self.shape[1], width))


@dataclass
class Block:
    """Centred columns that share a prior variance.

    Attributes
    ----------
    Z : Columns
    size : float
        Mean squared length of a row, so that each coefficient has variance θ / size.
    theta : float
        The current θ.
    prior : (shape, rate) or None
        Gamma prior on √θ. (0, 0) is plain marginal likelihood, and None holds θ fixed.
    dof : float
        Effective degrees of freedom, once fitted.
    """

    Z: Columns
    size: float
    theta: float
    prior: tuple[float, float] | None
    dof: float = 0.0

    @property
    def variance(self) -> float:
        """τ, the prior variance of each coefficient."""
        return self.theta / self.size


class Curvature:
    """The Laplace approximation of some blocks' posterior. Call ``update`` before reading it.

    It needs no square matrix of the patients or of the features. Each block's leading principal
    axes count exactly. The rest of a block counts as so many directions of equal variance, whose
    effect on all else is that of noise on each patient's risk.

    Attributes
    ----------
    axes, scores : list of ndarray
        Each block's principal axes, and the patients' scores on them.
    covariance : ndarray
        Of the coefficients along all these axes.
    rest_variance : ndarray of shape (n_blocks,)
        The variance that the rest of each block leaves on a new patient's risk.
    dof : ndarray of shape (n_blocks,)
        Effective degrees of freedom.
    """

    def __init__(self, cox: PartialLikelihood):
        self._cox = cox
        self._blocks: list[Block] = []
        self.axes: list[Floats] = []
        self.scores: list[NDArray[Any]] = []
        self._rest_size: list[float] = []  # mean squared length of a row, beyond the axes
        self._rest_dimension: list[float] = []

    def add(self, block: Block, rank: int) -> None:
        """Add a block, of which up to ``rank`` axes count exactly."""
        Z, weight, p = block.Z, self._cox.weight, block.Z.shape[1]
        axes, scores = (part[:, :rank] for part in Z.principal_axes(rank, weight))
        size, dimension, count = 0.0, 1.0, float(weight @ Z.present)
        if rank < p:
            size = max(block.size - np.einsum("i,ij,ij", weight, scores, scores) / count, 1e-12)
            probes = np.random.default_rng(1).normal(size=(p, _PROBES))
            image = Z.transposed_dot(weight[:, None] * Z.dot(probes - axes @ (axes.T @ probes)))
            # For m directions of equal variance, tr((ZᵀZ)²) = size² (n + n²/m).
            excess = float(np.sum(image**2) / _PROBES / size**2 - weight**2 @ Z.present)
            dimension = max(count**2 / max(excess, count**2 / (p - rank)), 1)
        self._blocks.append(block)
        self.axes.append(axes)
        self.scores.append(scores)
        self._rest_size.append(size)
        self._rest_dimension.append(dimension)
        self._risk = np.full(len(weight), np.inf)

    def update(self, risk: Floats) -> None:
        """Bring the curvature to these risks, and to the blocks' current prior variances."""
        if np.sqrt(np.mean((risk - self._risk) ** 2)) > 0.1:
            self._likelihood, self._risk = self._cox.at(risk), risk
            scores = np.hstack(self.scores)
            self._weighted = np.empty_like(scores)
            for start in range(0, scores.shape[1], _COLUMNS_AT_ONCE):
                at = slice(start, start + _COLUMNS_AT_ONCE)
                self._weighted[:, at] = self._likelihood.hessian_dot(scores[:, at])
            information = dot(scores.T, self._weighted)
            # Rounding errors of about this size could make it indefinite.
            rounding = 100 * np.finfo(scores.dtype).eps * information.diagonal()
            self._information = add_diagonal(information, rounding)
        self._rest_dof = self._solve_rest()
        widths = [axes.shape[1] for axes in self.axes]
        penalty = np.repeat([1 / block.variance for block in self._blocks], widths)
        hessian = add_diagonal(self._information.copy(), penalty)
        self._preconditioner = np.linalg.inv(hessian)
        damped = self._weighted * np.sqrt(self._damping, dtype=self._weighted.dtype)[:, None]
        self.covariance = np.linalg.inv(hessian - damped.T @ damped)
        self._axis_dof = self._by_block(1 - self.covariance.diagonal() * penalty)
        self.dof = self._unequal_rest_dof() + [part.sum() for part in self._axis_dof]

    def log_evidence(self, b: int, factors: Floats) -> Floats:
        """Return the log evidence, up to a constant, for multiples of block b's prior variance.

        The risks must be at the mode. The block's directions count as independent.
        """
        block, dimension = self._blocks[b], self._rest_dimension[b]
        score = block.Z.transposed_dot(self._likelihood.gradient)
        along = (self.axes[b].T @ score) ** 2
        # Each patient's product with themself says nothing of the prior variance. In a wide block
        # it is most of the score, so its expectation takes its place.
        expected = self._likelihood.expected
        excess = self._likelihood.gradient**2 - expected * (1 - expected * self._damping)
        rest = score @ score - along.sum() - self._rest_size[b] * (excess @ block.Z.present)
        lengths = block.variance * np.append(along, max(rest, 0))
        counts = np.append(np.ones(len(along)), dimension)
        dof = np.append(self._axis_dof[b], self._rest_dof[b] / dimension).clip(1e-9, 1 - 1e-9)
        signal = dof / (1 - dof)
        spread = 1 + np.outer(factors, signal)
        fit = factors[:, None] * lengths * (1 + signal) ** 2 / spread
        return (fit - counts * np.log(spread)).sum(axis=1) / 2

    def variances_under(self, factors: Floats) -> tuple[Floats, Floats]:
        """Return ``covariance`` and ``rest_variance`` if the true prior variances are multiples.

        They are then the mean squared errors of the estimates that the present ones give.
        """
        variance = np.array([block.variance for block in self._blocks])
        excess = np.repeat((factors - 1) / variance, [axes.shape[1] for axes in self.axes])
        unlearned = 1 - self._rest_dof / self._rest_dimension
        covariance = self.covariance + self.covariance * excess @ self.covariance
        return covariance, self.rest_variance * (1 + (factors - 1) * unlearned)

    def precision_dot(self, matrix: Floats) -> Floats:
        """Multiply by the information that is left once the blocks are allowed for."""
        weighted = self._noisy_hessian_dot(matrix)
        solved = self.covariance @ np.concatenate([dot(part.T, weighted) for part in self.scores])
        fitted = sum(map(dot, self.scores, self._by_block(solved)))
        weighted -= self._noisy_hessian_dot(fitted)
        return weighted

    def precondition(self, slopes: list[Floats]) -> Floats:
        """Return roughly the inverse Hessian times a gradient, which is given by block."""
        along = [axes.T @ slope for axes, slope in zip(self.axes, slopes, strict=True)]
        solved = self._by_block(self._preconditioner @ np.concatenate(along))
        parts = zip(self.axes, slopes, along, solved, self._rest_gain, strict=True)
        return np.concatenate(
            [gain * slope + axes @ (exact - gain * on) for axes, slope, on, exact, gain in parts]
        )

    def _solve_rest(self) -> Floats:
        """Find the noise that the blocks' rests leave on each risk; return their dof."""
        expected, dimension = self._likelihood.expected, np.array(self._rest_dimension)
        variance = np.array([block.variance for block in self._blocks])
        present = np.array([block.Z.present for block in self._blocks], dtype=np.float64)
        prior, noise = variance * self._rest_size, np.zeros(len(expected))
        for _ in range(12):
            signal = prior * (present @ (expected / (1 + expected * noise))) / dimension
            self.rest_variance = prior / (1 + signal)
            noise = self.rest_variance @ present
        self._damping = noise / (1 + expected * noise)
        typical = prior * (present @ expected) * (1 / dimension + 1 / len(expected))
        self._rest_gain = variance / (1 + typical)
        return dimension * signal / (1 + signal)

    def _unequal_rest_dof(self) -> Floats:
        """Return the rests' dof if their directions' variances follow a gamma distribution.

        A falling spectrum has more than equal directions do. Two-point quadrature sums them.
        """
        dimension = np.array(self._rest_dimension)
        signal = self._rest_dof / (dimension - self._rest_dof)
        directions = np.array([max(len(axes) - axes.shape[1], 1) for axes in self.axes])
        spread = np.maximum(1 - dimension / directions, 1e-9)
        low, high = 1 + spread + np.outer([-1, 1], np.sqrt(spread + spread**2))
        share = (high - 1) / (high - low)
        return dimension * signal * (share / (1 + signal * low) + (1 - share) / (1 + signal * high))

    def _noisy_hessian_dot(self, matrix: Any) -> Floats:
        weighted = self._likelihood.hessian_dot(matrix)
        weighted -= self._likelihood.hessian_dot((self._damping * weighted.T).T)
        return weighted

    def _by_block(self, values: Floats) -> list[Floats]:
        return np.split(values, np.cumsum([axes.shape[1] for axes in self.axes[:-1]]))
