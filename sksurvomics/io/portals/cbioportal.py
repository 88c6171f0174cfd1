"""A study as cBioPortal distributes it.

The rules are those of https://docs.cbioportal.org/file-formats/ and of the portal's importer.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from fnmatch import fnmatch
from functools import cached_property
from itertools import takewhile
from pathlib import Path
from typing import Any

import pandas as pd

from sksurvomics.core.cohort import Cohort
from sksurvomics.core.leaks import name_key
from sksurvomics.core.messages import listing
from sksurvomics.core.tables import PATIENT_COLUMNS, SAMPLE_COLUMNS
from sksurvomics.core.views import CLINICAL, check_view_names
from sksurvomics.io.options import PathLike, Reading
from sksurvomics.io.patients.assemble import assemble
from sksurvomics.io.portals.folder import (
    assay_name,
    has_own_names,
    locate,
    need_folder,
    opened,
    sample_records,
)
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
from sksurvomics.io.tables.ids import KnownIds, barcode_sample
from sksurvomics.io.tables.records import Records
from sksurvomics.io.tables.table import Table
from sksurvomics.io.tables.text import TextTable, open_table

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
        need_folder(place)
        return read_study(place, reading)


def read_study(folder: Path, reading: Reading) -> Cohort:
    """Read the folder of a study."""
    reading.portal = "cBioPortal"
    study = _Study(folder.resolve(), reading)
    offered = [v for v in dict.fromkeys([*_VIEWS, *reading.view_files]) if v in study.views]
    check_view_names(reading.only_views or [], [CLINICAL, *offered], "views")
    assays = {view: study.read(view) for view in offered if reading.wants(view)}
    follow_up = reading.outcome and sample_records(locate(folder, reading.outcome).open(reading))
    clinical = [*study.records[_PATIENTS], *study.records[_SAMPLES]]
    return assemble(reading, assays, clinical, follow_up or None, listed=study.samples)


def is_study(folder: Path) -> bool:
    """Say whether a folder looks like a cBioPortal study."""
    files = files_in(folder)
    if has_own_names(folder) or any(p.suffix == ".csv" and assay_name(p) for p in files):
        return False
    if any(fnmatch(path.name, "data_clinical*.t[xs][tv]*") for path in files):
        return True
    return any("data_filename" in fields for _, fields in _key_value_files(folder, Reading()))


@dataclass
class _Profile:
    """A data file, and what its meta file says."""

    path: Path
    meta: dict[str, str] = field(default_factory=dict)

    @property
    def role(self) -> str | None:
        """The view or table that the file holds."""
        meta, (stem, suffix) = self.meta, stem_and_format(self.path)
        if _NEVER.search(f"{stem}_{meta.get('stable_id', '')}".lower()):
            return None
        if meta.get("datatype") in ("SEG", "TIMELINE"):
            return None
        if meta:
            keys = ("datatype", "generic_assay_type", "genetic_alteration_type")
            return next((_BY_META[meta[key]] for key in keys if meta.get(key) in _BY_META), None)
        named = (role for p, role in _BY_NAME.items() if re.fullmatch(f"data_{p}", stem, re.I))
        return next(named, None) if suffix in (".txt", ".tsv", ".maf") else None

    def open(self, reading: Reading) -> Table:
        """Open the file, with a generic assay's limits and words as numbers."""
        is_generic = self.meta.get("genetic_alteration_type") == "GENERIC_ASSAY"
        if not (is_generic and (rules := _GENERIC_CELLS.get(self.meta.get("datatype", "")))):
            table = open_table(self.path, reading)
            # Curators' editors trim the trailing tabs of clinical files and MAFs.
            return open_table(self.path, reading, trimmed=True) if list_kind(table) else table

        def as_numbers(blocks: Blocks) -> Blocks:
            for block in blocks:
                for pattern, number in rules.items():
                    block = re.sub(f"(?i)\t{pattern}", f"\t{number}", block)
                yield block

        return TextTable(self.path, reading, edit=as_numbers)


class _Study:
    """The files of a study: its clinical tables, and the chosen file of each view."""

    def __init__(self, folder: Path, reading: Reading):
        self._reading = reading
        self._fields = dict(_key_value_files(folder, reading))
        described = {}
        for path, meta in self._fields.items():
            if name := meta.get("data_filename"):
                file = next((p / name for p in (path.parent, folder) if (p / name).is_file()), None)
                if file is not None and file.resolve().is_relative_to(folder):
                    described[file.resolve()] = meta
                else:
                    reading.note("skipped", path.name, f"its file {name} is not in the study.")
        files = dict.fromkeys([*(path.resolve() for path in files_in(folder)), *described])
        offered: dict[str, list[_Profile]] = {role: [] for role in (_PATIENTS, _SAMPLES, _PANELS)}
        stated = {view: (folder / name).resolve() for view, name in reading.view_files.items()}
        for profile in (_Profile(path, described.get(path, {})) for path in files):
            if role := profile.role:
                offered.setdefault(role, []).append(profile)
            elif profile.path not in (*stated.values(), *self._fields) and (
                profile.meta or profile.path.name.startswith("data_")
            ):
                reading.note("skipped", profile.path.name, "not one of the views; see views=.")
        if not offered[_PATIENTS] + offered[_SAMPLES]:
            raise ValueError(
                f"{folder.name} is not a cBioPortal study: it has no data_clinical_patient.txt or "
                f"data_clinical_sample.txt, only {listing(f.name for f in files) or 'folders'}."
            )
        self.records = {
            role: [
                Records.read(open_table(profile.path, reading, trimmed=True), id_columns=names)
                for profile in offered.pop(role)
            ]
            for role, names in (
                (_PATIENTS, PATIENT_COLUMNS),
                (_SAMPLES, (*SAMPLE_COLUMNS, *PATIENT_COLUMNS)),
                (_PANELS, SAMPLE_COLUMNS),
            )
        }
        self.samples = [id_ for records in self.records[_SAMPLES] for id_ in records.cells.index]
        self.views = {v: _Profile(path, described.get(path, {})) for v, path in stated.items()}
        for view, profiles in offered.items():
            if view not in self.views and reading.wants(view):
                self.views[view] = self._best(profiles)
            self.views.setdefault(view, profiles[0])
            for path in sorted({p.path for p in profiles} - {p.path for p in self.views.values()}):
                chosen = self.views[view].path.name
                reading.note("skipped", path.name, f"{view} is read from {chosen}; see views=.")

    def _best(self, profiles: list[_Profile]) -> _Profile:
        """Choose among the files of one view. Z-scores come last, as they saw the whole cohort."""
        if len(profiles) == 1:
            return profiles[0]
        tables = {profile.path: profile.open(self._reading) for profile in profiles}
        sizes = {
            path: len(self.samples)
            if list_kind(table)
            else self._known.share(table.header) * len(table.header)
            for path, table in tables.items()
        }

        def preference(profile: _Profile) -> tuple[bool, bool, bool, float, int, str]:
            text = f"{profile.path.name} {profile.meta.get('datatype', '')}".lower()
            is_cna = profile.role == "cnv"
            return (
                sizes[profile.path] < max(sizes.values()) / 2,
                "zscore" in text.replace("-", "").replace("_", ""),
                is_cna and any(word in text for word in ("log2", "linear", "continuous")),
                -round(sizes[profile.path]),
                -profile.path.stat().st_size,
                text,
            )

        return min(profiles, key=preference)

    @cached_property
    def _known(self) -> KnownIds:
        tables = [*self.records[_PATIENTS], *self.records[_SAMPLES]]
        return KnownIds(id_ for records in tables for id_ in records.cells.index)

    def read(self, view: str) -> Assay:
        """Return a view by sample, or by patient if its meta file says so."""
        profile, meta = self.views[view], self.views[view].meta
        table = profile.open(self._reading)
        is_maf = list_kind(table) == "mutations"
        classes = meta.get("variant_classification_filter")
        properties = meta.get("generic_entity_meta_properties", "").split(",")
        values = read_assay(
            table,
            view,
            self._known,
            in_rows=False,
            profiled=self._sequenced(profile) if is_maf else self._case_list("_cna"),
            silent=None if classes is None else classes.replace(",", " ").split(),
            described_by=[name_key(name) for name in properties],
        ).values
        by_patient = meta.get("patient_level", "").lower() == "true"
        if self.samples and not by_patient:
            values = self._listed(values, table)
        if is_maf or view == "cnv":
            panel_of = self._panel_of(profile, is_maf, values.index)
            values = mask_off_panel(values, panel_of, self._panels(), table)
        return Assay(values, table, is_by_patient=by_patient)

    def _listed(self, values: pd.DataFrame, table: Table) -> pd.DataFrame:
        """Keep the samples that the study's sample table lists."""
        samples = {barcode_sample(id_) for id_ in self.samples}
        # The portal takes a TCGA patient's barcode for that of their primary tumour.
        patients = [id_ for id_ in values.index if fnmatch(id_, "TCGA-??-????")]
        if renamed := {id_: f"{id_}-01" for id_ in patients if id_ not in samples}:
            values = values.rename(index=renamed).groupby(level=0, sort=False).max()
        listed = values.index.map(barcode_sample).isin(samples)
        sample_table = self.records[_SAMPLES][0].table.name
        if not listed.any():
            table.fail(
                f"it has no patient ID in common with {sample_table}: it has "
                f"{listing(values.index, 2)}, against {listing(self.samples, 2)}."
            )
        if not listed.all():
            unknown = listing(values.index[~listed], 20)
            table.note("dropped", f"left out {unknown}, which {sample_table} does not list.")
        return take_rows(values, listed)

    def _panels(self) -> dict[str, list[str]]:
        """Return the genes of each panel that the study defines."""
        panels = (fields for fields in self._fields.values() if "gene_list" in fields)
        return {fields.get("stable_id", ""): fields["gene_list"].split() for fields in panels}

    def _case_list(self, suffix: str) -> list[str]:
        """Return the samples of the case list whose ID ends so."""
        lists = (f for f in self._fields.values() if f.get("stable_id", "").endswith(suffix))
        return [id_ for fields in lists for id_ in fields.get("case_list_ids", "").split()]

    def _sequenced(self, maf: _Profile) -> list[str]:
        """Return the samples of the case list, or else those that a MAF lists above its header."""
        lines = lines_of(text_blocks(maf.path, self._reading))
        comments = takewhile(lambda line: line.startswith("#"), lines)
        lists = (c.partition(":")[2] for c in comments if c.startswith("#sequenced_samples"))
        return self._case_list("_sequenced") or " ".join(lists).split()

    def _panel_of(self, profile: _Profile, is_maf: bool, samples: pd.Index) -> pd.Series:
        """Return each sample's gene panel, from the meta file, the matrix or the sample table."""
        if "gene_panel" in profile.meta:
            return pd.Series(profile.meta["gene_panel"], samples)
        usual = ["mutations"] if is_maf else ["cna", "gistic"]
        for role, names in (
            (_PANELS, [profile.meta.get("stable_id", ""), *usual]),
            (_SAMPLES, ["gene_panel", "seq_assay_id"]),
        ):
            for records in self.records[role]:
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
