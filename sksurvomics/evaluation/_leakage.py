"""The refusal of features that are the outcome, for tables that no ``Cohort`` has screened."""

import numpy as np
import pandas as pd

from sksurvomics.core.leaks import outcome_columns
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import Outcome
from sksurvomics.core.views import CLINICAL, Views, as_index, split_name


def refuse_outcome_columns(data: Views, outcome: Outcome) -> None:
    """Name the features that hold an outcome's time or status, by their name or their values."""
    statuses = {"os": outcome.event}
    if outcome.cause is not None:
        statuses |= {f"cause{cause}": outcome.cause == cause for cause in outcome.causes}
    outcomes = pd.DataFrame()
    for name, event in statuses.items():
        outcomes[f"{name}_time"], outcomes[f"{name}_event"] = outcome.time, event.astype(float)
    found = []
    for view in data.features:
        frame = data.frame(view).copy(deep=False)
        full_names = {split_name(column)[1]: column for column in frame.columns.tolist()}
        frame.index, frame.columns = outcomes.index, list(full_names)
        numbers, labels = _numbers_and_labels(frame)
        names = _copies(numbers, outcomes, view != CLINICAL) + _copies(labels, outcomes, False)
        found += [full_names[name] for name in names]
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
    # Rows that repeat a patient are no further evidence: any age would seem to tell the status.
    distinct = ~outcomes.duplicated()
    if genes:  # spare a wide view the copy. Clinical columns may give the time away in pairs.
        table = table[outcome_columns(table, outcomes, genes=genes)]
    return outcome_columns(table[distinct], outcomes, genes=genes)
