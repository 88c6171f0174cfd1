"""The weights that undo censoring and delayed entry."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome, Target, as_outcome, by_patient
from sksurvomics.metrics._curves import LifeTable, ratio, step_values
from sksurvomics.metrics._inputs import Floats


class Censoring:
    """The chance G(t) of being under observation just after t, in each stratum of an outcome.

    The share of patients at risk is G times survival, so G is that share over the Kaplan–Meier
    estimate. Without delayed entry this is the reverse Kaplan–Meier estimate, in which events
    precede censoring at tied times. With it, G also rises as patients enter, and is known up to a
    factor that cancels in every score (Geskus 2011, Biometrics 67:39).

    G comes from ``reference`` if given, and holds its last value once follow-up ends.
    """

    def __init__(self, outcome: Outcome, reference: Outcome | None = None):
        self.outcome = outcome
        source = outcome if reference is None else reference
        self._start = float(source.entry is None)
        codes = range(outcome.strata.max() + 1)
        self._curves = [_chance_observed(_stratum(source, code)) for code in codes]

    def weights_at(self, times: Floats) -> Floats:
        """Return 1/G for each patient's stratum, patients × times; 0 where G is 0."""
        chance = np.array([step_values(*curve, times, self._start) for curve in self._curves])
        return ratio(1, chance)[self.outcome.strata]

    def chance_before(self, stratum: int, times: Floats) -> Floats:
        """Return G in one stratum, just before each time."""
        knots, values = self._curves[stratum]
        return np.append(self._start, values)[np.searchsorted(knots, times)]

    def event_weights(self) -> Floats:
        """Return 1/G at each patient's event, of any cause; 0 for the censored, and if G is 0."""
        outcome, chance = self.outcome, np.zeros(len(self.outcome))
        for code, (knots, values) in enumerate(self._curves):
            rows = outcome.event & (outcome.strata == code)
            after = step_values(knots, values, outcome.time[rows], self._start)
            if outcome.entry is not None:  # who enters at that very time did not see the event
                after = np.minimum(after, self.chance_before(code, outcome.time[rows]))
            chance[rows] = after
        return ratio(1, chance)

    def status_weights(self, times: Floats) -> Floats:
        """Return 1/G for the patients whose status at each time was seen, and 0 for the others."""
        ended = self.outcome.time[:, None] <= times
        event_free = followed(self.outcome, times) * self.weights_at(times)
        return np.where(ended, self.event_weights()[:, None], event_free)


def followed(outcome: Outcome, times: Floats) -> NDArray[np.bool_]:
    """Return who is under observation just after each time, patients × times."""
    later = outcome.time[:, None] > times
    return later if outcome.entry is None else later & (outcome.entry[:, None] <= times)


def had_event(outcome: Outcome, times: Floats) -> NDArray[np.bool_]:
    """Return who has had the event of interest by each time, patients × times."""
    return outcome.of_interest.event[:, None] & (outcome.time[:, None] <= times)


def population_weights(outcome: Outcome, time: Floats) -> Floats:
    """Return the weights under which the patients stand for all who began at time 0.

    Delayed entry leaves out those who had an early event, who are mostly at high risk.
    """
    if outcome.entry is None:
        return outcome.weight
    return outcome.weight * Censoring(outcome).status_weights(time)[:, 0]


def training_outcome(
    outcome: Outcome,
    y_train: Target | Outcome | None,
    strata: ArrayLike | None,
    strata_train: ArrayLike | None,
) -> Outcome | None:
    """Check ``y_train``, and give its strata the codes that they have in ``outcome``."""
    if y_train is None:
        return None
    train = as_outcome(
        y_train, need_events=False, entry=True, causes=outcome.cause_of_interest is not None
    )
    if (train.entry is None) != (outcome.entry is None):
        raise ValueError("Only one of y and y_train has entry times. Leave y_train out.")
    if strata is None and not outcome.strata.any():
        return train.pooled()
    if strata is None and isinstance(y_train, Outcome):  # two parts of one Outcome share codes
        return train
    strata_train = by_patient(strata_train, getattr(y_train, "index", None), "strata_train")
    if strata is None or strata_train is None or np.size(strata_train) != len(train):
        raise ValueError(
            "With strata and y_train, give strata_train too, a label for each row of y_train; "
            "or leave y_train out, to estimate censoring from y."
        )
    labels = pd.Index(pd.factorize(np.ravel(strata), sort=True)[1])
    if len(labels) != outcome.strata.max() + 1:
        raise ValueError("With y_train, give strata for the patients of y alone.")
    if len(unseen := labels.difference(np.ravel(strata_train))):
        raise ValueError(f"strata_train lacks {listing(unseen)}. Leave y_train out to score them.")
    return replace(train, strata=labels.get_indexer(np.ravel(strata_train)))


def _stratum(outcome: Outcome, code: int) -> Outcome:
    rows = (outcome.strata == code) & (outcome.weight > 0)
    return outcome if rows.all() else outcome.rows(rows)  # the whole keeps its sorted risk sets


def _chance_observed(outcome: Outcome) -> tuple[Floats, Floats]:
    """Return the times at which G changes, and its value from each on."""
    if not len(outcome):
        return np.zeros(1), np.zeros(1)
    table = LifeTable(outcome)
    knots = table.times if outcome.entry is None else np.union1d(table.times, outcome.entry)
    survival = step_values(table.times, table.survival, knots)
    at_risk = outcome.at_risk(knots, just_after=True)
    # If patients enter after the estimate has reached 0, G is unknown from there on, and is 0.
    kept = (survival > 0) | at_risk[survival == 0].any()
    return knots[kept], ratio(at_risk, outcome.weight.sum() * survival)[kept]
