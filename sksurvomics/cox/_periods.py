"""Follow-up cut into periods, in each of which a patient may have another risk."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from sksurvomics.core.outcome import Outcome
from sksurvomics.cox._likelihood import Floats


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
