"""Ridge Cox regression with one prior variance per block, learned by marginal likelihood.

Block v adds a term of prior variance θ_v to the risk. Rounds alternate a Newton step towards
the posterior mode with one for log θ on the Laplace evidence. A gamma
prior on each √θ keeps the estimates steady when events are few.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from sksurvomics.cox._likelihood import Floats, PartialLikelihood
from sksurvomics.cox._ridge import add_diagonal, descend, dot, gram, information, newton_step

MAX_SIDE = 10_000  # of the square matrices, several of which are held at once


@dataclass
class Block:
    """Centred columns that share a prior variance.

    Attributes
    ----------
    Z : ndarray of shape (n, p)
    size : float
        Mean squared length of a row, so that each coefficient has variance θ / size.
    theta : float
        The current θ.
    prior : (shape, rate) or None
        Gamma prior on √θ. (0, 0) is plain marginal likelihood, and None holds θ fixed.
    dof : float
        Effective degrees of freedom, once fitted.
    """

    Z: NDArray[Any]
    size: float
    theta: float
    prior: tuple[float, float] | None
    dof: float = 0.0


class Posterior:
    """The Laplace approximation at the current θ; ``offset`` is a known part of the risk."""

    def __init__(self, blocks: Sequence[Block], cox: PartialLikelihood):
        self.blocks, self.cox = list(blocks), cox
        self.offset = np.zeros(len(cox))
        self.risk = np.zeros(len(cox))

    def step(self, refresh: bool) -> float:
        """Take a Newton step, on a new Hessian if ``refresh``; return the largest risk change."""
        raise NotImplementedError

    def evidence_terms(self) -> tuple[Floats, Floats, Floats]:
        """Return the blocks' squared lengths in prior units, freedoms and shares of the risk."""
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

    def learn(self, max_iter: int, tol: float = 0.04) -> int:
        """Update θ until no block's effect on the fit would change; return the rounds taken."""
        for n_iter in range(1, max_iter + 1):
            self.step(refresh=True)
            for _ in range(5):
                if self.step(refresh=False) < 0.01:
                    break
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

    def settle(self, tol: float = 1e-8) -> bool:
        """Go on from ``learn`` to the mode at the current θ; say if it was found."""
        moved = 0.0
        for n_iter in range(100):
            if (moved := self.step(refresh=moved > 0.3 or n_iter % 20 == 19)) < tol:
                return True
        return False


class _FeatureSpace(Posterior):
    def __init__(self, blocks: Sequence[Block], cox: PartialLikelihood):
        super().__init__(blocks, cox)
        self.Z = np.empty((len(cox), sum(block.Z.shape[1] for block in blocks)))
        np.concatenate([block.Z for block in blocks], axis=1, out=self.Z)
        self.coef = np.zeros(self.Z.shape[1])
        self._informed_at = np.full(len(cox), np.inf)

    def add(self, block: Block) -> None:
        self.blocks.append(block)
        self.Z = np.ascontiguousarray(np.hstack([self.Z, block.Z]))
        self.coef = np.append(self.coef, np.zeros(block.Z.shape[1]))
        self._informed_at = np.full(len(self.cox), np.inf)

    def step(self, refresh: bool) -> float:
        self.risk = self.Z @ self.coef + self.offset
        likelihood = self.cox.at(self.risk)
        if refresh:
            # The information is the costly part, and changes only as much as the risks do.
            if np.sqrt(np.mean((self.risk - self._informed_at) ** 2)) > 0.03:
                self._information, self._informed_at = information(self.Z, likelihood), self.risk
                self._likelihood = likelihood
            self._penalty = np.concatenate(
                [np.full(b.Z.shape[1], b.size / b.theta) for b in self.blocks]
            )
            hessian = add_diagonal(self._information.copy(), self._penalty)
            self._covariance = np.linalg.inv(hessian)
        step = -self._covariance @ (self.Z.T @ likelihood.gradient + self._penalty * self.coef)
        self.coef, moved = newton_step(
            self.Z, self.cox, self._penalty, self.coef, step, self.risk, likelihood.loss
        )
        return moved

    def evidence_terms(self) -> tuple[Floats, Floats, Floats]:
        length = np.add.reduceat(self._penalty * self.coef**2, self._starts())
        dof = np.einsum("ij,ij->i", self._covariance, self._information)
        shares = [dot(b.Z, coef) for b, coef in zip(self.blocks, self.coefs(), strict=True)]
        return length, np.add.reduceat(dof, self._starts()), np.column_stack(shares)

    def precision_dot(self, matrix: Floats) -> Floats:
        weighted = self._likelihood.hessian_dot(matrix)
        return weighted - self._likelihood.hessian_dot(
            self.Z @ (self._covariance @ (self.Z.T @ weighted))
        )

    def coefs(self) -> list[Floats]:
        return np.split(self.coef, self._starts()[1:])

    def _starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *(block.Z.shape[1] for block in self.blocks[:-1])])


class _PatientSpace(Posterior):
    def __init__(self, blocks: Sequence[Block], cox: PartialLikelihood):
        super().__init__([], cox)
        self._kernels: list[Floats] = []
        self.dual = np.zeros(len(cox))
        for block in blocks:
            self.add(block)

    def add(self, block: Block) -> None:
        self.blocks.append(block)
        self._kernels.append(gram(block.Z) / block.size)

    def step(self, refresh: bool) -> float:
        if refresh:
            self._K = np.zeros_like(self._kernels[0])
            for block, kernel in zip(self.blocks, self._kernels, strict=True):
                linalg.blas.daxpy(kernel.ravel(), self._K.ravel(), a=block.theta)
            # W is taken where the risks were: a new θ moves the mode far less than it moves K·a.
            self._likelihood = self.cox.at(self.risk)
            system = add_diagonal(self._likelihood.hessian_dot(self._K), 1)
            self._inverse = np.linalg.inv(system)
            pull = self._likelihood.hessian_dot(self.risk - self.offset) - self._likelihood.gradient
            step = self._inverse @ pull - self.dual
        else:
            step = -self._inverse @ (self.cox.at(self.risk).gradient + self.dual)
        fitted, change = self._K @ self.dual, self._K @ step

        def objective(size: float) -> float:
            trial = fitted + size * change
            return self.cox.at(trial + self.offset).loss + (self.dual + size * step) @ trial / 2

        size = descend(objective, objective(0))
        self.dual = self.dual + size * step
        before, self.risk = self.risk, fitted + size * change + self.offset
        return float(np.abs(fitted + change + self.offset - before).max())

    def evidence_terms(self) -> tuple[Floats, Floats, Floats]:
        R = self._likelihood.hessian_dot(self._inverse.T)
        theta = np.array([block.theta for block in self.blocks])
        shares = theta * np.column_stack([kernel @ self.dual for kernel in self._kernels])
        return self.dual @ shares, theta * [np.vdot(kernel, R) for kernel in self._kernels], shares

    def precision_dot(self, matrix: Floats) -> Floats:
        return self._inverse @ self._likelihood.hessian_dot(matrix)

    def coefs(self) -> list[Floats]:
        return [dot(block.Z.T, self.dual) * block.theta / block.size for block in self.blocks]


def posterior(blocks: Sequence[Block], cox: PartialLikelihood) -> Posterior:
    """Set the problem up in patient space or feature space, whichever is smaller."""
    n, p = len(cox), sum(block.Z.shape[1] for block in blocks)
    if min(n, p) > MAX_SIDE:
        raise ValueError(
            f"Learning the penalties takes at most {MAX_SIDE} patients or {MAX_SIDE} features, but "
            f"there are {n} and {p}. Use ViewScaler(max_features=...), or PenalizedCoxCV."
        )
    return (_FeatureSpace if p <= n else _PatientSpace)(blocks, cox)
