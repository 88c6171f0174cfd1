"""The inner split, on which a network's epoch is chosen."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.views import Views
from sksurvomics.nn._batch import Batch, Rows

Split = tuple[Rows, Rows]


def repeated_ids(data: Views) -> Rows | None:
    """Give the rows of each patient ID one code; None unless an ID is repeated."""
    if not data.is_frame or data.X.index.is_unique:
        return None
    return pd.factorize(data.X.index, use_na_sentinel=False)[0]


def hold_out(table: Batch, labels: NDArray, patient: Rows | None, share: float, seed: int) -> Split:
    """Return training and validation positions, each with its share of every label.

    Rows with the same ``patient`` code stay together, under the highest of their labels. Every
    label keeps a patient in training. If fewer than two rows would be left on either side,
    nothing is held out.
    """
    rows = np.random.default_rng(seed).permutation(table.canonical_order())
    patient = rows if patient is None else patient[rows]
    patient_labels = pd.Series(labels[rows]).groupby(patient, sort=False).max()
    held = np.zeros(len(rows), dtype=bool)
    for label in patient_labels.unique():
        members = patient_labels.index[patient_labels == label]
        count = int(np.ceil(share * len(members) - 1e-9))
        held |= np.isin(patient, members[: min(count, len(members) - 1)])
    if min(held.sum(), (~held).sum()) < 2:
        held[:] = False
    return rows[~held], rows[held]
