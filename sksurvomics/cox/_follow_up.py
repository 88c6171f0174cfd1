"""From patients' follow-up to the rows of a likelihood."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from sksurvomics.core.outcome import Outcome, Target, as_outcome
from sksurvomics.core.views import Views
from sksurvomics.cox._likelihood import Floats, PartialLikelihood


def training_data(
    data: Views, y: Target | Outcome, sample_weight: ArrayLike | None, ties: str
) -> tuple[Views, PartialLikelihood]:
    """Check the outcomes, drop patients of weight 0, and set up the likelihood."""
    if not data.features:
        raise ValueError("X holds only strata. Add clinical or omics columns.")
    outcome = as_outcome(y, data.X, sample_weight=sample_weight, entry=True)
    if not (used := outcome.weight > 0).all():
        data, outcome = data.rows(used), outcome.rows(used)
    if len(data) < 2:
        raise ValueError("A survival model cannot be fitted on 1 sample; give more patients.")
    return data, PartialLikelihood(as_outcome(outcome, strata=data.strata(), entry=True), ties)


def split_periods(
    outcome: Outcome, cuts: Floats
) -> tuple[Outcome, NDArray[np.intp], NDArray[np.intp]]:
    """Return a row for each period in which a patient is at risk, with its patient and period.

    A period includes its end. Each period of each stratum becomes a stratum.
    """
    if not len(cuts):
        return outcome, np.arange(len(outcome)), np.zeros(len(outcome), dtype=np.intp)
    start, end = np.append(-np.inf, cuts), np.append(cuts, np.inf)
    at_risk = outcome.time[:, None] > start
    if outcome.entry is not None:
        at_risk &= outcome.entry[:, None] < end
    patient, period = np.nonzero(at_risk)
    rows = outcome.rows(patient)
    pieces = replace(
        rows,
        event=rows.event & (rows.time <= end[period]),
        time=np.minimum(rows.time, end[period]),
        strata=rows.strata * len(end) + period,
    )
    return pieces, patient, period
