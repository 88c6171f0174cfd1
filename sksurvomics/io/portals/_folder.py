"""A cohort as a folder with a table per view."""

from collections.abc import Collection, Iterable, Mapping
from pathlib import Path

import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import is_follow_up, name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.output import write_table
from sksurvomics.core.tables import PATIENT_COLUMNS
from sksurvomics.core.views import CLINICAL
from sksurvomics.io.patients import Samples, assemble, name_endpoints, outcome_table
from sksurvomics.io.portals._layout import OUTCOME, TableFile, find_tables, table_name
from sksurvomics.io.tables import (
    KnownIds,
    PathLike,
    Reading,
    Records,
    Table,
    has_number,
    id_position,
    list_kind,
    patients_in_rows,
    read_assay,
    respelled,
    transposed,
)


def read_folder(place: Path, reading: Reading) -> Cohort:
    """Read the tables of a folder or a workbook: outcomes first, whose IDs orient the others."""
    tables = _open(find_tables(place, reading), reading)
    follow_up = _outcome_records(tables.pop(OUTCOME)) if OUTCOME in tables else None
    records = [] if follow_up is None else [follow_up]
    clinical = []
    if (table := tables.pop(CLINICAL, None)) is not None:
        known = KnownIds(Samples(records).ids)
        in_rows = patients_in_rows(table, CLINICAL, known, default=True)
        clinical.append(Records.read(table if in_rows else transposed(table), known))
    known = KnownIds(Samples([*records, *clinical]).ids) or _named_ids(tables.values())
    assays = {
        name: read_assay(table, name, known)
        for name, table in tables.items()
        if not _is_stray(table, name, known)
    }
    if reading.model_features and not reading.views:
        reading.views = [name for name in (CLINICAL, *assays) if name in reading.model_features]
    return assemble(reading, assays, clinical, follow_up)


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
    outcomes = outcome_table(cohort)
    for name, table in cohort.views.items():
        write_table(table, folder / f"{name}.csv")
    if cohort.endpoints:
        write_table(outcomes, folder / f"{OUTCOME}.csv")


def _open(files: Mapping[str, TableFile], reading: Reading) -> dict[str, Table]:
    tables, model_views = {}, reading.model_features
    names = respelled(pd.Index(list(files), dtype=object), model_views, name_key).tolist()
    alike = _model_view_of(set(names) - {OUTCOME}, model_views) if model_views else {}
    for name, file in zip(names, files.values(), strict=True):
        if name in alike and not reading.views:
            name = alike[name]
        elif model_views and name not in (*alike, OUTCOME, CLINICAL):
            text = f"left out, as the model's views are {listing(model_views, 20)}."
            reading.note("dropped", str(file), text)
            continue
        try:
            tables[name] = file.open(reading)
        except ValueError as error:
            # A .txt file may be a note, but one in another encoding may well be a table.
            is_note = file.path.suffix.lower() == ".txt" and "encoding=" not in str(error)
            if not is_note or name in (OUTCOME, CLINICAL):
                raise
            reading.note("dropped", str(file), f"left out, as it is no table ({error})")
    if (stated := reading.id_column) and not any(
        name_key(stated) in table.keys for table in tables.values()
    ):
        reading.note("dropped", "id_column=", f"not used, as no table has a column {stated!r}.")
    return tables


def _model_view_of(names: Collection[str], model_views: Collection[str]) -> dict[str | None, str]:
    """Say which of a model's views each table is, as ``expression.csv`` is its ``rna``."""
    from sksurvomics.core.matching import same_view  # imports scikit-learn, which reading need not

    return {same_view(view, model_views, names): view for view in model_views}


def _outcome_records(table: Table) -> Records:
    if not name_endpoints(table.header) and name_endpoints(table.first_cells(0)):
        table = transposed(table)
    ids = table.header[id_position(table, KnownIds())]
    if ids and any(ids in endpoint for endpoint in name_endpoints(table.header).values()):
        table.fail("it has no column of patient IDs. Add one, headed 'patient_id'.")
    return Records.read(table)


def _named_ids(tables: Iterable[Table]) -> KnownIds:
    """Return the patients of the tables that head a column of them as such."""
    named = [table for table in tables if not set(PATIENT_COLUMNS).isdisjoint(table.keys)]
    columns = [table.text([id_position(table, KnownIds())]).iloc[:, 0] for table in named]
    return KnownIds(dict.fromkeys(id_ for column in columns for id_ in column))


def _is_stray(table: Table, view: str, known: KnownIds) -> bool:
    """Say, with a note, whether a table is a model's output, follow-up, or about no patient."""
    ids = table.first_cells(id_position(table, known))
    names_patients = known.share(table.header) or known.share(ids)
    if table.keys[1:2] == ["risk"] or {"risk", "fold"} <= set(table.keys):
        reason = "it holds predictions"
    elif is_follow_up(view) and not table.reading.views and any(map(is_follow_up, table.keys)):
        reason = "its name and its columns are like follow-up. To read it, list it in views="
    elif list_kind(table) or any(map(has_number, table.preview)) or names_patients:
        return False
    else:
        reason = "it has no numbers and names no patient"
    table.note("dropped", f"left out, as {reason}.")
    return True
