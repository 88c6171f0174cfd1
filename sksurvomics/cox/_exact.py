"""The posterior through square matrices, of the features or of the patients."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from sksurvomics.cox._likelihood import Floats, PartialLikelihood
from sksurvomics.cox._posterior import Block, Posterior
from sksurvomics.cox._ridge import add_diagonal, descend, gram, information, newton_step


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
            self._penalty = np.concatenate(
                [np.full(b.Z.shape[1], 1 / b.variance) for b in self.blocks]
            )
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
        return weighted - self._likelihood.hessian_dot(
            self.Z @ (self._covariance @ (self.Z.T @ weighted))
        )

    def coefs(self) -> list[Floats]:
        return np.split(self.coef, self._starts()[1:])

    def _starts(self) -> NDArray[np.intp]:
        return np.cumsum([0, *(block.Z.shape[1] for block in self.blocks[:-1])])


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
