"""The posterior without square matrices, for cohorts that are large both ways.

The mode is exact: preconditioned conjugate gradients find it, with two passes over the data a
step. Only the curvature, which sets the penalties and screens further terms, is approximate.
"""

from typing import Any

import numpy as np

from sksurvomics.cox._curvature import Curvature
from sksurvomics.cox._likelihood import Floats, PartialLikelihood
from sksurvomics.cox._posterior import Block, Posterior
from sksurvomics.cox._ridge import descend

_LARGE = 2e7  # cells, past which each pass over the data counts


class LowRank(Posterior):
    """The posterior of the coefficients, with a low-rank curvature."""

    _last: tuple[Floats, Floats, Floats]

    def __init__(self, cox: PartialLikelihood, n_features: int, n_blocks: int):
        super().__init__(cox)
        self.tolerance = 2e-3 if len(cox) * n_features > _LARGE else 1e-5
        # The axes of many blocks would cost a small cohort more than its passes over the data.
        self._rank = 24 if n_blocks > 3 and min(len(cox), n_features) <= 2000 else 64
        self._curvature = Curvature(cox)
        self._coefs: list[Floats] = []
        self._shares: list[Floats] = []

    def add(self, block: Block) -> None:
        self.blocks.append(block)
        self._curvature.add(block, self._rank)
        self._coefs.append(np.zeros(block.Z.shape[1]))
        self._shares.append(np.zeros(len(self.cox)))

    def step(self, refresh: bool) -> float:
        self.risk = self.offset + np.sum(self._shares, axis=0)
        likelihood = self.cox.at(self.risk)
        if refresh:
            self._curvature.update(self.risk)
        slopes = [
            block.Z.transposed_dot(likelihood.gradient) + coef / block.variance
            for block, coef in zip(self.blocks, self._coefs, strict=True)
        ]
        slope, scaled = np.concatenate(slopes), self._curvature.precondition(slopes)
        direction = -scaled
        if not refresh:  # Polak and Ribière's rule
            last_slope, last_scaled, last_direction = self._last
            momentum = scaled @ (slope - last_slope) / (last_scaled @ last_slope + 1e-300)
            direction += max(float(momentum), 0) * last_direction
        self._last = slope, scaled, direction

        widths, coef = [len(coef) for coef in self._coefs], np.concatenate(self._coefs)
        penalty = np.repeat([1 / block.variance for block in self.blocks], widths)
        parts = np.split(direction, np.cumsum(widths)[:-1])
        changes = [block.Z.dot(part) for block, part in zip(self.blocks, parts, strict=True)]
        change = np.sum(changes, axis=0)
        second = change @ likelihood.hessian_dot(change) + penalty @ direction**2
        full = -(slope @ direction) / (second + 1e-300)

        def objective(size: float) -> Any:
            trial = coef + size * full * direction
            return self.cox.at(self.risk + size * full * change).loss + penalty @ trial**2 / 2

        size = full * descend(objective, likelihood.loss + penalty @ coef**2 / 2)
        for b in range(len(self.blocks)):
            self._coefs[b] += size * parts[b]
            self._shares[b] += size * changes[b]
        self.risk = self.risk + size * change
        return float(np.abs(size * change).max())

    def evidence_terms(self) -> tuple[Floats, Floats, Floats]:
        length = [c @ c / b.variance for b, c in zip(self.blocks, self._coefs, strict=True)]
        return np.array(length), self._curvature.dof, np.column_stack(self._shares)

    def precision_dot(self, matrix: Floats) -> Floats:
        return self._curvature.precision_dot(matrix)

    def coefs(self) -> list[Floats]:
        return self._coefs
