"""The inner split, on which a network's epoch is chosen."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from sksurvomics.nn._batch import Batch

Split = tuple[NDArray[np.intp], NDArray[np.intp]]


def hold_out(
    table: Batch, labels: NDArray[Any], patient: NDArray[np.intp] | None, share: float, seed: int
) -> Split:
    """Return training and validation positions, each with its share of every label.

    Rows with the same ``patient`` code stay together, and every label keeps a patient in
    training. If fewer than two rows would be left on either side, nothing is held out.
    """
    rows = np.random.default_rng(seed).permutation(table.canonical_order())
    patient = rows if patient is None else patient[rows]
    first = np.sort(np.unique(patient, return_index=True)[1])
    held = np.zeros(len(rows), dtype=bool)
    for label in np.unique(labels):
        members = patient[first[labels[rows[first]] == label]]
        count = int(np.ceil(share * len(members) - 1e-9))
        held |= np.isin(patient, members[: min(count, len(members) - 1)])
    if min(held.sum(), (~held).sum()) < 2:
        held[:] = False
    return rows[~held], rows[held]
