"""Which file of a folder, or sheet of a workbook, is which table."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from sksurvomics.core.leaks import is_follow_up, name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL, check_view_names
from sksurvomics.io.tables._archive import is_clutter
from sksurvomics.io.tables._files import sheet_names
from sksurvomics.io.tables._open import open_table, stem_and_format
from sksurvomics.io.tables._reading import PathLike, Reading, view_names
from sksurvomics.io.tables._table import Table

OUTCOME = "outcome"

_FORMATS = {".csv", ".tsv", ".tab", ".txt", ".gct", ".maf", ".parquet", ".xlsx"}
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
_COPY = re.compile(r"( \(\d+\)|[-_ .]+(copy|old|backup|bak)( ?\(?\d+\)?)?)$|^copy of ", re.I)


class Source(NamedTuple):
    """Where a table is."""

    path: Path
    sheet: str | None = None

    def __str__(self) -> str:
        return self.path.name + (f", sheet {self.sheet!r}" if self.sheet else "")

    def open(self, reading: Reading) -> Table:
        """Find the table's header."""
        return open_table(self.path, reading, sheet=self.sheet)


def find_tables(
    place: Path,
    reading: Reading,
    outcome: PathLike | None,
    views: Sequence[str] | Mapping[str, PathLike] | None,
) -> dict[str, Source]:
    """Map ``outcome`` and each view's name to its table."""
    files = views if isinstance(views, Mapping) else {}
    stated = {name: _locate(place, file) for name, file in files.items()}
    if outcome is not None:
        stated[OUTCOME] = _locate(place, outcome)
    wanted = view_names(views)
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
            raise ValueError(
                f"{tables[name]} and {source} are both the {name} table. Remove one, or choose "
                "with outcome='file' or views={'name': 'file', ...}."
            )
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


def _locate(place: Path, file: PathLike) -> Source:
    if not place.is_dir() and str(file) in sheet_names(place):
        return Source(place, str(file))
    return Source(place / file if (place / file).exists() else Path(file).expanduser())


def _candidates(place: Path, reading: Reading) -> list[tuple[str, Source]]:
    if not place.is_dir():
        return [(sheet, Source(place, sheet)) for sheet in sheet_names(place)]
    found = []
    for path in sorted(place.iterdir(), key=lambda path: path.name.lower()):
        stem, suffix = stem_and_format(path)
        if is_clutter(path):
            continue
        if suffix in _FORMATS and not path.is_dir():
            found.append((stem, Source(path)))
        elif suffix in _UNREADABLE:
            text = "left out. To read it, save it as CSV, TSV, Parquet or .xlsx."
            reading.note("dropped", path.name, text)
        else:
            reading.note("skipped", path.name, "a folder." if path.is_dir() else "not a table.")
    return found


def _is_result(name: str) -> bool:
    return name not in _ROLES and (bool(_RESULT.fullmatch(name)) or is_follow_up(name))


def table_name(stem: str) -> str:
    """Return the view that a file of this name is read as, or ``outcome``."""
    if name_key(stem) in ("patients", "metadata", "demographics"):
        return CLINICAL
    words = set(name_key(stem).split("_"))
    roles = [role for role, names in _ROLES.items() if words & names]
    # A clinical table may hold the outcomes too, so it wins a name with both words.
    return roles[-1] if roles else name_key(stem.lower())
