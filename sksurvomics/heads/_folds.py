"""Inner folds, for heads that tune or calibrate themselves."""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.views import Views
from sksurvomics.cox import PartialLikelihood
from sksurvomics.heads._weights import repeated_patients

Rows = NDArray[np.intp]


def inner_folds(cv: Any, data: Views, cox: PartialLikelihood) -> Iterator[tuple[Rows, Rows]]:
    """Yield training and held-out rows, from a splitter, a list of splits or a count.

    A count deals the patients out in order of status, stratum and time. That balances all
    three, and needs no seed. Copies of a patient share a fold, or overfitting would score well.
    """
    cv = 5 if cv is None else cv
    if not isinstance(cv, Integral):
        splits = cv.split(data.X, cox.outcome.to_array()) if hasattr(cv, "split") else cv
        rows = np.arange(len(cox))
        for train, test in splits:
            try:
                yield rows[train], rows[test]
            except IndexError:
                raise ValueError(
                    f"cv must give positions among the {len(rows)} patients of positive weight "
                    "that this fit sees. Pass a number or a splitter in place of fixed splits."
                ) from None
        return
    # Patient IDs settle ties, so that the order of the rows does not.
    ids = np.array(list(map(str, data.X.index))) if data.is_frame else np.arange(len(cox))
    order = np.lexsort((ids, cox.time, cox.strata, ~cox.event))
    patient = repeated_patients(data, cox)
    turn = pd.factorize(patient[order])[0]
    if (n_events := len(np.unique(turn[cox.event[order]]))) < 2:
        raise ValueError("Inner cross-validation needs at least 2 events, but y has 1.")
    count = min(int(cv), n_events)
    for fold in range(count):
        held_out = np.sort(order[turn % count == fold])
        yield np.setdiff1d(order, held_out), held_out
