"""Weights on the scale of independent patients, for heads that weigh data against a prior."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.views import Views, take_columns
from sksurvomics.cox import PartialLikelihood

_COMPARED = 50  # columns of each view that tell patients apart


def effective_sets(data: Views, cox: PartialLikelihood) -> PartialLikelihood:
    """Rescale the weights to sum to Kish's effective sample size.

    A weight of 5 is not five independent patients: taken so, noise would pass for strong
    evidence. Copies of a patient count as one, with their total weight.
    """
    weight, patient = cox.weight / cox.weight.max(), repeated_patients(data, cox)
    totals = weight if patient is None else np.bincount(patient, weight)
    weight = weight * (totals.sum() / (totals @ totals))
    return PartialLikelihood(replace(cox.outcome, weight=weight), cox.ties)


def repeated_patients(data: Views, cox: PartialLikelihood) -> NDArray[np.intp] | None:
    """Give the copies of a patient, as in a bootstrap sample, one code.

    Returns None if equal rows have different outcomes: the features are then too coarse to
    tell a copy from a coincidence.
    """
    blocks = [cox.strata[:, None]]
    for view in data.features:
        at = data.positions[view]
        block = np.asarray(take_columns(data.X, at[:: -(-len(at) // _COMPARED)]))
        if block.dtype.kind not in "biuf":  # text, which a stack's members encode themselves
            block = pd.factorize(block.astype(str).ravel())[0].reshape(block.shape)
        blocks.append(block)
    rows = np.hstack(blocks)
    patient = pd.factorize(np.array([row.tobytes() for row in rows], dtype=object))[0]
    first = np.unique(patient, return_index=True)[1][patient]
    copies = (cox.time == cox.time[first]).all() and (cox.event == cox.event[first]).all()
    return patient if copies else None
