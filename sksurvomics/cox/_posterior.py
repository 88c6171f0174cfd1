"""Ridge Cox regression with one prior variance per block, learned by marginal likelihood.

Block v adds a term of prior variance θ_v to the risk. Rounds alternate a Newton step towards
the posterior mode with one for log θ on the Laplace approximation of the marginal likelihood, or
evidence. A gamma prior on each √θ keeps the estimates steady when events are few.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sksurvomics.cox._columns import Columns
from sksurvomics.cox._likelihood import Floats, PartialLikelihood
from sksurvomics.cox._ridge import add_diagonal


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


class Posterior:
    """The Laplace approximation at the current θ; ``offset`` is a known part of the risk."""

    #: The largest change in risk at which the mode counts as found.
    tolerance = 1e-8

    def __init__(self, cox: PartialLikelihood):
        self.cox = cox
        self.blocks: list[Block] = []
        self.offset = np.zeros(len(cox))
        self.risk = np.zeros(len(cox))

    def step(self, refresh: bool) -> float:
        """Take a Newton step, on a new Hessian if ``refresh``; return the largest risk change."""
        raise NotImplementedError

    def evidence_terms(self) -> tuple[Floats, Floats, Floats]:
        """Return each block's penalty βᵀβ/τ, degrees of freedom, and share of the risk."""
        raise NotImplementedError

    def precision_dot(self, matrix: Floats) -> Floats:
        """Multiply by R = (I + WK)⁻¹W, the information left once the blocks are allowed for."""
        raise NotImplementedError

    def coefs(self) -> list[Floats]:
        """Return each block's coefficients."""
        raise NotImplementedError

    def add(self, block: Block) -> None:
        """Add a block, whose coefficients start at 0."""
        raise NotImplementedError

    def approach_mode(self) -> None:
        """Get near enough to the mode, at the current θ and offset, to judge further terms."""
        self.step(refresh=True)
        for _ in range(5):
            if self.step(refresh=False) < 0.01:
                break

    def learn(self, max_iter: int, tol: float = 0.04) -> int:
        """Update θ until no block's effect on the fit would change; return the rounds taken."""
        for n_iter in range(1, max_iter + 1):
            self.approach_mode()
            length, dof, shares = self.evidence_terms()
            for block, value in zip(self.blocks, dof, strict=True):
                block.dof = float(value)
            steps = self._log_theta_steps(length, dof, shares)
            if n_iter == max_iter or (n_iter > 1 and (abs(steps) * dof.clip(max=1)).max() < tol):
                break
            for block, step in zip(self.blocks, steps, strict=True):
                block.theta *= np.exp(step)
        return n_iter

    def _log_theta_steps(self, length: Floats, dof: Floats, shares: Floats) -> Floats:
        """Return a Newton step on the log evidence, with the average information as Hessian."""
        free = np.array([block.prior is not None for block in self.blocks])
        shape, rate = np.array([block.prior or (0, 0) for block in self.blocks]).T
        pull = rate * np.sqrt([block.theta for block in self.blocks])
        slope = length + shape - dof - pull
        # The diagonal term is the prior's curvature, and damps a block that the data say little of.
        damping = np.maximum(pull / 2, np.maximum(shape / 2, -slope)) + 1e-12
        curvature = add_diagonal(shares.T @ self.precision_dot(shares), damping)
        steps = np.zeros(len(free))
        steps[free] = np.linalg.solve(curvature[np.ix_(free, free)], slope[free])
        return steps.clip(-np.log(5), np.log(5))

    def log_bayes_factor(self, Z: Floats, variances: Sequence[float]) -> float:
        """Return the evidence for further columns, averaged over their coefficients' variances."""
        likelihood, tau = self.cox.at(self.risk), np.array(variances)[:, None]
        weighted = self.precision_dot(Z) if self.blocks else likelihood.hessian_dot(Z)
        values, vectors = np.linalg.eigh(Z.T @ weighted)
        rotated = Z @ vectors
        score = (likelihood.gradient @ rotated) ** 2
        # With heavy tails, one early event at an extreme value must not carry a term.
        squares = np.square(rotated, out=rotated)
        seen = (likelihood.gradient**2 / self.cox.weight) @ squares
        score /= np.maximum(1, seen / (likelihood.expected @ squares + 1e-300))
        spread = 1 + tau * np.maximum(values, 0)
        log_factors = (tau * score / spread - np.log(spread)).sum(axis=1) / 2
        return float(np.logaddexp.reduce(log_factors) - np.log(len(tau)))

    def find_mode(self) -> bool:
        """Go on from ``learn`` to the mode at the current θ; say if it was found."""
        moved = 0.0
        for n_iter in range(100):
            if (moved := self.step(refresh=moved > 0.3 or n_iter % 20 == 19)) < self.tolerance:
                return True
        return False
