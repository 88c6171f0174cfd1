"""Weights on the scale of independent patients, for heads that weigh data against a prior."""

from dataclasses import replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.views import Views, take_columns
from sksurvomics.cox import PartialLikelihood

_COMPARED = 50  # columns of each view that tell patients apart


def effective_likelihood(data: Views, cox: PartialLikelihood) -> PartialLikelihood:
    """Rescale the weights to sum to Kish's effective sample size.

    A weight of 5 is not five independent patients: taken so, noise would pass for strong
    evidence. Copies of a patient count as one, with their total weight. The exception is a
    frequency table: where the features are too coarse to tell patients apart, whole weights are
    counts.
    """
    patient, coarse = _identify(data, cox)
    weight = cox.weight
    counted = coarse if (weight % 1 == 0).all() else np.zeros(len(weight), dtype=bool)
    squares = np.sum(np.bincount(patient, weight * ~counted) ** 2) + weight @ counted
    weight = weight * (weight.sum() / squares)
    return PartialLikelihood(replace(cox.outcome, weight=weight), cox.ties)


def repeated_patients(data: Views, cox: PartialLikelihood) -> NDArray[np.intp]:
    """Give one code to the rows of one patient: those with one ID, or copies as in a bootstrap."""
    patient = _identify(data, cox)[0]
    if data.is_frame and not data.X.index.is_unique and cox.outcome.entry is not None:
        patient = pd.factorize(data.X.index, use_na_sentinel=False)[0]
    return patient


def _identify(data: Views, cox: PartialLikelihood) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return a code that copies share, and whose features are too coarse to tell a copy.

    Features are too coarse if a patient with another outcome has the same ones.
    """
    blocks = [cox.strata[:, None]]
    for view in data.features:
        at = data.positions[view]
        block = np.asarray(take_columns(data.X, at[:: -(-len(at) // _COMPARED)]))
        if block.dtype.kind not in "biuf":  # text, which a stack's members encode themselves
            block = pd.factorize(block.astype(str).ravel())[0].reshape(block.shape)
        blocks.append(block)
    features = _row_codes(np.hstack(blocks))
    entry = cox.time if cox.outcome.entry is None else cox.outcome.entry
    copies = _row_codes(np.column_stack([features, cox.event, cox.time, entry]))
    n_outcomes = np.bincount(features[np.unique(copies, return_index=True)[1]])
    coarse = n_outcomes[features] > 1
    return pd.factorize(np.where(coarse, -1 - np.arange(len(copies)), copies))[0], coarse


def _row_codes(rows: NDArray[np.generic]) -> NDArray[np.intp]:
    return pd.factorize(np.array([row.tobytes() for row in rows], dtype=object))[0]
