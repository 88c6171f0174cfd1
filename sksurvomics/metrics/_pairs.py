"""The one counter of comparable pairs, behind every rank-based score and test."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.kernels import kernel
from sksurvomics.core.outcome import Outcome
from sksurvomics.metrics._inputs import Floats

TIED = 1e-8  # risks this close are tied, as in scikit-survival
_JOINS, _LEADS, _LEAVES = 1, 0, -1


class Pairs:
    """The comparable pairs of an outcome, sorted once and then scored against any risk.

    Patient i leads a pair with partner j if they share a stratum, i has the event, and j is at
    risk then and does not have it at that very time. A partner who had a competing cause stays
    at risk for good. A pair weighs the product of its patients' weights.

    Going back through the times of a stratum, each patient joins the partners at their own time
    and leaves at their entry. These steps are listed once, and each count follows the list.
    """

    def __init__(self, outcome: Outcome):
        if (cause := outcome.cause_of_interest) is not None:
            event = outcome.of_cause(cause).event
            time = np.where(outcome.event & ~event, np.finfo(float).max, outcome.time)
            outcome = replace(outcome, event=event, time=time, cause=None)
        elif outcome.cause is not None:
            raise ValueError("y has competing causes. Choose one with cause=.")
        self.weight = outcome.weight
        self._patients, self._actions = _steps(tuple(outcome.risk_sets), outcome.event)

    def ranks(self, risk: Floats) -> NDArray[np.int32]:
        """Return each patient's rank, and the ranks that their ties start at and end before."""
        risk = np.asarray(risk, dtype=np.float64)
        return _tie_ranges(risk, np.argsort(risk))

    def count(
        self, ranks: NDArray[np.int32], lead: Floats | None = None, partner: Floats | None = None
    ) -> tuple[float, float]:
        """Return the weight of the concordant pairs, and of all pairs.

        ``lead[i] * partner[j]``, such as the copies in a resample, multiplies a pair's weight.
        """
        lead, partner = self._weighted(lead), self._weighted(partner)
        concordant, total = _sweep(self._patients, self._actions, ranks, lead, partner, True)
        return float(concordant.sum()), float(total.sum())

    def count_by_patient(self, ranks: NDArray[np.int32], weight: Floats | None = None) -> Floats:
        """Return the weight of the concordant pairs that each patient is in, as either member."""
        return self._by_patient(ranks, self._weighted(weight))[0]

    def influence(self, ranks: NDArray[np.int32]) -> Floats:
        """Return each row's part in the error of C: the derivative of C in its log weight.

        The sum of squares is the variance of C if every row is one independent patient. For rows
        that belong together, add their values first.
        """
        concordant, total = self._by_patient(ranks, self.weight)
        return (concordant - total * concordant.sum() / total.sum()) / (total.sum() / 2)

    def __len__(self) -> int:
        """Return the number of comparable pairs, among patients of positive weight."""
        counted = (self.weight > 0).astype(np.float64)
        ranks = self.ranks(counted)
        return int(_sweep(self._patients, self._actions, ranks, counted, counted, True)[1].sum())

    def _weighted(self, factor: Floats | None) -> Floats:
        return self.weight if factor is None else self.weight * factor

    def _by_patient(self, ranks: NDArray[np.int32], weight: Floats) -> tuple[Floats, Floats]:
        below, partners = _sweep(self._patients, self._actions, ranks, weight, weight, True)
        leads_below, leads = _sweep(self._patients, self._actions, ranks, weight, weight, False)
        return below + leads - leads_below, partners + leads


@kernel
def _steps(sets: tuple, event: NDArray[np.bool_]) -> tuple[NDArray[np.uint32], NDArray[np.int8]]:
    """Return who acts at each step, latest time first, and whether they join, lead or leave."""
    order, starts, ends_stratum, _, entrants, entrant_starts = sets
    size = 3 * len(order) + 1
    # Narrow types keep a count within the processor's cache, and speed the bootstrap by a tenth.
    patients, actions = np.empty(size, np.uint32), np.empty(size, np.int8)
    step, stratum_end = 0, len(order)
    for k in range(len(ends_stratum) - 1, -1, -1):
        # At one time the censored join, the events lead, the events join, and the entrants leave.
        for has_event, action in (False, _JOINS), (True, _LEADS), (True, _JOINS):
            for at in range(starts[k], starts[k + 1]):
                patients[step], actions[step] = order[at], action
                step += event[order[at]] == has_event
        if k == 0:  # nothing is counted before the first time
            break
        if len(entrants):
            for at in range(entrant_starts[k], entrant_starts[k + 1]):
                patients[step], actions[step], step = entrants[at], _LEAVES, step + 1
        elif ends_stratum[k - 1]:
            for at in range(starts[k], stratum_end):
                patients[step], actions[step], step = order[at], _LEAVES, step + 1
            stratum_end = starts[k]
    return patients[:step], actions[:step]


@kernel
def _tie_ranges(risk: Floats, by_risk: NDArray[np.intp]) -> NDArray[np.int32]:
    n = len(risk)
    ordered = risk[by_risk]
    ranks = np.empty((n, 3), np.int32)
    low = high = 0
    for rank in range(n):
        while ordered[rank] - ordered[low] > TIED:
            low += 1
        while high < n and ordered[high] - ordered[rank] <= TIED:
            high += 1
        i = by_risk[rank]
        ranks[i, 0], ranks[i, 1], ranks[i, 2] = rank, low, high
    return ranks


@kernel
def _below(tree: Floats, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank &= rank - 1
    return total


@kernel
def _sweep(
    patients: NDArray[np.uint32],
    actions: NDArray[np.int8],
    ranks: NDArray[np.int32],
    own_weight: Floats,
    weight: Floats,
    as_lead: bool,
) -> tuple[Floats, Floats]:
    """Return the weight of each patient's pairs with somebody of lower risk, and of all of them.

    These are the pairs that the patient leads or, with the steps reversed, those in which they
    are the partner. The other members' weights are kept by rank in a Fenwick tree, so that a step
    takes O(log n) time. Skipping weights of 0 slows the bootstrap, whose zeros fall at random.
    """
    n = len(weight)
    tree, below, total = np.zeros(n + 1), np.zeros(n), np.zeros(n)
    held, n_held = 0.0, 0
    for k in range(len(patients)):
        step = k if as_lead else len(patients) - 1 - k
        i, action = patients[step], actions[step]
        sign = -1 if action == _LEAVES else 1
        if (action == _LEADS) == as_lead:
            if n_held:  # an empty tree may still hold rounding errors
                lower = _below(tree, ranks[i, 1])
                if ranks[i, 2] > ranks[i, 1] + 1:
                    lower = 0.5 * (lower + _below(tree, ranks[i, 2]))
                below[i] += sign * own_weight[i] * lower
                total[i] += sign * own_weight[i] * held
        else:
            change, rank = sign * weight[i], ranks[i, 0] + 1
            held, n_held = held + change, n_held + sign * (weight[i] > 0)
            while rank <= n:
                tree[rank] += change
                rank += rank & -rank
    return below, total
