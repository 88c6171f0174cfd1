"""The Cox partial likelihood in NumPy: value, gradient and Hessian in the linear predictor.

Each risk set is scaled by its own largest risk, so nothing overflows and no sum vanishes.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics._compile import kernel

Floats = NDArray[np.float64]

# Rows of the per-time table that `scan` fills.
_PEAK, _LINK, _TOTAL, _HAZARD, _TIED, _SQUARE, _CROSS, _TIED_SQUARE = range(8)


class RiskSets:
    """Outcomes grouped by stratum and time, ready for repeated evaluation.

    Parameters
    ----------
    event, time : ndarray of shape (n,)
        Checked outcomes.
    weight : ndarray of shape (n,), optional
        Positive weights.
    strata : ndarray of int, optional
        Stratum codes.
    ties : {"efron", "breslow"}, default="efron"
        Weighted Efron ties follow R's survival: tied events share their mean weight.
    """

    def __init__(
        self,
        event: NDArray[np.bool_],
        time: Floats,
        weight: Floats | None = None,
        strata: NDArray[np.intp] | None = None,
        ties: str = "efron",
    ):
        self.event, self.time, self.ties = np.ascontiguousarray(event), time, ties
        self.weight = np.ones(len(time)) if weight is None else weight
        self.strata = np.zeros(len(time), dtype=np.intp) if strata is None else strata
        self.order = np.lexsort((time, self.strata))
        time, strata = time[self.order], self.strata[self.order]
        new_stratum = strata[1:] != strata[:-1]
        breaks = np.flatnonzero(new_stratum | (time[1:] != time[:-1]))
        self.starts = np.concatenate([[0], breaks + 1, [len(time)]])
        self.ends_stratum = np.append(new_stratum[breaks], True)

    def __len__(self) -> int:
        return len(self.time)

    @property
    def packed(self) -> tuple[Any, ...]:
        """The arrays that compiled code needs."""
        efron = self.ties == "efron"
        return self.order, self.starts, self.ends_stratum, self.event, self.weight, efron

    def rows(self, which: NDArray[Any]) -> "RiskSets":
        """Return the risk sets of some patients, by mask or position."""
        parts = self.event, self.time, self.weight, self.strata
        event, time, weight, strata = (part[which] for part in parts)
        return RiskSets(event, time, weight, strata, self.ties)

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

    def __init__(self, sets: RiskSets, risk: Floats):
        self._sets = sets
        self._relative, self.expected, self._table = workspace(sets.packed)
        self.loss: float = scan(sets.packed, risk, self._relative, self.expected, self._table)
        self.gradient = self.expected - sets.weight * sets.event

    def hessian_dot(self, matrix: NDArray[Any]) -> Floats:
        """Multiply a vector or an n × m matrix by the exact Hessian, in O(nm)."""
        columns = np.ascontiguousarray(matrix, dtype=np.float64).reshape(len(matrix), -1)
        out = np.empty_like(columns)
        _hessian_dot(self._sets.packed, self._relative, self.expected, self._table, columns, out)
        return out.reshape(matrix.shape)

    def log_hazard(self) -> Floats:
        """Return the log of Breslow's hazard step at each distinct time of each stratum."""
        sets = self._sets
        events = np.add.reduceat((sets.weight * sets.event)[sets.order], sets.starts[:-1])
        with np.errstate(divide="ignore"):
            return np.log(events / self._table[:, _TOTAL]) - self._table[:, _PEAK]


@kernel
def workspace(sets: tuple) -> tuple[Floats, Floats, Floats]:
    """Allocate what `scan` fills."""
    return np.empty(len(sets[0])), np.empty(len(sets[0])), np.empty((len(sets[2]), 8))


@kernel
def scan(sets: tuple, risk: Floats, relative: Floats, expected: Floats, table: Floats) -> float:
    """Return the loss, and fill in relative risks, expected events and the per-time sums."""
    order, starts, ends_stratum, event, weight, efron = sets
    loss, total, peak = 0.0, 0.0, -np.inf
    for k in range(len(table) - 1, -1, -1):
        later = -np.inf if ends_stratum[k] else peak
        peak = later
        for at in range(starts[k], starts[k + 1]):
            peak = max(peak, risk[order[at]])
        link = 1.0 if later == peak else np.exp(later - peak)
        total *= link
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
        table[k, _PEAK], table[k, _LINK], table[k, _TOTAL] = peak, link, total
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
    hazard = 0.0
    for k in range(len(table)):
        hazard += table[k, _HAZARD]
        for at in range(starts[k], starts[k + 1]):
            i = order[at]
            expected[i] = relative[i] * (hazard - event[i] * table[k, _TIED])
        hazard *= table[k, _LINK]
    return loss


@kernel
def _hessian_dot(
    sets: tuple, relative: Floats, expected: Floats, table: Floats, matrix: Floats, out: Floats
) -> None:
    order, starts, _, event, _, _ = sets
    width = matrix.shape[1]
    at_risk, tied = np.zeros(width), np.zeros(width)
    pull = np.empty((np.count_nonzero(table[:, _HAZARD]), width))
    row = len(pull)
    for k in range(len(table) - 1, -1, -1):
        if table[k, _LINK] != 1:
            at_risk *= table[k, _LINK]
        tied[:] = 0
        for at in range(starts[k], starts[k + 1]):
            i = order[at]
            _add(at_risk, relative[i], matrix[i])
            _add(tied, relative[i] * event[i], matrix[i])
            out[i] = 0
            _add(out[i], expected[i], matrix[i])
        if table[k, _HAZARD]:
            row -= 1
            pull[row] = 0
            _add(pull[row], table[k, _SQUARE], at_risk)
            _add(pull[row], -table[k, _CROSS], tied)
            for at in range(starts[k], starts[k + 1]):
                i = order[at]
                _add(out[i], relative[i] * event[i] * table[k, _CROSS], at_risk)
                _add(out[i], -relative[i] * event[i] * table[k, _TIED_SQUARE], tied)
    running = np.zeros(width)
    for k in range(len(table)):
        if table[k, _HAZARD]:
            running += pull[row]
            row += 1
        for at in range(starts[k], starts[k + 1]):
            _add(out[order[at]], -relative[order[at]], running)
        if table[k, _LINK] != 1:
            running *= table[k, _LINK]


@kernel
def _add(target: Floats, factor: float, source: Floats) -> None:
    if factor != 0:
        for j in range(len(target)):
            target[j] += factor * source[j]
