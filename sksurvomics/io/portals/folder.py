"""A folder with a table per view, or a workbook with a sheet for each: which table is which."""

import glob
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from sksurvomics.core.cohort import Cohort, NoteKind
from sksurvomics.core.leaks import is_follow_up, name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.output import write_table, write_text
from sksurvomics.core.recoding import toml_lines
from sksurvomics.core.views import CLINICAL, assay_of, split_name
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
from sksurvomics.io.tables.files import existing, files_in, sheet_names, stem_and_format, unpacked
from sksurvomics.io.tables.ids import KnownIds, id_key, id_position, respelled
from sksurvomics.io.tables.records import Records, transposed
from sksurvomics.io.tables.table import Table, open_table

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


def find_tables(
    place: Path, reading: Reading, taken: Collection[Path] = ()
) -> dict[str, TableFile]:
    """Map ``outcome`` and each view's name to its table. A portal's own files are ``taken``."""
    if place.is_dir():
        files = [TableFile(path) for path in files_in(place) if path not in taken]
    else:
        files = [TableFile(place, sheet) for sheet in sheet_names(place)]
    stated = stated_tables(place, reading)
    tables = dict(stated)
    for file in (file for file in files if file not in stated.values()):
        stem, suffix = (file.sheet, ".xlsx") if file.sheet else stem_and_format(file.path)
        name = table_name(stem)
        if reading.portal and name not in _ROLES:
            name = assay_name(file.path) or ""
        is_asked_for = name in (reading.only_views or ())
        is_offered = suffix in _FORMATS and name and name not in stated
        if suffix in _UNREADABLE:
            reading.note("dropped", str(file), "left out. Save it as CSV, TSV, Parquet or .xlsx.")
        elif not (is_offered and (name in _ROLES or reading.wants(name))):
            reading.note("skipped", str(file), "not one of the views; see views=.")
        elif _DOCUMENT.fullmatch(name_key(stem)) and not is_asked_for:
            reading.note("skipped", str(file), "documentation.")
        elif (_is_result(name) or _COPY.search(stem)) and not is_asked_for:
            text = (
                "left out: it is named like follow-up, a result or a copy. To read it, rename it "
                "or list it in views=; if it is the outcome table, pass it as outcome=."
            )
            reading.note("dropped", str(file), text)
        elif name in tables:
            problem = f"{tables[name]} and {file} are both the {name} table. Remove one, or choose"
            if name == OUTCOME:
                guess = tables[name].sheet or tables[name].path.name
                raise reading.ask(f"{problem} with outcome=.", {OUTCOME: guess})
            raise ValueError(f"{problem} with views={{{name!r}: 'file', ...}}.")
        else:
            tables[name] = file
    return tables


def stated_tables(place: Path, reading: Reading) -> dict[str, TableFile]:
    """Return the tables that the options name, inside ``place`` or elsewhere."""
    files = {**reading.view_files, **({OUTCOME: reading.outcome} if reading.outcome else {})}
    return {name: locate(place, file) for name, file in files.items()}


def read_tables(
    files: Mapping[str, TableFile],
    reading: Reading,
    assays: Mapping[str, Assay] = {},
    clinical: Sequence[Records] = (),
    aliases: Mapping[str, str] = {},
) -> Cohort:
    """Read a user's tables, outcomes first, and join them to any ``assays`` and ``clinical``.

    ``aliases`` are other names, as ``id_key`` spells them, that the tables may use for samples.
    """

    def known() -> KnownIds:
        sheets = filter(None, (assay.samples for assay in assays.values()))
        return KnownIds([*Samples([*records.values(), *clinical, *sheets]).ids, *aliases])

    def renamed(ids: pd.Index) -> pd.Index:
        return ids.map(lambda id_: aliases.get(id_key(id_), id_)) if aliases else ids

    tables, records, assays = _open(files, reading), dict[str, Records](), dict(assays)
    for role in (role for role in _ROLES if role in tables):
        read = _read_records(tables.pop(role), role, known())
        records[role] = read.renamed(renamed(read.cells.index).to_series(read.cells.index))
    ids = known()
    for name, table in tables.items():
        if not _is_stray(table, name, ids):
            assays[name] = read_assay(table, name, ids)
            assays[name].values.index = renamed(assays[name].values.index)
    follow_up = records.pop(OUTCOME, None)
    return assemble(reading, assays, [*records.values(), *clinical], follow_up)


def has_own_names(folder: Path) -> bool:
    """Say whether a folder has a table named just ``outcome`` or ``clinical``, as ours are."""
    return any(stem_and_format(path)[0].lower() in _ROLES for path in files_in(folder))


def assay_name(path: Path) -> str | None:
    """Return the view that a file's name suggests, as ``HiSeqV2.gz`` does ``rna``."""
    return next((view for p, view in _ASSAY_NAMES.items() if re.search(p, path.name, re.I)), None)


def locate(place: Path, file: PathLike) -> TableFile:
    """Return the table that an option names: a sheet, a file in ``place``, or any path."""
    if place.suffix.lower() == ".xlsx" and str(file) in sheet_names(place):
        return TableFile(place, str(file))
    return TableFile(place / file if (place / file).exists() else Path(file).expanduser())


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
    """Read the tables of a folder or a workbook."""
    if not (files := find_tables(place, reading)) and not reading.views:
        inside = [entry.name for entry in place.iterdir()] if place.is_dir() else []
        raise ValueError(
            f"{place.name or place} holds no table ({listing(sorted(inside)) or 'it is empty'}). "
            "A cohort is outcome.csv, clinical.csv and a table for each assay, such as rna.csv."
        )
    if reading.model_features and not reading.views:
        files = _for_model(files, reading)
    return read_tables(files, reading)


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
    columns = {name: _as_written(said) for name, said in cohort.columns.items()}
    stated = {"categorical": _numbered_categories(cohort), "columns": columns}
    if options := {name: value for name, value in stated.items() if value}:
        write_text(folder / _TOML, toml_lines(options, "") + "\n")


def _numbered_categories(cohort: Cohort) -> list[str]:
    """Return the clinical columns that a CSV file alone would turn into numbers."""
    X = cohort.to_x(CLINICAL) if CLINICAL in cohort.views else pd.DataFrame()
    categories = X.select_dtypes("category").items()
    return [split_name(name)[1] for name, c in categories if has_number(map(str, c.unique()))]


def _as_written(declared: Mapping[str, Any]) -> dict[str, Any]:
    """Return what still holds of a column once its values have been recoded."""
    kept = {key: value for key, value in declared.items() if key != "labels"}
    return kept | {"factor": 1} if "factor" in kept else kept


def _for_model(files: Mapping[str, TableFile], reading: Reading) -> dict[str, TableFile]:
    """Keep only a fitted model's views, under its names for them."""
    views = reading.model_features
    names = respelled(pd.Index(list(files), dtype=object), views, name_key)
    # 'expression.csv' is the model's 'rna', if no other table or view could be.
    names = respelled(names, views, lambda view: assay_of(view) or view)
    reading.views = [name for name in (CLINICAL, *names) if name in views]
    kind: NoteKind = "skipped" if len(set(reading.views)) == len(views) else "dropped"
    files = dict(zip(names, files.values(), strict=True))
    for name in names.difference([*views, *_ROLES]):
        text = f"left out, as the model's views are {listing(views, 20)}."
        reading.note(kind, str(files.pop(name)), text)
    return files


def _open(files: Mapping[str, TableFile], reading: Reading) -> dict[str, Table]:
    tables = {}
    for name, file in files.items():
        try:
            tables[name] = file.open(reading)
        except ValueError as error:
            # A .txt file may be a note, but one in another encoding may well be a table.
            is_note = file.path.suffix.lower() == ".txt" and not isinstance(error, AmbiguityError)
            if not is_note or name in (*_ROLES, *reading.views):
                raise
            reading.note("dropped", str(file), f"left out, as it is no table ({error})")
    stated = reading.id_column
    if stated and tables and not any(name_key(stated) in table.keys for table in tables.values()):
        reading.note("dropped", "id_column=", f"not used, as no table has a column {stated!r}.")
    return tables


def _read_records(table: Table, role: str, known: KnownIds) -> Records:
    """Read the outcome table or the clinical one, whichever way round it is."""
    if role == CLINICAL:
        in_rows = patients_in_rows(table, role, known)
        return Records.read(table if in_rows else transposed(table), known)
    if not name_endpoints(table.header) and name_endpoints(table.first_cells(0)):
        table = transposed(table)
    ids = table.header[id_position(table, known)]
    if ids and any(ids in endpoint for endpoint in name_endpoints(table.header).values()):
        table.fail("it has no column of patient IDs. Add one, headed 'patient_id'.")
    return Records.read(table, known)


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
