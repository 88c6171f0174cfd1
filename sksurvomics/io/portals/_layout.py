"""Which file of a folder, or sheet of a workbook, is which table."""

import re
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import NamedTuple

import pandas as pd

from sksurvomics.core.leaks import is_follow_up, name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.tables import ID_COLUMNS, SAMPLE_COLUMNS
from sksurvomics.core.views import CLINICAL, check_view_names
from sksurvomics.io.tables import (
    Assay,
    KnownIds,
    PathLike,
    Reading,
    Records,
    Table,
    is_clutter,
    open_table,
    read_assay,
    sheet_names,
    stem_and_format,
)

OUTCOME = "outcome"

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
        return self.path.name + (f", sheet {self.sheet!r}" if self.sheet else "")

    def open(self, reading: Reading) -> Table:
        """Find the table's header."""
        return open_table(self.path, reading, sheet=self.sheet)


def find_tables(place: Path, reading: Reading) -> dict[str, TableFile]:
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
            raise ValueError(_both(tables[name], source, name))
        else:
            tables[name] = source
    check_view_names(wanted or [], [name for name in {*offered, *stated} - {OUTCOME}], "views")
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
            raise ValueError(_both(tables[name], path.name, name))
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


def files_in(folder: Path) -> list[Path]:
    """Return a folder's files, without those that an operating system or an editor left."""
    return [path for path in sorted(folder.iterdir()) if path.is_file() and not is_clutter(path)]


def has_own_names(folder: Path) -> bool:
    """Say whether a folder has a table named just ``outcome`` or ``clinical``, as ours are."""
    return any(stem_and_format(path)[0].lower() in _ROLES for path in files_in(folder))


def assay_name(path: Path) -> str | None:
    """Return the view that a file's name suggests, as ``HiSeqV2.gz`` does ``rna``."""
    return next((view for p, view in _ASSAY_NAMES.items() if re.search(p, path.name, re.I)), None)


def sample_records(table: Table, known: KnownIds | None = None) -> Records:
    """Read a portal's table, whose rows are samples if it names any, and otherwise patients."""
    return Records.read(table, known, (*SAMPLE_COLUMNS, *ID_COLUMNS))


def _both(first: object, second: object, name: str) -> str:
    return (
        f"{first} and {second} are both the {name} table. Remove one, or choose "
        "with outcome='file' or views={'name': 'file', ...}."
    )


def locate(place: Path, file: PathLike) -> TableFile:
    """Return the table that an option names: a sheet, a file in ``place``, or any path."""
    if not place.is_dir() and str(file) in sheet_names(place):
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
