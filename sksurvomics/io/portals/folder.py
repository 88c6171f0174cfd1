"""A folder with a table per view, or a workbook with a sheet for each: which table is which."""

import glob
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sksurvomics.core.cohort import Cohort, NoteKind
from sksurvomics.core.leaks import is_follow_up, name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.output import write_table, write_text
from sksurvomics.core.recoding import toml_lines
from sksurvomics.core.tables import ID_COLUMNS, PATIENT_COLUMNS, SAMPLE_COLUMNS
from sksurvomics.core.views import CLINICAL, assay_of, check_view_names
from sksurvomics.io.options import (
    AmbiguityError,
    PathLike,
    Reading,
    check_options,
    joined_options,
    read_options,
)
from sksurvomics.io.patients.assemble import assemble
from sksurvomics.io.patients.endpoints import name_endpoints
from sksurvomics.io.patients.outcomes import outcome_table
from sksurvomics.io.patients.samples import Samples
from sksurvomics.io.tables.assays import Assay, patients_in_rows, read_assay
from sksurvomics.io.tables.calls import list_kind
from sksurvomics.io.tables.cells import has_number
from sksurvomics.io.tables.files import (
    existing,
    files_in,
    is_clutter,
    sheet_names,
    stem_and_format,
    unpacked,
)
from sksurvomics.io.tables.ids import KnownIds, id_position, respelled
from sksurvomics.io.tables.records import Records, transposed
from sksurvomics.io.tables.table import Table
from sksurvomics.io.tables.text import open_table

OUTCOME = "outcome"
_TOML, _ANY_TOML = "cohort.toml", "*.[Tt][Oo][Mm][Ll]*"

_FORMATS = {".csv", ".tsv", ".tab", ".txt", ".gct", ".maf", ".seg", ".parquet", ".xlsx"}
_UNREADABLE = {".xls", ".ods", ".numbers", ".rds", ".rdata", ".feather", ".h5ad", ".h5", ".zip"}
_ROLES = {
    OUTCOME: {"outcome", "outcomes", "survival", "endpoints"},
    CLINICAL: {"clinical", "covariates", "phenotype", "phenotypes", "pheno"},
}
_DOCUMENT = re.compile(
    "(read_?me|licen[cs]e|source|notes?|manifest|changelog|citation|requirements|md5|sha256"
    "|(data_)?dictionary|codebook)(sums?)?(_.*)?"
)
_RESULT = re.compile(
    "(.*_)?(predictions?|predicted|risks?|results?|summary|pairwise|attributions|folds|splits?)"
    r"(_\d+)?|scores"
)
# Assays whose names have a word of follow-up in them.
_ASSAY = re.compile(
    "(drug|dose|compound|vivo|vitro|protein)s?_respon|cell_(death|survival)"
    "|(splic[a-z]+|fusion|cn[av]|number|mutation[a-z]*|genomic|driver|somatic|sv|editing)_events?"
    "|recurrent_(mut|cn|copy|fusion|alter|variant|gene)"
    "|(response|death|survival|progression|recurrence)_(genes?|panel|signatures?|pathways?|screen|assay)$"
)
_ASSAY_NAMES = {
    r"mirna|mirs?\b|mirs_": "mirna",
    "methyl": "methylation",
    "rppa|protein": "protein",
    r"gistic|cnv|cna\b|copy_?number|ascat|gene-level|snp_?6|segment": "cnv",
    "mutation|mc3|_snv": "mutation",
    "hiseq|rna|star_|htseq|expr|geneexp|rsem|agilent|u133": "rna",
}
_COPY = re.compile(r"( \(\d+\)|[-_ .]+(copy|old|backup|bak)( ?\(?\d+\)?)?)$|^copy of ", re.I)


class TableFile(NamedTuple):
    """Where a table is."""

    path: Path
    sheet: str | None = None

    def __str__(self) -> str:
        return f"{self.path.name}, sheet {self.sheet!r}" if self.sheet else self.path.name

    def open(self, reading: Reading) -> Table:
        """Find the table's header."""
        return open_table(self.path, reading, sheet=self.sheet)


@contextmanager
def opened(
    source: PathLike, options: Mapping[str, Any], defaults: Mapping[str, Any] | None = None
) -> Iterator[tuple[Path, Reading]]:
    """Yield a cohort's file or unpacked folder, and its options: the caller's over its own."""
    path = existing(source)
    own = path / _TOML if path.is_dir() else path.with_name(f"{stem_and_format(path)[0]}.toml")
    with unpacked(path) as place:
        inside = list(place.glob(_ANY_TOML))
        found = [f for f in own.parent.glob(_ANY_TOML) if f.name.lower() == own.name.lower()]
        found += [f for f in inside if f.name.lower().endswith((_TOML, "series_matrix.toml"))]
        if len(found := list(dict.fromkeys(f for f in found if f.name[0] != "."))) > 1:
            raise ValueError(f"{listing(found)} both hold the cohort's options. Keep one.")
        layers = check_options(defaults or {}), *map(read_options, found), check_options(options)
        reading = Reading(**joined_options(*layers), file=found[0] if found else own)
        beside = [
            *path.parent.glob(_TOML),
            *path.parent.glob(f"{glob.escape(own.stem)}{_ANY_TOML}"),
        ]
        for stray in [] if found else inside if path.is_dir() else [*inside, *beside]:
            reading.note("dropped", stray.name, f"not read: the options go in {own.name}.")
        yield place, reading


def need_folder(place: Path) -> None:
    """Refuse a single file."""
    if not place.is_dir():
        raise ValueError(
            f"{place.name} is a single file. Give the folder, or the .zip or .tar.gz archive, "
            "that holds all the tables."
        )


def _find_tables(place: Path, reading: Reading) -> dict[str, TableFile]:
    """Map ``outcome`` and each view's name to its table."""
    stated, wanted = stated_tables(place, reading), reading.only_views
    tables, offered = dict(stated), []
    for stem, source in _candidates(place, reading):
        name = table_name(stem)
        offered.append(name)
        if source in stated.values():
            continue
        if name in stated or (wanted is not None and name not in (*wanted, *_ROLES)):
            reading.note("skipped", str(source), "not asked for.")
        elif name not in (wanted or ()) and _DOCUMENT.fullmatch(name_key(stem)):
            reading.note("skipped", str(source), "documentation.")
        elif name not in (wanted or ()) and (_is_result(name) or _COPY.search(stem)):
            text = (
                "left out: it is named like follow-up, a result or a copy. To read it, rename it "
                "or list it in views=; if it is the outcome table, pass it as outcome=."
            )
            reading.note("dropped", str(source), text)
        elif name in tables:
            raise _both(tables[name], source, name, reading)
        else:
            tables[name] = source
    check_view_names(wanted or [], sorted({*offered, *stated} - {OUTCOME}), "views")
    if not tables:
        inside = [entry.name for entry in place.iterdir()] if place.is_dir() else []
        raise ValueError(
            f"{place.name or place} holds no table ({listing(sorted(inside)) or 'it is empty'}). "
            "A cohort is outcome.csv, clinical.csv and a table for each assay, such as rna.csv."
        )
    return tables


def stated_tables(place: Path, reading: Reading) -> dict[str, TableFile]:
    """Return the tables that the options name, inside ``place`` or elsewhere."""
    files = {**reading.view_files, **({OUTCOME: reading.outcome} if reading.outcome else {})}
    return {name: locate(place, file) for name, file in files.items()}


def tables_beside(folder: Path, reading: Reading, taken: Collection[Path]) -> dict[str, TableFile]:
    """Return the tables that a user has named, or has put beside a portal's own files."""
    tables = stated_tables(folder, reading)
    stated = set(tables)
    for path in files_in(folder):
        if path in taken or TableFile(path) in tables.values():
            continue
        stem, suffix = stem_and_format(path)
        name = role if (role := table_name(stem)) in _ROLES else assay_name(path)
        if suffix not in _FORMATS or name is None or name in stated:
            reading.note("skipped", path.name, "not one of the views; see views=.")
        elif tables.setdefault(name, TableFile(path)).path != path:
            raise _both(tables[name], TableFile(path), name, reading)
    return tables


def read_beside(
    files: Mapping[str, TableFile],
    reading: Reading,
    known: KnownIds,
    rename: Callable[[pd.Index], pd.Index] = pd.Index,
) -> tuple[dict[str, Assay], list[Records], Records | None]:
    """Read a user's tables for a portal's cohort: its assays, clinical table and outcomes."""
    assays, records = {}, {}
    for name, file in files.items():
        if name in _ROLES:
            table = sample_records(file.open(reading), known)
            records[name] = table.renamed(rename(table.cells.index).to_series(table.cells.index))
        elif reading.wants(name):
            assays[name] = read_assay(file.open(reading), name, known, in_rows=False)
            assays[name].values.index = rename(assays[name].values.index)
    return assays, [records[CLINICAL]] if CLINICAL in records else [], records.get(OUTCOME)


def has_own_names(folder: Path) -> bool:
    """Say whether a folder has a table named just ``outcome`` or ``clinical``, as ours are."""
    return any(stem_and_format(path)[0].lower() in _ROLES for path in files_in(folder))


def assay_name(path: Path) -> str | None:
    """Return the view that a file's name suggests, as ``HiSeqV2.gz`` does ``rna``."""
    return next((view for p, view in _ASSAY_NAMES.items() if re.search(p, path.name, re.I)), None)


def sample_records(table: Table, known: KnownIds | None = None) -> Records:
    """Read a portal's table, whose rows are samples if it names any, and otherwise patients."""
    return Records.read(table, known, (*SAMPLE_COLUMNS, *ID_COLUMNS))


def _both(first: TableFile, second: TableFile, name: str, reading: Reading) -> ValueError:
    problem = f"{first} and {second} are both the {name} table. Remove one, or choose with"
    if name == OUTCOME:
        return reading.ask(f"{problem} outcome=.", {"outcome": first.sheet or first.path.name})
    return ValueError(f"{problem} views={{{name!r}: 'file', ...}}.")


def locate(place: Path, file: PathLike) -> TableFile:
    """Return the table that an option names: a sheet, a file in ``place``, or any path."""
    if place.suffix.lower() == ".xlsx" and str(file) in sheet_names(place):
        return TableFile(place, str(file))
    return TableFile(place / file if (place / file).exists() else Path(file).expanduser())


def _candidates(place: Path, reading: Reading) -> list[tuple[str, TableFile]]:
    if not place.is_dir():
        return [(sheet, TableFile(place, sheet)) for sheet in sheet_names(place)]
    found = []
    for path in sorted(place.iterdir(), key=lambda path: path.name.lower()):
        stem, suffix = stem_and_format(path)
        if is_clutter(path):
            continue
        if suffix in _FORMATS and not path.is_dir():
            found.append((stem, TableFile(path)))
        elif suffix in _UNREADABLE:
            text = "left out. To read it, save it as CSV, TSV, Parquet or .xlsx."
            reading.note("dropped", path.name, text)
        else:
            reading.note("skipped", path.name, "a folder." if path.is_dir() else "not a table.")
    return found


def _is_result(name: str) -> bool:
    follow_up = is_follow_up(_ASSAY.sub("", name))
    return name not in _ROLES and (bool(_RESULT.fullmatch(name)) or follow_up)


def table_name(stem: str) -> str:
    """Return the view that a file of this name is read as, or ``outcome``."""
    if name_key(stem) in ("patients", "metadata", "demographics"):
        return CLINICAL
    words = set(_ASSAY.sub("", name_key(stem)).split("_"))
    roles = [role for role, names in _ROLES.items() if words & names]
    # A clinical table may hold the outcomes too, so it wins a name with both words.
    return roles[-1] if roles else name_key(stem.lower())


def read_folder(place: Path, reading: Reading) -> Cohort:
    """Read the tables of a folder or a workbook: outcomes first, whose IDs orient the others."""
    tables = _open(_find_tables(place, reading), reading)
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
    if columns := {name: _as_written(said) for name, said in cohort.columns.items()}:
        write_text(folder / _TOML, toml_lines({"columns": columns}, "") + "\n")


def _as_written(declared: Mapping[str, Any]) -> dict[str, Any]:
    """Return what still holds of a column once its values have been recoded."""
    kept = {key: value for key, value in declared.items() if key != "labels"}
    return kept | {"factor": 1} if "factor" in kept else kept


def _open(files: Mapping[str, TableFile], reading: Reading) -> dict[str, Table]:
    """Open the tables. For a fitted model, only its own views are, under its names for them."""
    tables, model_views = {}, reading.model_features
    names = respelled(pd.Index(list(files), dtype=object), model_views, name_key).tolist()
    # 'expression.csv' is the model's 'rna', if no other table or view could be.
    absent = pd.Index(
        [view for view in model_views if view not in (*names, CLINICAL)], dtype=object
    )
    as_models = respelled(pd.Index(names, dtype=object), model_views, lambda v: assay_of(v) or v)
    for name, as_model, file in zip(names, as_models, files.values(), strict=True):
        if model_views and as_model not in (*model_views, OUTCOME, CLINICAL):
            kind: NoteKind = "skipped" if absent.isin(as_models).all() else "dropped"
            reading.note(
                kind, str(file), f"left out, as the model's views are {listing(model_views, 20)}."
            )
            continue
        try:
            tables[name if reading.views else as_model] = file.open(reading)
        except ValueError as error:
            # A .txt file may be a note, but one in another encoding may well be a table.
            is_note = file.path.suffix.lower() == ".txt" and not isinstance(error, AmbiguityError)
            if not is_note or name in _ROLES:
                raise
            reading.note("dropped", str(file), f"left out, as it is no table ({error})")
    if (stated := reading.id_column) and not any(
        name_key(stated) in table.keys for table in tables.values()
    ):
        reading.note("dropped", "id_column=", f"not used, as no table has a column {stated!r}.")
    return tables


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
