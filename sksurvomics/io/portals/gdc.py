"""A cart from the NCI Genomic Data Commons: a file for each sample, and the clinical tables.

The files are described at https://docs.gdc.cancer.gov/Data_Portal/Users_Guide/Repository/.
"""

import re
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from fnmatch import fnmatch
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.io.options import PathLike, Reading, Source
from sksurvomics.io.patients.samples import Samples, kind_of
from sksurvomics.io.portals.folder import (
    assay_name,
    find_tables,
    has_own_names,
    need_folder,
    opened,
    read_tables,
)
from sksurvomics.io.tables.assays import SUMMARY_ROWS, Assay, take_rows
from sksurvomics.io.tables.calls import read_mutations
from sksurvomics.io.tables.cells import NumberFormat
from sksurvomics.io.tables.features import one_column_each
from sksurvomics.io.tables.files import check_cells, files_in, is_archive, is_clutter, unpacked
from sksurvomics.io.tables.records import Records, blanks
from sksurvomics.io.tables.table import EmptyTableError, FrameTable, Table, TextTable, open_table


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
_DOWNLOADS = (
    *("gdc_sample_sheet", "gdc_download"),
    *("clinical.cart", "clinical.cohort", "clinical.project", "clinical.cases"),
)
_UUID = re.compile(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}")
_CASE = ("cases_submitter_id", "case_submitter_id", "submitter_id")
_KINDS = ("sample_type", "tissue_type", "tumor_descriptor")


def read_gdc(folder: PathLike, *, measure: str | None = None, **options: Any) -> Cohort:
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
    with opened(folder, options | {"measure": measure}) as (place, reading):
        return read_cart(place, reading)


def read_cart(place: Path, reading: Reading) -> Cohort:
    """Read the folder of a cart, whose downloads may still be packed."""
    need_folder(place)
    reading.portal = "GDC"
    with ExitStack() as stack:
        archives = [path for path in files_in(place) if is_archive(path)]
        roots = [place, *(stack.enter_context(unpacked(path)) for path in archives)]
        files = [path for root in roots for path in sorted(root.rglob("*")) if not is_clutter(path)]
        data = [path for path in files if _format_of(path.name) and path.is_file()]
        cases = [path for path in files if path.name == "clinical.tsv" and _is_gdc_table(path)]
        if not data + cases:
            raise ValueError(f"{place.name} is not a GDC cart: no counts, no clinical.tsv.")
        manifests = [path for path in files if fnmatch(path.name.lower(), "*manifest*.txt*")]
        sheets = [path for path in files_in(place) if path not in data and _is_sheet(path)]
        assays = _read_samples(data, sheets, manifests, reading)
        clinical = [_read_cases(cases, reading)] if cases else []
        taken = {*archives, *data, *sheets, *manifests}
        taken.update(path for path in files_in(place) if path not in taken and _is_gdc_table(path))
    return read_tables(find_tables(place, reading, taken), reading, assays, clinical)


def is_cart(folder: Path) -> bool:
    """Say whether a folder holds downloads from the GDC, and is not a cohort of the user's own."""
    if _is_gdc_table(folder / "clinical.tsv"):
        return True
    assays = [path for path in files_in(folder) if assay_name(path) and not _UUID.search(path.name)]
    if has_own_names(folder) and assays:
        return False
    if any(path.name.startswith(_DOWNLOADS) for path in folder.iterdir()):
        return True
    paths = (path.relative_to(folder) for depth in ("*", "*/*") for path in folder.glob(depth))
    return any(_format_of(path.name) and _UUID.search(str(path)) for path in paths)


def _format_of(name: str) -> str | None:
    return next((end for end in _FORMATS if name.removesuffix(".gz").endswith(end)), None)


def _column_keys(path: Path) -> set[str]:
    """Return the columns of a file, if it is a table of text."""
    if {".tsv", ".csv", ".txt"}.intersection(map(str.lower, path.suffixes[-2:])):
        with suppress(OSError, ValueError):
            return set(open_table(path, Reading()).keys)
    return set()


def _is_gdc_table(path: Path) -> bool:
    keys = _column_keys(path)
    return bool(keys & {"project_id", "project_project_id"} and keys.intersection(_CASE))


def _is_sheet(path: Path) -> bool:
    """Say whether a table gives files to cases, as a sample sheet does."""
    keys = _column_keys(path)
    if not keys:  # reading it will say what is wrong
        return "sample_sheet" in path.name
    return "case_id" in keys and not keys.isdisjoint(["file_id", "file_name"])


def _text(table: Table, keys: Sequence[str]) -> pd.DataFrame:
    """Return some columns by their keys, blank where the table lacks one."""
    present = [key for key in keys if key in table.keys]
    cells = table.text([table.keys.index(key) for key in present]).set_axis(present, axis=1)
    return cells.reindex(columns=list(keys), fill_value="")


def _read_samples(
    data: list[Path], sheets: list[Path], manifests: list[Path], reading: Reading
) -> dict[str, Assay]:
    """Return a view for each assay in the cart, reading only the chosen samples' files."""
    source = Source(sheets[0].name if sheets else "The cart", reading)
    if not data:
        if sheets:
            source.note("dropped", "none of its files is in the folder, so there is no assay.")
        return {}
    if not sheets:
        source.fail(
            "it has no sample sheet, which says whose each file is. On the GDC's cart page, choose "
            "Download Associated Data, then Sample Sheet, and put that file in the folder."
        )
    sheet = _locate(_read_sheet(sheets, reading), data, manifests, source)
    described = sheet[["sample_id", "case_submitter_id", *_KINDS]].drop_duplicates("sample_id")
    records = Records.read(FrameTable(described, reading, source.name), id_columns=["sample_id"])
    samples = Samples([records])
    files = _files_by_view(sheet, source)
    rows = {view: samples.describe(table.index) for view, table in files.items()}
    chosen = samples.choose(rows, Source("Samples", reading))
    assays = {}
    for view, table in files.items():
        paths = table.loc[Samples.rows(rows[view], chosen[view]).index, "path"]
        if paths.empty:
            source.fail(f"no file of {view} is of a patient's chosen tumour sample. See views=.")
        layout = _FORMATS[table["format"].iloc[0]]
        if layout.value == "unstranded":
            layout = layout._replace(value=name_key(reading.measure))
        values = _mafs(paths, reading) if view == "mutation" else _stack(paths, layout, reading)
        source.note("read", f"view {view!r}: {len(values)} samples; {values.shape[1]} features.")
        assays[view] = Assay(one_column_each(values, view, source), source, records)
    return assays


def _files_by_view(sheet: pd.DataFrame, source: Source) -> dict[str, pd.DataFrame]:
    """Return each view's files by sample. Of two formats, the one with more patients is read."""
    views: dict[str, pd.DataFrame] = {}
    formats = [rows for end in _FORMATS if len(rows := sheet[sheet["format"] == end])]
    for rows in sorted(formats, key=lambda rows: -rows["case_submitter_id"].nunique()):
        end = rows["format"].iloc[0]
        if (view := _FORMATS[end].view) in views:
            lost = not rows["case_submitter_id"].isin(views[view]["case_submitter_id"]).all()
            text = f"left out {len(rows)} {end} file(s), as {view} is read from another format."
            source.note("dropped" if lost else "skipped", text)
        elif source.reading.wants(view):
            rows = rows.sort_values(["sample_id", "name"]).drop_duplicates("sample_id")
            views[view] = rows.set_index("sample_id")
    order = dict.fromkeys(layout.view for layout in _FORMATS.values())
    return {view: views[view] for view in order if view in views}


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
    paths = {key.removesuffix(".gz"): p for p in data for key in (p.name, p.parent.name)}
    names = sheet["file_name"]
    for manifest in manifests if (names == "").any() else ():
        listed = dict(_text(open_table(manifest, source.reading), ["id", "filename"]).to_numpy())
        found = sheet["file_id"].map(lambda id_, listed=listed: Path(listed.get(id_, "")).name)
        names = names.mask(names == "", found)
    by_name, by_id = names.str.removesuffix(".gz").map(paths.get), sheet["file_id"].map(paths.get)
    sheet = sheet.assign(path=by_name.where(by_name.notna(), by_id), name=names)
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


def _stack(paths: pd.Series, layout: _Format, reading: Reading) -> pd.DataFrame:
    """Return one row for each sample's file. A feature that a file lacks is NaN."""
    raw, features, values = None, pd.Index([], dtype=object), np.empty((len(paths), 0), np.float32)
    for row, path in enumerate(paths):
        header = () if layout.value else ("feature", "value")
        table = TextTable(path, reading, header=header, trimmed=layout.view == "cnv")
        if absent := [key for key in layout[1:] if key and key not in table.keys]:
            table.fail(
                f"it lacks the column {listing(absent)}; it has {listing(table.header, 12)}."
            )
        feature, value = (0, 1) if header else map(table.keys.index, layout[1:])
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
    return take_rows(frame.T, ~features.isin([*SUMMARY_ROWS, ""])).T


def _mafs(paths: pd.Series, reading: Reading) -> pd.DataFrame:
    """Return samples × genes. A file without mutations has only its header."""
    tables = {}
    for sample, path in paths.items():
        with suppress(EmptyTableError):
            tables[sample] = TextTable(path, reading, trimmed=True)
    return read_mutations(tables, "mutation", Source("The cart's MAF files", reading), paths.index)


def _read_cases(paths: list[Path], reading: Reading) -> Records:
    """Return a row for each case, from tables with a row for each diagnosis and treatment."""
    rows = pd.concat([_case_rows(open_table(path, reading)) for path in paths])
    seen = [_days(rows, "days_to_last_follow_up")]
    for path in (path.with_name("follow_up.tsv") for path in paths):
        with suppress(FileNotFoundError, EmptyTableError):
            table = open_table(path, reading)
            seen.append(_days(_case_rows(table, "days_to_follow_up"), "days_to_follow_up"))
    cases = _primary_diagnoses(rows)
    last_seen = pd.concat(seen).groupby(level=0).max()
    cases["days_to_last_follow_up"] = last_seen.map("{:.10g}".format, na_action="ignore")
    cases["days_to_death"] = cases.get("days_to_death")
    table = FrameTable(cases.reset_index(names="case_submitter_id"), reading, paths[0].name)
    return Records.read(table, id_columns=["case_submitter_id"])


def _primary_diagnoses(rows: pd.DataFrame) -> pd.DataFrame:
    """Keep each case's primary diagnosis. Its others are earlier cancers, or are follow-up."""
    about = rows.reindex(columns=["diagnosis_is_primary_disease", "classification_of_tumor"])
    is_primary, kind = (cells.astype(object).fillna("").str.lower() for _, cells in about.items())
    rank = np.select([is_primary == "true", kind.isin(["primary", ""])], [0, 1], default=2)
    rows = rows.copy()
    rows.loc[rank == 2, rows.filter(regex="stage|grade|diagnosis").columns] = None
    cases = rows.iloc[np.argsort(rank, kind="stable")]
    return cases[~cases.index.duplicated()].loc[rows.index.unique()]


def _case_rows(table: Table, only: str = "") -> pd.DataFrame:
    """Return a clinical table's columns that are not blank, or ``only`` one, by case."""
    case = next((i for i, key in enumerate(table.keys) if key in _CASE), None)
    # The current layout says which part of a case a column describes, as in 'diagnoses.morphology'.
    names = [name_key(column.rpartition(".")[2]) for column in table.header]
    if case is None or (only and only not in names):
        table.fail(f"it lacks the column {only if case is not None else _CASE[1]!r}.")
    useful = [i for i, key in enumerate(table.keys) if not key.endswith("_id")]
    useful = [i for i in useful if not table.keys[i].startswith("treatments_")]
    wanted = [names.index(only)] if only else useful
    cells = table.text([case, *wanted]).set_axis(["", *(names[i] for i in wanted)], axis=1)
    cells = cells.set_index("").rename_axis(None)
    cells = cells.mask(blanks(cells))
    cells = cells.loc[:, cells.notna().any() | (cells.columns == "vital_status")]
    return cells.loc[:, ~cells.columns.duplicated()]


def _days(rows: pd.DataFrame, column: str) -> pd.Series:
    cells = rows[column] if column in rows else pd.Series("", rows.index)
    return NumberFormat().read(cells.fillna(""))[0]
