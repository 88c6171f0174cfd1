"""Which rows are one patient, and what follows for a head's weights and its inner folds."""

import math
from collections.abc import Iterator
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.views import Views, take_columns
from sksurvomics.cox import PartialLikelihood

Rows = NDArray[np.intp]

_COMPARED = 50  # columns of each view that tell patients apart


def repeated_patients(data: Views, cox: PartialLikelihood) -> Rows:
    """Give one code to the rows of one patient: those with one ID, or copies as in a bootstrap.

    Equal rows are no copies if a patient with another outcome has the same features too.
    """
    if cox.outcome.patient is not None:
        return cox.outcome.patients
    blocks = [cox.strata[:, None]]
    for view in data.features:
        at = data.positions[view]
        block = np.asarray(take_columns(data.X, at[:: math.ceil(len(at) / _COMPARED)]))
        if block.dtype.kind not in "biuf":  # text, which a stack's members encode themselves
            block = pd.factorize(block.astype(str).ravel())[0].reshape(block.shape)
        blocks.append(block)
    features = _row_codes(np.hstack(blocks))
    entry = cox.time if cox.outcome.entry is None else cox.outcome.entry
    copies = _row_codes(np.column_stack([features, cox.event, cox.time, entry]))
    n_outcomes = np.bincount(features[np.unique(copies, return_index=True)[1]])
    return pd.factorize(np.where(n_outcomes[features] > 1, -1 - np.arange(len(copies)), copies))[0]


def _row_codes(rows: NDArray[np.generic]) -> Rows:
    return pd.factorize(np.array([row.tobytes() for row in rows], dtype=object))[0]


def effective_likelihood(data: Views, cox: PartialLikelihood) -> PartialLikelihood:
    """Put the weights on the scale of independent patients, to weigh the data against a prior.

    A weight of 5 is not five patients, and nor are five copies: noise would pass for evidence.
    """
    patient = repeated_patients(data, cox)
    outcome = replace(cox.outcome, patient=patient) if patient.max() + 1 < len(cox) else cox.outcome
    return PartialLikelihood(outcome.with_effective_weights(), cox.ties)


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
        raise ValueError("Inner cross-validation needs at least 2 events, and there is 1.")
    count = min(int(cv), n_events)
    for fold in range(count):
        held_out = np.sort(order[turn % count == fold])
        yield np.setdiff1d(order, held_out), held_out
