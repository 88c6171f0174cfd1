"""Kaplan–Meier estimates, and the weights that undo censoring."""

import reprlib
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import as_outcome, check_y
from sksurvomics.core.views import strata_codes


def check_times(times: ArrayLike) -> NDArray[np.float64]:
    """Return one or more horizons as a vector."""
    values = np.atleast_1d(np.asarray(times, dtype=np.float64))
    if values.ndim != 1 or not values.size or not (np.isfinite(values) & (values >= 0)).all():
        raise ValueError(f"Give one or more finite times of 0 or more, in y's unit; got {times!r}.")
    return values


def check_tau(tau: Any) -> None:
    """Refuse a last time that is neither None nor a positive number."""
    if tau is not None and not (np.ndim(tau) == 0 and tau > 0):
        raise ValueError(f"tau must be one positive time in y's unit, not {reprlib.repr(tau)}.")


def default_horizon(event: NDArray[np.bool_], time: NDArray[np.float64]) -> float:
    """Return the time that a fifth of the patients outlast, or else the median event time."""
    return float(max(np.quantile(time, 0.8), np.median(time[event]) if event.any() else 0))


def default_times(time: NDArray[np.float64], tau: float) -> NDArray[np.float64]:
    """Return a grid for integrated scores, from the first decile of follow-up to ``tau``."""
    return np.linspace(min(np.quantile(time, 0.1), tau / 2), tau, 25)


def step_values(knots: NDArray, values: NDArray, times: ArrayLike) -> NDArray[np.float64]:
    """Read a survival curve that is 1 before its first knot and holds its last value."""
    return np.concatenate([[1.0], values])[np.searchsorted(knots, times, side="right")]


def risk_table(event: NDArray, time: NDArray, weight: NDArray) -> tuple[NDArray, ...]:
    """Return the distinct times, and at each the weight of events, of the censored, and at risk."""
    knots, slot = np.unique(time, return_inverse=True)
    events = np.bincount(slot, weight * event)
    censored = np.bincount(slot, weight * ~event)
    return knots, events, censored, np.cumsum((events + censored)[::-1])[::-1]


class Censoring:
    """An outcome, with the chance G(t) of being uncensored at t in each of its strata.

    G is the reverse Kaplan–Meier estimate, in which events precede censoring at tied times.
    It comes from ``y_train`` if given, and holds its last value once follow-up ends.
    """

    def __init__(
        self,
        y: Any,
        y_train: Any = None,
        strata: Any = None,
        strata_train: Any = None,
        sample_weight: ArrayLike | None = None,
    ):
        self.event, self.time = check_y(y, need_events=False)
        self.weight = as_outcome(y, sample_weight=sample_weight, need_events=False).weight
        self.codes = strata_codes(strata, len(self.time))
        event, time, weight, codes = self.event, self.time, self.weight, self.codes
        if y_train is not None:
            event, time = check_y(y_train, need_events=False)
            weight, codes = np.ones(len(time)), _train_codes(strata, strata_train, len(time))
        self._curves = []
        for code in range(self.codes.max() + 1):
            rows = (codes == code) & (weight > 0)
            knots, _, censored, at_risk = risk_table(event[rows], time[rows], weight[rows])
            later = np.append(at_risk[1:], 0.0)
            stay = np.divide(later, later + censored, out=np.ones(len(knots)), where=censored > 0)
            self._curves.append((knots, np.cumprod(stay)))

    def inverse_at(self, times: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return 1/G for each patient's stratum, patients × times; 0 where G is 0."""
        chance = np.array([step_values(*curve, times) for curve in self._curves])
        return _inverse(chance)[self.codes]

    def event_weights(self) -> NDArray[np.float64]:
        """Return 1/G at each patient's event; 0 for the censored, and where G is 0."""
        chance = np.zeros(len(self.time))
        for code, curve in enumerate(self._curves):
            rows = self.event & (self.codes == code)
            chance[rows] = step_values(*curve, self.time[rows])
        return _inverse(chance)


def _inverse(chance: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.divide(1.0, chance, out=np.zeros_like(chance), where=chance > 0)


def _train_codes(strata: Any, strata_train: Any, n_rows: int) -> NDArray[np.intp]:
    """Give the training strata the codes of the scored ones; -1 for any other."""
    if strata is None:
        return np.zeros(n_rows, dtype=np.intp)
    if strata_train is None or len(strata_train) != n_rows:
        raise ValueError(
            "With strata and y_train, give strata_train too, a label for each row of y_train; "
            "or leave y_train out, to estimate censoring from y."
        )
    labels = pd.Index(pd.factorize(np.asarray(strata), sort=True)[1])
    if len(unseen := labels.difference(np.asarray(strata_train))):
        raise ValueError(f"strata_train lacks {listing(unseen)}. Leave y_train out to score them.")
    return labels.get_indexer(np.asarray(strata_train))
