"""The Cox partial likelihood in NumPy: value, gradient and Hessian in the linear predictor.

Sums over risk sets run backwards through time, and each is scaled by its largest risk, so that
nothing overflows and no sum vanishes. With delayed entry, a patient also leaves the running sum
again. Where that would cancel its leading digits, the sum starts afresh from those who remain.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.kernels import kernel
from sksurvomics.core.outcome import Outcome

Floats = NDArray[np.float64]

# Columns of the per-time table that `scan` fills.
_PEAK, _LINK, _TOTAL, _HAZARD, _TIED, _SQUARE, _CROSS, _TIED_SQUARE = range(8)
_AT_RISK, _EVENTS, _RUNNING = map(np.intp, range(3))  # rows of the Hessian's running sums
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
        self._relative, _, self._table = workspace.interpreted(self._sets)
        # The steps of `scan`, one by one: a fit then compiles only those that it needs.
        if cox.outcome.entry is None:
            _set_scales(self._sets, risk, self._table)
            self._moves = _no_moves.interpreted(self._table)
        else:
            self._moves = _set_scales_with_entry(self._sets, risk, self._table)
        self.loss: float = _sum_risk_sets(
            self._sets, risk, self._moves, self._relative, self._table
        )
        self.expected = self._over_time_at_risk(self._table[:, _HAZARD], self._table[:, _TIED])
        self.gradient = self.expected - cox.weight * cox.event

    def hessian_dot(self, matrix: NDArray[Any]) -> Floats:
        """Multiply a vector or an n × m matrix by the exact Hessian, in O(nm)."""
        columns = np.ascontiguousarray(matrix, dtype=np.float64).reshape(len(matrix), -1)
        out = self.expected[:, None] * columns
        work = np.zeros((3 + np.count_nonzero(self._table[:, _HAZARD]), columns.shape[1]))
        _hessian_dot(self._sets, self._relative, self._table, self._moves, columns, work, out)
        return out.reshape(matrix.shape)

    def score_residuals(self, matrix: NDArray[Any]) -> Floats:
        """Return each row's share of the score of an n × m matrix's coefficients."""
        cox, columns = self._cox, np.ascontiguousarray(matrix, dtype=np.float64)
        means, work = np.zeros_like(columns), np.zeros((2, columns.shape[1]))
        _event_means(self._sets, self._relative, self._table, self._moves, columns, work, means)
        return (cox.weight * cox.event)[:, None] * (columns - means) - self.hessian_dot(columns)

    def hessian_diagonal(self) -> Floats:
        """Return the Hessian's diagonal."""
        table = self._table
        tied = 2 * table[:, _CROSS] - table[:, _TIED_SQUARE]
        return self.expected - self._over_time_at_risk(table[:, _SQUARE], tied, power=2)

    def weighted_expected(self, factor: Floats) -> Floats:
        """Return ``expected``, with each distinct time weighted by a factor of 0 or more."""
        table = self._table
        return self._over_time_at_risk(factor * table[:, _HAZARD], factor * table[:, _TIED])

    def _over_time_at_risk(self, step: Floats, tied: Floats, power: int = 1) -> Floats:
        who, amount, bounds = self._moves
        used = amount[: bounds[0]]  # the rest of the buffer was never written
        moves = who, used * np.abs(used) ** (power - 1), bounds
        link, out = self._table[:, _LINK] ** power, np.zeros(len(self._relative))
        _accumulate(self._sets, self._relative**power, moves, link, step.copy(), tied.copy(), out)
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
def scan(sets: tuple, risk: Floats, relative: Floats, expected: Floats, table: Floats) -> float:
    """Return the loss, and fill in relative risks, expected events and the per-time sums."""
    if len(sets[3]):
        moves = _set_scales_with_entry(sets, risk, table)
    else:
        _set_scales(sets, risk, table)
        moves = _no_moves(table)
    loss = _sum_risk_sets(sets, risk, moves, relative, table)
    expected[:] = 0.0
    _accumulate(
        sets, relative, moves, table[:, _LINK], table[:, _HAZARD], table[:, _TIED], expected
    )
    return loss


@kernel
def _no_moves(table: Floats) -> tuple:
    return np.empty(0, np.intp), np.empty(0), np.zeros(len(table) + 1, np.intp)


@kernel
def _set_scales(sets: tuple, risk: Floats, table: Floats) -> None:
    """Fill in each time's largest risk, and the factor that carries over the next time's sums."""
    order, starts, ends_stratum = sets[0], sets[1], sets[2]
    peak = -np.inf
    for k in range(len(table) - 1, -1, -1):
        later = peak = -np.inf if ends_stratum[k] else peak
        for at in range(starts[k], starts[k + 1]):
            peak = risk[order[at]] if risk[order[at]] > peak else peak
        table[k, _PEAK], table[k, _LINK] = peak, 1.0 if later == peak else math.exp(later - peak)


@kernel
def _set_scales_with_entry(sets: tuple, risk: Floats, table: Floats) -> tuple:
    """Do the same where patients also leave the sums.

    Returns the moves that delayed entry needs: at time k, patient ``who[m]`` is added to the
    sums with the signed weight ``amount[m]``, for m in ``range(bounds[k + 1], bounds[k])``.
    """
    order, starts, ends_stratum, first, entrants, entrant_starts, _, weight, _ = sets
    who, amount = np.empty(len(first), np.intp), np.empty(len(first))
    bounds = np.zeros(len(table) + 1, np.intp)
    peak, total, added, n_at_risk, m = -np.inf, 0.0, 0.0, 0, 0
    for k in range(len(table) - 1, -1, -1):
        afresh = ends_stratum[k]
        if afresh:
            peak, n_at_risk = -np.inf, 0
        else:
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
def _sum_risk_sets(
    sets: tuple, risk: Floats, moves: tuple, relative: Floats, table: Floats
) -> float:
    """Return the loss, and fill in relative risks and the per-time sums."""
    order, starts, _, _, _, _, event, weight, efron = sets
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
            relative[i] = weight[i] * math.exp(risk[i] - peak)
            total += relative[i]
            if event[i]:
                count += 1
                tied += relative[i]
                tied_weight += weight[i]
                loss -= weight[i] * (risk[i] - peak)
        for column in range(_HAZARD, 8):
            table[k, column] = 0.0
        table[k, _TOTAL] = total
        steps = count if efron or count == 0 else 1
        for step in range(steps):
            share, gone = tied_weight / steps, step / steps
            inverse = 1 / (total - gone * tied)
            loss -= share * math.log(inverse)
            table[k, _HAZARD] += share * inverse
            table[k, _TIED] += share * inverse * gone
            table[k, _SQUARE] += share * inverse * inverse
            table[k, _CROSS] += share * inverse * inverse * gone
            table[k, _TIED_SQUARE] += share * inverse * inverse * gone * gone
    return loss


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
    running = 0.0
    for k in range(len(link)):
        running += step[k]
        for move in range(bounds[k + 1], bounds[k]):
            out[who[move]] += amount[move] * running
        for at in range(starts[k], starts[k + 1]):
            i = order[at]
            total = out[i] + relative[i] * (running - event[i] * tied[k])
            out[i] = 0.0 if total < 0 else total
        running *= link[k]


@kernel
def _hessian_dot(
    sets: tuple,
    relative: Floats,
    table: Floats,
    moves: tuple,
    matrix: Floats,
    work: Floats,
    out: Floats,
) -> None:
    """Add the off-diagonal part of the Hessian, times ``matrix``, to ``out``.

    ``work`` is zeros: a row for each of three running sums, then one for each event time.
    """
    order, starts, event = sets[0], sets[1], sets[6]
    who, amount, bounds = moves
    width, row = matrix.shape[1], len(work)
    for k in range(len(table) - 1, -1, -1):
        link, square, cross = table[k, _LINK], table[k, _SQUARE], table[k, _CROSS]
        for j in range(width if link != 1 else 0):
            work[_AT_RISK, j] *= link
        for move in range(bounds[k + 1], bounds[k]):
            _add(work, _AT_RISK, amount[move], matrix, who[move])
        for at in range(starts[k], starts[k + 1]):
            _add(work, _AT_RISK, relative[order[at]], matrix, order[at])
        if table[k, _HAZARD]:
            row -= 1
            _add(work, row, square, work, _AT_RISK)
        if cross:
            for j in range(width):
                work[_EVENTS, j] = 0.0
            for at in range(starts[k], starts[k + 1]):
                _add(work, _EVENTS, relative[order[at]] * event[order[at]], matrix, order[at])
            _add(work, row, -cross, work, _EVENTS)
            for at in range(starts[k], starts[k + 1]):
                i = order[at]
                _add(out, i, relative[i] * event[i] * cross, work, _AT_RISK)
                _add(out, i, -relative[i] * event[i] * table[k, _TIED_SQUARE], work, _EVENTS)
    for k in range(len(table)):
        if table[k, _HAZARD]:
            _add(work, _RUNNING, 1.0, work, row)
            row += 1
        for move in range(bounds[k + 1], bounds[k]):
            _add(out, who[move], -amount[move], work, _RUNNING)
        for at in range(starts[k], starts[k + 1]):
            _add(out, order[at], -relative[order[at]], work, _RUNNING)
        link = table[k, _LINK]
        for j in range(width if link != 1 else 0):
            work[_RUNNING, j] *= link


@kernel
def _event_means(
    sets: tuple,
    relative: Floats,
    table: Floats,
    moves: tuple,
    matrix: Floats,
    work: Floats,
    out: Floats,
) -> None:
    """Write to each event's row the mean row of its risk set, with Efron's allowance for ties."""
    order, starts, event, weight = sets[0], sets[1], sets[6], sets[7]
    who, amount, bounds = moves
    for k in range(len(table) - 1, -1, -1):
        for j in range(matrix.shape[1]):
            work[_AT_RISK, j] *= table[k, _LINK]
            work[_EVENTS, j] = 0.0
        for move in range(bounds[k + 1], bounds[k]):
            _add(work, _AT_RISK, amount[move], matrix, who[move])
        tied = 0.0
        for i in order[starts[k] : starts[k + 1]]:
            _add(work, _AT_RISK, relative[i], matrix, i)
            _add(work, _EVENTS, relative[i] * event[i], matrix, i)
            tied += weight[i] * event[i]
        for i in order[starts[k] : starts[k + 1]]:
            if event[i]:
                _add(out, i, table[k, _HAZARD] / tied, work, _AT_RISK)
                _add(out, i, -table[k, _TIED] / tied, work, _EVENTS)


@kernel
def _add(target: Floats, i: int, factor: float, source: Floats, k: int) -> None:
    """Add a multiple of one matrix's row to another's."""
    if factor != 0:
        for j in range(target.shape[1]):
            target[i, j] += factor * source[k, j]
