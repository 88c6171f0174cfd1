"""Elastic-net Cox regression by coordinate descent on working sets.

Strong rules (Tibshirani et al., 2012) guess the working set and a full gradient checks it.
Sweeps are sped up by momentum with restarts, and exact Newton steps finish the hard cases.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg

from sksurvomics.core.kernels import simd_kernel
from sksurvomics.cox._likelihood import Floats, PartialLikelihood, scan, workspace
from sksurvomics.cox._ridge import (
    MAX_SQUARE,
    SINGLE_TOL,
    Solution,
    add_diagonal,
    descend,
    dot,
    information,
    reach,
)


def elastic_net_path(
    Z: NDArray[Any],
    cox: PartialLikelihood,
    strengths: Floats,
    l1_ratio: float,
    factor: Floats,
    fixed: Floats,
    start: Floats,
    max_iter: int,
    tol: float,
) -> list[Solution]:
    """Solve for each of the decreasing ``strengths``, each from those before.

    The objective is the summed loss + strength·Σ factor·(l1_ratio·|β| + ½(1 − l1_ratio)·β²)
    + ½ Σ fixed·β². A solution stands once no coordinate would move the risks by ``tol``.
    """
    columns = np.ascontiguousarray(Z.T)
    # The full gradient only nominates columns, so single precision is enough for it.
    screen = columns.astype(np.float32, copy=False)
    if tol >= SINGLE_TOL:  # so it is for the sweeps, which then run twice as fast
        columns = screen
    coef = start.copy()
    slope = np.abs(dot(screen, cox.at(dot(Z, coef)).gradient))
    path: list[Solution] = []
    for k, strength in enumerate(strengths):
        l1 = strength * l1_ratio * factor
        l2 = strength * (1 - l1_ratio) * factor + fixed
        drop = strengths[k - 1] / strength if k else 1.0
        if k >= 2 and strengths[k - 2] > strengths[k - 1]:
            ahead = coef + reach(strengths, k) * (coef - path[-2].coef)
            coef = np.where(ahead * coef > 0, ahead, 0.0)
        working = (coef != 0) | (factor == 0)
        nominees = ~working & (slope >= max(2 - drop, 0.8) * l1)
        n_iter = 0
        while True:
            new = np.flatnonzero(nominees)
            if len(new) > (room := max(100, int(working.sum()))):
                new = new[np.argpartition(l1[new] / (slope[new] + 1e-300), room)[:room]]
            working[new] = True
            risk, steps, converged = _solve(
                columns, cox, np.flatnonzero(working), coef, l1, l2, max_iter, tol
            )
            n_iter += steps
            slope = np.abs(dot(screen, cox.at(risk).gradient))
            nominees = ~working & (slope > 0.999 * l1)
            if not converged or not nominees.any():
                break
        path.append(Solution(coef.copy(), n_iter, converged))
    return path


def _solve(
    columns: NDArray[Any],
    cox: PartialLikelihood,
    working: NDArray[np.intp],
    coef: Floats,
    l1: Floats,
    l2: Floats,
    max_iter: int,
    tol: float,
) -> tuple[Floats, int, bool]:
    """Optimise the working columns of ``coef`` in place, and return the risks."""
    for n_iter in range(1, max_iter + 1):
        risk, converged = _sweeps(columns, cox.packed, working, coef, l1, l2, tol)
        if converged or n_iter == max_iter:
            break
        if 0 < len(support := np.flatnonzero(coef)) <= MAX_SQUARE:
            Z = np.ascontiguousarray(columns[support].T, dtype=np.float64)
            for _ in range(3):
                coef[support] = _newton_step(Z, cox, coef[support], l1[support], l2[support])
    return risk, n_iter, converged


def _newton_step(Z: Floats, cox: PartialLikelihood, coef: Floats, l1: Floats, l2: Floats) -> Floats:
    """Minimise the quadratic model with signs held, dropping coefficients that share zero."""
    likelihood = cox.at(Z @ coef)
    hessian = add_diagonal(information(Z, likelihood), l2)
    add_diagonal(hessian, 1e-10 * hessian.diagonal().mean() + 1e-300)  # singular once saturated
    slope = Z.T @ likelihood.gradient + l2 * coef + l1 * np.sign(coef)
    free = np.flatnonzero(coef)
    try:
        factor = linalg.cho_factor(hessian[np.ix_(free, free)], check_finite=False)
    except (linalg.LinAlgError, ValueError):
        return coef
    inverse = linalg.cho_solve(factor, np.eye(len(free)), check_finite=False)
    target, step = coef.copy(), -inverse @ slope[free]
    for _ in free:
        with np.errstate(divide="ignore", invalid="ignore"):
            share = np.where((target[free] * step < 0) & (l1[free] > 0), -target[free] / step, 1)
        first = share.argmin()
        target[free] += min(share[first], 1) * step
        if share[first] >= 1:
            break
        # Holding one more coefficient at zero changes the inverse by rank one.
        pivot = inverse[first] / inverse[first, first]
        step = (1 - share[first]) * (step - step[first] * pivot)
        inverse -= np.outer(pivot, inverse[first])
        target[free[first]] = step[first] = inverse[first] = inverse[:, first] = 0

    def objective(size: float) -> Any:
        trial = coef + size * (target - coef)
        return cox.at(Z @ trial).loss + l1 @ np.abs(trial) + l2 @ trial**2 / 2

    return coef + descend(objective, objective(0)) * (target - coef)


@simd_kernel
def _penalty(beta: Floats, l1: Floats, l2: Floats) -> float:
    total = 0.0
    for a in range(len(beta)):
        total += l1[a] * abs(beta[a]) + 0.5 * l2[a] * beta[a] ** 2
    return total


@simd_kernel
def _predict(columns: NDArray[Any], working: NDArray[np.intp], beta: Floats) -> Floats:
    risk = np.zeros(columns.shape[1])
    for a in range(len(working)):
        if beta[a] != 0:
            column = columns[working[a]]
            for i in range(len(risk)):
                risk[i] += beta[a] * column[i]
    return risk


@simd_kernel
def _sweep(
    columns: NDArray[Any],
    working: NDArray[np.intp],
    beta: Floats,
    l1: Floats,
    l2: Floats,
    gradient: Floats,
    curvature: Floats,
    everything: bool,
    backwards: bool,
) -> tuple[Floats, float]:
    """Update each coordinate on a diagonal quadratic model; return the change in risk."""
    real = columns.dtype.type
    gradient, curvature = gradient.astype(real), curvature.astype(real)
    change, largest = np.zeros(len(gradient), real), 0.0
    for at in range(len(working)):
        a = len(working) - 1 - at if backwards else at
        if beta[a] == 0 and not everything:
            continue
        column = columns[working[a]]
        slope, second = real(0), real(0)
        for i in range(len(change)):
            weighted = curvature[i] * column[i]
            slope += gradient[i] * column[i] + weighted * change[i]
            second += weighted * column[i]
        pull = second * beta[a] - slope
        new = (
            np.sign(pull) * (abs(pull) - l1[a]) / (second + l2[a])
            if abs(pull) > l1[a] and second > 0
            else 0.0
        )
        if new != beta[a]:
            step, beta[a] = real(new - beta[a]), new
            largest = max(largest, second * step**2)
            for i in range(len(change)):
                change[i] += step * column[i]
    return change.astype(np.float64), np.sqrt(largest / curvature.sum())


@simd_kernel
def _sweeps(
    columns: NDArray[Any],
    sets: tuple,
    working: NDArray[np.intp],
    coef: Floats,
    l1: Floats,
    l2: Floats,
    tol: float,
) -> tuple[Floats, bool]:
    beta, l1, l2 = coef[working], l1[working], l2[working]
    observed = sets[6] * sets[7]
    relative, expected, table = workspace(sets)
    risk = _predict(columns, working, beta)
    value = scan(sets, risk, relative, expected, table) + _penalty(beta, l1, l2)
    last_beta, last_risk, streak = beta, risk, 0
    everything, converged = True, False
    for sweep in range(60 + len(beta)):  # about the cost of the Newton steps that follow
        push = streak / (streak + 3)
        start, start_risk = beta + push * (beta - last_beta), risk + push * (risk - last_risk)
        scan(sets, start_risk, relative, expected, table)
        new, gradient = start.copy(), expected - observed
        change, moved = _sweep(
            columns, working, new, l1, l2, gradient, expected, everything, sweep % 2 == 1
        )
        for _ in range(1 if streak else 40):
            trial = scan(sets, start_risk + change, relative, expected, table) + _penalty(
                new, l1, l2
            )
            lower = trial <= value + 1e-13 * (1 + abs(value))
            if lower:
                break
            new, change = (new + start) / 2, change / 2
        if lower:
            last_beta, last_risk = beta, risk
            beta, risk, value = new, start_risk + change, trial
        streak = streak + 1 if lower else 0
        if everything and moved < tol and lower:
            converged = True
            break
        everything = moved < tol or sweep % 5 == 0
    coef[working] = beta
    return risk, converged
