"""Ridge Cox regression with one prior variance per block, learned by marginal likelihood.

Block v adds a term of prior variance θ_v to the risk. Rounds alternate a Newton step towards
the posterior mode with one for log θ on the Laplace approximation of the marginal likelihood, or
evidence. A gamma prior on each √θ keeps the estimates steady when events are few.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from sksurvomics.cox._blocks import Block, Curvature
from sksurvomics.cox._likelihood import Floats, PartialLikelihood
from sksurvomics.cox._ridge import add_diagonal, descend, gram, information, newton_step

# Past these sizes, square matrices cost more than the low-rank solver's passes over the data.
MAX_SIDE = 500
_MAX_PRODUCT = 2e10  # patients × features², for one information matrix
_LARGE = 2e7  # cells, past which each pass over the data counts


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

    def _starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *(block.Z.shape[1] for block in self.blocks[:-1])])

    def _penalties(self) -> Floats:
        return np.concatenate([np.full(b.Z.shape[1], 1 / b.variance) for b in self.blocks])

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


def posterior(blocks: Sequence[Block], cox: PartialLikelihood) -> Posterior:
    """Set up the posterior of the blocks' coefficients, which start at 0, in one of three ways.

    Two use square matrices, of the features or of the patients. The third is for cohorts that are
    large both ways. Its mode is exact: preconditioned conjugate gradients find it, with two passes
    over the data a step. Only its curvature, which sets the penalties and screens further terms, is
    approximate.
    """
    n, p = len(cox), sum(block.Z.shape[1] for block in blocks)
    fit: Posterior
    if min(n, p) > MAX_SIDE or (p <= n and n * p**2 > _MAX_PRODUCT):
        fit = LowRank(cox, p, len(blocks))
    else:
        fit = FeatureSpace(cox) if p <= n else PatientSpace(cox)
    for block in blocks:
        fit.add(block)
    return fit


class FeatureSpace(Posterior):
    """The posterior of the coefficients, for fewer features than patients."""

    def __init__(self, cox: PartialLikelihood):
        super().__init__(cox)
        self.Z, self.coef = np.zeros((len(cox), 0)), np.zeros(0)

    def add(self, block: Block) -> None:
        self.blocks.append(block)
        wider = np.empty((len(self.Z), self.Z.shape[1] + block.Z.shape[1]))
        self.Z = np.concatenate([self.Z, block.Z.take()], axis=1, out=wider)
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
            self._penalty = self._penalties()
            hessian = add_diagonal(self._information.copy(), self._penalty)
            self._covariance = np.linalg.inv(hessian)
        step = -self._covariance @ (self.Z.T @ likelihood.gradient + self._penalty * self.coef)
        self.coef, _, moved = newton_step(
            self.Z, self.cox, self._penalty, self.coef, step, self.risk, likelihood.loss
        )
        return moved

    def evidence_terms(self) -> tuple[Floats, Floats, Floats]:
        length = np.add.reduceat(self._penalty * self.coef**2, self._starts())
        dof = np.einsum("ij,ij->i", self._covariance, self._information)
        shares = [b.Z.dot(coef) for b, coef in zip(self.blocks, self.coefs(), strict=True)]
        return length, np.add.reduceat(dof, self._starts()), np.column_stack(shares)

    def precision_dot(self, matrix: Floats) -> Floats:
        weighted = self._likelihood.hessian_dot(matrix)
        fitted = self.Z @ (self._covariance @ (self.Z.T @ weighted))
        return weighted - self._likelihood.hessian_dot(fitted)

    def coefs(self) -> list[Floats]:
        return np.split(self.coef, self._starts()[1:])


class PatientSpace(Posterior):
    """The posterior of the patients' risks, for more features than patients."""

    def __init__(self, cox: PartialLikelihood):
        super().__init__(cox)
        self._kernels: list[Floats] = []
        self.dual = np.zeros(len(cox))

    def add(self, block: Block) -> None:
        self.blocks.append(block)
        self._kernels.append(gram(block.Z.take()) / block.size)

    def step(self, refresh: bool) -> float:
        if refresh:
            self._K = np.zeros_like(self._kernels[0])
            for block, kernel in zip(self.blocks, self._kernels, strict=True):
                linalg.blas.daxpy(kernel.ravel(), self._K.ravel(), a=block.theta)
            # W is taken where the risks were: a new θ moves the mode far less than it moves K·a.
            self._likelihood = self.cox.at(self.risk)
            system = add_diagonal(self._likelihood.hessian_dot(self._K), 1)
            self._inverse = np.linalg.inv(system)
        fitted = self._K @ self.dual
        if refresh:
            pull = self._likelihood.hessian_dot(self.risk - self.offset) - self._likelihood.gradient
            step = self._inverse @ pull - self.dual
        else:
            step = -self._inverse @ (self.cox.at(fitted + self.offset).gradient + self.dual)
        change = self._K @ step

        def objective(size: float) -> Any:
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
        return [block.Z.transposed_dot(self.dual) * block.variance for block in self.blocks]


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

        coef, penalty = np.concatenate(self._coefs), self._penalties()
        parts = np.split(direction, self._starts()[1:])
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
