"""The one counter of comparable pairs, behind every rank-based score and test."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.kernels import kernel
from sksurvomics.core.views import strata_codes

TIED = 1e-8  # risks this close are tied, as in scikit-survival


def check_risk(risk: ArrayLike, n_rows: int, name: str = "risk") -> NDArray[np.float64]:
    """Return one finite risk per patient."""
    values = np.asarray(risk, dtype=np.float64)
    if values.shape == (n_rows, 1):
        values = values[:, 0]
    if values.shape != (n_rows,):
        raise ValueError(
            f"{name} has shape {values.shape}; give one for each of {n_rows} patients."
        )
    if (bad := ~np.isfinite(values)).any():
        raise ValueError(
            f"{name} is missing or infinite for {bad.sum()} patient(s). Check the model's input."
        )
    return values


class Pairs:
    """The comparable pairs of an outcome, sorted once and then scored against any risk.

    Patient i leads a pair with j if they share a stratum, i has an event, and j is followed
    for longer or is censored at that very time.

    Attributes
    ----------
    order : ndarray
        Patients by stratum, then latest first, the censored ahead of events at one time.
    event, block, stratum : ndarray
        In that order: the status, a number shared by tied events, and the stratum.
    """

    def __init__(self, event: NDArray[np.bool_], time: NDArray[np.float64], strata: Any = None):
        codes = strata_codes(strata, len(event))
        self.order, self.block = _arrange(np.argsort(time), event, time, codes)
        self.event, self.stratum = event[self.order], codes[self.order]

    def ranks(self, risk: NDArray[np.float64]) -> NDArray[np.intp]:
        """Return, in ``order``, each rank and the ranks that its ties start at and end before."""
        risk = risk[self.order]
        return _tie_ranges(risk, np.argsort(risk))

    def count(
        self, ranks: NDArray[np.intp], lead: NDArray, partner: NDArray
    ) -> tuple[float, float]:
        """Return the concordant and the total weight; pair (i, j) weighs lead[i] * partner[j]."""
        return _count(
            self.event, self.block, self.stratum, ranks, lead[self.order], partner[self.order]
        )

    def count_by_patient(self, ranks: NDArray[np.intp]) -> NDArray[np.float64]:
        """Return the number of concordant pairs that each patient is in, in the input's order."""
        counts = np.empty(len(self.order))
        counts[self.order] = _count_by_patient(self.event, self.block, self.stratum, ranks)
        return counts

    def __len__(self) -> int:
        """Return the number of comparable pairs."""
        ones = np.ones(len(self.order))
        return int(self.count(self.ranks(ones), ones, ones)[1])


@kernel
def _arrange(by_time: NDArray, event: NDArray, time: NDArray, codes: NDArray) -> tuple:
    n = len(by_time)
    free = np.zeros(n + 1, np.intp)  # the next free slot of each stratum
    for i in range(n):
        free[codes[i] + 1] += 1
    free = np.cumsum(free)
    order, block = np.empty(n, np.intp), np.empty(n, np.intp)
    stop = n
    while stop > 0:
        start = stop - 1
        while start > 0 and time[by_time[start - 1]] == time[by_time[start]]:
            start -= 1
        for status in range(2):
            for i in by_time[start:stop]:
                if event[i] == status:
                    slot = free[codes[i]]
                    order[slot], block[slot] = i, 2 * start + status
                    free[codes[i]] += 1
        stop = start
    return order, block


@kernel
def _tie_ranges(risk: NDArray, by_risk: NDArray) -> NDArray:
    n = len(risk)
    ordered = risk[by_risk]
    ranks = np.empty((n, 3), np.intp)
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
def _add(tree: NDArray, rank: int, weight: float) -> None:
    rank += 1
    while rank < len(tree):
        tree[rank] += weight
        rank += rank & -rank


@kernel
def _below(tree: NDArray, rank: int) -> float:
    total = 0.0
    while rank > 0:
        total += tree[rank]
        rank &= rank - 1
    return total


@kernel
def _count(
    event: NDArray,
    block: NDArray,
    stratum: NDArray,
    ranks: NDArray,
    lead: NDArray,
    partner: NDArray,
) -> tuple[float, float]:
    """Sweep back through time, with the risks of those followed longer in a Fenwick tree."""
    n = len(event)
    tree = np.zeros(n + 1)
    concordant = total = at_risk = 0.0
    start = 0
    while start < n:
        if start > 0 and stratum[start] != stratum[start - 1]:
            tree[:] = 0.0
            at_risk = 0.0
        stop = start + 1
        while stop < n and block[stop] == block[start] and stratum[stop] == stratum[start]:
            stop += 1
        if event[start]:
            for i in range(start, stop):
                lower = _below(tree, ranks[i, 1])
                if ranks[i, 2] > ranks[i, 1] + 1:
                    lower = 0.5 * (lower + _below(tree, ranks[i, 2]))
                concordant += lead[i] * lower
                total += lead[i] * at_risk
        for i in range(start, stop):
            at_risk += partner[i]
            _add(tree, ranks[i, 0], partner[i])
        start = stop
    return concordant, total


@kernel
def _count_by_patient(event: NDArray, block: NDArray, stratum: NDArray, ranks: NDArray) -> NDArray:
    """Sweep back through time for the pairs that a patient leads, then forward for the rest."""
    n = len(event)
    counts = np.zeros(n)
    changes = (block[1:] != block[:-1]) | (stratum[1:] != stratum[:-1])
    edges = np.concatenate((np.zeros(1, np.intp), np.flatnonzero(changes) + 1, np.full(1, n)))
    tree = np.zeros(n + 1)
    for as_lead in (True, False):
        current, seen = -1, 0.0
        for step in range(len(edges) - 1):
            k = step if as_lead else len(edges) - 2 - step
            if stratum[edges[k]] != current:
                tree[:] = 0.0
                current, seen = stratum[edges[k]], 0.0
            for i in range(edges[k], edges[k + 1]):
                lower = 0.5 * (_below(tree, ranks[i, 1]) + _below(tree, ranks[i, 2]))
                counts[i] += event[i] * lower if as_lead else seen - lower
            for i in range(edges[k], edges[k + 1]):
                if as_lead or event[i]:
                    _add(tree, ranks[i, 0], 1.0)
                    seen += 1.0
    return counts
