"""The Cox partial likelihood in NumPy: value, gradient and Hessian in the linear predictor.

Sums over risk sets run backwards through time, and each is scaled by its largest risk, so that
nothing overflows and no sum vanishes. With delayed entry, a patient also leaves the running sum
again. Where that would cancel its leading digits, the sum starts afresh from those who remain.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.kernels import kernel
from sksurvomics.core.outcome import Outcome

Floats = NDArray[np.float64]

# Columns of the per-time table that `scan` fills.
_PEAK, _LINK, _TOTAL, _HAZARD, _TIED, _SQUARE, _CROSS, _TIED_SQUARE = range(8)
_CANCELLED = 1e-5  # a running sum this far below all that was added to it starts afresh


class PartialLikelihood:
    """Cox's partial likelihood of an outcome, ready for repeated evaluation.

    Parameters
    ----------
    outcome : Outcome
        With positive weights.
    ties : {"efron", "breslow"}, default="efron"
        Weighted Efron ties follow R's survival: tied events share their mean weight.

    Attributes
    ----------
    event, time, weight, strata : ndarray of shape (n,)
        Those of the outcome.
    """

    def __init__(self, outcome: Outcome, ties: str = "efron"):
        self.outcome, self.ties = outcome, ties
        self.event, self.time = np.ascontiguousarray(outcome.event), outcome.time
        self.weight, self.strata = np.ascontiguousarray(outcome.weight), outcome.strata

    def __len__(self) -> int:
        return len(self.time)

    @property
    def packed(self) -> tuple[Any, ...]:
        """The arrays that compiled code needs."""
        return *self.outcome.risk_sets, self.event, self.weight, self.ties == "efron"

    def rows(self, which: NDArray[Any]) -> "PartialLikelihood":
        """Return the likelihood of some patients, by mask or position."""
        return PartialLikelihood(self.outcome.rows(which), self.ties)

    def at(self, risk: NDArray[Any]) -> "Likelihood":
        """Evaluate the likelihood at these log hazard ratios."""
        return Likelihood(self, np.ascontiguousarray(risk, dtype=np.float64))


class Likelihood:
    """The summed negative log partial likelihood at one linear predictor.

    Attributes
    ----------
    loss : float
    gradient : ndarray of shape (n,)
        Minus the weighted martingale residuals.
    expected : ndarray of shape (n,)
        Expected events; as a diagonal matrix it bounds the Hessian from above.
    """

    def __init__(self, cox: PartialLikelihood, risk: Floats):
        self._cox, self._sets = cox, cox.packed
        self._relative, self.expected, self._table = workspace(self._sets)
        self.loss, self._moves = scan(self._sets, risk, self._relative, self.expected, self._table)
        self.gradient = self.expected - cox.weight * cox.event

    def hessian_dot(self, matrix: NDArray[Any]) -> Floats:
        """Multiply a vector or an n × m matrix by the exact Hessian, in O(nm)."""
        columns = np.ascontiguousarray(matrix, dtype=np.float64).reshape(len(matrix), -1)
        out = self.expected[:, None] * columns
        _hessian_dot(self._sets, self._relative, self._table, self._moves, columns, out)
        return out.reshape(matrix.shape)

    def hessian_diagonal(self) -> Floats:
        """Return the Hessian's diagonal."""
        who, amount, bounds = self._moves
        table, squares = self._table, np.empty(len(self.expected))
        link, step = table[:, _LINK] ** 2, table[:, _SQUARE].copy()
        tied = 2 * table[:, _CROSS] - table[:, _TIED_SQUARE]
        moves = who, amount * np.abs(amount), bounds
        _accumulate(self._sets, self._relative**2, moves, link, step, tied, squares)
        return self.expected - squares

    def weighted_expected(self, factor: Floats) -> Floats:
        """Return ``expected``, with each distinct time weighted by a factor of 0 or more."""
        table, out = self._table, np.empty(len(self.expected))
        step, tied = factor * table[:, _HAZARD], factor * table[:, _TIED]
        link = table[:, _LINK].copy()
        _accumulate(self._sets, self._relative, self._moves, link, step, tied, out)
        return out

    def log_hazard(self) -> Floats:
        """Return the log of Breslow's hazard step at each distinct time of each stratum."""
        cox, sets = self._cox, self._cox.outcome.risk_sets
        events = np.add.reduceat((cox.weight * cox.event)[sets.order], sets.starts[:-1])
        with np.errstate(divide="ignore"):
            return np.log(events / self._table[:, _TOTAL]) - self._table[:, _PEAK]


@kernel
def workspace(sets: tuple) -> tuple[Floats, Floats, Floats]:
    """Allocate what `scan` fills."""
    return np.empty(len(sets[0])), np.empty(len(sets[0])), np.empty((len(sets[2]), 8))


@kernel
def _set_scales(sets: tuple, risk: Floats, table: Floats) -> tuple:
    """Fill in each time's largest risk, and the factor that carries over the next time's sums.

    Returns the moves that delayed entry needs: at time k, patient ``who[m]`` is added to the
    sums with the signed weight ``amount[m]``, for m in ``range(bounds[k + 1], bounds[k])``.
    """
    order, starts, ends_stratum, first, entrants, entrant_starts, _, weight, _ = sets
    delayed = len(first) > 0
    who, amount = np.empty(len(first), np.intp), np.empty(len(first))
    bounds = np.zeros(len(table) + 1, np.intp)
    peak, total, added, n_at_risk, m = -np.inf, 0.0, 0.0, 0, 0
    for k in range(len(table) - 1, -1, -1):
        afresh = ends_stratum[k]
        if afresh:
            peak, n_at_risk = -np.inf, 0
        elif delayed:
            if m + n_at_risk > len(who):
                who, amount = np.concatenate((who, who)), np.concatenate((amount, amount))
            for at in range(entrant_starts[k + 1], entrant_starts[k + 2]):
                i = entrants[at]
                who[m], amount[m] = i, -weight[i] * np.exp(risk[i] - peak)
                total, n_at_risk, m = total + amount[m], n_at_risk - 1, m + 1
            afresh = not total > _CANCELLED * added
            if afresh:
                m, at, peak = bounds[k + 1], starts[k + 1], -np.inf
                while m < bounds[k + 1] + n_at_risk:
                    if first[order[at]] <= k:
                        who[m], peak, m = order[at], max(peak, risk[order[at]]), m + 1
                    at += 1
                for move in range(bounds[k + 1], m):
                    amount[move] = weight[who[move]] * np.exp(risk[who[move]] - peak)
        later = peak
        for at in range(starts[k], starts[k + 1]):
            peak = max(peak, risk[order[at]])
        link = 1.0 if later == peak else np.exp(later - peak)
        table[k, _PEAK], table[k, _LINK], bounds[k] = peak, 0.0 if afresh else link, m
        if delayed:
            total, added = total * table[k, _LINK], added * table[k, _LINK]
            joined = 0.0
            for move in range(bounds[k + 1], m):
                amount[move] *= link
                joined += amount[move] * afresh
            for at in range(starts[k], starts[k + 1]):
                joined += weight[order[at]] * np.exp(risk[order[at]] - peak)
            total, added = total + joined, added + joined
            n_at_risk += starts[k + 1] - starts[k]
    return who, amount, bounds


@kernel
def scan(sets: tuple, risk: Floats, relative: Floats, expected: Floats, table: Floats) -> tuple:
    """Fill in relative risks, expected events and the per-time sums; return loss and moves."""
    order, starts, _, _, _, _, event, weight, efron = sets
    moves = _set_scales(sets, risk, table)
    _, amount, bounds = moves
    loss, total = 0.0, 0.0
    for k in range(len(table) - 1, -1, -1):
        peak = table[k, _PEAK]
        total *= table[k, _LINK]
        for move in range(bounds[k + 1], bounds[k]):
            total += amount[move]
        count, tied, tied_weight = 0, 0.0, 0.0
        for at in range(starts[k], starts[k + 1]):
            i = order[at]
            relative[i] = weight[i] * np.exp(risk[i] - peak)
            total += relative[i]
            if event[i]:
                count += 1
                tied += relative[i]
                tied_weight += weight[i]
                loss -= weight[i] * (risk[i] - peak)
        for column in range(_HAZARD, 8):
            table[k, column] = 0.0
        table[k, _TOTAL] = total
        steps = count if efron else min(count, 1)
        for step in range(steps):
            share, gone = tied_weight / steps, step / steps
            inverse = 1 / (total - gone * tied)
            loss -= share * np.log(inverse)
            table[k, _HAZARD] += share * inverse
            table[k, _TIED] += share * inverse * gone
            table[k, _SQUARE] += share * inverse**2
            table[k, _CROSS] += share * inverse**2 * gone
            table[k, _TIED_SQUARE] += share * (inverse * gone) ** 2
    _accumulate(
        sets, relative, moves, table[:, _LINK], table[:, _HAZARD], table[:, _TIED], expected
    )
    return loss, moves


@kernel
def _accumulate(
    sets: tuple,
    relative: Floats,
    moves: tuple,
    link: Floats,
    step: Floats,
    tied: Floats,
    out: Floats,
) -> None:
    """Add up relative risk × ``step`` over each patient's times at risk, less a tie's share."""
    order, starts, event = sets[0], sets[1], sets[6]
    who, amount, bounds = moves
    out[:] = 0.0
    running = 0.0
    for k in range(len(link)):
        running += step[k]
        for move in range(bounds[k + 1], bounds[k]):
            out[who[move]] += amount[move] * running
        for at in range(starts[k], starts[k + 1]):
            i = order[at]
            out[i] = max(out[i] + relative[i] * (running - event[i] * tied[k]), 0.0)
        running *= link[k]


@kernel
def _hessian_dot(
    sets: tuple, relative: Floats, table: Floats, moves: tuple, matrix: Floats, out: Floats
) -> None:
    """Add the off-diagonal part of the Hessian, times ``matrix``, to ``out``."""
    order, starts, event = sets[0], sets[1], sets[6]
    who, amount, bounds = moves
    width = matrix.shape[1]
    at_risk, tied = np.zeros(width), np.zeros(width)
    pull = np.zeros((np.count_nonzero(table[:, _HAZARD]), width))
    row = len(pull)
    for k in range(len(table) - 1, -1, -1):
        _scale(at_risk, table[k, _LINK])
        for move in range(bounds[k + 1], bounds[k]):
            _add(at_risk, amount[move], matrix[who[move]])
        for at in range(starts[k], starts[k + 1]):
            _add(at_risk, relative[order[at]], matrix[order[at]])
        if table[k, _HAZARD]:
            row -= 1
            _add(pull[row], table[k, _SQUARE], at_risk)
        if table[k, _CROSS]:
            _scale(tied, 0.0)
            for at in range(starts[k], starts[k + 1]):
                _add(tied, relative[order[at]] * event[order[at]], matrix[order[at]])
            _add(pull[row], -table[k, _CROSS], tied)
            for at in range(starts[k], starts[k + 1]):
                i = order[at]
                _add(out[i], relative[i] * event[i] * table[k, _CROSS], at_risk)
                _add(out[i], -relative[i] * event[i] * table[k, _TIED_SQUARE], tied)
    running = np.zeros(width)
    for k in range(len(table)):
        if table[k, _HAZARD]:
            _add(running, 1.0, pull[row])
            row += 1
        for move in range(bounds[k + 1], bounds[k]):
            _add(out[who[move]], -amount[move], running)
        for at in range(starts[k], starts[k + 1]):
            _add(out[order[at]], -relative[order[at]], running)
        _scale(running, table[k, _LINK])


@kernel
def _add(target: Floats, factor: float, source: Floats) -> None:
    if factor != 0:
        for j in range(len(target)):
            target[j] += factor * source[j]


@kernel
def _scale(target: Floats, factor: float) -> None:
    if factor != 1:
        for j in range(len(target)):
            target[j] *= factor
