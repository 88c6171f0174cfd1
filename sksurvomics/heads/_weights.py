"""Weights on the scale of independent patients, for heads that weigh data against a prior."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics._views import Views
from sksurvomics.cox import RiskSets

_COMPARED = 50  # columns of each view that tell patients apart


def effective_sets(sets: RiskSets, patient: NDArray[np.intp] | None = None) -> RiskSets:
    """Rescale the weights to sum to Kish's effective sample size.

    A weight of 5 is not five independent patients: taken so, noise would pass for strong
    evidence. Rows with the same ``patient`` code count as one patient, with their total weight.
    """
    weight = sets.weight / sets.weight.max()
    totals = weight if patient is None else np.bincount(patient, weight)
    weight = weight * (totals.sum() / (totals @ totals))
    return RiskSets(sets.event, sets.time, weight, sets.strata, sets.ties)


def repeated_patients(data: Views, sets: RiskSets) -> NDArray[np.intp] | None:
    """Give the copies of a patient, as in a bootstrap sample, one code.

    Returns None if equal rows have different outcomes: the features are then too coarse to
    tell a copy from a coincidence.
    """
    some = {view: at[:: -(-len(at) // _COMPARED)] for view, at in data.positions.items()}
    rows = np.hstack(
        [Views(data.X, some).raw(view) for view in data.features] + [sets.strata[:, None]]
    )
    patient = pd.factorize(np.array([row.tobytes() for row in rows], dtype=object))[0]
    first = np.unique(patient, return_index=True)[1][patient]
    copies = (sets.time == sets.time[first]).all() and (sets.event == sets.event[first]).all()
    return patient if copies else None
