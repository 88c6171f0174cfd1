"""A study as cBioPortal distributes it.

The rules are those of https://docs.cbioportal.org/file-formats/ and of the portal's importer.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.tables import PATIENT_COLUMNS
from sksurvomics.io.options import PathLike, Reading
from sksurvomics.io.patients.assemble import assemble
from sksurvomics.io.portals.folder import assay_name, has_own_names, locate, need_folder, opened
from sksurvomics.io.tables.assays import Assay, read_assay, take_rows
from sksurvomics.io.tables.calls import list_kind, mask_off_panel
from sksurvomics.io.tables.files import (
    Blocks,
    files_in,
    is_clutter,
    lines_of,
    stem_and_format,
    text_blocks,
)
from sksurvomics.io.tables.ids import KnownIds, barcode_sample, find_among
from sksurvomics.io.tables.records import Records
from sksurvomics.io.tables.table import Table, TextTable, open_table

_PATIENTS, _SAMPLES, _PANELS = "patients", "samples", "panels"
_VIEWS = ("rna", "cnv", "mutation", "methylation", "protein")
_BY_META = {
    "PATIENT_ATTRIBUTES": _PATIENTS,
    "SAMPLE_ATTRIBUTES": _SAMPLES,
    "GENE_PANEL_MATRIX": _PANELS,
    "MRNA_EXPRESSION": "rna",
    "COPY_NUMBER_ALTERATION": "cnv",
    "MUTATION_EXTENDED": "mutation",
    "METHYLATION": "methylation",
    "PROTEIN_LEVEL": "protein",
    "CLINICAL": _SAMPLES,
    "SEG": "",
    "TIMELINE": "",
}
# For downloads that come without their meta files.
_BY_NAME = {
    "clinical_patients?": _PATIENTS,
    "clinical(_samples?)?": _SAMPLES,
    "gene_(panel_)?matrix": _PANELS,
    "(mrna|rna_seq|expression).*": "rna",
    "(log2_?|linear_)?cna(_(discrete|gistic|consensus|rae|long))*": "cnv",
    "mutations(_extended|_mskcc)?": "mutation",
    "methylation.*": "methylation",
    "(rppa|protein).*": "protein",
}
_NEVER = re.compile(r"mirna|(?<!ref_)normals?(_samples)?(_|\.|$)|normal_samples_zscores|outlier")
# A generic assay's limits ('>8.00'), and the words of binary assays and arm-level copy number.
_GENERIC_CELLS = {
    "LIMIT-VALUE": {"[<>]=? ?(?=[-.\\d])": ""},
    "BINARY": {r"yes\b": "1", r"no\b": "0"},
    "CATEGORICAL": {r"gain\b": "1", r"unchanged\b": "0", r"loss\b": "-1"},
}
_FIELD = re.compile(rb"(?m)^\W*(cancer_study_identifier|data_filename|stable_id|gene_list)\s*:")


def read_cbioportal(path: PathLike, **options: Any) -> Cohort:
    """Read a cBioPortal study: its endpoints, baseline covariates and assays.

    The views are ``rna``, ``cnv``, ``mutation``, ``methylation``, ``protein`` and
    ``clinical``, as far as the study has them. Times become days. Each patient has one sample:
    the primary tumour or else another tumour, then the one with most assays, then the first ID.
    A mutation is 1 if it is not silent; a sequenced sample without one is 0, and a sample that
    was not sequenced has no row.

    Parameters
    ----------
    path : path
        The study's folder, or its archive as downloaded.
    **options
        Those of :func:`read_cohort`. ``outcome`` is a table to take the endpoints from instead,
        such as the TCGA-CDR workbook. Files in ``views`` are read in place of, or beside, those
        chosen by default. ``covariates`` are taken besides the known baseline ones. Of a model's
        ``features``, a gene that no sequenced sample has mutated is 0.

    Returns
    -------
    Cohort
        Its ``notes`` say which files and columns were read and skipped.
    """
    with opened(path, options) as (place, reading):
        return read_study(place, reading)


def read_study(folder: Path, reading: Reading) -> Cohort:
    """Read the folder of a study."""
    need_folder(folder)
    reading.portal = "cBioPortal"
    folder = folder.resolve()
    study = _Study(folder, reading)
    stated = {
        view: locate(folder, name).path.resolve() for view, name in reading.view_files.items()
    }
    chosen = {}
    for view in dict.fromkeys([*_VIEWS, *stated]):
        if (view in stated or study.files[view]) and reading.wants(view):
            chosen[view] = stated.get(view) or study.best(view)
    for path in (path for view in (*_VIEWS, "") for path in study.files[view]):
        if path not in chosen.values():
            reading.note("skipped", path.name, "not chosen for any view; see views=.")
    assays = {view: study.read(view, path) for view, path in chosen.items()}
    follow_up = reading.outcome and Records.read(locate(folder, reading.outcome).open(reading))
    return assemble(reading, assays, study.clinical, follow_up or None, listed=study.samples)


def is_study(folder: Path) -> bool:
    """Say whether a folder looks like a cBioPortal study."""
    files = files_in(folder)
    if has_own_names(folder) or any(p.suffix == ".csv" and assay_name(p) for p in files):
        return False
    if any(fnmatch(path.name, "data_clinical*.t[xs][tv]*") for path in files):
        return True
    return any("data_filename" in fields for _, fields in _key_value_files(folder, Reading()))


def _role(path: Path, meta: Mapping[str, str]) -> str:
    """Return the view or table that a file holds, by its meta file or else its name; or a blank."""
    stem, suffix = stem_and_format(path)
    if _NEVER.search(f"{stem}_{meta.get('stable_id', '')}".lower()):
        return ""
    if meta:
        keys = ("datatype", "generic_assay_type", "genetic_alteration_type")
        return next((_BY_META[meta[key]] for key in keys if meta.get(key) in _BY_META), "")
    named = (role for p, role in _BY_NAME.items() if re.fullmatch(f"data_{p}", stem, re.I))
    return next(named, "") if suffix in (".txt", ".tsv", ".maf") else ""


class _Study:
    """A study's clinical tables, and its data ``files`` by what they hold."""

    def __init__(self, folder: Path, reading: Reading):
        self._reading, self._fields = reading, dict(_key_value_files(folder, reading))
        self._meta = defaultdict[Path, dict[str, str]](dict)
        for path, meta in self._fields.items():
            if name := meta.get("data_filename"):
                file = next((p / name for p in (path.parent, folder) if (p / name).is_file()), None)
                if file is not None and file.resolve().is_relative_to(folder):
                    self._meta[file.resolve()] = meta
                else:
                    reading.note("skipped", path.name, f"its file {name} is not in the study.")
        named = [p for p in files_in(folder) if p.name.lower().startswith("data_")]
        self.files = defaultdict[str, list[Path]](list)
        for path in dict.fromkeys(
            [*(p.resolve() for p in named if p not in self._fields), *self._meta]
        ):
            self.files[_role(path, self._meta[path])].append(path)
        self._records = {}
        for role, ids in (_PATIENTS, PATIENT_COLUMNS), (_SAMPLES, ()), (_PANELS, ()):
            tables = (open_table(path, reading, trimmed=True) for path in self.files[role])
            self._records[role] = [Records.read(table, id_columns=ids) for table in tables]
        self.clinical = [*self._records[_PATIENTS], *self._records[_SAMPLES]]
        if not self.clinical:
            raise ValueError(
                f"{folder.name} is not a cBioPortal study: it has no data_clinical_patient.txt or "
                f"data_clinical_sample.txt, only {listing(f.name for f in folder.iterdir())}."
            )
        self._known = KnownIds(id_ for records in self.clinical for id_ in records.cells.index)
        self.samples = [id_ for records in self._records[_SAMPLES] for id_ in records.cells.index]

    def best(self, view: str) -> Path:
        """Choose among the files of one view. Z-scores come last, as they saw the whole cohort."""
        if len(paths := self.files[view]) == 1:
            return paths[0]
        sizes = {}
        for path, table in zip(paths, map(self._open, paths), strict=True):
            in_header = round(self._known.share(table.header) * len(table.header))
            sizes[path] = len(self.samples) if list_kind(table) else in_header

        def preference(path: Path) -> tuple[bool, bool, bool, int, int, str]:
            text = f"{path.name} {self._meta[path].get('datatype', '')}".lower()
            return (
                sizes[path] < max(sizes.values()) / 2,
                "zscore" in text.replace("-", "").replace("_", ""),
                view == "cnv" and any(word in text for word in ("log2", "linear", "continuous")),
                -sizes[path],
                -path.stat().st_size,
                text,
            )

        return min(paths, key=preference)

    def read(self, view: str, path: Path) -> Assay:
        """Return a view by sample, or by patient if its meta file says so."""
        table, meta = self._open(path), self._meta[path]
        is_maf = list_kind(table) == "mutations"
        classes = meta.get("variant_classification_filter")
        properties = meta.get("generic_entity_meta_properties", "").split(",")
        values = read_assay(
            table,
            view,
            self._known,
            profiled=self._sequenced(path) if is_maf else self._case_list("_cna"),
            silent=None if classes is None else classes.replace(",", " ").split(),
            described_by=[name_key(name) for name in properties],
        ).values
        by_patient = meta.get("patient_level", "").lower() == "true"
        if self.samples and not by_patient:
            values = self._listed(values, table)
        if is_maf or view == "cnv":
            panels = (fields for fields in self._fields.values() if "gene_list" in fields)
            genes = {panel.get("stable_id", ""): panel["gene_list"].split() for panel in panels}
            values = mask_off_panel(
                values, self._panel_of(meta, is_maf, values.index), genes, table
            )
        return Assay(values, table, is_by_patient=by_patient)

    def _open(self, path: Path) -> Table:
        """Open a file, with a generic assay's limits and words as numbers."""
        if not (rules := _GENERIC_CELLS.get(self._meta[path].get("datatype", ""))):
            table = open_table(path, self._reading)
            # Curators' editors trim the trailing tabs of clinical files and MAFs.
            return open_table(path, self._reading, trimmed=True) if list_kind(table) else table

        def as_numbers(blocks: Blocks) -> Blocks:
            for block in blocks:
                for pattern, number in rules.items():
                    block = re.sub(f"(?i)\t{pattern}", f"\t{number}", block)
                yield block

        return TextTable(path, self._reading, edit=as_numbers)

    def _listed(self, values: pd.DataFrame, table: Table) -> pd.DataFrame:
        """Keep the samples that the study's sample table lists."""
        samples = pd.Index(map(barcode_sample, self.samples), dtype=object)
        # The portal takes a TCGA patient's barcode for that of their primary tumour.
        patients = [id_ for id_ in values.index if fnmatch(id_, "TCGA-??-????")]
        if renamed := {id_: f"{id_}-01" for id_ in patients if id_ not in samples}:
            values = values.rename(index=renamed).groupby(level=0, sort=False).max()
        sample_table = self._records[_SAMPLES][0].table.name
        listed = find_among(values.index.map(barcode_sample), samples, table, sample_table)
        if not listed.all():
            unknown = listing(values.index[~listed], 20)
            table.note("dropped", f"left out {unknown}, which {sample_table} does not list.")
        return take_rows(values, listed)

    def _case_list(self, suffix: str) -> list[str]:
        """Return the samples of the case list whose ID ends so."""
        lists = (f for f in self._fields.values() if f.get("stable_id", "").endswith(suffix))
        return [id_ for fields in lists for id_ in fields.get("case_list_ids", "").split()]

    def _sequenced(self, maf: Path) -> list[str]:
        """Return the samples of the case list, or else those that a MAF lists above its header."""
        lines = lines_of(text_blocks(maf, self._reading))
        comments = takewhile(lambda line: line.startswith("#"), lines)
        lists = (c.partition(":")[2] for c in comments if c.startswith("#sequenced_samples"))
        return self._case_list("_sequenced") or " ".join(lists).split()

    def _panel_of(self, meta: Mapping[str, str], is_maf: bool, samples: pd.Index) -> pd.Series:
        """Return each sample's gene panel, from the meta file, the matrix or the sample table."""
        if "gene_panel" in meta:
            return pd.Series(meta["gene_panel"], samples)
        usual = ["mutations"] if is_maf else ["cna", "gistic"]
        for role, names in (
            (_PANELS, [meta.get("stable_id", ""), *usual]),
            (_SAMPLES, ["gene_panel", "seq_assay_id"]),
        ):
            for records in self._records[role]:
                if column := records.find(*names):
                    return records.column(column)
        return pd.Series(dtype=object)


def _key_value_files(folder: Path, reading: Reading) -> Iterator[tuple[Path, dict[str, str]]]:
    """Yield the meta files, case lists and gene panels, whatever their names and subfolders."""
    for path in sorted(path for depth in ("*", "*/*", "*/*/*") for path in folder.glob(depth)):
        if not path.is_file() or any(is_clutter(Path(p)) for p in path.relative_to(folder).parts):
            continue
        with path.open("rb") as file:
            is_fields = _FIELD.search(file.read(4096))
        if is_fields:
            pairs = (line.partition(":") for line in lines_of(text_blocks(path, reading)))
            yield path, {key.strip(): value.strip() for key, _, value in pairs}
