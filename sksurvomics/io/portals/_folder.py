"""A cohort as a folder with a table per view."""

from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from pathlib import Path

import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.output import write_table
from sksurvomics.core.views import CLINICAL
from sksurvomics.io.portals._mudata import read_h5mu
from sksurvomics.io.tables import (
    CAUSE,
    OUTCOME,
    TIME_UNIT,
    Endpoint,
    Known,
    PathLike,
    Reading,
    Records,
    Source,
    Table,
    as_folder,
    barcodes_to_patients,
    check_named,
    existing,
    expected_features,
    find_endpoints,
    find_tables,
    id_position,
    is_maf,
    is_stray,
    match_ids,
    name_endpoints,
    named_ids,
    outcome_table,
    own_covariates,
    patients_in_rows,
    read_matrix,
    read_mutations,
    read_outcomes,
    respelled,
    table_name,
    transposed,
    view_names,
)


def read_cohort(
    path: PathLike,
    *,
    outcome: PathLike | None = None,
    views: Sequence[str] | Mapping[str, PathLike] | None = None,
    covariates: Sequence[str] = (),
    categorical: Sequence[str] = (),
    id_column: str | None = None,
    patients_in: str | Mapping[str, str] | None = None,
    endpoints: Mapping[str, Sequence[str]] | None = None,
    status_codes: Mapping[str | int, int | None] | None = None,
    causes: bool | Sequence[str] | Mapping[str, str] | None = None,
    time_unit: str | None = None,
    drop_impossible_times: bool = False,
    decimal: str | None = None,
    encoding: str = "utf-8",
    features: Sequence[str] | None = None,
) -> Cohort:
    """Read a folder that holds an outcome table, a clinical table and a table for each assay.

    Tables are CSV, TSV (either may be compressed), Parquet or xlsx, with patients in rows or
    in columns. A file's name is its view's name. The options settle what a file leaves
    ambiguous, and an error names the one that is needed.

    Parameters
    ----------
    path : path
        The folder, its zip or tar archive, a workbook with a sheet per table, or an ``.h5mu``
        file. New patients need no outcome table.
    outcome : path, optional
        The outcome table, if it is not named ``outcome`` or ``survival``, or lies elsewhere.
    views : list of str, or mapping of str to path, optional
        The views to read, or the file of each. By default, every table.
    covariates : list of str, optional
        Clinical columns to keep although they look like follow-up, identifiers, dates or text.
    categorical : list of str, optional
        Clinical columns to read as categories although they hold numbers.
    id_column : str, optional
        The column of patient IDs, in the tables that have it.
    patients_in : {"rows", "columns"}, or a mapping of view to either, optional
        The orientation of tables whose IDs do not settle it.
    endpoints : mapping of str to (time column, status column), optional
        The endpoints, if their columns are not named like ``os_time`` and ``os_event``. A
        third column holds entry times, as ``os_entry`` does.
    status_codes : mapping, optional
        What unusual statuses mean, such as ``{1: 0, 2: 1}``: 1 is an event, 0 is censored, and
        None is unknown.
    causes : list of str, mapping of str to str, or True, optional
        The endpoints whose status names one of several competing causes; or each one's column
        of causes, as in ``{"os": "cause_of_death"}``. True takes every status that holds 0 and
        numbers above 1 for causes.
    time_unit : {"days", "weeks", "months", "years"}, optional
        The unit of the times whose columns do not name one.
    drop_impossible_times : bool, default=False
        Whether a negative time, a word among times, or an entry at or after the exit makes that
        patient's outcome unknown. By default it is an error that lists the patients.
    decimal : {".", ","}, optional
        The decimal mark of tables in which a number such as ``1,234`` could be read both ways.
    encoding : str, default="utf-8"
        The encoding of text files.
    features : list of str, optional
        A fitted model's ``feature_names_in_``, when reading new patients. They settle the
        orientation and the letter case of names, and views that the model lacks are not read.

    Returns
    -------
    Cohort
        Its ``notes`` say what was read, matched, skipped and dropped.

    Examples
    --------
    >>> import tempfile
    >>> from sksurvomics import make_cohort
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     write_cohort(make_cohort(50, random_state=0), folder)
    ...     cohort = read_cohort(folder)
    >>> list(cohort.views), cohort.endpoints
    (['clinical', 'mutation', 'protein', 'rna'], ['os', 'pfs'])
    """
    reading = Reading(
        covariates=covariates,
        categorical=categorical,
        id_column=id_column,
        patients_in=patients_in,
        endpoints=endpoints,
        status_codes=status_codes,
        causes=causes,
        time_unit=time_unit,
        drop_impossible_times=drop_impossible_times,
        decimal=decimal,
        encoding=encoding,
    )
    expected = expected_features(features)
    path, wanted = existing(path), view_names(views)
    if path.suffix.lower() == ".h5mu":
        if outcome is not None:
            raise ValueError("The outcomes of an .h5mu file are in its .obs; leave outcome= out.")
        return read_h5mu(path, reading, wanted, expected.get(CLINICAL, ()))
    with nullcontext(path) if path.suffix.lower() == ".xlsx" else as_folder(path) as place:
        tables = _open(find_tables(place, reading, outcome, views), reading, expected)
        folder = _Folder(expected)
        folder.read(tables)
    check_named(reading, folder.clinical_columns)
    wanted = wanted or list(expected or folder.views)
    kept = {name: view for name, view in folder.views.items() if name in wanted and not view.empty}
    if not kept:
        left_out = " ".join(str(note) for note in reading.notes if note.kind == "dropped")
        raise ValueError(
            f"{path.name} has no table of features, such as clinical.csv or rna.csv. {left_out}"
        )
    return reading.cohort(kept, folder.outcomes)


def write_cohort(cohort: Cohort, folder: PathLike) -> None:
    """Write a cohort as CSV files that :func:`read_cohort` reads back.

    Parameters
    ----------
    cohort : Cohort
        The cohort to write.
    folder : path
        A new or empty folder, so that nothing is overwritten and no other table joins in.
    """
    folder = Path(folder).expanduser()
    if folder.exists() and any(folder.iterdir()):
        raise FileExistsError(f"{folder} is not empty. Choose a new folder.")
    for name in cohort.views:
        if (read_as := table_name(name)) != name.lower() or read_as == OUTCOME:
            raise ValueError(f"Rename the view {name!r}, which would be read back as {read_as!r}.")
    for name, table in cohort.views.items():
        write_table(table, folder / f"{name}.csv")
    if cohort.endpoints:
        write_table(outcome_table(cohort), folder / f"{OUTCOME}.csv")


def _open(
    sources: dict[str, Source], reading: Reading, expected: dict[str, list[str]]
) -> dict[str, Table]:
    tables = {}
    for name, source in sources.items():
        name = respelled(pd.Index([name]), expected, name_key)[0]
        if expected and name not in (*expected, OUTCOME, CLINICAL):
            text = f"left out, as the model's views are {listing(expected, 20)}."
            reading.note("dropped", str(source), text)
            continue
        try:
            tables[name] = source.open(reading)
        except ValueError as error:
            if source.path.suffix.lower() != ".txt" or name in (OUTCOME, CLINICAL):
                raise
            reading.note("dropped", str(source), f"left out, as it is no table ({error})")
    if (stated := reading.id_column) and not any(
        name_key(stated) in table.keys for table in tables.values()
    ):
        reading.note("dropped", "id_column=", f"not used, as no table has a column {stated!r}.")
    return tables


class _Folder:
    """Tables read in turn, each matched to the IDs of the first."""

    def __init__(self, expected: dict[str, list[str]]):
        self.views: dict[str, pd.DataFrame] = {}
        self.outcomes: pd.DataFrame | None = None
        self.clinical_columns: list[str] = []
        self._expected = expected
        self._endpoints: dict[str, Endpoint] = {}
        self._known, self._reference = Known(), ""

    def read(self, tables: dict[str, Table]) -> None:
        """Read the outcomes, then the clinical table, then the assays."""
        follow_up = self._read_outcomes(tables.pop(OUTCOME)) if OUTCOME in tables else None
        others = [self._read_clinical(tables.pop(CLINICAL))] if CLINICAL in tables else []
        if follow_up is not None:
            outcomes = read_outcomes(follow_up, self._endpoints, others)
            self.outcomes = barcodes_to_patients(outcomes, follow_up.table)
        known = self._known or named_ids(tables.values())
        assays = {
            name: self._read_assay(name, table, known)
            for name, table in tables.items()
            if not is_stray(table, known)
        }
        self.views |= assays
        # Largest first: without outcomes, two small assays may overlap only through a third.
        for name in sorted(assays, key=lambda name: -len(assays[name])):
            self.views[name] = self._matched(assays[name], tables[name])

    def _read_outcomes(self, table: Table) -> Records:
        first_column = [table.text_of(row[0]) for row in table.preview]
        if not name_endpoints(table.header) and name_endpoints(first_column):
            table = transposed(table)
        ids = table.header[id_position(table, Known())]
        if ids and any(ids in pair for pair in name_endpoints(table.header).values()):
            table.fail("it has no column of patient IDs. Add one, headed 'patient_id'.")
        records = Records.read(table, Known())
        self._endpoints = find_endpoints(records, dedicated=True)
        used = {column for pair in self._endpoints.values() for column in pair}
        used |= {TIME_UNIT, *map(CAUSE.format, self._endpoints)}
        if others := [column for column in records.cells.columns if column not in used]:
            table.note("skipped", f"{listing(others, 10)}; covariates go in the clinical table.")
        self._matched(barcodes_to_patients(records.cells, table), table)
        return records

    def _read_clinical(self, table: Table) -> Records:
        needed = self._expected.get(CLINICAL, [])
        if not patients_in_rows(table, CLINICAL, self._known, needed, default=True):
            table = transposed(table)
        records = Records.read(table, self._known)
        self.clinical_columns = records.cells.columns.tolist()
        own = find_endpoints(records)
        frame = barcodes_to_patients(
            own_covariates(records, [*self._endpoints, *own], own.values(), needed), table
        )
        frame.columns = respelled(frame.columns, needed, name_key)
        table.note("read", f"{len(frame)} patients; {listing(frame.columns, 20)}.")
        self.views[CLINICAL] = self._matched(frame, table)
        if own and not self._endpoints:
            self.outcomes = barcodes_to_patients(read_outcomes(records, own), table)
        return records

    def _read_assay(self, name: str, table: Table, known: Known) -> pd.DataFrame:
        needed = self._expected.get(name, [])
        if is_maf(table):
            frame, layout = read_mutations(table, [], needed), "a list of mutations"
        else:
            in_rows = patients_in_rows(table, name, known, needed)
            frame = read_matrix(table, known, patients_in_rows=in_rows)
            layout = "rows" if in_rows else "columns"
        frame = barcodes_to_patients(frame, table)
        if needed:
            frame.columns = respelled(frame.columns, needed, str.lower)
        table.note("read", f"{len(frame)} patients, in {layout}; {frame.shape[1]} features.")
        return frame

    def _matched(self, frame: pd.DataFrame, table: Table) -> pd.DataFrame:
        if not self._known:
            self._known, self._reference = Known(frame.index), table.name
            return frame
        return match_ids(frame, self._known, table, self._reference)
