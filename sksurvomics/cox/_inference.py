"""What the data can tell of a Cox model's coefficients, and how precisely."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from sksurvomics.cox._likelihood import Floats, Likelihood, PartialLikelihood
from sksurvomics.cox._ridge import information

_NO_INFORMATION = 1e-7  # per event, in a direction along which the columns have unit spread


def _informed_directions(Z: NDArray[Any], likelihood: Likelihood) -> tuple[Floats, Floats]:
    """Return the information's eigenvalues, 0 where they are negligible, and its eigenvectors."""
    values, vectors = np.linalg.eigh(information(np.asarray(Z, np.float64), likelihood))
    return values * (values > _NO_INFORMATION * likelihood.expected.sum()), vectors


def unidentified(Z: NDArray[Any], likelihood: Likelihood) -> Floats:
    """Return, as rows, the directions of standardised columns' coefficients that the data miss.

    The likelihood is flat along them: a column is set by the others or by the strata, or its
    coefficient has run off to infinity.
    """
    values, vectors = _informed_directions(Z, likelihood)
    flat = vectors.T[values == 0]
    return flat * (np.abs(flat) > 1e-4)


def coefficient_covariance(
    Z: NDArray[Any], cox: PartialLikelihood, risk: Floats, sampled: bool = True
) -> Floats:
    """Return the covariance of unpenalised coefficients, for the contrasts that are identified.

    With unequal weights, or a patient who counts twice, it is Lin and Wei's (1989) robust one.
    Where patients were ``sampled``, a heavily weighted one pulls the fit towards themself, so each
    residual is enlarged by its leverage.
    """
    outcome, likelihood = cox.outcome, cox.at(risk)
    spread = np.sqrt(np.einsum("ij,ij->j", Z, Z) / len(Z)) + 1e-300
    values, vectors = _informed_directions(Z / spread, likelihood)
    root = vectors[:, values > 0] / np.sqrt(values[values > 0]) * (spread > 1e-300)[:, None]
    root = root / spread[:, None]
    patients = outcome.patients
    once = np.bincount(patients, outcome.event).max() <= 1
    if once and not np.ptp(cox.weight) and (outcome.patient_weight <= cox.weight[0] * 1.001).all():
        return root @ root.T * cox.weight[0]
    members = sparse.csr_array((np.ones(len(Z)), (patients, np.arange(len(Z)))))
    whitened = Z @ root
    residuals = members @ likelihood.score_residuals(whitened)
    if sampled:
        leverage = members @ np.einsum("ij,ij->i", whitened, likelihood.hessian_dot(whitened))
        residuals /= 1 - leverage.clip(0, 0.75)[:, None]
    influence = residuals @ root.T
    return influence.T @ influence


def redundant_columns(Z: NDArray[Any], cox: PartialLikelihood) -> NDArray[np.bool_]:
    """Mark columns that the likelihood cannot tell from a mix of earlier ones."""
    Z = np.ascontiguousarray(Z, dtype=np.float64)
    likelihood = cox.at(np.zeros(len(Z)))
    rest = information(Z, likelihood)
    floor = 1e-10 * (likelihood.expected @ Z**2)
    redundant = np.zeros(len(rest), dtype=bool)
    for j in range(len(rest)):
        redundant[j] = rest[j, j] <= floor[j]
        if not redundant[j]:
            rest[j + 1 :, j + 1 :] -= np.outer(rest[j + 1 :, j], rest[j, j + 1 :] / rest[j, j])
    return redundant


def score_statistics(block: NDArray[Any], likelihood: Likelihood) -> Floats:
    """Return the signed score statistic, U / √I, of adding each column alone to the risk."""
    statistics = np.zeros(block.shape[1])
    width = max(64, 2**16 // len(block))
    for start in range(0, block.shape[1], width):
        Z = np.array(block[:, start : start + width], dtype=np.float64, order="C")
        Z -= Z[0]  # a constant column becomes exactly 0
        variance = np.einsum("ij,ij->j", Z, likelihood.hessian_dot(Z))
        usable = variance > 1e-10 * (likelihood.expected @ Z**2)
        statistics[start : start + width][usable] = -(likelihood.gradient @ Z)[usable] / np.sqrt(
            variance[usable]
        )
    return statistics
