"""A cohort's tables, each indexed by patient ID: their checks, and their joining into X."""

import warnings
from collections.abc import Collection, Mapping

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.outcome import check_causes, check_entry, check_status, check_time
from sksurvomics.core.views import RESERVED, SEPARATOR, STRATA, label

# Names of a column of IDs, in order of preference.
PATIENT_COLUMNS = (
    *("bcr_patient_barcode", "patient_id", "patientid", "patient", "case_id", "case_submitter_id"),
    *("subject_id", "subject", "participant_id", "participant", "public_id", "case"),
)
SAMPLE_COLUMNS = (
    *("sample_id", "sampleid", "sample", "samples", "submitter_id_samples", "barcode"),
    *("sample_name", "sample_barcode", "specimen_id", "biopsy_id", "geo_accession"),
)
# Columns that say what a sample is, such as "Primary Tumor".
SAMPLE_KIND_COLUMNS = (
    *("sample_type", "sample_type_samples", "tissue_type", "tissue_type_samples", "tissue"),
    *("tumor_descriptor", "tumor_descriptor_samples", "sample_class", "tumor_type"),
)
ID_COLUMNS = (*PATIENT_COLUMNS, *SAMPLE_COLUMNS, "submitter_id", "id")
MAX_CODES = 10  # a column with more distinct numbers is a measurement
FEW = 5  # patients
_CHUNK_CELLS = 2**18  # copied at a time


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
    # fmax and fmin pass over blanks, and need no table-sized mask.
    extremes = [extreme.reduce(values.to_numpy(), axis=0) for extreme in (np.fmax, np.fmin)]
    if (infinite := np.isinf(extremes).any(axis=0)).any():
        raise ValueError(
            f"View {name!r} has infinite values in {listing(values.columns[infinite])}. "
            "Replace them with NaN or a finite value; log(0) is a common cause."
        )
    return table


def check_outcomes(
    table: pd.DataFrame, with_causes: Collection[str]
) -> tuple[pd.DataFrame, dict[str, str]]:
    """Return the sound endpoints' columns as floats, and what is wrong with each other one."""
    what = "The outcome table"
    table = _by_id(table, what).rename(columns=lambda name: name.strip().lower())
    table = _by_id(table, what)  # 'OS_time' beside 'os_time' is now a repeat
    stems = (c.rpartition("_")[0] for c in table.columns if c.endswith(("_time", "_event")))
    columns: dict[str, pd.Series] = {}
    refused = {}
    for endpoint in dict.fromkeys(stems):
        if f"{endpoint}_time" in table and f"{endpoint}_event" in table:
            try:
                columns |= _check_endpoint(table, endpoint, endpoint in with_causes)
            except ValueError as error:
                refused[endpoint] = str(error)
    if not columns:
        raise ValueError(
            "\n".join(refused.values())
            or "The outcome table needs a pair of columns '<endpoint>_time' and '<endpoint>_event',"
            f" such as 'os_time' and 'os_event'; it has {listing(table.columns, 10)}."
        )
    return pd.DataFrame(columns, index=table.index), refused


def _check_endpoint(table: pd.DataFrame, endpoint: str, has_causes: bool) -> dict[str, pd.Series]:
    time_name, event_name, entry_name = (f"{endpoint}_{p}" for p in ("time", "event", "entry"))
    time, status = table[time_name].dropna(), table[event_name].dropna()
    time = pd.Series(check_time(time, f"Column {time_name!r}"), time.index)
    event = check_causes(status, f"Column {event_name!r}") if has_causes else None
    if event is None:
        try:
            event = check_status(status, f"Column {event_name!r}").astype(np.int64)
        except ValueError as error:
            raise ValueError(f"{error} A Cohort takes them with causes=[{endpoint!r}].") from None
    columns = {time_name: time, event_name: pd.Series(event, status.index, dtype=np.float64)}
    if entry_name in table and len(entry := table[entry_name].dropna()):
        end = time.reindex(entry.index).to_numpy()
        values = check_entry(entry, end, entry.index, f"Column {entry_name!r}")
        columns[entry_name] = pd.Series(values, entry.index)
    check_losses(pd.DataFrame({"time": time, "event": columns[event_name]}), repr(time_name))
    return columns


def check_losses(outcome: pd.DataFrame, source: str) -> None:
    """Refuse an endpoint whose blanks would leave nearly only events, or nearly none."""
    time, event = outcome["time"], outcome["event"]
    if lost := one_sided_loss(event.dropna() > 0, time[event.notna()].notna()):
        raise ValueError(
            f"{lost} have no time in {source}, so survival would be estimated without them. Add "
            "their times; if they are left out by design, take them out of the outcome table."
        )
    blank, censored = (time.notna() & event.isna()).sum(), (event == 0).sum()
    if blank >= max(FEW, 4 * censored) and event.any():
        raise ValueError(
            f"{blank} patients have a time but no status in {source}, and only {censored} are "
            'censored. If a blank means censored, write 0, or give the label "" that meaning.'
        )


def one_sided_loss(event: pd.Series, kept: pd.Series) -> str:
    """Say so if nearly all the censored, or nearly all events, are lost while the others stay."""
    for side, who in (~event, "censored patients"), (event, "patients with an event"):
        share = kept[~side].mean()
        expected, found = share * side.sum(), kept[side].sum()
        is_beyond_chance = (expected - found) ** 2 > 16 * expected * (1 - share)
        if expected >= FEW and found < expected / 5 and is_beyond_chance:
            return f"{side.sum() - found} of the {side.sum()} {who}"
    return ""


def has_values(view: pd.DataFrame) -> NDArray[np.bool_]:
    """Say which rows of a view are not wholly blank."""
    if set(view.dtypes) == {np.dtype(np.float32)}:
        return ~np.isnan(np.fmax.reduce(view.to_numpy(), axis=1))
    return view.notna().to_numpy().any(axis=1)


def feature_table(views: Mapping[str, pd.DataFrame], patients: pd.Index) -> pd.DataFrame:
    """Return the views' rows for some patients as one table, copying each value once."""
    names = {
        view: [f"{view}{SEPARATOR}{feature}" for feature in table.columns]
        for view, table in views.items()
    }
    omics = [view for view in views if view not in RESERVED]
    columns = [name for view in omics for name in names[view]]
    block = np.empty((len(patients), len(columns)), dtype=np.float32, order="F")
    start = 0
    for view in omics:
        _copy_rows(views[view], patients, block[:, start : start + len(names[view])])
        start += len(names[view])
    X = pd.DataFrame(block, patients, columns, copy=False)
    # pandas would copy the whole block twice to concatenate it; it inserts a column in place.
    start = 0
    with warnings.catch_warnings(action="ignore", category=pd.errors.PerformanceWarning):
        for view, table in views.items():
            if view in RESERVED:
                for j, (_, column) in enumerate(table.items()):
                    column = _with_all_labels(column, view).reindex(patients)
                    X.insert(start + j, names[view][j], column, allow_duplicates=True)
            start += len(names[view])
    return X


def _with_all_labels(column: pd.Series, view: str) -> pd.Series:
    """Return text and strata as categories, so that any fold of X knows the others' labels."""
    if view != STRATA:
        labels = pd.Series(
            [cell for cell in column.unique() if isinstance(cell, str)], dtype=object
        )
        # A measurement that was read as text is no category.
        if labels.empty or pd.to_numeric(labels, errors="coerce").count() > MAX_CODES:
            return column
    return column.astype("category")


def _copy_rows(view: pd.DataFrame, patients: pd.Index, out: NDArray[np.float32]) -> None:
    rows, values = view.index.get_indexer(patients), view.to_numpy()
    width = max(16, _CHUNK_CELLS // max(len(rows), 1))
    for start in range(0, values.shape[1], width):
        out[:, start : start + width] = values[rows, start : start + width]
    out[rows < 0] = np.nan
