"""A cart from the NCI Genomic Data Commons: a file for each sample, and the clinical tables.

The files are described at https://docs.gdc.cancer.gov/Data_Portal/Users_Guide/Repository/.
"""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple, Unpack

import numpy as np
import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.views import CLINICAL
from sksurvomics.io.patients import Samples, assemble, kind_of
from sksurvomics.io.portals._layout import OUTCOME, files_in, sample_records, tables_beside
from sksurvomics.io.tables import (
    SUMMARY_ROWS,
    Assay,
    FrameTable,
    KnownIds,
    NumberFormat,
    Options,
    PathLike,
    Reading,
    Records,
    Source,
    Table,
    TextTable,
    as_folder,
    blanks,
    check_cells,
    is_archive,
    is_clutter,
    one_column_each,
    open_table,
    read_assay,
    read_mutations,
    stem_and_format,
    take_rows,
)


class _Format(NamedTuple):
    """A kind of per-sample file: its view, and the columns of features and values."""

    view: str
    feature: str = ""
    value: str = ""  # blank if the file has these two columns and no header


# By the end of their names. Of two formats with as many patients, the earlier is read.
_FORMATS = {
    "star_gene_counts.tsv": _Format("rna", "gene_id", "unstranded"),
    "htseq.counts": _Format("rna"),
    "htseq_counts.txt": _Format("rna"),
    "FPKM-UQ.txt": _Format("rna"),
    "FPKM.txt": _Format("rna"),
    "mirnas.quantification.txt": _Format("mirna", "mi_rna_id", "read_count"),
    "level3betas.txt": _Format("methylation"),
    "gene_level_copy_number.v36.tsv": _Format("cnv", "gene_id", "copy_number"),
    "RPPA_data.tsv": _Format("protein", "peptide_target", "protein_expression"),
    "masked.maf": _Format("mutation"),
}
_DOWNLOAD = re.compile(
    r"gdc_(sample_sheet|download|manifest)|clinical\.(cart|cohort|project|cases)"
)
_CASE = ("cases_submitter_id", "case_submitter_id", "submitter_id")
_KINDS = ("sample_type", "tissue_type", "tumor_descriptor")


def read_gdc(
    folder: PathLike, *, measure: str = "unstranded", **options: Unpack[Options]
) -> Cohort:
    """Read a GDC cart: each sample's files, the sample sheet, and the clinical tables.

    STAR or HTSeq counts become the view ``rna``, by Ensembl ID. A cart may also give ``mirna``,
    ``methylation``, ``cnv``, ``protein`` and ``mutation``. Each patient has one sample, the
    primary tumour if there is one. The endpoint ``os`` is in days: to death, or to the latest
    follow-up in any table.

    Parameters
    ----------
    folder : path
        A folder with the cart, its sample sheet and its clinical download, packed or unpacked.
    measure : str, default="unstranded"
        The column of STAR's files to read, such as ``"tpm_unstranded"``.
    **options
        Those of :func:`read_cohort`. ``outcome`` is a table to take the endpoints from instead,
        such as the TCGA-CDR workbook. ``covariates`` are taken besides the known baseline ones.

    Returns
    -------
    Cohort
        Its ``notes`` say which files, samples and columns were read and skipped.
    """
    reading = Reading(**options, portal="GDC")
    with ExitStack() as stack:
        place = stack.enter_context(as_folder(folder))
        archives = [path for path in files_in(place) if is_archive(path)]
        roots = [place, *(stack.enter_context(as_folder(path)) for path in archives)]
        files = [
            p
            for root in roots
            for p in sorted(root.rglob("*"))
            if p.is_file() and not is_clutter(p)
        ]
        data = [path for path in files if _format_of(path.name)]
        cases = [path for path in files if path.name == "clinical.tsv" and _is_gdc_table(path)]
        sheets = [path for path in files_in(place) if path not in data and _is_sheet(path, reading)]
        if not data + cases:
            raise ValueError(
                f"{Path(folder).name} is not a GDC cart: it has no counts and no clinical.tsv."
            )
        clinical = [_read_cases(cases, reading)] if cases else []
        manifests = [path for path in files if "manifest" in path.name.lower()]
        assays, samples = _read_samples(data, sheets, manifests, measure, reading)
        taken = [
            *archives,
            *data,
            *sheets,
            *manifests,
            *(p for c in cases for p in c.parent.glob("*.tsv") if _is_gdc_table(p)),
        ]
        tables = {
            name: file.open(reading) for name, file in tables_beside(place, reading, taken).items()
        }
        known = KnownIds(Samples([*clinical, *samples]).ids)
        follow_up = sample_records(tables.pop(OUTCOME), known) if OUTCOME in tables else None
        if CLINICAL in tables:
            clinical.insert(0, sample_records(tables.pop(CLINICAL), known))
        assays |= {
            view: read_assay(t, view, known, in_rows=False)
            for view, t in tables.items()
            if reading.wants(view)
        }
    return assemble(reading, assays, clinical, follow_up, assayed_only=True)


def is_cart(folder: Path) -> bool:
    """Say whether a folder holds downloads from the GDC."""
    if any(
        _format_of(path.name) for depth in ("*", "*/*", "*/*/*") for path in folder.glob(depth)
    ) and not any(stem_and_format(path)[0] == OUTCOME for path in files_in(folder)):
        return True
    downloads = [path for path in folder.iterdir() if _DOWNLOAD.match(path.name)]
    return any(is_archive(p) or p.is_dir() for p in downloads) or _is_gdc_table(
        folder / "clinical.tsv"
    )


def _format_of(name: str) -> str | None:
    return next((end for end in _FORMATS if name.removesuffix(".gz").endswith(end)), None)


def _is_gdc_table(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as file:
        keys = {name_key(name) for name in file.readline(2**16).decode("latin-1").split("\t")}
        return bool(keys & {"project_id", "project_project_id"} and keys.intersection(_CASE))
    return False


def _is_sheet(path: Path, reading: Reading) -> bool:
    """Say whether a table gives files to cases, as a sample sheet does."""
    if stem_and_format(path)[1] not in (".tsv", ".csv", ".txt") or "manifest" in path.name.lower():
        return False
    with suppress(ValueError):
        keys = set(open_table(path, Reading(encoding=reading.encoding)).keys)
        return "case_id" in keys and bool(keys & {"file_id", "file_name"})
    return False


def _text(table: Table, keys: Sequence[str]) -> pd.DataFrame:
    """Return some columns by their keys, blank where the table lacks one."""
    present = [key for key in keys if key in table.keys]
    cells = table.text([table.keys.index(key) for key in present]).set_axis(present, axis=1)
    return cells.reindex(columns=list(keys), fill_value="")


def _read_samples(
    data: list[Path], sheets: list[Path], manifests: list[Path], measure: str, reading: Reading
) -> tuple[dict[str, Assay], list[Records]]:
    """Return a view for each assay in the cart, reading only the chosen samples' files."""
    source = Source(sheets[0].name if sheets else "The cart", reading)
    if not data:
        if sheets:
            source.note("dropped", "none of its files is in the folder, so there is no assay.")
        return {}, []
    if not sheets:
        source.fail(
            "it has no sample sheet, which says whose each file is. On the GDC's cart page, choose "
            "Download Associated Data, then Sample Sheet, and put that file in the folder."
        )
    sheet = _locate(_read_sheet(sheets, reading), data, manifests, source)
    described = sheet[["sample_id", "case_submitter_id", *_KINDS]].drop_duplicates("sample_id")
    records = Records.read(FrameTable(described, reading, source.name), None, ["sample_id"])
    samples = Samples([records])
    groups = {}
    for view in dict.fromkeys(format_.view for format_ in _FORMATS.values()):
        formats = [sheet[sheet["format"] == end] for end in _FORMATS if _FORMATS[end].view == view]
        rows = max(formats, key=lambda rows: rows["case_submitter_id"].nunique())
        if len(rows) and reading.wants(view):
            groups[view] = rows.sort_values(["sample_id", "name"]).drop_duplicates("sample_id")
        for other in (other for other in formats if len(other) and other is not rows):
            kinds = other["format"].iloc[0], rows["format"].iloc[0]
            lost = not other["case_submitter_id"].isin(rows["case_submitter_id"]).all()
            source.note(
                "dropped" if lost else "skipped",
                f"left out {len(other)} {kinds[0]} file(s); {view} is from {kinds[1]}.",
            )
    chosen = samples.choose(
        [rows["sample_id"] for rows in groups.values()], Source("Samples", reading)
    )
    assays = {}
    for view, rows in groups.items():
        rows = rows.set_index("sample_id")
        if len(rows := rows.loc[samples.rows(rows.index, chosen).index]) == 0:
            source.fail(f"no file of {view} is of a patient's chosen tumour sample. See views=.")
        format_ = _FORMATS[rows["format"].iloc[0]]
        if format_.value == "unstranded":
            format_ = format_._replace(value=name_key(measure))
        values = (
            _read_mafs(rows["path"], reading)
            if view == "mutation"
            else _stack(rows["path"], format_, reading)
        )
        source.note(
            "read",
            f"view {view!r}: {len(values)} samples; {values.shape[1]} features.",
        )
        assays[view] = Assay(one_column_each(values, view, source), source, records)
    return assays, [records]


def _read_sheet(paths: list[Path], reading: Reading) -> pd.DataFrame:
    """Return each file's case, sample and kind of sample."""
    keys = ["file_id", "file_name", "case_id", "sample_id", *_KINDS]
    sheet = pd.concat([_text(open_table(path, reading), keys) for path in paths], ignore_index=True)
    sheet["sample_id"] = sheet["sample_id"].where(sheet["sample_id"] != "", sheet["case_id"])
    # A file of a tumour and its matched normal lists both, with commas between. The tumour counts.
    for row in sheet.index[sheet["sample_id"].str.contains(",")]:
        lists = {key: re.split(", (?!Post)", sheet.loc[row, key]) for key in keys[2:]}
        samples = pd.DataFrame({k: pd.Series(v) for k, v in lists.items()}).ffill()
        kinds = [kind_of(" ".join(kind)) for kind in samples[list(_KINDS)].to_numpy()]
        sheet.loc[row, keys[2:]] = samples.iloc[np.argmin(kinds)]
    return sheet.rename(columns={"case_id": "case_submitter_id"})


def _locate(
    sheet: pd.DataFrame, data: list[Path], manifests: list[Path], source: Source
) -> pd.DataFrame:
    """Return the sheet's rows whose files are here, with ``path``, ``name`` and ``format``."""
    paths = {
        key.removesuffix(".gz"): path for path in data for key in (path.name, path.parent.name)
    }
    names = sheet["file_name"]
    if (names == "").any():
        for manifest in manifests:
            listed = _text(
                open_table(manifest, source.reading), ["id", "filename"]
            ).drop_duplicates("id")
            found = sheet["file_id"].map(listed.set_index("id")["filename"]).fillna("")
            names = names.mask(names == "", found.str.rpartition("/")[2])
    by_name = names.str.removesuffix(".gz").map(paths.get)
    sheet = sheet.assign(
        path=by_name.where(by_name.notna(), sheet["file_id"].map(paths.get)), name=names
    )
    if len(absent := names[sheet["path"].isna() & names.map(_format_of).notna()]):
        source.note(
            "dropped", f"{len(absent)} of its files are not in the folder: {listing(absent, 3)}."
        )
    sheet = sheet.dropna(subset="path")
    if unlisted := sorted({p.name for p in data} - {p.name for p in sheet["path"]}):
        problem = f"it does not list {len(unlisted)} of the cart's files: {listing(unlisted, 3)}."
        if sheet.empty:
            source.fail(f"{problem} Download the sample sheet of this cart.")
        source.note("dropped", problem)
    return sheet.assign(format=[_format_of(path.name) for path in sheet["path"]])


def _stack(paths: pd.Series, format_: _Format, reading: Reading) -> pd.DataFrame:
    """Return one row for each sample's file. A feature that a file lacks is NaN."""
    raw, features, values = None, pd.Index([], dtype=object), np.empty((len(paths), 0), np.float32)
    for row, path in enumerate(paths):
        header = () if format_.value else ("feature", "value")
        table = TextTable(path, reading, header=header, trimmed=bool(format_.value))
        if absent := [key for key in format_[1:] if key and key not in table.keys]:
            table.fail(
                f"it lacks the column {listing(absent)}. It has {listing(table.header, 12)}."
            )
        feature, value = (0, 1) if header else map(table.keys.index, format_[1:])
        columns = table.read([feature], [value])
        # The files nearly always list the same features, and then need no matching.
        if raw is None or not columns.text[feature].equals(raw):
            names = pd.Index(table.cleaned(columns)[feature], dtype=object)
            raw, where = columns.text[feature], slice(0, len(names))
            if row == 0:
                check_cells(len(paths) * len(names), "The cart")
                features, values = names, np.full((len(paths), len(names)), np.nan, np.float32)
            elif not names.equals(features):
                if not (names.is_unique and features.is_unique):
                    table.fail(f"it lists other features than {paths.iloc[0].name}.")
                if len(new := names.difference(features, sort=False)):
                    features = features.append(new)
                    values = np.pad(values, ((0, 0), (0, len(new))), constant_values=np.nan)
                where = features.get_indexer(names)
                table.note(
                    "dropped",
                    f"it lists {len(names)} of the cart's {len(features)} features, and may be "
                    "cut short or of another release. The rest are missing.",
                )
        values[row, where] = columns.numbers[:, 0]
    frame = pd.DataFrame(values, pd.Index(paths.index, object), features, copy=False)
    return take_rows(frame.T, ~features.isin(SUMMARY_ROWS)).T


def _read_mafs(paths: pd.Series, reading: Reading) -> pd.DataFrame:
    """Return samples × genes. A file without mutations has only its header."""
    tables = {}
    for sample, path in paths.items():
        try:
            tables[sample] = TextTable(path, reading, trimmed=True)
        except ValueError as error:
            if "no rows" not in str(error):
                raise
    return read_mutations(tables, "mutation", Source("The cart's MAF files", reading), paths.index)


def _read_cases(paths: list[Path], reading: Reading) -> Records:
    """Return a row for each case, from tables with a row for each diagnosis and treatment."""
    rows = pd.concat([_case_rows(open_table(path, reading)) for path in paths])
    visits = [
        _case_rows(open_table(visits, reading), ["days_to_follow_up"])
        for path in paths
        if (visits := path.with_name("follow_up.tsv")).is_file() and _has_rows(visits)
    ]
    # A case's other diagnoses are earlier cancers, or recurrences, which are follow-up.
    is_primary = (
        rows.get("diagnosis_is_primary_disease", pd.Series("", rows.index)).str.lower() == "true"
    )
    kinds = rows.get("classification_of_tumor", pd.Series("", rows.index)).fillna("")
    rank = np.where(is_primary, 0, np.where(kinds.str.lower().isin(["primary", ""]), 1, 2))
    cases = rows.iloc[np.argsort(rank, kind="stable")].assign(rank=np.sort(rank))
    cases = cases[~cases.index.duplicated()].loc[rows.index.unique()]
    cases.loc[
        cases.pop("rank") == 2, [c for c in cases if re.search("stage|grade|diagnosis", c)]
    ] = None
    seen = pd.concat([_days(table, "days_to_(last_)?follow_up") for table in (rows, *visits)])
    seen = seen.groupby(level=0).max().reindex(cases.index)
    cases["days_to_last_follow_up"] = seen.map("{:.10g}".format, na_action="ignore")
    if "days_to_death" not in cases:
        cases["days_to_death"] = None
    table = FrameTable(cases.reset_index(names="case_submitter_id"), reading, paths[0].name)
    return Records.read(table, None, ["case_submitter_id"])


def _has_rows(path: Path) -> bool:
    with path.open("rb") as file:
        return bool(file.readline() and file.readline().strip())


def _case_rows(table: Table, only: Sequence[str] = ()) -> pd.DataFrame:
    """Return a clinical table's columns that are not blank, by case and without 'diagnoses.'."""
    case = next(i for i, key in enumerate(table.keys) if key in _CASE)  # later ones name its parts
    names = {i: name.rpartition(".")[2] for i, name in enumerate(table.header)}
    wanted = [
        i
        for i, name in names.items()
        if (name in only or not only)
        and not name.endswith("_id")
        and not table.header[i].startswith("treatments.")
    ]
    cells = table.text([case, *wanted])
    cells = (
        cells.iloc[:, 1:]
        .set_axis([names[i] for i in wanted], axis=1)
        .set_axis(pd.Index(cells.iloc[:, 0], object))
    )
    cells = cells.mask(blanks(cells))
    cells = cells.loc[:, cells.notna().any() | (cells.columns == "vital_status")]
    return cells.loc[:, ~cells.columns.duplicated()].rename_axis(None)


def _days(rows: pd.DataFrame, pattern: str) -> pd.Series:
    columns = [
        NumberFormat().read(c.fillna(""))[0] for _, c in rows.filter(regex=f"^{pattern}$").items()
    ]
    return pd.concat(columns) if columns else pd.Series(np.nan, rows.index)
