"""The posterior without square matrices, for cohorts that are large both ways.

The mode is exact: preconditioned conjugate gradients find it, with two passes over the data a
step. The curvature, which only sets the penalties and screens further terms, is approximate. Each
block's leading principal axes count exactly. The rest counts as so many directions of equal
variance, whose effect on the others is that of extra noise on each patient's risk.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.cox._likelihood import Floats, PartialLikelihood
from sksurvomics.cox._posterior import Block, Posterior
from sksurvomics.cox._ridge import add_diagonal, descend, dot

_RANK = 96
_PROBES = 16
_COLUMNS_AT_ONCE = 32


@dataclass
class _Split:
    """A block as its principal axes and the rest, with the solver's state for it."""

    axes: Floats
    scores: NDArray[Any]
    rest_size: float  # mean squared length of a row, beyond the axes
    rest_dimension: float
    coef: Floats
    share: Floats


def _split(block: Block, weight: Floats) -> _Split:
    Z, (n, p) = block.Z, block.Z.shape
    axes, scores = Z.principal_axes(_RANK, weight)
    size, dimension, count = 0.0, 1.0, float(weight @ Z.present)
    if axes.shape[1] < p:
        size = max(block.size - np.einsum("i,ij,ij", weight, scores, scores) / count, 1e-12)
        probes = np.random.default_rng(0).normal(size=(p, _PROBES))
        image = Z.transposed_dot(weight[:, None] * Z.dot(probes - axes @ (axes.T @ probes)))
        # For m directions of equal variance, tr((ZᵀZ)²) = size² (n + n²/m).
        excess = float(np.sum(image**2) / _PROBES / size**2 - weight**2 @ Z.present)
        dimension = max(count**2 / max(excess, count**2 / (p - axes.shape[1])), 1)
    return _Split(axes, scores, size, dimension, np.zeros(p), np.zeros(n))


class LowRank(Posterior):
    """The posterior of the coefficients, with a low-rank curvature."""

    tolerance = 2e-3
    _last: tuple[Floats, Floats, Floats]

    def __init__(self, cox: PartialLikelihood):
        super().__init__(cox)
        self._splits: list[_Split] = []

    def add(self, block: Block) -> None:
        self.blocks.append(block)
        self._splits.append(_split(block, self.cox.weight))
        self._informed_at = np.full(len(self.cox), np.inf)

    def step(self, refresh: bool) -> float:
        self.risk = self.offset + sum(split.share for split in self._splits)
        likelihood = self.cox.at(self.risk)
        if refresh:
            self._refresh()
        coef = np.concatenate(self.coefs())
        penalty = np.concatenate([np.full(b.Z.shape[1], 1 / b.variance) for b in self.blocks])
        slope = np.concatenate([b.Z.transposed_dot(likelihood.gradient) for b in self.blocks])
        slope += penalty * coef
        direction = -(scaled := self._precondition(slope))
        if not refresh:  # Polak and Ribière's rule
            last_slope, last_scaled, last_direction = self._last
            momentum = scaled @ (slope - last_slope) / (last_scaled @ last_slope + 1e-300)
            direction += max(float(momentum), 0) * last_direction
        self._last = slope, scaled, direction
        parts = self._by_block(direction)
        changes = [block.Z.dot(part) for block, part in zip(self.blocks, parts, strict=True)]
        change = np.sum(changes, axis=0)
        curvature = change @ likelihood.hessian_dot(change) + penalty @ direction**2
        full = -(slope @ direction) / (curvature + 1e-300)

        def objective(size: float) -> Any:
            trial = coef + size * full * direction
            return self.cox.at(self.risk + size * full * change).loss + penalty @ trial**2 / 2

        size = full * descend(objective, likelihood.loss + penalty @ coef**2 / 2)
        for split, part, moved in zip(self._splits, parts, changes, strict=True):
            split.coef, split.share = split.coef + size * part, split.share + size * moved
        self.risk = self.risk + size * change
        return float(np.abs(size * change).max())

    def evidence_terms(self) -> tuple[Floats, Floats, Floats]:
        starts = np.cumsum([0, *(split.axes.shape[1] for split in self._splits[:-1])])
        dof = np.add.reduceat(1 - self._covariance.diagonal() * self._axis_penalty, starts)
        length = [c @ c / b.variance for b, c in zip(self.blocks, self.coefs(), strict=True)]
        shares = np.column_stack([split.share for split in self._splits])
        return np.array(length), dof + self._rest_dof, shares

    def precision_dot(self, matrix: Floats) -> Floats:
        weighted = self._noisy_hessian_dot(matrix)
        solved = self._covariance @ np.concatenate(
            [dot(s.scores.T, weighted) for s in self._splits]
        )
        parts = zip(self._splits, self._by_axes(solved), strict=True)
        return weighted - self._noisy_hessian_dot(sum(dot(s.scores, part) for s, part in parts))

    def coefs(self) -> list[Floats]:
        return [split.coef for split in self._splits]

    def _refresh(self) -> None:
        """Update the curvature to the current risks and θ."""
        if np.sqrt(np.mean((self.risk - self._informed_at) ** 2)) > 0.1:
            self._likelihood, self._informed_at = self.cox.at(self.risk), self.risk
            scores = np.hstack([split.scores for split in self._splits], dtype=np.float32)
            self._weighted = np.empty_like(scores)
            for start in range(0, scores.shape[1], _COLUMNS_AT_ONCE):
                at = slice(start, start + _COLUMNS_AT_ONCE)
                self._weighted[:, at] = self._likelihood.hessian_dot(scores[:, at])
            information = (scores.T @ self._weighted).astype(np.float64)
            # Single precision leaves errors of about this size, which could make it indefinite.
            self._information = add_diagonal(information, 1e-5 * information.diagonal())
        self._update_noise()
        self._axis_penalty = np.concatenate(
            [np.full(s.axes.shape[1], 1 / b.variance) for b, s in self._pairs()]
        )
        hessian = add_diagonal(self._information.copy(), self._axis_penalty)
        self._preconditioner = np.linalg.inv(hessian)
        damped = self._weighted * np.sqrt(self._damping, dtype=np.float32)[:, None]
        self._covariance = np.linalg.inv(hessian - damped.T @ damped)

    def _update_noise(self) -> None:
        """Solve for the variance that the blocks' rests leave on each risk, and for their dof."""
        expected = self._likelihood.expected
        dimension = np.array([split.rest_dimension for split in self._splits])
        spread = np.array([b.Z.present * s.rest_size * b.variance for b, s in self._pairs()])
        noise = np.zeros(len(expected))
        for _ in range(20):
            signal = spread @ (expected / (1 + expected * noise)) / dimension
            noise = 1 / (1 + signal) @ spread
        self._rest_dof = dimension * signal / (1 + signal)
        self._damping = noise / (1 + expected * noise)
        # The curvature along a typical direction of each rest, in units of its penalty.
        self._rest_curvature = 1 + spread @ expected * (1 / dimension + 1 / len(expected))

    def _noisy_hessian_dot(self, matrix: Any) -> Floats:
        """Multiply by the information that is left once the risks have that extra variance."""
        weighted = self._likelihood.hessian_dot(matrix)
        return weighted - self._likelihood.hessian_dot((self._damping * weighted.T).T)

    def _precondition(self, slope: Floats) -> Floats:
        parts = self._by_block(slope)
        along = [split.axes.T @ part for split, part in zip(self._splits, parts, strict=True)]
        solved = self._by_axes(self._preconditioner @ np.concatenate(along))
        scaled = []
        for b, (block, split) in enumerate(self._pairs()):
            gain = block.variance / self._rest_curvature[b]
            scaled.append(gain * parts[b] + split.axes @ (solved[b] - gain * along[b]))
        return np.concatenate(scaled)

    def _pairs(self) -> list[tuple[Block, _Split]]:
        return list(zip(self.blocks, self._splits, strict=True))

    def _by_block(self, values: Floats) -> list[Floats]:
        return np.split(values, np.cumsum([block.Z.shape[1] for block in self.blocks[:-1]]))

    def _by_axes(self, values: Floats) -> list[Floats]:
        return np.split(values, np.cumsum([split.axes.shape[1] for split in self._splits[:-1]]))
