"""The checks of a cohort's tables, each indexed by patient ID."""

import numpy as np
import pandas as pd

from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import check_status, check_time
from sksurvomics.core.views import RESERVED, SEPARATOR, label

# Names of a column of IDs, in order of preference.
PATIENT_COLUMNS = (
    *("bcr_patient_barcode", "patient_id", "patientid", "patient", "case_id", "case_submitter_id"),
    *("subject_id", "subject", "participant_id", "participant", "public_id", "case"),
)
SAMPLE_COLUMNS = ("sample_id", "sampleid", "sample", "samples", "submitter_id_samples", "barcode")
ID_COLUMNS = (*PATIENT_COLUMNS, *SAMPLE_COLUMNS, "submitter_id", "id")


def _by_id(table: pd.DataFrame, what: str) -> pd.DataFrame:
    """Return a shallow copy with unique text IDs and column names."""
    if not isinstance(table, pd.DataFrame):
        raise TypeError(
            f"{what} must be a DataFrame indexed by patient ID, not {type(table).__name__}."
        )
    if isinstance(table.index, pd.MultiIndex):
        raise ValueError(f"{what} has a MultiIndex. Index it by the patient ID alone.")
    if table.index.name is None and table.index.dtype.kind == "i":
        _refuse_row_numbers(table, what)
    table = table.copy(deep=False)
    blank = table.index.isna()
    table.index = pd.Index([label(id_) for id_ in table.index], dtype=object, name="patient_id")
    if (blank := blank | (table.index == "")).any():
        raise ValueError(f"{what} has {blank.sum()} row(s) with no patient ID. Name or drop them.")
    table.columns = [str(column) for column in table.columns]
    for axis, kind in (table.index, "patient IDs"), (table.columns, "columns"):
        if not axis.is_unique:
            raise ValueError(
                f"{what} has duplicate {kind}: {listing(axis[axis.duplicated()].unique())}. "
                "Keep or average one of each."
            )
    return table


def _refuse_row_numbers(table: pd.DataFrame, what: str) -> None:
    """Refuse a table whose IDs are still a column, as ``pandas.read_csv`` leaves them."""
    named = [name_key(name) in (*ID_COLUMNS, "unnamed_0") for name in table.columns]
    for name, column in table.loc[:, named].items():
        if column.is_unique and column.tolist() != table.index.tolist():
            raise ValueError(
                f"{what} is indexed by row number, and tables are never joined by position. "
                f"Index it by its IDs: .set_index({name!r})."
            )


def check_view(name: str, table: pd.DataFrame) -> pd.DataFrame:
    """Return a view with text IDs and names; an omics view becomes one float32 block."""
    if not isinstance(name, str) or not name or SEPARATOR in f"{name}_":
        raise ValueError(f"Rename view {name!r}: use text without '__' or a final '_'.")
    table = _by_id(table, f"View {name!r}")
    if table.empty:
        raise ValueError(f"View {name!r} is empty. Leave it out.")
    if name in RESERVED:
        values = table.select_dtypes("number").astype(np.float64)
    else:
        try:
            with np.errstate(over="ignore"):
                plain = all(isinstance(t, np.dtype) and t.kind in "biuf" for t in {*table.dtypes})
                block = table.to_numpy() if plain else table.to_numpy(object, na_value=np.nan)
                block = block.astype(np.float32, copy=False)
        except (TypeError, ValueError) as error:
            raise ValueError(
                f"View {name!r} is not numeric ({error}). Only the 'clinical' view may hold text."
            ) from None
        table = values = pd.DataFrame(block, table.index, table.columns, copy=False)
    if (infinite := np.isinf(values.to_numpy()).any(axis=0)).any():
        raise ValueError(
            f"View {name!r} has infinite values in {listing(values.columns[infinite])}. "
            "Replace them with NaN or a finite value; log(0) is a common cause."
        )
    return table


def check_outcomes(table: pd.DataFrame) -> pd.DataFrame:
    """Return the endpoints' columns as floats, under lower-case names."""
    what = "The outcome table"
    table = _by_id(table, what).rename(columns=lambda name: name.strip().lower())
    table = _by_id(table, what)  # 'OS_time' beside 'os_time' is now a repeat
    endpoints = dict.fromkeys(
        c.rpartition("_")[0] for c in table.columns if c.endswith(("_time", "_event"))
    )
    checked = {}
    for endpoint in endpoints:
        if f"{endpoint}_time" not in table or f"{endpoint}_event" not in table:
            continue
        for column, check in (f"{endpoint}_time", check_time), (f"{endpoint}_event", check_status):
            known = table[column].dropna()
            values = check(known.to_numpy(), f"Column {column!r}")
            checked[column] = pd.Series(values, known.index, dtype=np.float64)
    if not checked:
        raise ValueError(
            "The outcome table needs a pair of columns '<endpoint>_time' and '<endpoint>_event', "
            f"such as 'os_time' and 'os_event'; it has {listing(table.columns, 10)}."
        )
    return pd.DataFrame(checked, index=table.index)
