"""The refusal of features that are the outcome, for tables that no ``Cohort`` has screened."""

import numpy as np
import pandas as pd

from sksurvomics.core.leaks import outcome_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.views import CLINICAL, Views, as_index, split_name


def refuse_outcome_columns(data: Views, outcome: Outcome) -> None:
    """Name the features that hold an outcome's time or status, by their name or their values."""
    outcomes = pd.DataFrame({"os_time": outcome.time, "os_event": outcome.event}, dtype=np.float64)
    found = []
    for view in data.features:
        frame = data.frame(view).copy(deep=False)
        columns = {split_name(column)[1]: column for column in frame.columns.tolist()}
        frame.index, frame.columns = outcomes.index, list(columns)
        numbers, labels = _numbers_and_labels(frame)
        names = _copies(numbers, outcomes, view != CLINICAL) + _copies(labels, outcomes, False)
        found += [columns[name] for name in names]
    if found:
        raise ValueError(
            f"X holds an outcome's time or status in {listing(found, 20)}, so the scores would be "
            "too good to be true. Drop these columns. If one is known at baseline and only its "
            "name reads like an outcome, rename it."
        )


def _numbers_and_labels(frame: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the numeric columns as floats, which a wide view is screened as, and the others."""
    if np.dtype(object) in set(frame.dtypes):
        frame = frame.infer_objects()
    numeric = np.array([dtype.kind in "biuf" for dtype in frame.dtypes])
    numbers = frame.iloc[:, as_index(np.flatnonzero(numeric))]
    if not all(dtype in (np.float32, np.float64) for dtype in set(numbers.dtypes)):
        block = numbers.to_numpy(np.float64, na_value=np.nan)
        numbers = pd.DataFrame(block, columns=numbers.columns, copy=False)
    return numbers, frame.loc[:, ~numeric]


def _copies(table: pd.DataFrame, outcomes: pd.DataFrame, genes: bool) -> list[str]:
    suspects = outcome_columns(table, outcomes, genes=genes)
    # Rows that repeat a patient are no further evidence: any age would seem to tell the status.
    return outcome_columns(table[suspects][~outcomes.duplicated()], outcomes, genes=genes)
